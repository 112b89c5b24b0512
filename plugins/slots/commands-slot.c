/* commands-slot.so: `slot ...`, and the routes of promotion, revocation and history. */
#include "operations.h"

static const struct pvg_route_error errors[] = {
	{ "invalid_slot_name", 400 },	   { "object_not_found", 404 },
	{ "slot_not_found", 404 },	   { "event_not_found", 404 },
	{ "revocation_not_found", 404 },   { "refused", 409 },
	{ "slot_binding_missing", 409 },   { "slot_changed", 409 },
	{ "slot_not_active", 409 },	   { "slot_not_synced", 409 },
	{ "audit_log_broken", 409 },	   { "runtime_refused", 502 },
	{ "store_being_pruned", 503, 10 }, { NULL },
};

#define GATE_ROUTE(method, path, ...) \
	PVG_ROUTE(method, "/v1/gate" path, __VA_ARGS__, .errors = errors)

static const struct pvg_route *const routes[] = {
	GATE_ROUTE("POST", "/slots/{slot}/promote", "promote", .role = PVG_ROLE_DEPLOY,
		   .changes_slot = "slot", .body = PVG_JSON_BODY),
	GATE_ROUTE("POST", "/slots/{slot}/unbind", "slot.unbind", .role = PVG_ROLE_ADMIN,
		   .changes_slot = "slot", .body = PVG_JSON_BODY),
	GATE_ROUTE("GET", "/slots/{slot}/events", "audit.events"),
	GATE_ROUTE("GET", "/slots/{slot}/events/{sequence}", "audit.show"),
	GATE_ROUTE("POST", "/check", "slot.check", .role = PVG_ROLE_READ),
	GATE_ROUTE("GET", "/releases/{fingerprint}/history", "audit.release"),
	GATE_ROUTE("GET", "/revocations", "revoke.list"),
	GATE_ROUTE("POST", "/revocations", "revoke", .role = PVG_ROLE_ADMIN, .body = PVG_JSON_BODY),
	NULL,
};

PVG_PLUGIN(.description = "shows, checks, follows and rolls back slots",
	   .operations = PVG_OPERATIONS(&slot_list_operation, &slot_show_operation,
					&slot_path_operation, &slot_stamp_operation,
					&slot_check_operation, &slot_run_operation,
					&slot_sync_operation, &slot_rollback_operation,
					&slot_deactivate_operation, &slot_unbind_operation,
					&slot_verify_operation, &slot_metrics_operation),
	   .routes = routes);
