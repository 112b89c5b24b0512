/* The report as SARIF 2.1.0: a rule for each verifier, a result for each finding. */
#include <string.h>

#include "report.h"

#define SCHEMA                                                                \
	"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/" \
	"sarif-schema-2.1.0.json"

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
	set_message(rule, "shortDescription", pvg_json_string(check, "description"));
}

static char *uri_of(json_object *result, const char *path)
{
	const char *target = pvg_json_string(result, "target");
	const size_t scheme = pvg_url_scheme_length(target);
	const char *location = target + (scheme ? scheme + strlen("://") : 0);
	g_autofree char *joined = g_build_filename(
		location, pvg_json_true(result, "single_file") ? NULL : path, NULL);
	g_autofree char *escaped =
		g_uri_escape_string(joined + (g_str_has_prefix(joined, "./") ? 2 : 0), "/", false);
	if (scheme)
		return g_strdup_printf("%.*s://%s", (int)scheme, target, escaped);
	return g_strconcat(joined[0] == '/' ? "file://" : "", *escaped ? escaped : ".", NULL);
}

static void put_json(FILE *file, const char *before, json_object *value)
{
	g_autofree char *text = pvg_json_print(NULL, value, PVG_JSON_SAFE);
	fprintf(file, "%s%s", before, text);
}

static json_object *new_result(json_object *result, json_object *check, json_object *finding)
{
	g_autofree char *details = pvg_finding_details(finding);
	g_autofree char *uri = uri_of(result, pvg_json_string(finding, "path"));
	json_object *entry = json_object_new_object();
	pvg_json_set_string(entry, "ruleId", pvg_json_string(check, "verifier"));
	pvg_json_set_string(entry, "level", pvg_check_refuses(check) ? "error" : "warning");
	set_message(entry, "message", details);
	json_object *place =
		add_object(add_object(add_array(entry, "locations"), NULL), "physicalLocation");
	pvg_json_set_string(add_object(place, "artifactLocation"), "uri", uri);
	uint64_t line = 0;
	if (pvg_json_u64(&line, finding, "line"))
		pvg_json_set_u64(add_object(place, "region"), "startLine", line);
	return entry;
}

/* A result is printed as soon as it is made: all at once, they take five times the report's memory.
 */
void pvg_report_sarif(const struct pvg_printer *printer, json_object *report)
{
	PVG_AUTO(json_object) driver = json_object_new_object();
	pvg_json_set_string(driver, "name", "provgate");
	pvg_json_set_string(driver, "version", pvg_version());
	json_object *rules = add_array(driver, "rules");
	const char *separator = "\n";
	fputs("{\"$schema\":\"" SCHEMA "\",\"version\":\"2.1.0\",\"runs\":[{\"results\":[",
	      printer->file);
	PVG_EACH(result, pvg_json_get(report, "targets")) {
		PVG_EACH(check, pvg_json_get(result, "checks")) {
			add_rule(rules, check);
			PVG_EACH(finding, pvg_json_get(check, "findings")) {
				PVG_AUTO(json_object) entry = new_result(result, check, finding);
				put_json(printer->file, separator, entry);
				separator = ",\n";
			}
		}
	}
	put_json(printer->file, "\n],\"tool\":{\"driver\":", driver);
	fprintf(printer->file, "},\n\"invocations\":[{\"executionSuccessful\":%s}]}]}\n",
		pvg_report_status(report) <= PVG_REFUSED ? "true" : "false");
}
