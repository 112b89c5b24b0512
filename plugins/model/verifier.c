/* verifier-model.so: whether the files form a model that can load. */
#include "model.h"
#include "values.h"

#define KEPT_AS "model.model"

static bool start_inventory(pvg_check *check, pvg_error **err)
{
	const pvg_inventory *inventory;

	return pvg_inventory_start(&inventory, check, err);
}

static bool get_model(const model **out, pvg_check *check, pvg_error **err)
{
	const pvg_inventory *inventory;
	model *read = pvg_check_kept(check, KEPT_AS);

	if (!read) {
		if (!pvg_inventory_get(&inventory, check, err) ||
		    !model_read(&read, pvg_check_target(check), inventory, err))
			return false;
		pvg_check_keep(check, KEPT_AS, read, (void (*)(void *))model_free);
	}
	*out = read;
	return true;
}

static void report_all(pvg_check *check, const GArray *list)
{
	for (guint i = 0; i < list->len; i++) {
		const struct model_finding *kept = &g_array_index(list, struct model_finding, i);

		pvg_check_report(check, &kept->finding, "%s", kept->message);
	}
}

static bool check_structure(pvg_check *check, pvg_error **err)
{
	const model *read;

	if (!get_model(&read, check, err))
		return false;
	if (!read->has_model)
		pvg_check_absent(check);
	report_all(check, read->structure);
	json_object_object_foreach(read->facts, name, value) {
		g_autofree char *fact = g_strconcat("model.", name, NULL);

		pvg_check_fact(check, fact, json_object_get(value));
	}
	return true;
}

static bool check_config(pvg_check *check, pvg_error **err)
{
	const model *read;

	if (!get_model(&read, check, err))
		return false;
	if (!read->compared)
		pvg_check_absent(check);
	report_all(check, read->config);
	return true;
}

static const struct pvg_verifier structure_verifier = {
	.size = sizeof structure_verifier,
	.id = "model.structure",
	.description = "every file and tensor that a loader needs is there",
	.claim = start_inventory,
	.check = check_structure,
	.added_codes = PVG_WORDS("config_missing", "not_torch", "empty_weights", "invalid_settings",
				 "mlflow_part_missing", "module_without_config"),
	.refuses_recording = PVG_WORDS("*"),
};

static const struct pvg_verifier config_verifier = {
	.size = sizeof config_verifier,
	.id = "model.config",
	.description = "the config fits the tensors and the tokenizer",
	.claim = start_inventory,
	.check = check_config,
	.added_codes = PVG_WORDS("flattened", "wrapped_names"),
	.refuses_recording = PVG_WORDS("*"),
};

PVG_PLUGIN(.description = "whether the files form a model that can load, and its facts",
	   .verifiers = PVG_VERIFIERS(&structure_verifier, &config_verifier, &values_verifier));
