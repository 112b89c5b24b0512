/* The report for a person in a hurry: what failed and what to do first, then the rest. */
#include <string.h>

#include "report.h"

#define SHOWN_FAILURES 20
#define SHOWN_WARNINGS 5
#define SHORTEST_RUN 4
#define TEXT_COLUMN 8

static const struct {
	const char *word;
	enum pvg_style style;
} marks[] = {
	[PVG_PASSED] = { "ok", PVG_GOOD },
	[PVG_WARNED] = { "warn", PVG_WARNING },
	[PVG_REFUSING] = { "FAIL", PVG_BAD },
	[PVG_UNDECIDED] = { "ERROR", PVG_BAD },
};

/* Whether @other says just what @finding does, of a file whose path starts with @directory. */
static bool is_alike(json_object *other, json_object *finding, const char *directory)
{
	const char *path = pvg_json_string(other, "path");
	bool alike = path && g_str_has_prefix(path, directory) &&
		     pvg_json_is(other, "message", pvg_json_string(finding, "message"));
	for (const struct pvg_detail *detail = pvg_details; alike && detail->key; detail++)
		alike = !g_strcmp0(pvg_json_string(other, detail->key),
				   pvg_json_string(finding, detail->key));
	return alike;
}

/* Prints the finding at @at, and sums up a run of like ones from the same directory, which would
 * crowd out all others. Returns how many findings that told of. */
static size_t print_run(const struct pvg_printer *printer, json_object *findings, size_t at)
{
	json_object *finding = pvg_json_at(findings, at);
	g_autofree char *text = pvg_finding_text(finding);
	pvg_print_line(printer, "        %s", text);
	const char *path = pvg_json_string(finding, "path"),
		   *slash = path ? strchr(path, '/') : NULL;
	if (!slash)
		return 1;
	g_autofree char *directory = g_strndup(path, (size_t)(slash - path) + 1);
	size_t run = 1;
	while (is_alike(pvg_json_at(findings, at + run), finding, directory))
		run++;
	if (run < SHORTEST_RUN)
		return 1;
	pvg_print_line(printer, "          the same for %zu more in %s", run - 1, directory);
	return run;
}

static void print_findings(const struct pvg_printer *printer, json_object *findings, size_t limit)
{
	const size_t count = pvg_json_count(findings);
	size_t told = 0;
	for (size_t shown = 1; shown <= limit && told < count; shown++) {
		json_object *finding = pvg_json_at(findings, told);
		told += print_run(printer, findings, told);
		json_object *next = shown < limit ? pvg_json_at(findings, told) : NULL;
		for (const struct pvg_detail *detail = pvg_details; detail->key; detail++) {
			const char *value = pvg_json_string(finding, detail->key);
			/* Advice that the next finding repeats is given once, after the last of
			 * them. */
			if (!value ||
			    (g_str_equal(detail->key, "hint") && pvg_json_is(next, "hint", value)))
				continue;
			pvg_print(printer, PVG_FAINT, "          %-9s", detail->label);
			pvg_print_line(printer, "%s", value);
		}
	}
	if (told < count)
		pvg_print_line(printer, "        and %zu more; --format json lists them all",
			       count - told);
}

static void print_mark(const struct pvg_printer *printer, enum pvg_bearing bearing)
{
	pvg_print(printer, marks[bearing].style, "  %-6s", marks[bearing].word);
}

static bool has_code(json_object *finding, const char *const *codes)
{
	const char *code = pvg_json_string(finding, "code");
	return code && g_strv_contains(codes, code);
}

/* What a finding says of a file, or NULL if it names none. Each kind of evidence may have its own
 * words for a file that is changed, missing or not covered. */
static char *fault_of(json_object *finding)
{
	const char *path = pvg_json_string(finding, "path"),
		   *expected = pvg_json_string(finding, "expected");
	if (!path)
		return NULL;
	if (has_code(finding, PVG_WORDS("digest_mismatch", "missing_file", "uncovered")))
		return g_strjoin("\n", path, pvg_json_string(finding, "code"), expected, NULL);
	return pvg_finding_details(finding);
}

/* What a target's refusals say between them, so that one fault is printed once. */
struct causes {
	GHashTable *faults;   /* fault_of() each finding that has been printed */
	GHashTable *unlisted; /* the paths of files that the evidence does not list */
	bool no_evidence, no_signature;
};

static struct causes find_causes(json_object *checks)
{
	struct causes causes = {
		.faults = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.unlisted = g_hash_table_new(g_str_hash, g_str_equal),
	};
	PVG_EACH(check, checks) {
		if (pvg_check_bearing(check) != PVG_REFUSING)
			continue;
		PVG_EACH(finding, pvg_json_get(check, "findings")) {
			const char *path = pvg_json_string(finding, "path");
			if (path && has_code(finding, PVG_WORDS("added_file", "unsigned_file")))
				g_hash_table_add(causes.unlisted, (void *)path);
			causes.no_evidence |= has_code(finding, PVG_WORDS("no_digest"));
			causes.no_signature |= has_code(finding, PVG_WORDS("unsigned"));
		}
	}
	return causes;
}

/* Whether mending another finding that is printed would mend this one too. */
static bool is_consequence(json_object *finding, const struct causes *causes)
{
	const char *path = pvg_json_string(finding, "path");
	if (has_code(finding, PVG_WORDS("no_digest")))
		return causes->no_signature;
	if (has_code(finding, PVG_WORDS("uncovered", "uncovered_fact")) &&
	    (causes->no_evidence || (path && g_hash_table_contains(causes->unlisted, path))))
		return true;
	g_autofree char *fault = fault_of(finding);
	return fault && g_hash_table_contains(causes->faults, fault);
}

/* The findings of @check that say something new. The caller puts them. */
static json_object *new_findings(json_object *check, struct causes *causes)
{
	json_object *kept = json_object_new_array();
	PVG_EACH(finding, pvg_json_get(check, "findings"))
		if (!is_consequence(finding, causes))
			pvg_json_append(kept, json_object_get(finding));
	PVG_EACH(finding, pvg_check_bearing(check) == PVG_REFUSING ? kept : NULL) {
		char *fault = fault_of(finding);
		if (fault)
			g_hash_table_add(causes->faults, fault);
	}
	return kept;
}

static bool has_tolerated(json_object *check)
{
	PVG_EACH(finding, pvg_json_get(check, "findings"))
		if (pvg_json_true(finding, "tolerated"))
			return true;
	return false;
}

static void print_faults(const struct pvg_printer *printer, json_object *checks,
			 enum pvg_bearing bearing, struct causes *causes)
{
	g_autoptr(GString) following = g_string_new(NULL);
	PVG_EACH(check, checks) {
		const char *id = pvg_json_string(check, "verifier");
		const char *description = pvg_json_string(check, "description");
		if (pvg_check_bearing(check) != bearing)
			continue;
		PVG_AUTO(json_object) findings = new_findings(check, causes);
		if (!pvg_json_count(findings) && pvg_json_count(pvg_json_get(check, "findings"))) {
			g_string_append_printf(following, "%s%s", following->len ? ", " : "", id);
			continue;
		}
		print_mark(printer, bearing);
		pvg_print(printer, PVG_STRONG, "%s", id);
		if (description && bearing != PVG_UNDECIDED)
			pvg_print(printer, PVG_FAINT, " (rule: %s)", description);
		fputc('\n', printer->file);
		if (has_tolerated(check))
			pvg_print_line(printer, "        a rule that is newer than this activation "
						"only warns; it would refuse a new one");
		print_findings(printer, findings,
			       bearing == PVG_WARNED ? SHOWN_WARNINGS : SHOWN_FAILURES);
	}
	if (following->len && bearing != PVG_WARNED)
		pvg_print_line(printer, "  also  failing for a reason above: %s", following->str);
}

static void print_passed(const struct pvg_printer *printer, json_object *checks)
{
	g_autoptr(GString) ids = g_string_new(NULL);
	PVG_EACH(check, checks)
		if (pvg_check_bearing(check) == PVG_PASSED)
			g_string_append_printf(ids, "%s%s", ids->len ? ", " : "",
					       pvg_json_string(check, "verifier"));
	if (!ids->len)
		return;
	print_mark(printer, PVG_PASSED);
	pvg_print_wrapped(printer, TEXT_COLUMN, ids->str);
}

static void print_excluded(const struct pvg_printer *printer, json_object *paths)
{
	const size_t count = pvg_json_count(paths);
	if (!count)
		return;
	pvg_print(printer, PVG_FAINT, "  excluded:");
	for (size_t i = 0; i < MIN(count, SHOWN_FAILURES); i++)
		pvg_print(printer, PVG_PLAIN, " %s", json_object_get_string(pvg_json_at(paths, i)));
	if (count > SHOWN_FAILURES)
		pvg_print(printer, PVG_PLAIN, " and %zu more", count - SHOWN_FAILURES);
	fputc('\n', printer->file);
}

static void print_caveats(const struct pvg_printer *printer, json_object *checks)
{
	PVG_EACH(check, checks) {
		if (!pvg_json_string(check, "caveat") || pvg_check_bearing(check) != PVG_PASSED)
			continue;
		pvg_print(printer, PVG_FAINT, "  note  %s: %s", pvg_json_string(check, "verifier"),
			  pvg_json_string(check, "caveat"));
		fputc('\n', printer->file);
	}
}

static void print_notes(const struct pvg_printer *printer, json_object *result)
{
	PVG_EACH(note, pvg_json_get(result, "notes")) {
		pvg_print(printer, PVG_FAINT, "  note  %s", json_object_get_string(note));
		fputc('\n', printer->file);
	}
}

static void print_result(const struct pvg_printer *printer, json_object *result, const char *policy)
{
	const enum pvg_status status = pvg_report_status(result);
	if (printer->quiet && status == PVG_OK)
		return;
	pvg_print(printer, status == PVG_OK ? PVG_GOOD : PVG_BAD, "%s",
		  status == PVG_OK	  ? "PASS"
		  : status == PVG_REFUSED ? "REFUSED"
					  : "ERROR");
	pvg_print(printer, PVG_STRONG, " %s", pvg_json_string(result, "target"));
	if (pvg_json_string(result, "slot"))
		pvg_print(printer, PVG_STRONG, " in %s", pvg_json_string(result, "slot"));
	if (policy)
		pvg_print(printer, PVG_FAINT, " (policy %s)", policy);
	fputc('\n', printer->file);
	if (pvg_json_string(result, "origin"))
		pvg_print_line(printer, "  from  %s", pvg_json_string(result, "origin"));
	json_object *checks = pvg_json_get(result, "checks");
	struct causes causes = find_causes(checks);
	print_faults(printer, checks, PVG_UNDECIDED, &causes);
	print_faults(printer, checks, PVG_REFUSING, &causes);
	if (!printer->quiet) {
		print_faults(printer, checks, PVG_WARNED, &causes);
		print_passed(printer, checks);
	}
	g_hash_table_unref(causes.faults);
	g_hash_table_unref(causes.unlisted);
	print_excluded(printer, pvg_json_get(result, "excluded"));
	if (pvg_json_string(result, "overridden"))
		pvg_print_line(printer, "  these failures were overridden at activation: %s",
			       pvg_json_string(result, "overridden"));
	if (!printer->quiet)
		print_notes(printer, result);
	if (status == PVG_OK)
		print_caveats(printer, checks);
}

void pvg_report_print(const struct pvg_printer *printer, json_object *report)
{
	PVG_AUTO(json_object) results = pvg_report_results(report);
	PVG_EACH(result, results)
		print_result(printer, result,
			     pvg_json_string(pvg_json_get(result, "policy") ? result : report,
					     "policy/name"));
}
