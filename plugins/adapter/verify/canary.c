/* adapter.canary: the adapter is not quarantined. Whatever hides the status counts against it. */
#include <glib.h>
#include <provgate/json.h>

#include "evidence.h"

#define TRAIN_AGAIN "train it again, or override: `adapter load` takes --allow-quarantined"
#define TIE_IT "restore this adapter's own status file, then pin or sign the directory"

static bool claim(pvg_check *check, pvg_error **err)
{
	if (evidence_has(check, ADAPTER_CANARY))
		pvg_check_cover(check, ADAPTER_CANARY, PVG_EVIDENCE);
	return true;
}

static bool read_evidence(json_object **out, void *check, const char *name, pvg_error **err)
{
	json_object *borrowed;

	if (!evidence_json(&borrowed, check, name, err))
		return false;
	*out = json_object_get(borrowed);
	return true;
}

static bool is_covered(const pvg_check *check, const char *path)
{
	const pvg_file *file = pvg_target_find(pvg_check_target(check), path);

	return file && pvg_check_coverage(check, file) == PVG_COVERED;
}

/* A record of a pass can be copied from any adapter, so it counts only if something ties it to
 * this one. Returns why nothing does, or NULL. */
static const char *why_untied(pvg_check *check)
{
	json_object *status = evidence_peek(check, ADAPTER_CANARY);
	json_object *receipt = evidence_peek(check, ADAPTER_RECEIPT);
	const pvg_file *weights = pvg_target_find(pvg_check_target(check), PVG_ADAPTER_WEIGHTS);
	const pvg_digest *digest = weights ? pvg_file_digest(weights) : NULL;
	bool names_weights =
		digest && pvg_json_is(receipt, RECEIPT_WEIGHTS, PVG_DIGEST_TEXT(digest));

	if (pvg_json_get(receipt, "adapter_smoke_test") &&
	    (names_weights || is_covered(check, ADAPTER_RECEIPT)))
		return NULL;
	const char *name = pvg_json_string(receipt, "adapter_name")
				   ?: pvg_json_string(evidence_peek(check, PVG_ADAPTER_MANIFEST),
						      "adapter_name");
	if (status && name && !pvg_json_is(status, "adapter_name", name))
		return "it names another adapter";
	return is_covered(check, ADAPTER_CANARY) ? NULL : "no digest covers it";
}

static bool check_canary(pvg_check *check, pvg_error **err)
{
	g_auto(canary) verdict = { 0 };

	canary_decide(&verdict, read_evidence, check);
	if (verdict.error) {
		pvg_check_fact(check, "adapter.canary", json_object_new_string("unknown"));
		if (verdict.error->code == PVG_EINVALID)
			pvg_error_prefix(&verdict.error, "the canary status cannot be read, which "
							 "quarantines the adapter: ");
		pvg_error_move(err, &verdict.error);
		return evidence_blame(verdict.file, err);
	}
	if (verdict.quarantined) {
		evidence_fact(check, "adapter.canary", verdict.status, "status");
		pvg_check_report(check,
				 &(struct pvg_finding){ .code = "quarantined",
							.path = verdict.file,
							.hint = TRAIN_AGAIN },
				 "the adapter is quarantined: %.500s",
				 pvg_json_string(verdict.status, "failure_reason")
					 ?: "its smoke test failed");
		return true;
	}
	const char *doubt = verdict.status ? why_untied(check) : NULL;
	if (doubt && pvg_check_is_required(check))
		pvg_check_report(check,
				 &(struct pvg_finding){ .code = "smoke_test_unbound",
							.path = verdict.file,
							.hint = TIE_IT },
				 "nothing shows that this smoke test was of these weights: %s",
				 doubt);
	else if (doubt || !verdict.status)
		pvg_check_absent(check);
	else
		evidence_fact(check, "adapter.canary", verdict.status, "status");
	return true;
}

const struct pvg_verifier canary_verifier = {
	.size = sizeof canary_verifier,
	.id = "adapter.canary",
	.description = "the adapter's smoke test did not quarantine it",
	.caveat = "the smoke test is the trainer's record and is not run again",
	.files = PVG_WORDS(ADAPTER_CANARY, ADAPTER_RECEIPT),
	.added_codes = PVG_WORDS("smoke_test_unbound"),
	.revised_facts = PVG_WORDS("adapter.canary"),
	.last = true,
	.claim = claim,
	.check = check_canary,
};
