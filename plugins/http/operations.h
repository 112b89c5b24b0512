/* The operations of commands-serve.so that have no header of their own. */
#pragma once

#include <provgate/route.h>

/** /healthz and /metrics. Ends with NULL. */
extern const struct pvg_route *const monitoring_routes[];

extern const struct pvg_operation serve_operation, exporter_operation, health_operation,
	openapi_operation;
extern const struct pvg_operation gate_verify_operation, gate_activate_operation,
	gate_store_operation;
