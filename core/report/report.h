/* Reading a report, for the formats that print it. */
#pragma once

#include "../gate/gate.h"

/** How a check bears on the verdict. */
enum pvg_bearing { PVG_SKIPPED, PVG_PASSED, PVG_WARNED, PVG_REFUSING, PVG_UNDECIDED };

enum pvg_bearing pvg_check_bearing(json_object *check);
/** The results in a report; or a result as a list of one. The caller puts it. */
json_object *pvg_report_results(json_object *report);
/** "path:line: message". */
char *pvg_finding_text(json_object *finding);
/** The same, with what was expected and found and what to do, a line each. Escaped. */
char *pvg_finding_details(json_object *finding);

/** The members of a finding that follow its message, and their labels. Ends with NULL. */
extern const struct pvg_detail {
	const char *key, *label;
} pvg_details[];

/* For core/slot, until it has moved to provgate/result.h. */
#define PVG_CHECK_SLOT "gate.slot"
typedef struct pvg_request {
	struct pvg_target_options target;
	struct pvg_gate_options gate;
	pvg_digest expect;
} pvg_request;
#define pvg_read_fingerprint pvg_fingerprint_parse
#define pvg_check_reachable pvg_call_may_name
#define pvg_report_new pvg_report_create
bool pvg_request_read(pvg_request *out, pvg_policy *policy, const struct pvg_call *call,
		      pvg_error **err);
void pvg_request_clear(pvg_request *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pvg_request, pvg_request_clear)
void pvg_report_add(json_object *report, json_object *entry);
void pvg_result_refuse(json_object *result, const char *id, const struct pvg_finding *finding,
		       const char *message);
json_object *pvg_result_of_error(const char *name, const pvg_error *error);
