/* `provgate sign FINGERPRINT`: signs a stored tree or bundle, and keeps that in the store. */
#include "sign.h"

#include <provgate/gate.h>
#include <provgate/store.h>

/* Reads every pinned byte again. No verifier runs: whether to approve is the signer's decision. */
static bool check_intact(pvg_target *target, pvg_error **err)
{
	const struct pvg_gate_options options = { .size = sizeof options, .part = "" };
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_result) result = NULL;
	if (!pvg_policy_load(&policy, pvg_target_context(target), "default", err) ||
	    !pvg_gate_check(&result, target, policy, &options, err))
		return false;
	if (pvg_result_status(result) == PVG_OK)
		return true;
	g_autofree char *summary = pvg_result_summary(result);
	return pvg_fail(err, pvg_result_status(result) == PVG_REFUSED ? PVG_EINVALID : PVG_EIO,
			"%s is not whole in the store, so it was not signed: %s",
			pvg_target_name(target), summary);
}

static GBytes *statement_of(const pvg_target *target)
{
	const pvg_digest *fingerprint = pvg_target_fingerprint(target);
	PVG_AUTO(json_object) statement = json_object_new_object();
	pvg_json_set_string(statement, "_type", STATEMENT_TYPE);
	json_object *subjects = pvg_json_set(statement, "subject", json_object_new_array());
	json_object *subject = pvg_json_append(subjects, json_object_new_object());
	pvg_json_set_digest(subject, "name", fingerprint);
	pvg_json_set_string(pvg_json_set(subject, "digest", json_object_new_object()), "sha256",
			    PVG_DIGEST_HEX(fingerprint));
	pvg_json_set_string(statement, "predicateType", RELEASE_PREDICATE_TYPE);
	pvg_json_set_string(pvg_json_set(statement, "predicate", json_object_new_object()), "type",
			    pvg_target_type(target) ? pvg_target_type(target) : PVG_TREE_TYPE);
	size_t length;
	char *text = pvg_json_print(&length, statement, 0);
	return g_bytes_new_take(text, length);
}

bool sign_release(struct pvg_call *call, const signer *who, pvg_error **err)
{
	const char *output = pvg_json_string(call->input, "output");
	if (pvg_json_count(pvg_json_get(call->input, "exclude")) > 0 ||
	    pvg_json_get(call->input, "policy") || pvg_json_true(call->input, "replace"))
		return pvg_fail(
			err, PVG_EUSAGE,
			"--exclude, --policy and --replace are for a directory: a fingerprint "
			"is signed whole, and its signatures add up");
	if (output && g_file_test(output, G_FILE_TEST_EXISTS) && !pvg_output_is_stream(output))
		return pvg_fail(err, PVG_EUSAGE, "%s exists; give --output a new name", output);

	PVG_AUTO(pvg_target) target = NULL;
	pvg_store *store = pvg_context_store(call->context, err);
	if (!store ||
	    !pvg_target_open(&target, call->context, pvg_json_string(call->input, "target"), NULL,
			     err) ||
	    !check_intact(target, err))
		return false;

	const pvg_digest *fingerprint = pvg_target_fingerprint(target);
	g_autoptr(GBytes) payload = statement_of(target);
	g_autoptr(GBytes) bundle = NULL;
	if (!compose_bundle(&bundle, who, payload, NULL, err))
		return false;
	size_t length;
	const void *text = g_bytes_get_data(bundle, &length);
	if (!(output ? pvg_write_output(output, text, length, err)
		     : pvg_store_add_evidence(store, fingerprint, SIGNATURE_FILE, text, length,
					      err)))
		return false;

	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "signature", output);
	pvg_json_set_digest(call->output, "fingerprint", fingerprint);
	return true;
}
