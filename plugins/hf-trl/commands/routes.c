/* Kiln's routes for exports, imports and named datasets: their statuses, headers, error codes and
 * the shapes of their bodies. */
#include "operations.h"
#include "request.h"

#define HF "/v1/train/hf"
#define EXPORT_LIMIT (256 << 20)

static const struct pvg_field summary_members[] = {
	{ "name", PVG_STRING },
	{ "task", PVG_STRING, .one_of = PVG_WORDS("sft", "grpo") },
	{ "export_sha256", PVG_DIGEST },
	{ "source_name", PVG_STRING },
	{ "row_count", PVG_U64 },
	{ "ordered_corpus_sha256", PVG_DIGEST },
	{ "input_adapter", PVG_STRING, .optional = true },
	{ "bundle_filename", PVG_STRING },
	{ "download_url", PVG_STRING },
	{ NULL },
};
static const struct pvg_field summary = { .type = PVG_OBJECT, .fields = summary_members };

static const struct pvg_field imported_members[] = {
	{ "status", PVG_STRING },
	{ "name", PVG_STRING },
	{ "task", PVG_STRING, .one_of = PVG_WORDS("sft", "grpo") },
	{ "export_sha256", PVG_DIGEST },
	{ "result_sha256", PVG_DIGEST },
	{ "import_sha256", PVG_DIGEST },
	{ "content_revision", PVG_STRING },
	{ "used_exported_reference_script", PVG_BOOL },
	{ "size_bytes", PVG_U64 },
	{ "files", PVG_U64 },
	{ NULL },
};
static const struct pvg_field imported = { .type = PVG_OBJECT, .fields = imported_members };

static const struct pvg_field dataset_members[] = {
	{ "name", PVG_STRING },
	{ "format", PVG_STRING, .one_of = PVG_WORDS("sft_chat", "grpo_groups", "raw") },
	{ "description", PVG_STRING, .optional = true },
	{ "num_rows", PVG_U64 },
	{ "size_bytes", PVG_U64 },
	{ "created_at", PVG_STRING },
	{ "updated_at", PVG_STRING },
	{ NULL },
};
static const struct pvg_field dataset = { .type = PVG_OBJECT,
					  .open = true,
					  .fields = dataset_members };

#define DELETED PVG_MEMBERS({ "status", PVG_STRING }, { "name", PVG_STRING })
#define EXPORT_ROUTE(...) \
	PVG_ROUTE(__VA_ARGS__, .invalid = { INVALID_REQUEST, 400 }, .failed = EXPORT_FAILED)
#define CREATE_ROUTE(path, operation, shape)                                                   \
	EXPORT_ROUTE("POST", path, operation, 201, .role = PVG_ROLE_DEPLOY,                    \
		     .body = PVG_DOCUMENT_BODY, .limit = EXPORT_LIMIT, .always_invalid = true, \
		     .errors = create_errors,                                                  \
		     .reply_headers = PVG_HEADERS({ "ETag", "\"{export_sha256}\"" }),          \
		     .request = shape, .reply = &summary)
#define DATASET_ROUTE(...) \
	PVG_ROUTE(__VA_ARGS__, .invalid = { "dataset_invalid", 400 }, .failed = "internal_error")

static const struct pvg_route_error create_errors[] = {
	{ "invalid_adapter_name", 400 },   { "dataset_invalid", 400 },
	{ "adapter_not_found", 404 },	   { "dataset_not_found", 404 },
	{ "hf_trl_export_exists", 409 },   { "hf_trl_unavailable", 503 },
	{ "hf_trl_export_capacity", 503 }, { NULL },
};

static const struct pvg_route_error import_errors[] = {
	{ "invalid_adapter_name", 400 },
	{ "adapter_already_exists", 409 },
	{ "adapter_loaded", 409 },
	{ "hf_trl_import_identity_mismatch", 409 },
	{ "hf_trl_unavailable", 503 },
	{ "adapter_disk_quota_exceeded", 507 },
	{ NULL },
};

const struct pvg_route *const export_routes[] = {
	CREATE_ROUTE(HF "/sft/exports", "export.create.sft", &sft_request_shape),
	CREATE_ROUTE(HF "/grpo/exports", "export.create.grpo", &grpo_request_shape),
	EXPORT_ROUTE("GET", HF "/exports", "export.list", .open = true,
		     .reply = PVG_MEMBERS({ "data", PVG_ARRAY, .each = &summary })),
	EXPORT_ROUTE("GET", HF "/exports/{name}", "export.show", .open = true,
		     .reply_headers = PVG_HEADERS({ "ETag", "\"{summary/export_sha256}\"" }),
		     .errors = PVG_ERRORS({ "hf_trl_export_not_found", 404 }),
		     .reply = PVG_MEMBERS({ "summary", PVG_OBJECT, .fields = summary_members },
					  { "manifest", PVG_OBJECT })),
	EXPORT_ROUTE("GET", HF "/exports/{name}/download", "export.download", .open = true,
		     .download = "application/gzip",
		     .reply_headers =
			     PVG_HEADERS({ "ETag", "\"{export_sha256}\"" },
					 { "Content-Disposition",
					   "attachment; filename=\"{name}.kiln-hf.tar.gz\"" },
					 { "Cache-Control", "private, no-store" }),
		     .errors = PVG_ERRORS({ "hf_trl_export_not_found", 404 })),
	EXPORT_ROUTE("DELETE", HF "/exports/{name}", "export.delete",
		     .request_headers = PVG_HEADERS({ "If-Match", "if_match" }),
		     .errors = PVG_ERRORS({ "hf_trl_export_not_found", 404 },
					  { "hf_trl_export_precondition_failed", 412 }),
		     .reply = DELETED),
	PVG_ROUTE("POST", HF "/peft/imports/{name}", "export.import", 201, .role = PVG_ROLE_DEPLOY,
		  .body = PVG_STREAM_BODY, .limit = UINT64_C(2) << 30,
		  .media_type = "application/gzip",
		  .reply_headers = PVG_HEADERS({ "ETag", "\"{import_sha256}\"" }),
		  .errors = import_errors, .invalid = { INVALID_IMPORT, 400 },
		  .always_invalid = true, .bad_text = "invalid_adapter_name",
		  .timeout = "hf_trl_import_timeout", .failed = "hf_trl_import_failed",
		  .reply = &imported),

	DATASET_ROUTE("POST", "/v1/eval/datasets/upload", "export.dataset.upload",
		      .role = PVG_ROLE_DEPLOY, .body = PVG_FORM_BODY, .file_part = "file",
		      .limit = UINT64_MAX, .always_invalid = true,
		      .errors = PVG_ERRORS({ "dataset_exists", 409 },
					   { "adapter_disk_quota_exceeded", 507 }),
		      .reply = &dataset),
	DATASET_ROUTE("GET", "/v1/eval/datasets", "export.dataset.list", .open = true,
		      .reply = PVG_MEMBERS({ "datasets", PVG_ARRAY, .each = &dataset })),
	DATASET_ROUTE("GET", "/v1/eval/datasets/{name}", "export.dataset.show", .open = true,
		      .errors = PVG_ERRORS({ "dataset_not_found", 404 }), .reply = &dataset),
	DATASET_ROUTE("DELETE", "/v1/eval/datasets/{name}", "export.dataset.delete",
		      .errors = PVG_ERRORS({ "dataset_not_found", 404 }), .reply = DELETED),
	NULL,
};
