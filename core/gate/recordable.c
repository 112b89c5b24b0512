/* What `pin` and `sign` ask of a target before they record its digests. */
#include "gate.h"

struct verdict {
	const struct pvg_result_finding *first; /* of those that refuse */
	size_t refusals;
	bool failed;
	json_object *warnings;
};

static bool refuses(const struct pvg_outcome *outcome, const struct pvg_result_finding *finding)
{
	if (finding->details.warning || outcome->public.level < PVG_ENFORCE)
		return false;
	if (!outcome->verifier)
		return true;
	const char *const *codes = outcome->verifier->refuses_recording;
	return g_strv_contains(codes, "*") || g_strv_contains(codes, finding->details.code);
}

static void weigh(struct verdict *verdict, const struct pvg_outcome *outcome)
{
	for (size_t i = 0; i < outcome->public.count; i++) {
		const struct pvg_result_finding *finding = outcome->public.findings[i];
		const char *path = finding->details.path;

		if (refuses(outcome, finding)) {
			if (!verdict->refusals++) {
				verdict->first = finding;
				verdict->failed = outcome->found == PVG_CHECK_ERROR;
			}
		} else if (finding->details.warning || outcome->public.level < PVG_ENFORCE) {
			g_autofree char *text = g_strconcat(path ? path : "", path ? ": " : "",
							    finding->message, NULL);

			pvg_json_append(verdict->warnings, json_object_new_string(text));
		}
	}
}

bool pvg_gate_check_recordable(json_object **warnings, pvg_target *target, const char *policy_name,
			       pvg_error **err)
{
	const struct pvg_gate_options options = { .size = sizeof options,
						  .pinning = true,
						  .recording = true };
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_result) result = NULL;
	PVG_AUTO(json_object) texts = json_object_new_array();
	struct verdict verdict = { .warnings = texts };

	if (!pvg_policy_load(&policy, target->context, policy_name, err) ||
	    !pvg_gate_check(&result, target, policy, &options, err))
		return false;
	for (guint i = 0; i < result->outcomes->len; i++)
		weigh(&verdict, result->outcomes->pdata[i]);
	if (!verdict.first) {
		if (warnings)
			*warnings = pvg_steal(&texts);
		return true;
	}

	const struct pvg_finding *details = &verdict.first->details;
	pvg_error_set(err, verdict.failed ? PVG_EIO : PVG_EINVALID, "%s%s", verdict.first->message,
		      verdict.refusals > 1 ? " (`provgate verify` shows more faults)" : "");
	if (details->hint)
		pvg_error_hint(err, "%s", details->hint);
	if (details->path)
		pvg_error_locate(err, details->path, details->line);
	return false;
}
