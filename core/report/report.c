/* Reading a report, fresh or stored: its exit status, and its findings in words. */
#include <inttypes.h>
#include <string.h>

#include "report.h"

#define SUMMARY_FINDINGS 5

const struct pvg_detail pvg_details[] = {
	{ "expected", "expected" },
	{ "actual", "found" },
	{ "hint", "to do" },
	{ NULL, NULL },
};

static enum pvg_status status_of(json_object *result)
{
	if (pvg_json_is(result, "verdict", "pass"))
		return PVG_OK;
	if (pvg_json_is(result, "verdict", "refuse"))
		return PVG_REFUSED;
	return pvg_json_true(result, "usage_error") ? PVG_USAGE : PVG_FAILED;
}

json_object *pvg_report_results(json_object *report)
{
	if (pvg_json_get(report, "targets"))
		return json_object_get(pvg_json_get(report, "targets"));
	json_object *results = json_object_new_array();
	pvg_json_append(results, json_object_get(report));
	return results;
}

enum pvg_status pvg_report_status(json_object *report)
{
	PVG_AUTO(json_object) results = pvg_report_results(report);
	enum pvg_status highest = pvg_json_at(results, 0) ? PVG_OK : PVG_FAILED;
	PVG_EACH(result, results)
		highest = MAX(highest, status_of(result));
	return highest;
}

enum pvg_bearing pvg_check_bearing(json_object *check)
{
	if (pvg_json_is(check, "status", "error"))
		return PVG_UNDECIDED;
	if (pvg_check_refuses(check))
		return PVG_REFUSING;
	if (pvg_json_count(pvg_json_get(check, "findings")))
		return PVG_WARNED;
	return pvg_json_is(check, "status", "pass") ? PVG_PASSED : PVG_SKIPPED;
}

char *pvg_finding_text(json_object *finding)
{
	pvg_error located = { .message = (char *)pvg_json_string(finding, "message"),
			      .path = (char *)pvg_json_string(finding, "path") };
	pvg_json_u64(&located.line, finding, "line");
	return pvg_error_text(&located);
}

char *pvg_finding_details(json_object *finding)
{
	g_autofree char *text = pvg_finding_text(finding);
	g_autofree char *escaped = pvg_escape(text, strlen(text));
	GString *lines = g_string_new(escaped);
	for (const struct pvg_detail *detail = pvg_details; detail->key; detail++) {
		const char *value = pvg_json_string(finding, detail->key);
		g_autofree char *shown = value ? pvg_escape(value, strlen(value)) : NULL;
		if (shown)
			g_string_append_printf(lines, "\n%s: %s", detail->label, shown);
	}
	return g_string_free(lines, false);
}

char *pvg_report_summary(json_object *report)
{
	PVG_AUTO(json_object) results = pvg_report_results(report);
	GString *summary = g_string_new(NULL);
	size_t count = 0;
	PVG_EACH(result, results) {
		PVG_EACH(check, pvg_json_get(result, "checks")) {
			PVG_EACH(finding, pvg_check_refuses(check) ? pvg_json_get(check, "findings")
								   : NULL) {
				if (count++ >= SUMMARY_FINDINGS)
					continue;
				g_autofree char *text = pvg_finding_text(finding);
				g_string_append_printf(summary, "%s%s: %s",
						       summary->len ? "; " : "",
						       pvg_json_string(check, "verifier"), text);
			}
		}
	}
	if (count > SUMMARY_FINDINGS)
		g_string_append_printf(summary, "; and %zu more", count - SUMMARY_FINDINGS);
	return g_string_free(summary, false);
}
