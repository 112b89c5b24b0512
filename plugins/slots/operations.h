/* The operations that have a file of their own, for the plugins' tables. */
#pragma once

#include "slot.h"

extern const struct pvg_operation slot_list_operation, slot_show_operation, slot_metrics_operation,
	slot_path_operation, slot_stamp_operation, slot_check_operation, slot_verify_operation,
	slot_sync_operation, slot_run_operation, slot_rollback_operation, slot_deactivate_operation,
	slot_unbind_operation;
extern const struct pvg_operation audit_log_operation, audit_show_operation, audit_verify_operation,
	audit_events_operation, audit_release_operation;
extern const struct pvg_operation store_list_operation, store_check_operation,
	store_prune_operation;

/** Verifies what this home serves on the slot @name. Free *@slot after clearing @candidate. */
PVG_MUST_USE bool slot_check(slot_handle **slot, slot_candidate *candidate, const char *name,
			     const struct pvg_call *call, pvg_error **err);

/** Visits the events of a log that is no slot's. */
typedef bool (*log_walker)(pvg_context *context, event_visit visit, void *data, pvg_error **err);
/** The event for output, with the `cause` of a refusal. @causes (text -> text) remembers those that
 *  had to be read from reports. */
json_object *event_explain(const slot_handle *slot, const log_event *event, GHashTable *causes);
/** Prints an event of any log on one line. */
void event_print(const struct pvg_printer *printer, json_object *event);

/** Fills @output in as `slot show` does. */
PVG_MUST_USE bool slot_describe(json_object *output, const slot_handle *slot,
				const revocations *revoked, pvg_error **err);
