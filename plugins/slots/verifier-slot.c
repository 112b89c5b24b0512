/* verifier-slot.so: the little of slots that every gate needs. It checks the [slot] sections of the
 * configuration, and holds a plain `verify` against the revocations. */
#include "revocations.h"

static bool check_section(const pvg_context *context, const char *section, pvg_error **err)
{
	const char *pattern = g_str_has_prefix(section, "slot ") ? section + sizeof "slot" : "";
	g_autofree char *sample = g_strdelimit(g_strdup(pattern), "*?", 'a');
	if (!slot_check_name(sample, NULL))
		return slot_check_name(pattern, err);
	if (!pvg_config_check(context, section, PVG_WORDS("policy", "runtime", "runtime_*"), err))
		return false;
	for (const char *const *key = PVG_WORDS("runtime_url", "runtime_command"); *key; key++)
		if (pvg_config_get(context, section, *key) &&
		    !pvg_config_get(context, section, "runtime"))
			return pvg_fail(err, PVG_EUSAGE,
					"[%s] has a `%s`, and no `runtime` to name its kind",
					section, *key);
	return true;
}

/* A directory can be verified where there is no store to be had, as in a CI job without the
 * bucket's credentials. The report then says what was left unchecked. */
static void review(pvg_result *result, pvg_target *target)
{
	pvg_context *context = pvg_target_context(target);
	if (!pvg_context_home(context, NULL) && !pvg_config_get(context, "store", "url"))
		return;
	PVG_AUTO(revocations) revoked = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (revocations_open(&revoked, context, REVOCATIONS_OR_REMEMBERED | REVOCATIONS_READ_ONLY,
			     &error))
		revocations_judge(revoked, result, target);
	const pvg_error *trouble = revoked ? revoked->outage : error;
	if (!trouble)
		return;
	const struct pvg_finding finding = { .code = "revocations_unread",
					     .hint = trouble->hint,
					     .warning = pvg_error_status(trouble) != PVG_REFUSED };
	pvg_result_object(result, REVOKED_CHECK, REVOKED_RULE, &finding,
			  "the store's revocations could not be read: %s", trouble->message);
}

/* A pruning goes by when a release was stored. */
static bool note_stored(pvg_context *context, const pvg_digest *fingerprint, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_set_digest(input, "fingerprint", fingerprint);
	return pvg_operation_call(NULL, context, "store.note", input, err);
}

PVG_PLUGIN(.description = "refuses what is revoked", .check_section = check_section,
	   .list_keys = PVG_WORDS("runtime_url"), .review = review, .stored = note_stored,
	   .verify_parameter =
		   PVG_PARAMETER("slot", PVG_TEXT, .metavar = "SLOT",
				 .help = "give the verdict that activating it there would"));
