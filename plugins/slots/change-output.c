/* What a change tells people: its output, and the cause of a refusal. Nothing here decides. */
#include <inttypes.h>
#include <string.h>

#include "slot.h"

#define MAX_CAUSE 400

char *report_cause(json_object *report)
{
	json_object *checks =
		pvg_json_get(pvg_json_at(pvg_json_get(report, "targets"), 0), "checks");
	for (size_t i = 0; i < pvg_json_count(checks); i++) {
		json_object *check = pvg_json_at(checks, i),
			    *findings = pvg_json_get(check, "findings");
		json_object *first = pvg_json_at(findings, 0);
		if (!first || !pvg_check_refuses(check))
			continue;
		for (size_t j = pvg_json_count(findings); j-- > 0;)
			if (!pvg_json_true(pvg_json_at(findings, j), "warning"))
				first = pvg_json_at(findings, j);
		const char *path = pvg_json_string(first, "path");
		g_autofree char *cause = g_strdup_printf(
			"%s: %s%s%s", pvg_json_string(check, "verifier") ?: "", path ?: "",
			path ? ": " : "", pvg_json_string(first, "message") ?: "");
		return g_utf8_make_valid(cause, (gssize)strnlen(cause, MAX_CAUSE));
	}
	return NULL;
}

json_object *change_output_new(const slot_handle *slot)
{
	g_autofree char *link = slot_link_path(slot);
	json_object *output = json_object_new_object();
	pvg_json_set_string(output, "slot", slot->name);
	pvg_json_set_string(output, "path", link);
	pvg_json_set_bool(output, "bound", slot->binding != NULL);
	pvg_json_set(output, "event", NULL);
	return output;
}

/* NULL if the slot was switched. */
static const char *unswitched_words(json_object *output)
{
	if (!pvg_json_get(output, "event"))
		return "unchanged";
	if (pvg_json_true(output, "withdrawn"))
		return "unchanged; a revocation overtook the activation";
	if (pvg_json_is(output, "event/outcome", "refused"))
		return "unchanged; the refusal is logged";
	return pvg_json_is(output, "event/outcome", "unbound") ? "unbound" : NULL;
}

void change_print(const struct pvg_printer *printer, json_object *output)
{
	json_object *event = pvg_json_get(output, "event"),
		    *report = pvg_json_get(output, "report");
	const char *slot = pvg_json_string(output, "slot"), *unswitched = unswitched_words(output);
	const bool overridden = pvg_json_is(event, "outcome", "overridden");
	uint64_t sequence = 0;
	if (report)
		pvg_report_print(printer, report);
	if (pvg_json_string(output, "warning"))
		pvg_print_line(printer, "warning: %s", pvg_json_string(output, "warning"));
	if (printer->quiet && !overridden && !(unswitched && report))
		return;

	if (pvg_json_true(output, "created") && !printer->quiet)
		pvg_print_line(printer, "created the slot %s%s", slot,
			       pvg_json_true(output, "bound") ? ""
							      : ", which is bound to no policy");
	pvg_print(printer, PVG_STRONG, "slot %s: ", slot);
	if (unswitched)
		pvg_print(printer, PVG_PLAIN, "%s", unswitched);
	else
		pvg_print(printer, overridden ? PVG_WARNING : PVG_GOOD, "%s %s",
			  overridden ? "overridden and activated"
				     : pvg_json_string(event, "outcome"),
			  pvg_json_string(event, "subject"));
	if (!unswitched && pvg_json_string(event, "label"))
		pvg_print(printer, PVG_PLAIN, " as %s", pvg_json_string(event, "label"));
	if (pvg_json_u64(&sequence, event, "sequence"))
		pvg_print(printer, PVG_PLAIN, " (event %" PRIu64 ")", sequence);
	fputc('\n', printer->file);
	if (!unswitched && pvg_json_string(event, "active"))
		pvg_print_line(printer, "served from %s", pvg_json_string(output, "path"));
}
