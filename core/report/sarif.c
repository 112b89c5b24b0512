/* The report as SARIF 2.1.0: a rule for each verifier, a result for each finding. */
#include <string.h>

#include "report.h"

#define SCHEMA                                                                \
	"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/" \
	"sarif-schema-2.1.0.json"

/* GitHub rejects a whole run that has more. */
#define MAX_RESULTS 25000

static json_object *add_object(json_object *parent, const char *key)
{
	json_object *object = json_object_new_object();
	return key ? pvg_json_set(parent, key, object) : pvg_json_append(parent, object);
}

static json_object *add_array(json_object *parent, const char *key)
{
	return pvg_json_set(parent, key, json_object_new_array());
}

/* In a SARIF message, braces are placeholders and `[text](place)` is a link. */
static void set_message(json_object *parent, const char *key, const char *text)
{
	g_autoptr(GString) literal = g_string_new(text);
	g_string_replace(literal, "{", "{{", 0);
	g_string_replace(literal, "}", "}}", 0);
	g_string_replace(literal, "](", "]\\(", 0);
	pvg_json_set_string(add_object(parent, key), "text", literal->str);
}

static void add_rule(json_object *rules, json_object *check)
{
	const char *id = pvg_json_string(check, "verifier");
	PVG_EACH(rule, rules)
		if (pvg_json_is(rule, "id", id))
			return;
	json_object *rule = add_object(rules, NULL);
	pvg_json_set_string(rule, "id", id);
	const char *description = pvg_json_string(check, "description");
	set_message(rule, "shortDescription", description ? description : id);
}

/* GitHub rejects every scheme but `file`, so a URL is given without its own. */
static char *uri_of(json_object *result, const char *path)
{
	const char *target = pvg_json_string(result, "target");
	const size_t scheme = pvg_url_scheme_length(target);
	const char *location = target + (scheme ? scheme + strlen("://") : 0);
	g_autofree char *joined = g_build_filename(
		location, pvg_json_true(result, "single_file") ? NULL : path, NULL);
	g_autofree char *escaped =
		g_uri_escape_string(joined + (g_str_has_prefix(joined, "./") ? 2 : 0), "/", false);
	return g_strconcat(joined[0] == '/' ? "file://" : "", *escaped ? escaped : ".", NULL);
}

static void put_json(FILE *file, const char *before, json_object *value)
{
	g_autofree char *text = pvg_json_print(NULL, value, PVG_JSON_SAFE);
	fprintf(file, "%s%s", before, text);
}

static json_object *new_result(json_object *result, json_object *check, json_object *finding,
			       size_t left_out)
{
	const char *target = pvg_json_string(result, "target");
	g_autofree char *details = pvg_finding_details(finding);
	g_autoptr(GString) text = g_string_new(details);
	if (pvg_url_scheme_length(target)) {
		g_autofree char *escaped = pvg_escape(target, strlen(target));
		g_string_append_printf(text, "\nin: %s", escaped);
	}
	if (left_out)
		g_string_append_printf(
			text, "\n%zu more findings are left out; --format json lists them all",
			left_out);
	g_autofree char *uri = uri_of(result, pvg_json_string(finding, "path"));
	json_object *entry = json_object_new_object();
	pvg_json_set_string(entry, "ruleId", pvg_json_string(check, "verifier"));
	pvg_json_set_string(entry, "level", pvg_check_refuses(check) ? "error" : "warning");
	set_message(entry, "message", text->str);
	if (pvg_json_string(finding, "code"))
		pvg_json_set_string(add_object(entry, "properties"), "code",
				    pvg_json_string(finding, "code"));
	json_object *place =
		add_object(add_object(add_array(entry, "locations"), NULL), "physicalLocation");
	pvg_json_set_string(add_object(place, "artifactLocation"), "uri", uri);
	uint64_t line = 0;
	if (pvg_json_u64(&line, finding, "line"))
		pvg_json_set_u64(add_object(place, "region"), "startLine", line);
	return entry;
}

/* How many findings of each kind there are, or are still to be printed. */
struct counts {
	size_t errors, warnings;
};

static size_t *count_for(struct counts *counts, json_object *check)
{
	return pvg_check_refuses(check) ? &counts->errors : &counts->warnings;
}

/* Errors get the room before warnings do. A result is printed as soon as it is made: all at once,
 * they take five times the report's memory. */
static void put_results(FILE *file, json_object *results)
{
	struct counts all = { 0 };
	PVG_EACH(result, results)
		PVG_EACH(check, pvg_json_get(result, "checks"))
			*count_for(&all, check) += pvg_json_count(pvg_json_get(check, "findings"));
	struct counts room = { .errors = MIN(all.errors, MAX_RESULTS) };
	room.warnings = MIN(all.warnings, MAX_RESULTS - room.errors);
	const size_t left_out = all.errors + all.warnings - room.errors - room.warnings;

	const char *separator = "\n";
	PVG_EACH(result, results) {
		PVG_EACH(check, pvg_json_get(result, "checks")) {
			json_object *findings = pvg_json_get(check, "findings");
			size_t *left = count_for(&room, check);
			for (size_t i = 0; *left && i < pvg_json_count(findings); i++) {
				*left -= 1;
				const bool is_last = !room.errors && !room.warnings;
				PVG_AUTO(json_object) entry =
					new_result(result, check, pvg_json_at(findings, i),
						   is_last ? left_out : 0);
				put_json(file, separator, entry);
				separator = ",\n";
			}
		}
	}
}

void pvg_report_sarif(const struct pvg_printer *printer, json_object *report)
{
	PVG_AUTO(json_object) driver = json_object_new_object();
	pvg_json_set_string(driver, "name", "provgate");
	pvg_json_set_string(driver, "version", pvg_version());
	json_object *rules = add_array(driver, "rules");
	fputs("{\"$schema\":\"" SCHEMA "\",\"version\":\"2.1.0\",\"runs\":[{\"results\":[",
	      printer->file);
	put_results(printer->file, pvg_json_get(report, "targets"));
	PVG_EACH(result, pvg_json_get(report, "targets"))
		PVG_EACH(check, pvg_json_get(result, "checks"))
			add_rule(rules, check);
	put_json(printer->file, "\n],\"tool\":{\"driver\":", driver);
	fprintf(printer->file, "},\n\"invocations\":[{\"executionSuccessful\":%s}]}]}\n",
		pvg_report_status(report) <= PVG_REFUSED ? "true" : "false");
}
