/* A result: its checks, their findings, and the facts of each part. */
#include "result.h"

#include <inttypes.h>
#include <string.h>

/* An artifact can choose how many findings there are, and much of their text. */
#define MAX_FINDINGS 250000
#define MAX_TEXT 8192

static const char *own_description(const char *id)
{
	static const char *const descriptions[][2] = {
		{ PVG_CHECK_FILES, "the files can be read, and stay as they are" },
		{ PVG_CHECK_OBJECTS, "every pinned object has its digest" },
		{ PVG_CHECK_EXPECT, "the fingerprint is the expected one" },
		{ PVG_CHECK_EVIDENCE, "some digest was checked" },
		{ PVG_CHECK_SIGNED, "the required signer covers all that is served" },
		{ PVG_CHECK_WITH, "each --with target is checked against" },
		{ PVG_CHECK_ASSERT, "the policy's assertions hold" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(descriptions); i++)
		if (g_str_equal(id, descriptions[i][0]))
			return descriptions[i][1];
	return NULL;
}

static void free_outcome(void *data)
{
	struct pvg_outcome *outcome = data;
	g_ptr_array_unref(outcome->findings);
	g_ptr_array_unref(outcome->added_codes);
	g_ptr_array_unref(outcome->newer_codes);
	g_free(outcome);
}

static void free_part(void *data)
{
	struct pvg_result_part *part = data;
	json_object_put(part->facts);
	g_free(part);
}

pvg_result *pvg_result_new(const char *target)
{
	pvg_result *result = g_new(pvg_result, 1);
	*result = (pvg_result){
		.texts = g_string_chunk_new(1024),
		.outcomes = g_ptr_array_new_with_free_func(free_outcome),
		.parts = g_ptr_array_new_with_free_func(free_part),
		.uncovered = g_ptr_array_new(),
		.excluded = g_ptr_array_new(),
		.notes = g_ptr_array_new(),
		.overrides_allowed = true,
		.status = PVG_FAILED,
	};
	result->target = pvg_result_text(result, target);
	return result;
}

pvg_result *pvg_result_new_failed(const char *target, const pvg_error *error)
{
	pvg_result *result = pvg_result_new(target);
	pvg_finding_set_final(pvg_outcome_error(
		pvg_result_outcome(result, PVG_CHECK_FILES, PVG_REQUIRED), "", error));
	result->usage_error = pvg_error_status(error) == PVG_USAGE;
	pvg_result_update(result);
	return result;
}

void pvg_result_free(pvg_result *result)
{
	if (!result)
		return;
	g_ptr_array_unref(result->outcomes);
	g_ptr_array_unref(result->parts);
	g_ptr_array_unref(result->uncovered);
	g_ptr_array_unref(result->excluded);
	g_ptr_array_unref(result->notes);
	g_strfreev(result->named);
	g_string_chunk_free(result->texts);
	g_free(result);
}

/* Reports are stored in canonical form, which takes only UTF-8. */
const char *pvg_result_text(pvg_result *result, const char *text)
{
	if (!text)
		return NULL;
	const size_t length = strnlen(text, MAX_TEXT);
	if (!text[length] && g_utf8_validate_len(text, length, NULL))
		return g_string_chunk_insert_const(result->texts, text);
	g_autofree char *valid = g_utf8_make_valid(text, (gssize)length);
	g_autofree char *shown = g_strconcat(valid, text[length] ? "..." : "", NULL);
	return g_string_chunk_insert_const(result->texts, shown);
}

const struct pvg_result_check *const *pvg_result_checks(size_t *count, const pvg_result *result)
{
	*count = result->outcomes->len;
	return (const struct pvg_result_check *const *)result->outcomes->pdata;
}

const struct pvg_result_part *const *pvg_result_parts(size_t *count, const pvg_result *result)
{
	*count = result->parts->len;
	return (const struct pvg_result_part *const *)result->parts->pdata;
}

json_object *pvg_result_add_part(pvg_result *result, const char *place)
{
	const struct pvg_result_part part = { pvg_result_text(result, place),
					      json_object_new_object() };
	g_ptr_array_add(result->parts, g_memdup2(&part, sizeof part));
	return part.facts;
}

static void add_missing_facts(json_object *all, json_object *facts)
{
	json_object_object_foreach(facts, name, value) {
		if (!json_object_object_get_ex(all, name, NULL))
			pvg_json_set(all, name, json_object_get(value));
	}
}

json_object *pvg_result_facts(const pvg_result *result, json_object *first)
{
	json_object *all = json_object_new_object();
	if (first)
		add_missing_facts(all, first);
	for (guint i = 0; i < result->parts->len; i++)
		add_missing_facts(all, ((struct pvg_result_part *)result->parts->pdata[i])->facts);
	return all;
}

struct pvg_outcome *pvg_result_outcome(pvg_result *result, const char *id, enum pvg_level level)
{
	for (guint i = 0; i < result->outcomes->len; i++) {
		struct pvg_outcome *outcome = result->outcomes->pdata[i];
		if (outcome->public.level == level && strcmp(outcome->public.verifier, id) == 0)
			return outcome;
	}
	struct pvg_outcome *outcome = g_new(struct pvg_outcome, 1);
	*outcome = (struct pvg_outcome){
		.public = { .verifier = g_string_chunk_insert(result->texts, id),
			    .description = own_description(id),
			    .level = level },
		.result = result,
		.findings = g_ptr_array_new_with_free_func(g_free),
		.added_codes = g_ptr_array_new(),
		.newer_codes = g_ptr_array_new(),
	};
	g_ptr_array_add(result->outcomes, outcome);
	return outcome;
}

static struct pvg_recorded *record(struct pvg_outcome *outcome, const char *place,
				   const struct pvg_finding *finding, const char *message)
{
	pvg_result *result = outcome->result;
	const bool coded =
		finding->code && *finding->code && !g_str_equal(finding->code, PVG_NO_CODE);
	g_autofree char *path = pvg_path_below(place, finding->path);
	struct pvg_recorded *recorded = g_new0(struct pvg_recorded, 1);
	recorded->public.message = pvg_result_text(result, message);
	g_autofree char *numbers =
		coded && !finding->figures
			? pvg_message_figures(recorded->public.message, result->target)
			: NULL;
	recorded->public.details = (struct pvg_finding){
		.path = pvg_result_text(result, path),
		.line = finding->line,
		.expected = pvg_result_text(result, finding->expected),
		.actual = pvg_result_text(result, finding->actual),
		.hint = pvg_result_text(result, finding->hint),
		.warning = finding->warning,
		.code = coded ? pvg_result_text(result, finding->code) : PVG_NO_CODE,
		.figures = pvg_result_text(result, numbers ? numbers : finding->figures),
	};
	g_ptr_array_add(outcome->findings, recorded);
	return recorded;
}

struct pvg_recorded *pvg_outcome_report(struct pvg_outcome *outcome, const char *place,
					const struct pvg_finding *given, const char *format, ...)
{
	const struct pvg_finding finding = given ? *given : (struct pvg_finding){ 0 };
	outcome->found = MAX(outcome->found, finding.warning ? PVG_CHECK_PASS : PVG_CHECK_FAIL);
	if (outcome->findings->len >= MAX_FINDINGS) {
		outcome->unlisted++;
		return NULL;
	}
	g_autofree char *message = PVG_FORMATTED(format);
	return record(outcome, place, &finding, message);
}

struct pvg_recorded *pvg_outcome_error(struct pvg_outcome *outcome, const char *place,
				       const pvg_error *error)
{
	struct pvg_finding finding = {
		.path = error->path, .line = error->line, .hint = error->hint, .code = error->name
	};
	if (pvg_error_status(error) != PVG_REFUSED) {
		outcome->found = PVG_CHECK_ERROR;
		finding.code = error->name ? error->name : "could_not_tell";
	}
	struct pvg_recorded *recorded =
		pvg_outcome_report(outcome, place, &finding, "%s", error->message);
	if (recorded)
		recorded->of_parsing = error->path != NULL;
	return recorded;
}

void pvg_finding_set_final(struct pvg_recorded *finding)
{
	if (finding)
		finding->public.final = true;
}

void pvg_result_object(pvg_result *result, const char *id, const char *description,
		       const struct pvg_finding *finding, const char *format, ...)
{
	g_autofree char *message = PVG_FORMATTED(format);
	struct pvg_outcome *outcome = pvg_result_outcome(result, id, PVG_REQUIRED);
	outcome->public.description = pvg_result_text(result, description);
	struct pvg_recorded *recorded = pvg_outcome_report(outcome, "", finding, "%s", message);
	if (!finding || !finding->warning)
		pvg_finding_set_final(recorded);
	pvg_result_update(result);
}

void pvg_result_note(pvg_result *result, const char *format, ...)
{
	g_autofree char *note = PVG_FORMATTED(format);
	const char *kept = pvg_result_text(result, note);
	if (!g_ptr_array_find(result->notes, kept, NULL))
		g_ptr_array_add(result->notes, (void *)kept);
}

static void record_absence(struct pvg_outcome *outcome)
{
	const struct pvg_verifier *verifier = outcome->verifier;
	g_autofree char *hint = NULL;
	if (verifier->type) {
		hint = g_strconcat("it applies to a stored ", verifier->type, NULL);
	} else if (verifier->files) {
		g_autofree char *files = g_strjoinv(" or ", (char **)verifier->files);
		hint = g_strconcat("it reads ", files, NULL);
	}
	const struct pvg_finding finding = { .hint = hint ? hint : "supply what it checks",
					     .code = "no_evidence" };
	record(outcome, "", &finding,
	       "this check is required, and the target has no evidence for it");
}

/* It is final, since an override must record what it gets past. */
static void record_unlisted(struct pvg_outcome *outcome)
{
	g_autofree char *message =
		g_strdup_printf("%" PRIu64 " more findings are left out: a check lists at most %d",
				outcome->unlisted, MAX_FINDINGS);
	const struct pvg_finding finding = { .code = "too_many_findings",
					     .figures = "",
					     .warning = outcome->found == PVG_CHECK_PASS };
	pvg_finding_set_final(record(outcome, "", &finding, message));
}

void pvg_result_finish(pvg_result *result)
{
	for (guint i = 0; i < result->outcomes->len; i++) {
		struct pvg_outcome *outcome = result->outcomes->pdata[i];
		if (outcome->found == PVG_CHECK_ABSENT && outcome->public.level == PVG_REQUIRED)
			record_absence(outcome);
		if (outcome->unlisted)
			record_unlisted(outcome);
	}
	pvg_result_update(result);
}
