/* adapter.receipt: train_receipt.json is sound, and describes these weights and this config. */
#include <glib.h>
#include <provgate/json.h>

#include "evidence.h"
#include <provgate/formats/kiln.h>

#define OUTPUT_SIZE "adapters/output/adapter_model_bytes"
#define INGESTION "data/sft_ingestion"

static const struct pvg_field receipt_fields[] = {
	{ "schema_version", PVG_KILN_VERSION_1 },
	{ "receipt_type", PVG_STRING, .one_of = PVG_WORDS("kiln_train_receipt") },
	{ "adapter_name", PVG_KILN_NOT_BLANK },
	{ "produced_at", PVG_STRING, .check = pvg_kiln_check_time },
	{ "status", PVG_STRING, .one_of = PVG_WORDS("success", "failed") },
	{ "failure_reason", PVG_KILN_NOT_BLANK, .optional = true },
	{ 0 },
};

/* Members of the receipt that repeat members of its ingestion record. */
static const struct echo {
	const char *member, *original;
} echoes[] = {
	{ "training_data/source", "source" },
	{ "training_data/path", "source_locator" },
	{ "training_data/sha256", "kept_corpus_sha256" },
	{ "data/examples_read", "rows_read" },
	{ "data/examples_filtered", "rows_rejected" },
	{ "config/invalid_row_policy", "invalid_row_policy" },
};

static bool succeeded(json_object *receipt)
{
	return pvg_json_is(receipt, "status", "success");
}

static bool check_shape(json_object *receipt, pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT,
						.open = true,
						.fields = receipt_fields };
	bool has_reason = pvg_json_get(receipt, "failure_reason");

	if (!pvg_shape_check(receipt, &shape, err))
		return false;
	if (!succeeded(receipt) && !has_reason)
		return pvg_fail(err, PVG_EINVALID, "a failed run needs a failure_reason");
	if (succeeded(receipt) && (has_reason || pvg_json_get(receipt, "failure_message")))
		return pvg_fail(err, PVG_EINVALID,
				"a successful run has no failure_reason or failure_message");
	return true;
}

static bool claim_weights(pvg_check *check, json_object *receipt, pvg_error **err)
{
	const pvg_file *weights = pvg_target_find(pvg_check_target(check), PVG_ADAPTER_WEIGHTS);
	pvg_digest digest;
	uint64_t size;

	if (pvg_json_get(receipt, RECEIPT_WEIGHTS)) {
		if (!pvg_json_digest(&digest, receipt, RECEIPT_WEIGHTS))
			return pvg_fail(err, PVG_EINVALID, RECEIPT_WEIGHTS " is not a digest");
		pvg_check_claim(check, PVG_ADAPTER_WEIGHTS, &digest, PVG_ANY_SIZE);
	}
	if (!pvg_json_get(receipt, OUTPUT_SIZE))
		return true;
	if (!pvg_json_u64(&size, receipt, OUTPUT_SIZE))
		return pvg_fail(err, PVG_EINVALID, OUTPUT_SIZE " is not a size");
	if (weights && weights->size != size) {
		PVG_AUTO(json_object) actual = json_object_new_uint64(weights->size);

		evidence_differs(check, PVG_ADAPTER_WEIGHTS, pvg_json_get(receipt, OUTPUT_SIZE),
				 actual,
				 "the size differs from " OUTPUT_SIZE " of " ADAPTER_RECEIPT);
	}
	return true;
}

static bool claim(pvg_check *check, pvg_error **err)
{
	json_object *receipt;

	pvg_check_cover(check, ADAPTER_RECEIPT, PVG_EVIDENCE);
	if (!evidence_json(&receipt, check, ADAPTER_RECEIPT, err) || !check_shape(receipt, err) ||
	    (succeeded(receipt) && !claim_weights(check, receipt, err)))
		return evidence_blame(ADAPTER_RECEIPT, err);
	return true;
}

static void report_setting(pvg_check *check, json_object *receipt, const char *recorded,
			   json_object *config, const char *option)
{
	evidence_differs(check, PVG_ADAPTER_CONFIG, pvg_json_get(receipt, recorded),
			 pvg_json_get(config, option), "%s differs from %s of " ADAPTER_RECEIPT,
			 option, recorded);
}

static void compare_config(pvg_check *check, json_object *receipt, json_object *config)
{
	uint64_t trained_rank, rank;
	double trained_alpha, alpha;

	if (!pvg_json_u64(&trained_rank, receipt, "hyperparameters/rank") ||
	    !pvg_json_u64(&rank, config, "r") || trained_rank != rank)
		report_setting(check, receipt, "hyperparameters/rank", config, "r");
	/* The receipt prints an f32 with its own digits, and the config with a double's. */
	if (!pvg_kiln_number(&trained_alpha, receipt, "hyperparameters/alpha") ||
	    !pvg_kiln_number(&alpha, config, "lora_alpha") || (float)trained_alpha != (float)alpha)
		report_setting(check, receipt, "hyperparameters/alpha", config, "lora_alpha");
}

static bool check_ingestion(pvg_check *check, json_object *receipt, pvg_error **err)
{
	json_object *record = pvg_json_get(receipt, INGESTION);

	if (!record)
		return true;
	if (!pvg_ingestion_check(evidence_ingestion(check), err))
		return pvg_prefix(err, INGESTION ": ");
	if (!pvg_json_is(receipt, "hyperparameters/mode", "sft"))
		return pvg_fail(
			err, PVG_EINVALID,
			"hyperparameters/mode must be \"sft\" in a receipt with " INGESTION);
	for (size_t i = 0; i < G_N_ELEMENTS(echoes); i++) {
		json_object *original = pvg_json_get(record, echoes[i].original);
		json_object *echo = pvg_json_get(receipt, echoes[i].member);

		if (!json_object_equal(original, echo))
			evidence_differs(check, ADAPTER_RECEIPT, original, echo,
					 "%s differs from " INGESTION "/%s", echoes[i].member,
					 echoes[i].original);
	}
	return true;
}

static bool check_receipt(pvg_check *check, pvg_error **err)
{
	json_object *receipt = evidence_peek(check, ADAPTER_RECEIPT);
	json_object *config = evidence_peek(check, PVG_ADAPTER_CONFIG);

	evidence_fact(check, "adapter.training_status", receipt, "status");
	evidence_fact(check, "adapter.training_mode", receipt, "hyperparameters/mode");
	evidence_fact(check, "adapter.trained_at", receipt, "produced_at");
	if (!succeeded(receipt))
		pvg_check_report(
			check,
			&(struct pvg_finding){
				.code = "run_failed", .path = ADAPTER_RECEIPT, .warning = true },
			"the training run failed (%.200s), so its receipt vouches for no weights",
			json_object_get_string(pvg_json_get(receipt, "failure_reason")));
	else if (config)
		compare_config(check, receipt, config);
	return check_ingestion(check, receipt, err) || evidence_blame(ADAPTER_RECEIPT, err);
}

const struct pvg_verifier receipt_verifier = {
	.size = sizeof receipt_verifier,
	.id = "adapter.receipt",
	.description = "the training receipt is sound and describes these weights and this config",
	.caveat = "the training data is named by its digest and is not read",
	.files = PVG_WORDS(ADAPTER_RECEIPT),
	.claim = claim,
	.check = check_receipt,
};
