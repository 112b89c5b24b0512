/* The three documents of a handoff: the export manifest, the result manifest and the import
 * receipt. A fault is PVG_EINVALID; the caller adds the file. */
#pragma once

#include <provgate/digest.h>

#include <provgate/formats/lora.h>

#define EXPORT_MANIFEST "kiln_hf_export.json"
#define RESULT_MANIFEST "kiln_hf_result.json"
#define IMPORT_RECEIPT "kiln_hf_import.json"
#define DOCUMENT_MAX_SIZE (UINT64_C(4) << 20)

#define MODEL_CONFIG "kiln_model_config.json"
#define TOKENIZER "tokenizer.json"
#define CHAT_TEMPLATE "chat_template.jinja"
#define NATIVE_TEMPLATE "kiln_training_chat_template.jinja"
#define TRL_TEMPLATE "training_chat_template.jinja"
#define DATASET "train.jsonl"
#define INGESTION_RECEIPT "sft_ingestion.json"
#define SPLIT_MANIFEST "split_manifest.json"
#define REFERENCE_SCRIPT "train.py"
#define ENVIRONMENT_LOCK "requirements.lock"
#define EXECUTED_SCRIPT "executed_train.py"
#define INPUT_ADAPTER "input_adapter"

#define EXPORT_TYPE "kiln.hf-trl-export.v1"
#define LABEL_POLICY "assistant_only_generation_spans"
#define SFT_FORMAT "sft_messages_jsonl"
#define GRPO_FORMAT "grpo_groups_jsonl"

/* Each check removes the null members of its document, which read as absent. */

PVG_MUST_USE bool documents_check_export(pvg_context *context, json_object *export,
					 pvg_error **err);
PVG_MUST_USE bool documents_check_result(pvg_context *context, json_object *result,
					 json_object *export, pvg_error **err);
PVG_MUST_USE bool documents_check_receipt(pvg_context *context, json_object *receipt,
					  json_object *result, json_object *export,
					  pvg_error **err);

/** Adds the member @name: the digest of the rest of @document. */
void documents_set_digest(pvg_context *context, json_object *document, const char *name);
/** The receipt, with its digest, for an import under @adapter_name. */
json_object *documents_receipt_new(pvg_context *context, const char *adapter_name,
				   json_object *result, json_object *export);
/** Fails, naming the first member that differs, unless two exports' `model`s are the same. */
PVG_MUST_USE bool documents_same_model(json_object *resident, json_object *exported,
				       pvg_error **err);
/** The `model` of an execution record, for an export's `model`. */
json_object *documents_model_digests(json_object *model);
/** Whether the trainer ran the export's own script. */
bool documents_same_script(json_object *result, json_object *export);

/** {relative_path, size_bytes, sha256} */
json_object *documents_file_new(const char *path, uint64_t size, const pvg_digest *digest);
/** The `content_revision` of an `input_adapter` or an `output_adapter`. */
pvg_digest documents_revision(pvg_context *context, json_object *adapter);

/** Fails, giving both, unless the value at @path of @document is that at @other_path of @other,
 *  which a message calls @other_name. */
PVG_MUST_USE bool documents_agree(json_object *document, const char *path, json_object *other,
				  const char *other_path, const char *other_name, pvg_error **err);
