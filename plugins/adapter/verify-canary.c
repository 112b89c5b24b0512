/* adapter.canary: the adapter is not quarantined. Whatever hides the status counts against it. */
#include <glib.h>
#include <provgate/json.h>

#include "evidence.h"

static bool unreadable(pvg_check *check, const char *path, pvg_error **err)
{
	pvg_check_fact(check, "adapter.canary", json_object_new_string("unknown"));
	if ((*err)->code == PVG_EINVALID)
		pvg_error_prefix(
			err, "the canary status cannot be read, which quarantines the adapter: ");
	return evidence_blame(path, err);
}

static bool check_canary(pvg_check *check, pvg_error **err)
{
	json_object *status, *receipt;
	const char *file;

	if (evidence_has(check, ADAPTER_CANARY))
		pvg_check_cover(check, ADAPTER_CANARY, PVG_EVIDENCE);
	if (!evidence_json(&status, check, ADAPTER_CANARY, err) ||
	    (status && !canary_check(status, err)))
		return unreadable(check, ADAPTER_CANARY, err);
	if (!evidence_json(&receipt, check, ADAPTER_RECEIPT, err))
		return unreadable(check, ADAPTER_RECEIPT, err);
	PVG_AUTO(json_object) verdict = canary_decide(&file, status, receipt);
	if (!verdict) {
		pvg_check_absent(check);
		return true;
	}
	evidence_fact(check, "adapter.canary", verdict, "status");
	if (pvg_json_is(verdict, "status", "passed"))
		return true;
	const char *reason = pvg_json_string(verdict, "failure_reason");
	pvg_error_set(err, PVG_EINVALID, "the adapter is quarantined: %.500s",
		      reason ? reason : "its smoke test failed");
	pvg_error_hint(err,
		       "train it again, or override: `adapter load` takes --allow-quarantined");
	return pvg_locate(err, file, 0);
}

const struct pvg_verifier canary_verifier = {
	.size = sizeof canary_verifier,
	.id = "adapter.canary",
	.description = "the adapter's smoke test did not quarantine it",
	.caveat = "the smoke test is the trainer's record and is not run again",
	.files = PVG_WORDS(ADAPTER_CANARY, ADAPTER_RECEIPT),
	.check = check_canary,
};
