/* Kiln's teacher routes: their statuses, error codes and the shapes of their bodies. */
#include "routes.h"

static const struct pvg_field entry_members[] = {
	{ "spec", PVG_OBJECT },
	{ "capabilities", PVG_OBJECT, .optional = true },
	{ "status", PVG_STRING },
	{ "usable", PVG_BOOL },
	{ "status_message", PVG_STRING, .optional = true },
	{ "identity_revision", PVG_STRING, .optional = true },
	{ "off_policy_manifest", PVG_STRING, .optional = true },
	{ NULL },
};
static const struct pvg_field entry = { .type = PVG_OBJECT, .fields = entry_members };

const struct pvg_route *const teacher_routes[] = {
	PVG_ROUTE("GET", "/v1/teachers", "teacher.list", .open = true, .failed = "internal_error",
		  .reply = PVG_MEMBERS({ "teachers", PVG_ARRAY, .each = &entry })),
	PVG_ROUTE("POST", "/v1/teachers", "teacher.register", .body = PVG_JSON_BODY,
		  .errors = PVG_ERRORS({ "invalid_adapter_name", 400 },
				       { "teacher_alias_exists", 409 },
				       { "teacher_identity_mismatch", 409 },
				       { "teacher_identity_probe_failed", 502 },
				       { "teacher_identity_probe_busy", 503, .retry_after = 5 }),
		  .invalid = { "teacher_registration_invalid", 400 }, .failed = "internal_error",
		  .reply = &entry),
	PVG_ROUTE("DELETE", "/v1/teachers/{alias}", "teacher.delete",
		  .errors = PVG_ERRORS({ "teacher_not_found", 404 }), .failed = "internal_error",
		  .reply = PVG_MEMBERS({ "status", PVG_STRING }, { "alias", PVG_STRING })),
	NULL,
};
