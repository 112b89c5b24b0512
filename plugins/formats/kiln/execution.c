/* Checks and builds execution records. */
#include <provgate/formats/execution.h>

#include <glib.h>
#include <provgate/json.h>

#include <provgate/formats/kiln.h>

#define PROVENANCE_TYPE "kiln.execution-provenance.v1"
#define CONTRACT_TYPE "kiln.kernel-contract.v1"
#define TEXT_MAX 512
#define TEXT PVG_KILN_TEXT(TEXT_MAX)

static bool check_version_keys(json_object *versions, pvg_error **err)
{
	struct json_object_iter member;

	json_object_object_foreachC(versions, member)
		if (strlen(member.key) > TEXT_MAX ||
		    !pvg_kiln_is_text(member.key, strlen(member.key)))
			return pvg_fail(err, PVG_EINVALID, "the key \"%.80s\" is not plain text",
					member.key);
	return true;
}

static bool check_ascending(json_object *features, pvg_error **err)
{
	for (size_t i = 1; i < pvg_json_count(features); i++)
		if (strcmp(json_object_get_string(pvg_json_at(features, i - 1)),
			   json_object_get_string(pvg_json_at(features, i))) >= 0)
			return pvg_fail(err, PVG_EINVALID, "must be in strictly ascending order");
	return true;
}

/* Every table is in Kiln's order, which the record's digest covers. */

static const struct pvg_field text = { NULL, TEXT };

static const struct pvg_field backend_fields[] = {
	{ "name", TEXT },
	{ "device", TEXT },
	{ "numerical_runtime_sha256", PVG_DIGEST },
	{ 0 },
};

static const struct pvg_field build_fields[] = {
	{ "package_version", TEXT },
	{ "target", TEXT },
	{ "executable_sha256", PVG_DIGEST },
	{ "git_commit", TEXT, .optional = true },
	{ "source_tree_sha256", PVG_DIGEST, .optional = true },
	{ "source_dirty", PVG_BOOL, .optional = true },
	{ 0 },
};

static const struct pvg_field model_fields[] = {
	{ "model_config_sha256", PVG_DIGEST },
	{ "tokenizer_vocab_sha256", PVG_DIGEST },
	{ "tokenizer_config_sha256", PVG_DIGEST },
	{ "chat_template_sha256", PVG_DIGEST, .optional = true },
	{ "training_chat_template_sha256", PVG_DIGEST, .optional = true },
	{ 0 },
};

static const struct pvg_field precision_fields[] = {
	{ "inference_dtype", TEXT },
	{ "training_policy", TEXT },
	{ 0 },
};

static const struct pvg_field kernel_fields[] = {
	{ "contract_type", PVG_STRING, .one_of = PVG_WORDS(CONTRACT_TYPE) },
	{ "versions", PVG_OBJECT, .min = 1, .max = 64, .each = &text, .check = check_version_keys },
	{ "compiled_features", PVG_ARRAY, .max = 64, .each = &text, .check = check_ascending },
	{ "contract_sha256", PVG_DIGEST },
	{ 0 },
};

static const struct pvg_field configuration_fields[] = {
	{ "effective_server_config_sha256", PVG_DIGEST },
	{ "effective_environment_sha256", PVG_DIGEST },
	{ 0 },
};

static const struct pvg_field record_fields[] = {
	{ "schema_version", PVG_KILN_VERSION_1 },
	{ "provenance_type", PVG_STRING, .one_of = PVG_WORDS(PROVENANCE_TYPE) },
	{ "backend", PVG_OBJECT, .fields = backend_fields },
	{ "build", PVG_OBJECT, .fields = build_fields },
	{ "model", PVG_OBJECT, .fields = model_fields },
	{ "precision", PVG_OBJECT, .fields = precision_fields },
	{ "kernels", PVG_OBJECT, .fields = kernel_fields },
	{ "configuration", PVG_OBJECT, .fields = configuration_fields },
	{ "provenance_sha256", PVG_DIGEST },
	{ 0 },
};

const struct pvg_field pvg_execution_shape = { .type = PVG_OBJECT, .fields = record_fields };

static pvg_digest contract_digest(pvg_context *context, json_object *record)
{
	json_object *kernels = pvg_json_get(record, "kernels");
	PVG_AUTO(json_object) contract = json_object_new_array();

	pvg_json_append(contract, json_object_new_string(CONTRACT_TYPE));
	pvg_json_append(contract, json_object_get(pvg_json_get(kernels, "versions")));
	pvg_json_append(contract, json_object_get(pvg_json_get(kernels, "compiled_features")));
	return pvg_kiln_hash_json(context, contract, PVG_JSON_SORTED);
}

static pvg_digest record_digest(pvg_context *context, json_object *record)
{
	PVG_AUTO(json_object) ordered = pvg_kiln_ordered(record, &pvg_execution_shape);

	json_object_object_del(ordered, "provenance_sha256");
	return pvg_kiln_hash_json(context, ordered, 0);
}

bool pvg_execution_check(pvg_context *context, json_object *record, pvg_error **err)
{
	if (!pvg_shape_check(record, &pvg_execution_shape, err))
		return false;
	pvg_digest contract = contract_digest(context, record);
	pvg_digest whole = record_digest(context, record);
	return pvg_kiln_check_digest(record, "kernels/contract_sha256", &contract, err) &&
	       pvg_kiln_check_digest(record, "provenance_sha256", &whole, err);
}

bool pvg_execution_build(json_object **out, pvg_context *context, json_object *parts,
			 pvg_error **err)
{
	PVG_AUTO(json_object) record = pvg_kiln_ordered(parts, NULL);
	json_object *kernels = pvg_json_get(record, "kernels");

	if (!json_object_is_type(kernels, json_type_object))
		return pvg_fail(err, PVG_EINVALID, "an execution record needs kernels");
	pvg_digest digest = contract_digest(context, record);
	pvg_json_set_string(kernels, "contract_type", CONTRACT_TYPE);
	pvg_json_set_digest(kernels, "contract_sha256", &digest);
	pvg_json_set_u64(record, "schema_version", 1);
	pvg_json_set_string(record, "provenance_type", PROVENANCE_TYPE);
	digest = record_digest(context, record);
	pvg_json_set_digest(record, "provenance_sha256", &digest);
	if (!pvg_shape_check(record, &pvg_execution_shape, err))
		return false;
	*out = pvg_kiln_ordered(record, &pvg_execution_shape);
	return true;
}
