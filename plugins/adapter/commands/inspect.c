/* adapter.detail and adapter.receipt: one installed adapter's files, and its legacy receipt. */
#include <provgate/json.h>

#include "commands.h"
#include <provgate/formats/kiln.h>

#define LEGACY_RECEIPT "receipt.json"

bool run_detail(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(installed) adapter = NULL;
	g_autofree char *live = NULL;
	g_auto(contents) top = { 0 };
	json_object *lineage;

	if (!installed_open(&adapter, call, false, err) ||
	    !adapter_dir_live(&live, adapter->dir, err))
		return false;
	if (!contents_read(&top, adapter->path, err))
		return (*err)->code == PVG_ENOTFOUND && pvg_named(err, "adapter_not_found");
	json_object *output = call->output = json_object_new_object();
	pvg_json_set_string(output, "name", adapter->name);
	pvg_json_set_bool(output, "is_active", !g_strcmp0(live, adapter->name));
	pvg_json_set_bool(output, "has_config", top.has_config);
	pvg_json_set_bool(output, "has_weights", top.has_weights);
	pvg_json_set_u64(output, "size_bytes", top.size);
	pvg_json_set(output, "files", json_object_get(top.files));
	pvg_json_set(output, "training_jobs", json_object_new_array());
	pvg_json_set(output, "eval_jobs", json_object_new_array());
	if (directory_json(&lineage, adapter->path, "lineage.json", NULL))
		pvg_json_set(output, "lineage", lineage);
	return true;
}

#define RECORD(members) PVG_OBJECT, .open = true, .fields = (members)
#define WORD PVG_STRING, .min = 1

static const struct pvg_field text = { .type = PVG_STRING }, number = { .type = PVG_NUMBER };

static const struct pvg_field teacher_fields[] = {
	{ "alias", WORD },
	{ "model_id", WORD },
	{ "model_version_hash", WORD, .optional = true },
	{ "identity", PVG_OBJECT, .optional = true },
	{ "snapshot_url", WORD, .optional = true },
	{ 0 },
};

static const struct pvg_field prompt_fields[] = {
	{ "source", WORD },
	{ "manifest_hash", WORD },
	{ "count", PVG_U64 },
	{ 0 },
};

static const struct pvg_field echo_fields[] = {
	{ "lambda", PVG_NUMBER },
	{ "env_ce_initial", PVG_NUMBER, .optional = true },
	{ "env_ce_final", PVG_NUMBER, .optional = true },
	{ "env_ce_drop_pct", PVG_NUMBER, .optional = true },
	{ "lambda_effective_final", PVG_NUMBER, .optional = true },
	{ "env_tokens_supervised", PVG_U64 },
	{ "dynamics_holdout_ce_initial", PVG_NUMBER, .optional = true },
	{ "dynamics_holdout_ce_final", PVG_NUMBER, .optional = true },
	{ 0 },
};

static const struct pvg_field diagnostic_fields[] = {
	{ "overlap_ratio_final", PVG_NUMBER, .optional = true },
	{ "rep_rate_max", PVG_NUMBER, .optional = true },
	{ "guardrail_triggers", PVG_ARRAY, .optional = true, .each = &text },
	{ "final_loss", PVG_NUMBER, .optional = true },
	{ "echo", RECORD(echo_fields), .optional = true },
	{ 0 },
};

static const struct pvg_field receipt_fields[] = {
	{ "schema_version", PVG_KILN_VERSION_1 },
	{ "adapter", WORD },
	{ "produced_at", PVG_STRING, .check = pvg_kiln_check_time },
	{ "kiln_version", WORD },
	{ "kernel_versions", PVG_OBJECT, .each = &text },
	{ "seed", PVG_U64 },
	{ "source_kind", WORD },
	{ "teacher", RECORD(teacher_fields), .optional = true },
	{ "prompts", RECORD(prompt_fields), .optional = true },
	{ "hyperparameters", PVG_ANY, .optional = true },
	{ "diagnostic_summary", RECORD(diagnostic_fields) },
	{ "post_eval", PVG_OBJECT, .each = &number },
	{ 0 },
};

bool run_receipt(struct pvg_call *call, pvg_error **err)
{
	static const struct pvg_field shape = { NULL, RECORD(receipt_fields) };
	PVG_AUTO(installed) adapter = NULL;
	PVG_AUTO(json_object) receipt = NULL;

	if (!installed_open(&adapter, call, false, err))
		return false;
	if (!directory_json(&receipt, adapter->path, LEGACY_RECEIPT, err) ||
	    !pvg_shape_check(receipt, &shape, err)) {
		bool absent = (*err)->code == PVG_ENOTFOUND;

		if (absent)
			pvg_error_hint(err, "few adapters have this legacy file; a training run's "
					    "receipt is " ADAPTER_RECEIPT);
		pvg_error_locate(err, LEGACY_RECEIPT, 0);
		return pvg_named(err, absent ? "adapter_not_found" : "internal_error");
	}
	call->output = pvg_kiln_ordered(receipt, &shape);
	if (!pvg_json_get(receipt, "hyperparameters"))
		pvg_json_set(call->output, "hyperparameters", NULL);
	return true;
}
