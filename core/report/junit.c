/* The report as JUnit XML: a suite for each target, a case for each check. */
#include <string.h>

#include "report.h"

/* @text has no control characters but LF. XML 1.0 also lacks U+FFFE and U+FFFF. */
static void put_xml(FILE *file, const char *text)
{
	g_autoptr(GString) allowed = g_string_new(text);
	g_string_replace(allowed, "\xef\xbf\xbe", "\\ufffe", 0);
	g_string_replace(allowed, "\xef\xbf\xbf", "\\uffff", 0);
	g_autofree char *markup = g_markup_escape_text(allowed->str, -1);
	fputs(markup, file);
}

static void put_attribute(FILE *file, const char *name, const char *value)
{
	g_autofree char *escaped = pvg_escape(value, strlen(value));
	fprintf(file, " %s=\"", name);
	put_xml(file, escaped);
	fputc('"', file);
}

static void put_findings(FILE *file, const char *element, json_object *findings)
{
	fprintf(file, "      <%s", element);
	if (!g_str_equal(element, "system-out")) {
		g_autofree char *first = pvg_finding_text(pvg_json_at(findings, 0));
		put_attribute(file, "message", first ? first : "");
	}
	fputc('>', file);
	PVG_EACH(finding, findings) {
		g_autofree char *details = pvg_finding_details(finding);
		put_xml(file, details);
		fputc('\n', file);
	}
	fprintf(file, "</%s>\n", element);
}

/* GitLab keeps only the first case of a name. An id that ran at several levels is left to the
 * strictest, and the others add their level. */
static char *case_name(json_object *check, json_object *checks)
{
	const char *id = pvg_json_string(check, "verifier"),
		   *level = pvg_json_string(check, "level");
	PVG_EACH(other, checks)
		if (pvg_json_is(other, "verifier", id) &&
		    pvg_level_of(pvg_json_string(other, "level")) > pvg_level_of(level))
			return g_strdup_printf("%s (%s)", id, level);
	return g_strdup(id);
}

static void put_case(FILE *file, const char *target, json_object *check, json_object *checks)
{
	static const char *const elements[] = {
		[PVG_WARNED] = "system-out",
		[PVG_REFUSING] = "failure",
		[PVG_UNDECIDED] = "error",
	};
	const enum pvg_bearing bearing = pvg_check_bearing(check);
	fputs("    <testcase", file);
	put_attribute(file, "classname", target);
	g_autofree char *name = case_name(check, checks);
	put_attribute(file, "name", name);
	fputs(">\n", file);
	if (bearing == PVG_SKIPPED)
		fputs("      <skipped message=\"the target has no such evidence\"/>\n", file);
	else if (elements[bearing])
		put_findings(file, elements[bearing], pvg_json_get(check, "findings"));
	fputs("    </testcase>\n", file);
}

struct tally {
	size_t tests, bearings[PVG_UNDECIDED + 1];
};

static void count(struct tally *tally, json_object *result)
{
	PVG_EACH(check, pvg_json_get(result, "checks")) {
		tally->tests++;
		tally->bearings[pvg_check_bearing(check)]++;
	}
}

static void open_group(FILE *file, const char *start, const char *name, const struct tally *tally)
{
	fputs(start, file);
	put_attribute(file, "name", name);
	fprintf(file, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n",
		tally->tests, tally->bearings[PVG_REFUSING], tally->bearings[PVG_UNDECIDED],
		tally->bearings[PVG_SKIPPED]);
}

static void put_suite(FILE *file, json_object *result)
{
	const char *target = pvg_json_string(result, "target");
	struct tally tally = { 0 };
	count(&tally, result);
	open_group(file, "  <testsuite", target, &tally);
	PVG_EACH(check, pvg_json_get(result, "checks"))
		put_case(file, target, check, pvg_json_get(result, "checks"));
	fputs("  </testsuite>\n", file);
}

void pvg_report_junit(const struct pvg_printer *printer, json_object *report)
{
	struct tally total = { 0 };
	PVG_EACH(result, pvg_json_get(report, "targets"))
		count(&total, result);
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", printer->file);
	open_group(printer->file, "<testsuites", "provgate", &total);
	PVG_EACH(result, pvg_json_get(report, "targets"))
		put_suite(printer->file, result);
	fputs("</testsuites>\n", printer->file);
}
