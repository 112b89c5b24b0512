/* Findings, and the verdict that follows from them, as JSON. */
#include <inttypes.h>
#include <string.h>

#include "gate.h"

/* An artifact can choose how many findings there are, and much of their text. */
#define MAX_FINDINGS 250000
#define MAX_TEXT 8192

static const char *const status_names[] = { "absent", "pass", "fail", "error" };

struct pvg_outcome *pvg_run_outcome(struct pvg_run *run, const char *id, enum pvg_level level)
{
	for (guint i = 0; i < run->outcomes->len; i++) {
		struct pvg_outcome *outcome = run->outcomes->pdata[i];
		if (outcome->level == level && strcmp(outcome->id, id) == 0)
			return outcome;
	}
	const struct pvg_outcome fresh = { .id = id,
					   .level = level,
					   .findings = json_object_new_array() };
	g_ptr_array_add(run->outcomes, g_memdup2(&fresh, sizeof fresh));
	return run->outcomes->pdata[run->outcomes->len - 1];
}

struct pvg_outcome *pvg_run_own_outcome(struct pvg_run *run, const char *id)
{
	struct pvg_outcome *outcome = pvg_run_outcome(run, id, PVG_REQUIRED);
	outcome->status = MAX(outcome->status, PVG_CHECK_PASS);
	return outcome;
}

/* Reports are stored in canonical form, which takes only UTF-8. */
static json_object *new_text(const char *text)
{
	const size_t length = strnlen(text, MAX_TEXT);
	g_autofree char *valid = g_utf8_make_valid(text, (gssize)length);
	g_autofree char *cut = text[length] ? g_strconcat(valid, "...", NULL) : NULL;
	return json_object_new_string(cut ? cut : valid);
}

static void set_text(json_object *object, const char *key, const char *text)
{
	if (text)
		pvg_json_set(object, key, new_text(text));
}

static char *below(const char *place, const char *path)
{
	if (!*place)
		return g_strdup(path);
	return g_strconcat(place, path ? "/" : NULL, path, NULL);
}

static json_object *new_finding(const char *place, const struct pvg_finding *finding,
				const char *message)
{
	json_object *entry = json_object_new_object();
	g_autofree char *path = below(place, finding->path);
	set_text(entry, "code", finding->code ? finding->code : "invalid");
	set_text(entry, "message", message);
	set_text(entry, "figures", finding->figures);
	set_text(entry, "path", path);
	if (finding->line)
		pvg_json_set_u64(entry, "line", finding->line);
	set_text(entry, "expected", finding->expected);
	set_text(entry, "actual", finding->actual);
	set_text(entry, "hint", finding->hint);
	if (finding->warning)
		pvg_json_set_bool(entry, "warning", true);
	return entry;
}

json_object *pvg_outcome_report(struct pvg_outcome *outcome, const char *place,
				const struct pvg_finding *given, const char *format, ...)
{
	const struct pvg_finding finding = given ? *given : (struct pvg_finding){ 0 };
	outcome->status = MAX(outcome->status, finding.warning ? PVG_CHECK_PASS : PVG_CHECK_FAIL);
	if (pvg_json_count(outcome->findings) >= MAX_FINDINGS) {
		outcome->unlisted++;
		return NULL;
	}
	g_autofree char *message = PVG_FORMATTED(format);
	return pvg_json_append(outcome->findings, new_finding(place, &finding, message));
}

json_object *pvg_outcome_error(struct pvg_outcome *outcome, const char *place,
			       const pvg_error *error)
{
	const struct pvg_finding finding = {
		.path = error->path, .line = error->line, .hint = error->hint, .code = error->name
	};
	if (pvg_error_status(error) != PVG_REFUSED)
		outcome->status = PVG_CHECK_ERROR;
	return pvg_outcome_report(outcome, place, &finding, "%s", error->message);
}

void pvg_finding_is_final(json_object *finding)
{
	if (finding)
		pvg_json_set_bool(finding, "final", true);
}

/* It is final, since an override must record what it gets past. */
static json_object *unlisted_finding(uint64_t count)
{
	g_autofree char *message =
		g_strdup_printf("%" PRIu64 " more findings are left out: a check lists at most %d",
				count, MAX_FINDINGS);
	json_object *finding = new_finding("", &(const struct pvg_finding){ 0 }, message);
	pvg_finding_is_final(finding);
	return finding;
}

static json_object *absence_finding(const struct pvg_verifier *verifier)
{
	g_autofree char *files =
		verifier->files ? g_strjoinv(" or ", (char **)verifier->files) : NULL;
	g_autofree char *hint =
		verifier->type ? g_strconcat("it applies to a stored ", verifier->type, NULL)
		: files	       ? g_strconcat("it reads ", files, NULL)
			       : g_strdup("supply what it checks");
	return new_finding("", &(const struct pvg_finding){ .hint = hint },
			   "this check is required, and the target has no evidence for it");
}

static json_object *new_check(const char *id, enum pvg_level level, enum pvg_check_status status,
			      json_object *findings)
{
	json_object *check = json_object_new_object();
	pvg_json_set_string(check, "verifier", id);
	pvg_json_set_string(check, "level", pvg_level_names[level]);
	pvg_json_set_string(check, "status", status_names[status]);
	pvg_json_set(check, "findings", findings);
	return check;
}

static json_object *describe_outcome(const struct pvg_run *run, const struct pvg_outcome *outcome)
{
	const struct pvg_verifier *verifier = outcome->verifier;
	enum pvg_check_status status = outcome->status;
	if (status == PVG_CHECK_PASS && pvg_json_count(outcome->findings) &&
	    outcome->level >= PVG_ENFORCE &&
	    pvg_json_is(run->policy->document, "warnings", "refuse"))
		status = PVG_CHECK_FAIL;
	if (status == PVG_CHECK_ABSENT && outcome->level == PVG_REQUIRED)
		pvg_json_append(outcome->findings, absence_finding(verifier));
	if (outcome->unlisted)
		pvg_json_append(outcome->findings, unlisted_finding(outcome->unlisted));

	json_object *check =
		new_check(outcome->id, outcome->level, status, json_object_get(outcome->findings));
	set_text(check, "description",
		 verifier ? verifier->description : pvg_own_check_description(outcome->id));
	set_text(check, "caveat", verifier && status == PVG_CHECK_PASS ? verifier->caveat : NULL);
	return check;
}

bool pvg_check_refuses(json_object *check)
{
	const enum pvg_level level = pvg_level_of(pvg_json_string(check, "level"));
	if (pvg_json_is(check, "status", "absent"))
		return level == PVG_REQUIRED;
	if (pvg_json_is(check, "status", "fail"))
		return level >= PVG_ENFORCE;
	return !pvg_json_is(check, "status", "pass");
}

static void add_file_lists(json_object *result, const struct pvg_run *run)
{
	json_object *uncovered = pvg_json_set(result, "uncovered", json_object_new_array());
	json_object *excluded = pvg_json_set(result, "excluded", json_object_new_array());
	for (guint i = 0; i < run->passes->len; i++) {
		const struct pvg_pass *pass = run->passes->pdata[i];
		for (guint j = 0; j < pass->target->files->len; j++) {
			const pvg_file *file = pass->target->files->pdata[j];
			const enum pvg_coverage coverage = pvg_pass_coverage(pass, file);
			if (coverage != PVG_UNCOVERED && coverage != PVG_DISPUTED)
				continue;
			g_autofree char *path = below(pvg_pass_place(pass), file->path);
			pvg_json_append(uncovered, new_text(path));
		}
	}
	for (guint i = 0; i < run->target->listing->len; i++) {
		const pvg_file *file = run->target->listing->pdata[i];
		if (file->excluded)
			pvg_json_append(excluded, new_text(file->path));
	}
}

static json_object *new_result(const char *name, const char *verdict, json_object *facts)
{
	json_object *result = json_object_new_object();
	set_text(result, "target", name);
	pvg_json_set_string(result, "verdict", verdict);
	pvg_json_set(result, "facts", facts);
	return result;
}

json_object *pvg_run_result(const struct pvg_run *run)
{
	json_object *checks = json_object_new_array();
	bool refused = false, failed = false;
	for (guint i = 0; i < run->outcomes->len; i++) {
		const struct pvg_outcome *outcome = run->outcomes->pdata[i];
		refused |=
			pvg_check_refuses(pvg_json_append(checks, describe_outcome(run, outcome)));
		failed |= outcome->status == PVG_CHECK_ERROR;
	}
	json_object *result = new_result(run->target->name,
					 failed	   ? "error"
					 : refused ? "refuse"
						   : "pass",
					 json_object_get(run->facts));
	const pvg_digest *fingerprint = pvg_target_fingerprint(run->target);
	const bool named = run->target->stored && run->target->stored->named_by_caller;
	if (fingerprint)
		pvg_json_set_digest(result, "fingerprint", fingerprint);
	if (run->options.expect || named)
		pvg_json_set_digest(result, "expect",
				    run->options.expect ? run->options.expect : fingerprint);
	if (run->target->is_file)
		pvg_json_set_bool(result, "single_file", true);
	add_file_lists(result, run);
	pvg_json_set(result, "checks", checks);
	return result;
}

void pvg_result_refuse(json_object *result, const char *id, const struct pvg_finding *finding,
		       const char *message)
{
	json_object *findings = json_object_new_array();
	pvg_finding_is_final(pvg_json_append(findings, new_finding("", finding, message)));
	json_object *check = new_check(id, PVG_REQUIRED, PVG_CHECK_FAIL, findings);
	set_text(check, "description", pvg_own_check_description(id));
	pvg_json_append(pvg_json_get(result, "checks"), check);
	if (pvg_json_is(result, "verdict", "pass"))
		pvg_json_set_string(result, "verdict", "refuse");
}

json_object *pvg_result_of_error(const char *name, const pvg_error *error)
{
	const enum pvg_status status = pvg_error_status(error);
	const struct pvg_finding finding = { .path = error->path,
					     .line = error->line,
					     .hint = error->hint };
	json_object *result = new_result(name, status == PVG_REFUSED ? "refuse" : "error",
					 json_object_new_object());
	pvg_json_set(result, "uncovered", json_object_new_array());
	pvg_json_set(result, "excluded", json_object_new_array());
	json_object *checks = pvg_json_set(result, "checks", json_object_new_array());
	pvg_result_refuse(result, PVG_CHECK_FILES, &finding, error->message);
	if (status != PVG_REFUSED)
		pvg_json_set_string(pvg_json_at(checks, 0), "status",
				    status_names[PVG_CHECK_ERROR]);
	if (status == PVG_USAGE)
		pvg_json_set_bool(result, "usage_error", true);
	return result;
}
