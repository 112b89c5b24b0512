/* The shape of adapter_manifest.json, and the records that it and the receipt embed. */
#include <glib.h>
#include <provgate/json.h>

#include "records.h"
#include <provgate/formats/execution.h>
#include <provgate/formats/kiln.h>
#include <provgate/formats/shards.h>

#define TEMPLATE_HASH "training_chat_template_hash"
#define EXECUTION_TEMPLATE "execution_provenance/model/training_chat_template_sha256"

static bool check_plain_name(json_object *value, pvg_error **err)
{
	const char *name = pvg_json_string(value, "");

	if (!name || g_strv_contains(PVG_WORDS("", ".", ".."), name) || strpbrk(name, "/\\"))
		return pvg_fail(err, PVG_EINVALID, "must be a plain file name, not a path");
	return true;
}

static const struct pvg_field file_fields[] = {
	{ "adapter_model", PVG_STRING, .check = check_plain_name },
	{ "adapter_config", PVG_STRING, .check = check_plain_name },
	{ "train_receipt", PVG_STRING, .optional = true, .check = check_plain_name },
	{ 0 },
};

static const struct pvg_field manifest_fields[] = {
	{ "schema_version", PVG_KILN_VERSION_1 },
	{ "manifest_type", PVG_STRING, .one_of = PVG_WORDS("kiln_adapter_manifest") },
	{ "adapter_name", PVG_KILN_NOT_BLANK },
	{ "safetensors_hash", PVG_DIGEST },
	{ "config_hash", PVG_DIGEST },
	{ "receipt_hash", PVG_DIGEST, .optional = true },
	{ "parent_adapter", PVG_STRING, .optional = true },
	{ "model_config_hash", PVG_DIGEST, .optional = true },
	{ TEMPLATE_HASH, PVG_DIGEST, .optional = true },
	{ "base_weight_shard_manifest", PVG_OBJECT, .optional = true },
	{ "execution_provenance", PVG_OBJECT, .optional = true },
	{ "training_precision", PVG_OBJECT, .optional = true },
	{ "kiln_commit", PVG_STRING, .optional = true },
	{ "training_data_hash", PVG_DIGEST, .optional = true },
	{ "training_data_source", PVG_STRING, .optional = true },
	{ "training_data_path", PVG_STRING, .optional = true },
	{ "openenv_training_data", PVG_OBJECT, .optional = true },
	{ "files", PVG_OBJECT, .open = true, .fields = file_fields },
	{ 0 },
};

bool manifest_check(json_object *manifest, pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT,
						.open = true,
						.fields = manifest_fields };

	if (!pvg_shape_check(manifest, &shape, err))
		return false;
	if (!pvg_json_get(manifest, "files/train_receipt") !=
	    !pvg_json_get(manifest, "receipt_hash"))
		return pvg_fail(err, PVG_EINVALID,
				"files/train_receipt and receipt_hash must both be set, or both be "
				"null");
	return true;
}

static json_object *order_fields(json_object *record, const struct pvg_field *fields)
{
	json_object *ordered = json_object_new_object();

	for (const struct pvg_field *field = fields; field->name; field++) {
		json_object *value = pvg_json_get(record, field->name);

		if (!value &&
		    (field->type == PVG_OBJECT || g_str_equal(field->name, TEMPLATE_HASH)))
			continue;
		if (field->fields)
			value = order_fields(value, field->fields);
		else if (g_str_equal(field->name, manifest_embedding.execution))
			value = pvg_kiln_ordered(value, &pvg_execution_shape);
		else if (g_str_equal(field->name, manifest_embedding.openenv))
			value = pvg_kiln_ordered(value, &openenv_shape);
		else /* the API's schema has no empty strings */
			value = pvg_json_is(value, "", "") ? NULL : json_object_get(value);
		pvg_json_set(ordered, field->name, value);
	}
	return ordered;
}

json_object *manifest_ordered(json_object *manifest)
{
	return order_fields(manifest, manifest_fields);
}

const struct embedding manifest_embedding = {
	.file = PVG_ADAPTER_MANIFEST,
	.shards = "base_weight_shard_manifest",
	.execution = "execution_provenance",
	.precision = "training_precision",
	.openenv = "openenv_training_data",
	.templates = PVG_WORDS(TEMPLATE_HASH, EXECUTION_TEMPLATE),
};

const struct embedding receipt_embedding = {
	.file = ADAPTER_RECEIPT,
	.shards = "model/base_weight_shard_manifest",
	.execution = "runtime/execution_provenance",
	.precision = "runtime/training_precision",
	.openenv = "training_data/openenv",
	.templates = PVG_WORDS("tokenizer/" TEMPLATE_HASH, "runtime/" EXECUTION_TEMPLATE,
			       "config_hashes/" TEMPLATE_HASH),
};

static const struct pvg_field precision_fields[] = {
	{ "parameter_dtype", PVG_STRING, .min = 1 },
	{ "optimizer_state_dtype", PVG_STRING, .min = 1 },
	{ "activation_dtype", PVG_STRING, .min = 1 },
	{ "gradient_dtype", PVG_STRING, .min = 1 },
	{ "stochastic_rounding", PVG_OBJECT },
	{ 0 },
};

static bool check_templates(json_object *document, const char *const *paths, pvg_error **err)
{
	const char *first = NULL;
	pvg_digest digest;

	for (; *paths; paths++) {
		if (!pvg_json_get(document, *paths))
			continue;
		if (!pvg_json_digest(&digest, document, *paths))
			return pvg_fail(err, PVG_EINVALID, "%s is not a digest", *paths);
		first = first ? first : *paths;
		if (!pvg_json_is(document, first, PVG_DIGEST_TEXT(&digest)))
			return pvg_fail(err, PVG_EINVALID, "%s is %s, but %s is %s", first,
					pvg_json_string(document, first), *paths,
					PVG_DIGEST_TEXT(&digest));
	}
	return true;
}

bool embedded_check(pvg_context *context, json_object *document, const struct embedding *where,
		    pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT, .fields = precision_fields };
	json_object *shards = pvg_json_get(document, where->shards);
	json_object *execution = pvg_json_get(document, where->execution);
	json_object *precision = pvg_json_get(document, where->precision);

	if (shards && !pvg_shards_manifest_check(context, shards, err))
		return pvg_prefix(err, "%s: ", where->shards);
	if (execution && !pvg_execution_check(context, execution, err))
		return pvg_prefix(err, "%s: ", where->execution);
	if (precision && !pvg_shape_check(precision, &shape, err))
		return pvg_prefix(err, "%s: ", where->precision);
	return check_templates(document, where->templates, err);
}
