/* commands-audit.so: reading the logs. */
#include "operations.h"

PVG_PLUGIN(.description = "prints and verifies the logs of slots and revocations",
	   .operations = PVG_OPERATIONS(&audit_log_operation, &audit_show_operation,
					&audit_verify_operation, &audit_events_operation,
					&audit_release_operation));
