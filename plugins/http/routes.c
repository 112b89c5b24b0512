/* commands-serve.so: the server, and the routes that belong to no artifact type. */
#include "metrics.h"
#include "operations.h"

#include <provgate/plugin.h>

static const struct pvg_field object = { .type = PVG_OBJECT };

static const struct pvg_field report_members[] = {
	{ "verdict", PVG_STRING },
	{ "policy", PVG_OBJECT },
	{ "targets", PVG_ARRAY, .each = &object },
	{ NULL },
};
static const struct pvg_field report = { .type = PVG_OBJECT,
					 .open = true,
					 .fields = report_members };

static const struct pvg_field change_members[] = {
	{ "slot", PVG_STRING },
	{ "event", PVG_OBJECT, .optional = true },
	{ "report", PVG_OBJECT, .optional = true, .open = true, .fields = report_members },
	{ NULL },
};
static const struct pvg_field change = { .type = PVG_OBJECT,
					 .open = true,
					 .fields = change_members };

static const struct pvg_route_error errors[] = {
	{ "invalid_adapter_name", 400 },
	{ "invalid_slot_name", 400 },
	{ "adapter_not_found", 404 },
	{ "object_not_found", 404 },
	{ "slot_not_found", 404 },
	{ "event_not_found", 404 },
	{ "refused", 409 },
	{ "adapter_layout_invalid", 409 },
	{ "adapter_quarantined", 409 },
	{ "fingerprint_mismatch", 409 },
	{ "slot_changed", 409 },
	{ "slot_not_active", 409 },
	{ "slot_not_synced", 409 },
	{ "nothing_to_roll_back", 409 },
	{ "audit_log_broken", 409 },
	{ "release_pruned", 409 },
	{ "runtime_refused", 502 },
	{ "store_being_pruned", 503, 10 },
	{ "adapter_disk_quota_exceeded", 507 },
	{ NULL },
};

#define GATE_ROUTE(method, path, ...) \
	PVG_ROUTE(method, "/v1/gate" path, __VA_ARGS__, .errors = errors)

static const struct pvg_route health = { sizeof health, "GET", "/healthz", "serve.health",
					 .open = true };
static const struct pvg_route metrics = {
	sizeof metrics,	 "GET",	       "/metrics",
	"serve.metrics", .open = true, .download = "text/plain; version=0.0.4; charset=utf-8"
};

const struct pvg_route *const monitoring_routes[] = { &health, &metrics, NULL };

static const struct pvg_route *const routes[] = {
	&health,
	&metrics,
	PVG_ROUTE("GET", "/openapi.json", "serve.openapi", .open = true),

	GATE_ROUTE("POST", "/verify", "serve.verify", .role = PVG_ROLE_READ, .body = PVG_JSON_BODY,
		   .reply = &report),
	GATE_ROUTE("POST", "/store", "serve.store", .role = PVG_ROLE_DEPLOY, .body = PVG_JSON_BODY),
	GATE_ROUTE("GET", "/slots", "slot.list"),
	GATE_ROUTE("GET", "/slots/{slot}", "slot.show"),
	GATE_ROUTE("GET", "/slots/{slot}/stamp", "slot.stamp"),
	GATE_ROUTE("POST", "/slots/{slot}/activate", "serve.activate", .role = PVG_ROLE_DEPLOY,
		   .changes_slot = "slot", .body = PVG_JSON_BODY, .reply = &change),
	GATE_ROUTE("POST", "/slots/{slot}/rollback", "slot.rollback", .role = PVG_ROLE_DEPLOY,
		   .changes_slot = "slot", .body = PVG_JSON_BODY, .optional_body = true,
		   .reply = &change),
	GATE_ROUTE("POST", "/slots/{slot}/deactivate", "slot.deactivate", .changes_slot = "slot",
		   .body = PVG_JSON_BODY, .optional_body = true, .reply = &change),
	GATE_ROUTE("POST", "/slots/{slot}/check", "slot.check", .role = PVG_ROLE_READ,
		   .reply = &report),
	GATE_ROUTE("POST", "/slots/{slot}/sync", "slot.sync", .role = PVG_ROLE_DEPLOY,
		   .changes_slot = "slot"),
	GATE_ROUTE("GET", "/audit", "audit.log", .download = "application/json"),
	GATE_ROUTE("GET", "/audit/verify", "audit.verify"),
	NULL,
};

PVG_PLUGIN(.description = "serves the routes that plugins declare",
	   .operations = PVG_OPERATIONS(&serve_operation, &exporter_operation, &health_operation,
					&metrics_operation, &openapi_operation,
					&gate_verify_operation, &gate_activate_operation,
					&gate_store_operation),
	   .routes = routes);
