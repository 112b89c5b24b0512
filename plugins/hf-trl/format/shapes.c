/* The tables of the three documents. What relates one member to another is in documents.c. */
#include "shapes.h"

#include <json-c/linkhash.h>
#include <math.h>
#include <provgate/json.h>

#include "documents.h"
#include "rows.h"
#include <provgate/formats/kiln.h>

#define MAX_CONFIG_BYTES 65536

#define TEXT PVG_KILN_TEXT(512)
#define WORD(...) PVG_STRING, .one_of = PVG_WORDS(__VA_ARGS__)
#define MEMBERS(...) PVG_OBJECT, .fields = ((const struct pvg_field[]){ __VA_ARGS__, { NULL } })
#define FILE_AT(path)                                                                 \
	MEMBERS({ "relative_path", WORD(path) }, { "size_bytes", PVG_U64, .min = 1 }, \
		{ "sha256", PVG_DIGEST })

static const struct pvg_field model_fields[] = {
	{ "served_model_id", TEXT },
	{ "base_weight_shard_manifest", PVG_OBJECT },
	{ "tokenizer_vocab_sha256", PVG_DIGEST },
	{ "model_config", FILE_AT(MODEL_CONFIG) },
	{ "tokenizer", FILE_AT(TOKENIZER) },
	{ "chat_template", FILE_AT(CHAT_TEMPLATE) },
	{ "native_training_chat_template", FILE_AT(NATIVE_TEMPLATE) },
	{ "trl_training_chat_template", FILE_AT(TRL_TEMPLATE) },
	{ NULL },
};

static const struct pvg_field selection_fields[] = {
	{ "invalid_row_policy", WORD("fail", "skip") },
	{ "label_policy", WORD(LABEL_POLICY) },
	{ "rows_read", PVG_U64 },
	{ "rows_kept", PVG_U64 },
	{ "rows_rejected", PVG_U64 },
	{ "kept_corpus_sha256", PVG_DIGEST },
	{ "ingestion_receipt", FILE_AT(INGESTION_RECEIPT) },
	{ NULL },
};

static const struct pvg_field data_fields[] = {
	{ "source_name", TEXT },
	{ "format", WORD(SFT_FORMAT, GRPO_FORMAT) },
	{ "row_count", PVG_U64, .min = 1 },
	{ "ordered_corpus_sha256", PVG_DIGEST },
	{ "dataset", FILE_AT(DATASET) },
	{ "sft_selection", PVG_OBJECT, .optional = true, .fields = selection_fields },
	{ "rollout_provenance_schema", WORD(ROLLOUT_SCHEMA), .optional = true },
	{ "split_manifest", FILE_AT(SPLIT_MANIFEST), .optional = true },
	{ NULL },
};

static const struct pvg_field input_adapter_fields[] = {
	{ "name", TEXT },
	{ "config", FILE_AT(INPUT_ADAPTER "/" PVG_ADAPTER_CONFIG) },
	{ "model", FILE_AT(INPUT_ADAPTER "/" PVG_ADAPTER_WEIGHTS) },
	{ "kiln_manifest", FILE_AT(INPUT_ADAPTER "/" PVG_ADAPTER_MANIFEST), .optional = true },
	{ NULL },
};

static const struct pvg_field export_fields[] = {
	{ "schema_version", PVG_KILN_VERSION_1 },
	{ "manifest_type", WORD(EXPORT_TYPE) },
	{ "task", WORD("sft", "grpo") },
	{ "source_execution_provenance", PVG_OBJECT },
	{ "model", PVG_OBJECT, .fields = model_fields },
	{ "data", PVG_OBJECT, .fields = data_fields },
	{ "reference_script", FILE_AT(REFERENCE_SCRIPT) },
	{ "environment_lock", FILE_AT(ENVIRONMENT_LOCK) },
	{ "input_adapter", PVG_OBJECT, .optional = true, .fields = input_adapter_fields },
	{ "export_sha256", PVG_DIGEST },
	{ NULL },
};

const struct pvg_field export_shape = { .type = PVG_OBJECT, .fields = export_fields };

static bool check_decimal(json_object *value, pvg_error **err)
{
	const char *text = pvg_json_string(value, "");
	char *end = NULL;

	/* Of these characters, strtod() reads nothing but a decimal number. */
	if (text && *text && strspn(text, "0123456789+-.eE") == strlen(text) &&
	    isfinite(g_ascii_strtod(text, &end)) && !*end)
		return true;
	return pvg_fail(err, PVG_EINVALID, "must be a finite decimal number, such as \"2e-5\"");
}

static const struct pvg_field setting_kinds[] = {
	{ "boolean", PVG_BOOL },
	{ "integer", PVG_I64 },
	{ "unsigned", PVG_U64 },
	{ "decimal", PVG_STRING, .max = 512, .check = check_decimal },
	{ "text", TEXT },
	{ "text_list", PVG_ARRAY, .max = 256, .each = &(const struct pvg_field){ NULL, TEXT } },
};

static bool check_setting(json_object *setting, pvg_error **err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(setting_kinds); i++)
		if (pvg_json_is(setting, "kind", setting_kinds[i].name))
			return pvg_shape_check(pvg_json_get(setting, "value"), &setting_kinds[i],
					       err);
	return pvg_fail(err, PVG_EINVALID,
			"kind must be boolean, integer, unsigned, decimal, text or text_list");
}

static const struct pvg_field setting_shape = {
	NULL, MEMBERS({ "kind", PVG_STRING }, { "value", PVG_ANY }), .check = check_setting
};

static bool check_settings(json_object *settings, pvg_error **err)
{
	struct json_object_iter member;
	size_t length;

	json_object_object_foreachC(settings, member)
		if (strlen(member.key) > 512 || !pvg_kiln_is_text(member.key, strlen(member.key)))
			return pvg_fail(err, PVG_EINVALID,
					"a key must be 1 to 512 bytes, with no control character "
					"and no white space at either end");
	g_free(pvg_json_print(&length, settings, 0));
	return length <= MAX_CONFIG_BYTES ||
	       pvg_fail(err, PVG_EINVALID, "is larger than %d bytes", MAX_CONFIG_BYTES);
}

static const struct pvg_field trainer_fields[] = {
	{ "kind", WORD("trl_sft_trainer", "trl_grpo_trainer") },
	{ "python_version", TEXT },
	{ "torch_version", TEXT },
	{ "transformers_version", TEXT },
	{ "trl_version", TEXT },
	{ "peft_version", TEXT },
	{ "script", FILE_AT(EXECUTED_SCRIPT) },
	{ NULL },
};

static const struct pvg_field output_adapter_fields[] = {
	{ "config", FILE_AT(PVG_ADAPTER_CONFIG) },
	{ "model", FILE_AT(PVG_ADAPTER_WEIGHTS) },
	{ NULL },
};

static const struct pvg_field result_fields[] = {
	{ "schema_version", PVG_KILN_VERSION_1 },
	{ "result_type", WORD("kiln.hf-trl-result.v1") },
	{ "export_sha256", PVG_DIGEST },
	{ "task", WORD("sft", "grpo") },
	{ "trainer", PVG_OBJECT, .fields = trainer_fields },
	{ "effective_config", PVG_OBJECT, .min = 1, .max = 256, .each = &setting_shape,
	  .check = check_settings },
	{ "output_adapter", PVG_OBJECT, .fields = output_adapter_fields },
	{ "result_sha256", PVG_DIGEST },
	{ NULL },
};

const struct pvg_field result_shape = { .type = PVG_OBJECT, .fields = result_fields };

static bool check_adapter_name(json_object *value, pvg_error **err)
{
	const char *name = json_object_get_string(value);

	if (!pvg_kiln_check_text(value, err))
		return false;
	return (*name != '.' && !strpbrk(name, "/\\") && !strstr(name, "..")) ||
	       pvg_fail(err, PVG_EINVALID, "must not start with a dot, or hold /, \\ or ..");
}

static const struct pvg_field resident_fields[] = {
	{ "served_model_id", TEXT },
	{ "base_weight_shard_manifest", PVG_OBJECT },
	{ "model_config_sha256", PVG_DIGEST },
	{ "tokenizer_vocab_sha256", PVG_DIGEST },
	{ "tokenizer_config_sha256", PVG_DIGEST },
	{ "chat_template_sha256", PVG_DIGEST },
	{ "native_training_chat_template_sha256", PVG_DIGEST },
	{ "trl_training_chat_template_sha256", PVG_DIGEST },
	{ NULL },
};

static const struct pvg_field receipt_fields[] = {
	{ "schema_version", PVG_KILN_VERSION_1 },
	{ "import_type", WORD(IMPORT_TYPE) },
	{ "adapter_name", PVG_STRING, .max = 512, .check = check_adapter_name },
	{ "task", WORD("sft", "grpo") },
	{ "export_sha256", PVG_DIGEST },
	{ "result_sha256", PVG_DIGEST },
	{ "resident_model", PVG_OBJECT, .fields = resident_fields },
	{ "used_exported_reference_script", PVG_BOOL },
	{ "import_sha256", PVG_DIGEST },
	{ NULL },
};

const struct pvg_field receipt_shape = { .type = PVG_OBJECT, .fields = receipt_fields };
