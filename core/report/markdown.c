/* The report as Markdown, for a CI job's summary. */
#include <string.h>

#include "report.h"

#define SHOWN_FINDINGS 50

/* Any ASCII punctuation may be escaped in CommonMark. These can start markup, or a bare link. */
static void put_text(FILE *file, const char *text)
{
	g_autofree char *escaped = pvg_escape(text, strlen(text));
	for (const char *at = escaped; *at; at++) {
		if (strchr("\\`*_[]<>&|~#!$@", *at) || g_str_has_prefix(at, "://") ||
		    (*at == '.' && at - escaped >= 3 && g_ascii_strncasecmp(at - 3, "www", 3) == 0))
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

static void put_item(FILE *file, json_object *check, const char *text)
{
	fputs("- **", file);
	put_text(file, pvg_json_string(check, "verifier"));
	fputs("**: ", file);
	put_text(file, text);
	fputc('\n', file);
}

static void put_findings(FILE *file, json_object *check)
{
	json_object *findings = pvg_json_get(check, "findings");
	const size_t count = pvg_json_count(findings);
	for (size_t i = 0; i < MIN(count, SHOWN_FINDINGS); i++) {
		g_autofree char *text = pvg_finding_text(pvg_json_at(findings, i));
		put_item(file, check, text);
		for (const struct pvg_detail *detail = pvg_details; detail->key; detail++) {
			const char *value = pvg_json_string(pvg_json_at(findings, i), detail->key);
			if (!value)
				continue;
			fprintf(file, "  - %s: ", detail->label);
			put_text(file, value);
			fputc('\n', file);
		}
	}
	if (count > SHOWN_FINDINGS)
		fprintf(file, "- and %zu more\n", count - SHOWN_FINDINGS);
}

static void put_result(FILE *file, json_object *result, const char *policy)
{
	const enum pvg_status status = pvg_report_status(result);
	json_object *checks = pvg_json_get(result, "checks");
	fprintf(file, "## %s: ",
		status == PVG_OK	? "Passed"
		: status == PVG_REFUSED ? "Refused"
					: "Error");
	put_text(file, pvg_json_string(result, "target"));
	fputs("\n\nPolicy: ", file);
	put_text(file, policy);
	fputs("\n\n| Check | Level | Result | What it checks |\n| --- | --- | --- | --- |\n", file);
	PVG_EACH(check, checks)
		put_row(file, check);
	fputc('\n', file);
	PVG_EACH(check, checks) {
		put_findings(file, check);
		if (status == PVG_OK && pvg_json_string(check, "caveat"))
			put_item(file, check, pvg_json_string(check, "caveat"));
	}
	PVG_EACH(path, pvg_json_get(result, "excluded")) {
		fputs("- excluded: ", file);
		put_text(file, json_object_get_string(path));
		fputc('\n', file);
	}
	fputc('\n', file);
}

void pvg_report_markdown(const struct pvg_printer *printer, json_object *report)
{
	PVG_EACH(result, pvg_json_get(report, "targets"))
		put_result(printer->file, result, pvg_json_string(report, "policy/name"));
}
