/* Reading a report, for the formats that print it. */
#pragma once

#include "../gate/gate.h"

/** pvg_report_append(), which may leave out the checks that do not apply. */
void pvg_report_add(json_object *report, const pvg_result *result, bool with_skipped);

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
