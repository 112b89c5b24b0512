/* The digest that each of the three documents has of itself, and what each must share with the
 * others. */
#include "documents.h"

#include <glib.h>
#include <json-c/linkhash.h>
#include <provgate/json.h>

#include "shapes.h"
#include <provgate/formats/execution.h>
#include <provgate/formats/kiln.h>
#include <provgate/formats/shards.h>

#define PROVENANCE "source_execution_provenance"
#define SHARDS "model/base_weight_shard_manifest"

/* A model's identity: each part's place in an export's `model`, and its name in an import
 * receipt's `resident_model` and in an execution record's `model`. */
static const struct identity {
	const char *exported, *resident, *executed;
} identities[] = {
	{ "served_model_id", "served_model_id" },
	{ "base_weight_shard_manifest", "base_weight_shard_manifest" },
	{ "model_config/sha256", "model_config_sha256", "model_config_sha256" },
	{ "tokenizer_vocab_sha256", "tokenizer_vocab_sha256", "tokenizer_vocab_sha256" },
	{ "tokenizer/sha256", "tokenizer_config_sha256", "tokenizer_config_sha256" },
	{ "chat_template/sha256", "chat_template_sha256", "chat_template_sha256" },
	{ "native_training_chat_template/sha256", "native_training_chat_template_sha256",
	  "training_chat_template_sha256" },
	{ "trl_training_chat_template/sha256", "trl_training_chat_template_sha256" },
};

static char *brief(json_object *value)
{
	if (!value)
		return g_strdup("absent");
	if (pvg_json_string(value, "aggregate_sha256"))
		return g_strdup_printf("a list of %zu shards with the aggregate %s",
				       pvg_json_count(pvg_json_get(value, "shards")),
				       pvg_json_string(value, "aggregate_sha256"));
	if (json_object_is_type(value, json_type_object))
		return g_strdup("another object");
	return pvg_json_print(NULL, value, 0);
}

bool documents_agree(json_object *document, const char *path, json_object *other,
		     const char *other_path, const char *other_name, pvg_error **err)
{
	json_object *ours = pvg_json_get(document, path), *theirs = pvg_json_get(other, other_path);

	if (ours && json_object_equal(ours, theirs))
		return true;

	g_autofree char *has = brief(ours), *wanted = brief(theirs);
	return pvg_fail(err, PVG_EINVALID, "%s is %s, but %s %s is %s%s", path, has, other_name,
			other_path, wanted,
			g_str_equal(has, wanted) ? ", under other file names" : "");
}

static void drop_nulls(json_object *value)
{
	g_autoptr(GPtrArray) nulls = g_ptr_array_new();
	struct json_object_iter member;

	json_object_object_foreachC(value, member) {
		if (!member.val)
			g_ptr_array_add(nulls, member.key);
		else if (json_object_is_type(member.val, json_type_object))
			drop_nulls(member.val);
	}
	for (guint i = 0; i < nulls->len; i++)
		json_object_object_del(value, nulls->pdata[i]);
}

static pvg_digest digest_without(pvg_context *context, json_object *document, const char *name)
{
	PVG_AUTO(json_object) rest = json_object_new_object();
	struct json_object_iter member;

	json_object_object_foreachC(document, member)
		if (!g_str_equal(member.key, name))
			pvg_json_set(rest, member.key, json_object_get(member.val));
	return pvg_kiln_hash_json(context, rest, PVG_JSON_SORTED);
}

void documents_set_digest(pvg_context *context, json_object *document, const char *name)
{
	pvg_digest digest = digest_without(context, document, name);

	pvg_json_set_digest(document, name, &digest);
}

static bool check_own_digest(pvg_context *context, json_object *document, const char *name,
			     pvg_error **err)
{
	drop_nulls(document);

	pvg_digest digest = digest_without(context, document, name);
	return pvg_kiln_check_digest(document, name, &digest, err);
}

static bool check_model_digests(json_object *export, pvg_error **err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(identities); i++) {
		if (!identities[i].executed)
			continue;
		g_autofree char *path =
			g_strconcat(PROVENANCE "/model/", identities[i].executed, NULL);
		if (!documents_agree(export, path, pvg_json_get(export, "model"),
				     identities[i].exported, "the exported", err))
			return false;
	}
	return true;
}

static bool check_selection(json_object *export, pvg_error **err)
{
	json_object *selection = pvg_json_get(export, "data/sft_selection");
	uint64_t read = 0, kept = 0, rejected = 0;

	pvg_json_u64(&read, selection, "rows_read");
	pvg_json_u64(&kept, selection, "rows_kept");
	pvg_json_u64(&rejected, selection, "rows_rejected");
	if (kept > read || read - kept != rejected)
		return pvg_fail(
			err, PVG_EINVALID,
			"data/sft_selection: rows_read is not rows_kept plus rows_rejected");
	return documents_agree(export, "data/row_count", selection, "rows_kept", "the selection's",
			       err) &&
	       documents_agree(export, "data/ordered_corpus_sha256", selection,
			       "kept_corpus_sha256", "the selection's", err);
}

static bool check_data(json_object *export, pvg_error **err)
{
	static const char *const only[] = { "data/rollout_provenance_schema",
					    "data/sft_selection" };
	bool sft = pvg_json_is(export, "task", "sft");
	const char *task = sft ? "sft" : "grpo", *format = sft ? SFT_FORMAT : GRPO_FORMAT;

	if (!pvg_json_is(export, "data/format", format))
		return pvg_fail(err, PVG_EINVALID, "data/format must be %s for the task %s", format,
				task);
	if (!pvg_json_get(export, only[sft]) || pvg_json_get(export, only[!sft]))
		return pvg_fail(err, PVG_EINVALID, "the task %s needs %s, and allows no %s", task,
				only[sft], only[!sft]);
	return !sft || check_selection(export, err);
}

bool documents_check_export(pvg_context *context, json_object *export, pvg_error **err)
{
	if (!pvg_shape_check(export, &export_shape, err))
		return false;
	if (!pvg_execution_check(context, pvg_json_get(export, PROVENANCE), err))
		return pvg_prefix(err, PROVENANCE ": ");
	if (!pvg_shards_manifest_check(context, pvg_json_get(export, SHARDS), err))
		return pvg_prefix(err, SHARDS ": ");
	return check_own_digest(context, export, "export_sha256", err) &&
	       check_model_digests(export, err) && check_data(export, err);
}

static bool check_same_export(json_object *document, json_object *export, pvg_error **err)
{
	return documents_agree(document, "export_sha256", export, "export_sha256", "the export's",
			       err) &&
	       documents_agree(document, "task", export, "task", "the export's", err);
}

bool documents_check_result(pvg_context *context, json_object *result, json_object *export,
			    pvg_error **err)
{
	const char *task = pvg_json_string(export, "task");
	g_autofree char *trainer = g_strdup_printf("trl_%s_trainer", task);

	if (!pvg_shape_check(result, &result_shape, err) ||
	    !check_own_digest(context, result, "result_sha256", err) ||
	    !check_same_export(result, export, err))
		return false;
	return pvg_json_is(result, "trainer/kind", trainer) ||
	       pvg_fail(err, PVG_EINVALID, "trainer/kind must be %s for the task %s", trainer,
			task);
}

bool documents_same_script(json_object *result, json_object *export)
{
	return pvg_json_is(result, "trainer/script/sha256",
			   pvg_json_string(export, "reference_script/sha256"));
}

bool documents_check_receipt(pvg_context *context, json_object *receipt, json_object *result,
			     json_object *export, pvg_error **err)
{
	bool same_script = documents_same_script(result, export);

	if (!pvg_shape_check(receipt, &receipt_shape, err))
		return false;
	if (!pvg_shards_manifest_check(
		    context, pvg_json_get(receipt, "resident_model/base_weight_shard_manifest"),
		    err))
		return pvg_prefix(err, "resident_model/base_weight_shard_manifest: ");
	if (!check_own_digest(context, receipt, "import_sha256", err) ||
	    !check_same_export(receipt, export, err) ||
	    !documents_agree(receipt, "result_sha256", result, "result_sha256", "the result's",
			     err))
		return false;
	if (pvg_json_true(receipt, "used_exported_reference_script") != same_script)
		return pvg_fail(err, PVG_EINVALID,
				"used_exported_reference_script must be %s, by the two manifests",
				same_script ? "true" : "false");
	for (size_t i = 0; i < G_N_ELEMENTS(identities); i++) {
		g_autofree char *path =
			g_strconcat("resident_model/", identities[i].resident, NULL);

		if (!documents_agree(receipt, path, pvg_json_get(export, "model"),
				     identities[i].exported, "the export's", err))
			return false;
	}
	return true;
}

bool documents_same_model(json_object *resident, json_object *exported, pvg_error **err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(identities); i++)
		if (!documents_agree(exported, identities[i].exported, resident,
				     identities[i].exported, "the configured model's", err))
			return false;
	return true;
}

static void copy_member(json_object *to, const char *name, json_object *from, const char *path)
{
	pvg_json_set(to, name, json_object_get(pvg_json_get(from, path)));
}

json_object *documents_model_digests(json_object *model)
{
	json_object *digests = json_object_new_object();

	for (size_t i = 0; i < G_N_ELEMENTS(identities); i++)
		if (identities[i].executed)
			copy_member(digests, identities[i].executed, model, identities[i].exported);
	return digests;
}

json_object *documents_receipt_new(pvg_context *context, const char *adapter_name,
				   json_object *result, json_object *export)
{
	json_object *receipt = json_object_new_object();

	pvg_json_set_u64(receipt, "schema_version", 1);
	pvg_json_set_string(receipt, "import_type", IMPORT_TYPE);
	pvg_json_set_string(receipt, "adapter_name", adapter_name);
	copy_member(receipt, "task", export, "task");
	copy_member(receipt, "export_sha256", export, "export_sha256");
	copy_member(receipt, "result_sha256", result, "result_sha256");

	json_object *resident = pvg_json_set(receipt, "resident_model", json_object_new_object());
	for (size_t i = 0; i < G_N_ELEMENTS(identities); i++)
		copy_member(resident, identities[i].resident, pvg_json_get(export, "model"),
			    identities[i].exported);
	pvg_json_set_bool(receipt, "used_exported_reference_script",
			  documents_same_script(result, export));
	documents_set_digest(context, receipt, "import_sha256");
	return receipt;
}

json_object *documents_file_new(const char *path, uint64_t size, const pvg_digest *digest)
{
	json_object *file = json_object_new_object();

	pvg_json_set_string(file, "relative_path", path);
	pvg_json_set_u64(file, "size_bytes", size);
	pvg_json_set_digest(file, "sha256", digest);
	return file;
}

pvg_digest documents_revision(pvg_context *context, json_object *adapter)
{
	pvg_digest weights = { 0 }, config = { 0 };
	uint64_t size = 0;

	pvg_json_digest(&weights, adapter, "model/sha256");
	pvg_json_u64(&size, adapter, "model/size_bytes");
	pvg_json_digest(&config, adapter, "config/sha256");
	return pvg_lora_content_revision(context, &weights, size, &config);
}
