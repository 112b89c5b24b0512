/* Kiln's adapter routes: their statuses, error codes and the shapes of their bodies. */
#include "commands.h"

static const struct pvg_field text = { .type = PVG_STRING };
static const struct pvg_field object = { .type = PVG_OBJECT };

static const struct pvg_field entry_members[] = {
	{ "name", PVG_STRING },
	{ "has_config", PVG_BOOL },
	{ "has_weights", PVG_BOOL },
	{ "size_bytes", PVG_U64 },
	{ "modified_at", PVG_STRING, .optional = true },
	{ "files", PVG_ARRAY, .each = &text },
	{ "path", PVG_STRING, .optional = true },
	{ "status", PVG_STRING,
	  .one_of = PVG_WORDS("available", "loaded", "quarantined", "invalid") },
	{ "adapter_model_sha256", PVG_STRING, .optional = true },
	{ "adapter_model_size_bytes", PVG_U64, .optional = true },
	{ "rank", PVG_U64, .optional = true },
	{ "alpha", PVG_NUMBER, .optional = true },
	{ "alpha_over_rank", PVG_NUMBER, .optional = true },
	{ "target_modules", PVG_ARRAY, .each = &text },
	{ "base_model_name_or_path", PVG_STRING, .optional = true },
	{ "parent_adapter_metadata", PVG_ANY },
	{ "canary_status", PVG_STRING, .one_of = PVG_WORDS("unknown", "passed", "quarantined") },
	{ "canary_failure_reason", PVG_STRING, .optional = true },
	{ "canary_warnings", PVG_ARRAY, .each = &text },
	{ "canary_checks", PVG_ARRAY, .each = &object },
	{ "canary_status_path", PVG_STRING, .optional = true },
	{ "adapter_manifest", PVG_OBJECT, .optional = true },
	{ "adapter_manifest_path", PVG_STRING, .optional = true },
	{ "adapter_manifest_error", PVG_STRING, .optional = true },
	{ "last_load_error", PVG_STRING, .optional = true },
	{ "error", PVG_STRING, .optional = true },
	{ NULL },
};
static const struct pvg_field entry = { .type = PVG_OBJECT, .fields = entry_members };

static const struct pvg_field listing_members[] = {
	{ "active_adapter", PVG_STRING, .optional = true },
	{ "active", PVG_STRING, .optional = true },
	{ "loaded_adapter", PVG_STRING, .optional = true },
	{ "loaded_adapter_identity", PVG_OBJECT, .optional = true, .each = &text },
	{ "loaded_adapters", PVG_ARRAY, .each = &text },
	{ "adapter_dir", PVG_STRING },
	{ "available", PVG_ARRAY, .each = &entry },
	{ "available_adapters", PVG_ARRAY, .each = &entry },
	{ NULL },
};
static const struct pvg_field listing = { .type = PVG_OBJECT, .fields = listing_members };

static const struct pvg_field detail_members[] = {
	{ "name", PVG_STRING },
	{ "is_active", PVG_BOOL },
	{ "has_config", PVG_BOOL },
	{ "has_weights", PVG_BOOL },
	{ "size_bytes", PVG_U64 },
	{ "files", PVG_ARRAY,
	  .each = PVG_MEMBERS({ "name", PVG_STRING }, { "size_bytes", PVG_U64 }) },
	{ "training_jobs", PVG_ARRAY },
	{ "eval_jobs", PVG_ARRAY },
	{ "lineage", PVG_ANY, .optional = true },
	{ NULL },
};
static const struct pvg_field detail = { .type = PVG_OBJECT, .fields = detail_members };

static const struct pvg_field source_members[] = {
	{ "name", PVG_STRING },
	{ "weight", PVG_NUMBER },
	{ NULL },
};
static const struct pvg_field source = { .type = PVG_OBJECT,
					 .open = true,
					 .fields = source_members };

static const struct pvg_field merge_members[] = {
	{ "sources", PVG_ARRAY, .each = &source },
	{ "output_name", PVG_STRING },
	{ "mode", PVG_STRING, .optional = true,
	  .one_of = PVG_WORDS("weighted_average", "ties", "concat") },
	{ "density", PVG_NUMBER, .optional = true },
	{ NULL },
};
static const struct pvg_field merge_request = { .type = PVG_OBJECT,
						.open = true,
						.fields = merge_members };

#define BAD_NAME "invalid_adapter_name"
/* clang-format off */
#define LOOKUP_ERRORS { BAD_NAME, 400 }, { "adapter_not_found", 404 }
#define PUBLISHING_ERRORS { "adapter_loaded", 409 }, { "adapter_disk_quota_exceeded", 507 }
/* clang-format on */

const struct pvg_route *const adapter_routes[] = {
	PVG_ROUTE("GET", "/v1/adapters", "adapter.list", .open = true, .failed = "internal_error",
		  .download = "application/json", .reply = &listing),
	PVG_ROUTE("POST", "/v1/adapters/upload", "adapter.upload", .role = PVG_ROLE_DEPLOY,
		  .body = PVG_FORM_BODY, .file_part = "archive", .limit = UINT64_C(2) << 30,
		  .errors = PVG_ERRORS({ BAD_NAME, 400 }, { "adapter_already_exists", 409 },
				       PUBLISHING_ERRORS),
		  .invalid = { "adapter_import_invalid", 400 }, .always_invalid = true,
		  .bad_text = BAD_NAME, .failed = "adapter_import_failed",
		  .reply = PVG_MEMBERS({ "name", PVG_STRING }, { "size_bytes", PVG_U64 },
				       { "files", PVG_U64 })),
	PVG_ROUTE("POST", "/v1/adapters/load", "adapter.load", .role = PVG_ROLE_DEPLOY,
		  .changes_slot = "slot", .body = PVG_JSON_BODY, .open = true,
		  .errors = PVG_ERRORS(
			  LOOKUP_ERRORS, { "adapter_layout_invalid", 400 },
			  { "adapter_quarantined", 409 }, { "adapter_disk_quota_exceeded", 507 },
			  { "adapter_policy_refused", 409 }, { "runtime_refused", 502 }),
		  .bad_text = BAD_NAME, .failed = "adapter_load_failed",
		  .reply = PVG_MEMBERS({ "status", PVG_STRING }, { "name", PVG_STRING },
				       { "content_revision", PVG_STRING })),
	PVG_ROUTE("POST", "/v1/adapters/unload", "adapter.unload", .changes_slot = "slot",
		  .errors = PVG_ERRORS({ "runtime_refused", 502 }), .failed = "adapter_load_failed",
		  .reply = PVG_MEMBERS({ "status", PVG_STRING })),
	PVG_ROUTE("POST", "/v1/adapters/merge", "adapter.merge", .role = PVG_ROLE_DEPLOY,
		  .body = PVG_JSON_BODY, .open = true,
		  .errors = PVG_ERRORS(
			  LOOKUP_ERRORS, { "adapter_merge_bad_name", 400 },
			  { "adapter_merge_invalid", 400 }, { "adapter_merge_output_exists", 409 },
			  { "adapter_layout_invalid", 400 }, { "adapter_policy_refused", 409 },
			  { "adapter_quarantined", 409 }, PUBLISHING_ERRORS),
		  .bad_text = "adapter_merge_bad_name", .failed = "adapter_merge_failed",
		  .reply_headers = PVG_HEADERS({ "Provgate-Conflict", "{conflict}" }),
		  .request = &merge_request,
		  .reply = PVG_MEMBERS({ "status", PVG_STRING }, { "output_name", PVG_STRING },
				       { "mode", PVG_STRING },
				       { "sources", PVG_ARRAY, .each = &source },
				       { "num_tensors", PVG_U64 })),
	PVG_ROUTE("GET", "/v1/adapters/{name}/detail", "adapter.detail", .open = true,
		  .errors = PVG_ERRORS(LOOKUP_ERRORS), .bad_text = BAD_NAME,
		  .failed = "internal_error", .reply = &detail),
	PVG_ROUTE("GET", "/v1/adapters/{name}/receipt", "adapter.receipt", .open = true,
		  .errors = PVG_ERRORS(LOOKUP_ERRORS), .bad_text = BAD_NAME,
		  .failed = "internal_error"),
	PVG_ROUTE("GET", "/v1/adapters/{name}/download", "adapter.download", .open = true,
		  .download = "application/gzip",
		  .reply_headers = PVG_HEADERS(
			  { "Content-Disposition", "attachment; filename=\"{name}.tar.gz\"" }),
		  .errors = PVG_ERRORS(LOOKUP_ERRORS), .bad_text = BAD_NAME,
		  .failed = "adapter_export_failed"),
	PVG_ROUTE("DELETE", "/v1/adapters/{name}", "adapter.delete",
		  .errors = PVG_ERRORS(LOOKUP_ERRORS, { "adapter_active", 409 },
				       { "adapter_loaded", 409 }),
		  .bad_text = BAD_NAME, .failed = "adapter_delete_failed",
		  .reply = PVG_MEMBERS({ "status", PVG_STRING }, { "name", PVG_STRING })),
	NULL,
};
