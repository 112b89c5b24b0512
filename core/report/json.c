/* A result as JSON, from which the other formats are printed and which is stored with an event. */
#include "report.h"

static const char *const status_names[] = { "absent", "pass", "fail", "error" };

static void set_text(json_object *object, const char *key, const char *text)
{
	if (text)
		pvg_json_set_string(object, key, text);
}

static void set_if_true(json_object *object, const char *key, bool value)
{
	if (value)
		pvg_json_set_bool(object, key, true);
}

static void set_texts(json_object *object, const char *key, const GPtrArray *texts)
{
	json_object *list = pvg_json_set(object, key, json_object_new_array());
	for (guint i = 0; i < texts->len; i++)
		pvg_json_append(list, json_object_new_string(texts->pdata[i]));
}

static json_object *describe_finding(const struct pvg_result_finding *finding)
{
	const struct pvg_finding *details = &finding->details;
	json_object *entry = json_object_new_object();
	set_text(entry, "code", details->code);
	set_text(entry, "message", finding->message);
	set_text(entry, "path", details->path);
	if (details->line)
		pvg_json_set_u64(entry, "line", details->line);
	set_text(entry, "expected", details->expected);
	set_text(entry, "actual", details->actual);
	if (details->figures && *details->figures)
		set_text(entry, "figures", details->figures);
	set_text(entry, "hint", details->hint);
	set_if_true(entry, "warning", details->warning || finding->tolerated);
	set_if_true(entry, "tolerated", finding->tolerated);
	set_if_true(entry, "final", finding->final && !finding->tolerated);
	return entry;
}

/* It says what was binding, so that a rollback hands on what its activation was spared. */
static void add_what_binds(json_object *entry, const struct pvg_outcome *outcome)
{
	g_autoptr(GPtrArray) codes = g_ptr_array_new();
	for (guint i = 0; i < outcome->added_codes->len; i++)
		if (!g_ptr_array_find(outcome->newer_codes, outcome->added_codes->pdata[i], NULL))
			g_ptr_array_add(codes, outcome->added_codes->pdata[i]);
	set_if_true(entry, "newer", outcome->is_newer);
	if (codes->len && !outcome->is_newer)
		set_texts(entry, "added_codes", codes);
}

static json_object *describe_check(const struct pvg_outcome *outcome)
{
	const struct pvg_result_check *check = &outcome->public;
	json_object *entry = json_object_new_object();
	set_text(entry, "verifier", check->verifier);
	set_text(entry, "level", pvg_level_names[check->level]);
	set_text(entry, "status", status_names[check->status]);
	json_object *findings = pvg_json_set(entry, "findings", json_object_new_array());
	for (size_t i = 0; i < check->count; i++)
		pvg_json_append(findings, describe_finding(check->findings[i]));
	set_text(entry, "description", pvg_result_text(outcome->result, check->description));
	if (outcome->verifier && !outcome->superseded && outcome->found == PVG_CHECK_PASS &&
	    check->status == PVG_CHECK_PASS)
		set_text(entry, "caveat",
			 pvg_result_text(outcome->result, outcome->verifier->caveat));
	add_what_binds(entry, outcome);
	return entry;
}

/* `facts` has the first value of each name, and `parts` only those that differ from it. */
static void add_facts(json_object *entry, const pvg_result *result)
{
	json_object *all = pvg_json_set(entry, "facts", pvg_result_facts(result, NULL));
	PVG_AUTO(json_object) parts = json_object_new_array();
	for (guint i = 1; i < result->parts->len; i++) {
		const struct pvg_result_part *part = result->parts->pdata[i];
		PVG_AUTO(json_object) own = json_object_new_object();
		json_object_object_foreach(part->facts, name, value) {
			if (!json_object_equal(value, json_object_object_get(all, name)))
				pvg_json_set(own, name, json_object_get(value));
		}
		if (!json_object_object_length(own))
			continue;
		json_object *described = pvg_json_append(parts, json_object_new_object());
		set_text(described, "place", part->place);
		pvg_json_set(described, "facts", pvg_steal(&own));
	}
	if (pvg_json_count(parts))
		pvg_json_set(entry, "parts", pvg_steal(&parts));
}

/* The report of an override shows the refusal that it got past; the event tells the rest. */
static const char *verdict_of(const pvg_result *result)
{
	if (result->status == PVG_REFUSED || result->overridden)
		return "refuse";
	return result->status == PVG_OK ? "pass" : "error";
}

static bool is_skipped(const struct pvg_result_check *check)
{
	return check->status == PVG_CHECK_ABSENT && !check->count;
}

static json_object *describe_result(const pvg_result *result, bool with_skipped)
{
	json_object *entry = json_object_new_object();
	set_text(entry, "target", result->target);
	set_text(entry, "origin", result->origin);
	set_text(entry, "verdict", verdict_of(result));
	add_facts(entry, result);
	if (result->has_fingerprint)
		pvg_json_set_digest(entry, "fingerprint", &result->fingerprint);
	if (result->has_expected)
		pvg_json_set_digest(entry, "expect", &result->expected);
	set_if_true(entry, "single_file", result->is_file);
	set_texts(entry, "uncovered", result->uncovered);
	set_texts(entry, "excluded", result->excluded);
	json_object *checks = pvg_json_set(entry, "checks", json_object_new_array());
	for (guint i = 0; i < result->outcomes->len; i++)
		if (with_skipped || !is_skipped(result->outcomes->pdata[i]))
			pvg_json_append(checks, describe_check(result->outcomes->pdata[i]));
	if (result->notes->len)
		set_texts(entry, "notes", result->notes);
	set_text(entry, "overridden", result->past_override);
	set_if_true(entry, "usage_error", result->usage_error);
	return entry;
}

json_object *pvg_result_json(const pvg_result *result)
{
	return describe_result(result, true);
}

char *pvg_result_summary(const pvg_result *result)
{
	PVG_AUTO(json_object) entry = pvg_result_json(result);
	return pvg_report_summary(entry);
}

bool pvg_gate_run(json_object **out, pvg_target *target, const pvg_policy *policy,
		  const struct pvg_gate_options *options, pvg_error **err)
{
	PVG_AUTO(pvg_result) result = NULL;
	if (!pvg_gate_check(&result, target, policy, options, err))
		return false;
	pvg_plugins_review(result, target);
	*out = pvg_result_json(result);
	return true;
}

bool pvg_report_create(json_object **out, pvg_context *context, const pvg_policy *policy,
		       pvg_error **err)
{
	pvg_digest fingerprint;
	if (!pvg_json_canonical(NULL, NULL, &fingerprint, context, policy->document, err))
		return false;
	*out = json_object_new_object();
	pvg_json_set_string(*out, "verdict", "error");
	json_object *named = pvg_json_set(*out, "policy", json_object_new_object());
	g_autofree char *name = g_utf8_make_valid(policy->name, -1);
	pvg_json_set_string(named, "name", name);
	pvg_json_set_digest(named, "fingerprint", &fingerprint);
	pvg_json_set(*out, "targets", json_object_new_array());
	return true;
}

/* Most checks say the same of every target, and they are most of a report's memory. */
static void share_checks(json_object *checks, json_object *earlier)
{
	for (size_t i = 0; i < MIN(pvg_json_count(checks), pvg_json_count(earlier)); i++)
		if (json_object_equal(pvg_json_at(checks, i), pvg_json_at(earlier, i)))
			json_object_array_put_idx(checks, i,
						  json_object_get(pvg_json_at(earlier, i)));
}

void pvg_report_add(json_object *report, const pvg_result *result, bool with_skipped)
{
	json_object *entry = describe_result(result, with_skipped);
	json_object *entries = pvg_json_get(report, "targets");
	const size_t count = pvg_json_count(entries);
	const char *verdict = pvg_json_string(entry, "verdict");
	if (!count || pvg_json_is(report, "verdict", "pass") || g_str_equal(verdict, "error"))
		pvg_json_set_string(report, "verdict", verdict);
	if (count)
		share_checks(pvg_json_get(entry, "checks"),
			     pvg_json_get(pvg_json_at(entries, count - 1), "checks"));
	pvg_json_append(entries, entry);
}

void pvg_report_append(json_object *report, const pvg_result *result)
{
	pvg_report_add(report, result, true);
}
