/* The report as Markdown, for a CI job's summary. */
#include <string.h>

#include "report.h"

#define SHOWN 50 /* of each list: a job's summary has a limit on its size */

/* A code span: the one place where no forge finds markup, a link, a mention or an emoji. Its fence
 * is longer than any run of backticks inside. */
static void put_literal(FILE *file, const char *text)
{
	g_autofree char *escaped = pvg_escape(text, strlen(text));
	size_t longest = 0, run = 0;
	for (const char *at = escaped; *at; at++) {
		run = *at == '`' ? run + 1 : 0;
		longest = MAX(longest, run);
	}
	g_autofree char *fence = g_strnfill(longest + 1, '`');
	const char *pad = longest || !*escaped || *escaped == ' ' ? " " : "";
	fprintf(file, "%s%s%s%s%s", fence, pad, escaped, pad, fence);
}

/* A plugin's own words, which no artifact chooses. */
static void put_text(FILE *file, const char *text)
{
	g_autofree char *escaped = pvg_escape(text, strlen(text));
	for (const char *at = escaped; *at; at++) {
		if (strchr("\\`*_[]<>&|~", *at))
			fputc('\\', file);
		fputc(*at, file);
	}
}

static void put_row(FILE *file, json_object *check)
{
	static const char *const words[] = { NULL, "passed", "warning", "**refused**",
					     "**error**" };
	const char *word = words[pvg_check_bearing(check)];
	const char *description = pvg_json_string(check, "description");
	if (!word)
		return;
	fputs("| ", file);
	put_text(file, pvg_json_string(check, "verifier"));
	fprintf(file, " | %s | %s | ", pvg_json_string(check, "level"), word);
	put_text(file, description ? description : "");
	fputs(" |\n", file);
}

static void put_finding(FILE *file, json_object *check, json_object *finding)
{
	g_autofree char *text = pvg_finding_text(finding);
	fputs("- **", file);
	put_text(file, pvg_json_string(check, "verifier"));
	fputs(pvg_check_bearing(check) == PVG_WARNED ? "** (warning): " : "**: ", file);
	put_literal(file, text);
	for (const struct pvg_detail *detail = pvg_details; detail->key; detail++) {
		if (!pvg_json_string(finding, detail->key))
			continue;
		fprintf(file, "\n  - %s: ", detail->label);
		put_literal(file, pvg_json_string(finding, detail->key));
	}
	fputc('\n', file);
}

static void put_findings(FILE *file, json_object *checks, enum pvg_bearing bearing)
{
	PVG_EACH(check, checks) {
		json_object *findings = pvg_json_get(check, "findings");
		const size_t count =
			pvg_check_bearing(check) == bearing ? pvg_json_count(findings) : 0;
		for (size_t i = 0; i < MIN(count, SHOWN); i++)
			put_finding(file, check, pvg_json_at(findings, i));
		if (count > SHOWN)
			fprintf(file, "- and %zu more\n", count - SHOWN);
	}
}

static void put_excluded(FILE *file, json_object *paths)
{
	const size_t count = pvg_json_count(paths);
	for (size_t i = 0; i < MIN(count, SHOWN); i++) {
		fputs("- excluded: ", file);
		put_literal(file, json_object_get_string(pvg_json_at(paths, i)));
		fputc('\n', file);
	}
	if (count > SHOWN)
		fprintf(file, "- excluded: %zu more\n", count - SHOWN);
}

static void put_caveats(FILE *file, json_object *checks)
{
	PVG_EACH(check, checks) {
		if (!pvg_json_string(check, "caveat"))
			continue;
		fputs("- Note: ", file);
		put_text(file, pvg_json_string(check, "caveat"));
		fputc('\n', file);
	}
}

static void put_result(FILE *file, json_object *result, const char *policy)
{
	const enum pvg_status status = pvg_report_status(result);
	json_object *checks = pvg_json_get(result, "checks");
	fprintf(file, "## %s: ",
		status == PVG_OK	? "Passed"
		: status == PVG_REFUSED ? "Refused"
					: "Error");
	put_literal(file, pvg_json_string(result, "target"));
	fputs("\n\n", file);
	for (enum pvg_bearing bearing = PVG_UNDECIDED; bearing >= PVG_WARNED; bearing--)
		put_findings(file, checks, bearing);
	put_excluded(file, pvg_json_get(result, "excluded"));
	if (status == PVG_OK)
		put_caveats(file, checks);
	fputs("\nPolicy: ", file);
	put_literal(file, policy);
	fputs("\n\n| Check | Level | Result | Rule |\n| --- | --- | --- | --- |\n", file);
	PVG_EACH(check, checks)
		put_row(file, check);
	fputc('\n', file);
}

void pvg_report_markdown(const struct pvg_printer *printer, json_object *report)
{
	PVG_EACH(result, pvg_json_get(report, "targets"))
		put_result(printer->file, result, pvg_json_string(report, "policy/name"));
}
