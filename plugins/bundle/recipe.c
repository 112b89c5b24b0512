/* The shapes of the recipes for a bundle and for a dataset. */
#include "recipe.h"

static bool is_name(json_object *value)
{
	const char *name = pvg_json_string(value, "");
	return name && *name;
}

static bool check_document(json_object *value, pvg_error **err)
{
	return is_name(value) || json_object_is_type(value, json_type_object) ||
	       json_object_is_type(value, json_type_array) ||
	       pvg_fail(err, PVG_EINVALID,
			"must be a path, a stored fingerprint or the document itself");
}

static bool check_dataset(json_object *value, pvg_error **err)
{
	return is_name(value) || pvg_shape_check(value, &dataset_recipe, err);
}

static const struct pvg_field glob = { .type = PVG_STRING, .min = 1 };

static const struct pvg_field dataset_fields[] = {
	{ "cursors", PVG_OBJECT, .optional = true, .each = &cursor_shape },
	{ "schema_contract", PVG_ANY, .optional = true, .check = check_document },
	{ "leakage_policy", PVG_ANY, .optional = true, .check = check_document },
	{ "label_sets", PVG_OBJECT, .optional = true, .check = check_label_names,
	  .each = &(const struct pvg_field){ .type = PVG_ANY, .check = check_document } },
	{ "data", PVG_STRING, .optional = true, .min = 1 },
	{ "exclude", PVG_ARRAY, .optional = true, .each = &glob },
	{ NULL },
};

static const struct pvg_field bundle_fields[] = {
	{ "checkpoint", PVG_STRING, .optional = true, .min = 1 },
	{ "encoders", PVG_STRING, .optional = true, .min = 1 },
	{ "tokenizer_version", PVG_STRING, .optional = true, .min = 1 },
	{ "run_config", PVG_ANY, .optional = true, .check = check_document },
	{ "eval_report", PVG_ANY, .optional = true, .check = check_document },
	{ "dataset", PVG_ANY, .optional = true, .check = check_dataset },
	{ "acknowledge", PVG_OBJECT, .optional = true, .each = &reason_shape },
	{ "exclude", PVG_ARRAY, .optional = true, .each = &glob },
	{ NULL },
};

const struct pvg_field dataset_recipe = { .type = PVG_OBJECT, .fields = dataset_fields };
/* The dataset commands read it too, before there is a model, so `bundle pack` adds what
 * it needs. */
const struct pvg_field bundle_recipe = { .type = PVG_OBJECT, .fields = bundle_fields };
