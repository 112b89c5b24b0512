/* `store add`. */
#include "../gate/gate.h"
#include "../store/store.h"

static bool add_document(pvg_digest *out, pvg_store *store, const char *path, pvg_error **err)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const struct pvg_sink sink = *PVG_STRING_SINK(text);
	return pvg_document_fingerprint(out, store->context, path, &sink, err) &&
	       pvg_store_add_bytes(out, store, text->str, text->len, err);
}

/* Storing vouches for nothing, so the verdict does not count. The verifiers run because what they
 * read beside the target is the evidence to keep with it. */
static bool add_tree(struct pvg_stored *out, pvg_store *store, const struct pvg_call *call,
		     const char *path, pvg_error **err)
{
	g_autofree const char **exclude = pvg_json_strings(call->input, "exclude");
	const struct pvg_target_options options = { .size = sizeof options,
						    .exclude = exclude,
						    .snapshot = true };
	PVG_AUTO(pvg_policy) policy = pvg_policy_new("store add");
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_result) result = NULL;
	const struct pvg_verifier *const *verifiers = pvg_context_verifiers(call->context, err);
	if (!verifiers)
		return false;
	/* Those judge the facts of the others, and may take minutes. They gather no evidence. */
	for (; *verifiers; verifiers++)
		if ((*verifiers)->reads_facts)
			pvg_policy_set_rule(policy, (*verifiers)->id, PVG_OFF, NULL);
	if (!pvg_target_open(&target, call->context, path, &options, err) ||
	    !pvg_gate_check(&result, target, policy, NULL, err))
		return false;
	g_autofree char *summary = pvg_result_summary(result);
	if (pvg_result_status(result) > PVG_REFUSED)
		return pvg_fail(err, PVG_EIO, "%s: %s", path, summary);
	target->evidence_failed |= pvg_result_status(result) != PVG_OK;
	return pvg_store_add(out, store, target, err);
}

bool pvg_store_announce(pvg_store *store, const pvg_digest *fingerprint, pvg_error **err)
{
	const struct pvg_plugin *const *plugins = pvg_context_verifier_plugins(store->context, err);
	for (; plugins && *plugins; plugins++)
		if ((*plugins)->stored && !(*plugins)->stored(store->context, fingerprint, err))
			return false;
	return plugins != NULL;
}

static bool run_add(struct pvg_call *call, pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "path");
	const bool is_document = pvg_is_document(path) && g_file_test(path, G_FILE_TEST_IS_REGULAR);
	pvg_store *store = pvg_context_store(call->context, err);
	struct pvg_stored id = { 0 };
	if (!store || !(is_document ? add_document(&id.fingerprint, store, path, err)
				    : add_tree(&id, store, call, path, err)))
		return false;
	if (!pvg_store_announce(store, &id.fingerprint, err))
		return false;
	call->output = json_object_new_object();
	pvg_json_set_digest(call->output, "fingerprint", &id.fingerprint);
	pvg_json_set_digest(call->output, "evidence", id.has_evidence ? &id.evidence : NULL);
	return true;
}

const struct pvg_operation pvg_store_add_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.add",
	.summary = "Store a document or a directory and print its fingerprint",
	.example = "provgate store add ./my-model",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("path", PVG_TEXT, .positional = true, .required = true, .local = true,
			      .metavar = "PATH",
			      .help = "a .json, .yaml or .yml document, or any target"),
		PVG_EXCLUDE_PARAMETER),
	.formats = PVG_FORMATS({ "text", pvg_print_fingerprint }),
	.run = run_add,
};
