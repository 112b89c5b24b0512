/* One check by a program: what it is told, and what its answer means. */
#include <string.h>

#include "programs.h"

#define KEPT_COPY "programs.copy"
#define SHOWN_END 1500

static const struct pvg_field finding_shape = {
	.type = PVG_OBJECT,
	.fields =
		(const struct pvg_field[]){
			{ "message", PVG_STRING, .min = 1 },
			{ "code", PVG_STRING, .optional = true },
			{ "path", PVG_STRING, .optional = true },
			{ "hint", PVG_STRING, .optional = true },
			{ "warning", PVG_BOOL, .optional = true },
			{ NULL },
		},
};

static const struct pvg_field answer_shape = {
	.type = PVG_OBJECT,
	.fields =
		(const struct pvg_field[]){
			{ "findings", PVG_ARRAY, .optional = true, .each = &finding_shape },
			{ "facts", PVG_OBJECT, .optional = true },
			{ NULL },
		},
};

/* The program is told every file's digest. */
bool program_claim(pvg_check *check, pvg_error **err)
{
	size_t count = 0;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0; i < count; i++)
		pvg_check_want(check, files[i], NULL);
	return true;
}

static char *print_input(const pvg_check *check, const char *directory)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_set_string(input, "directory", directory);
	json_object *list = pvg_json_set(input, "files", json_object_new_array());
	size_t count = 0;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0; i < count; i++) {
		json_object *entry = pvg_json_append(list, json_object_new_object());
		pvg_json_set_string(entry, "path", files[i]->path);
		pvg_json_set_u64(entry, "size", files[i]->size);
		pvg_json_set_digest(entry, "sha256", pvg_file_digest(files[i]));
	}
	pvg_json_set(input, "facts", pvg_check_facts(check));
	pvg_json_set(input, "options", json_object_get(pvg_check_options(check)));
	return pvg_json_print(NULL, input, PVG_JSON_SAFE);
}

static GStrv arguments_for(const struct program *program, const char *directory)
{
	g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();
	for (const char **each = program->command; *each; each++) {
		g_autoptr(GString) argument = g_string_new(*each);
		g_string_replace(argument, "{}", directory, 0);
		g_strv_builder_add(arguments, argument->str);
	}
	return g_strv_builder_end(arguments);
}

/* The copy has another path on each run, which must not make a finding another finding. */
static char *without_directory(const char *text, const char *directory)
{
	if (!text)
		return NULL;
	g_autofree char *prefix = g_strconcat(directory, "/", NULL);
	g_auto(GStrv) below = g_strsplit(text, prefix, -1);
	g_autofree char *relative = g_strjoinv("", below);
	g_auto(GStrv) around = g_strsplit(relative, directory, -1);
	return g_strjoinv(".", around);
}

/* The last of what it printed to each stream. */
static char *end_of_output(const process_result *result, const char *directory)
{
	const GString *const streams[] = { result->out, result->errors };
	GString *end = g_string_new(NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(streams); i++) {
		/* More than is shown, so that the cut does not fall inside the directory's path. */
		const size_t taken = MIN(streams[i]->len, (size_t)SHOWN_END * 16);
		g_autofree char *valid =
			g_utf8_make_valid(streams[i]->str + streams[i]->len - taken, (gssize)taken);
		g_autofree char *text = g_strstrip(without_directory(valid, directory));
		const glong excess = g_utf8_strlen(text, -1) - SHOWN_END;
		if (*text)
			g_string_append_printf(end, "%s%s%s", end->len ? "\n" : "",
					       excess > 0 ? "..." : "",
					       g_utf8_offset_to_pointer(text, MAX(excess, 0)));
	}
	return g_string_free(end, false);
}

static bool check_facts(const pvg_check *check, json_object *facts, pvg_error **err)
{
	const struct program *program = pvg_check_data(check);
	if (!facts)
		return true;
	json_object_object_foreach(facts, name, value) {
		if (!g_str_has_prefix(name, program->prefix))
			return pvg_fail(err, PVG_EINVALID,
					"its fact %.80s does not start with `%s`", name,
					program->prefix);
		/* They are stored with the report. */
		if (!pvg_json_canonical(NULL, NULL, NULL, pvg_check_context(check), value, err))
			return false;
	}
	return true;
}

/* *@out stays NULL if the program printed only text of its own. */
static bool parse_answer(json_object **out, const pvg_check *check, const process_result *result,
			 pvg_error **err)
{
	const GString *text = result->out;
	const char *start = text->str + pvg_bom_length(text->str, text->len);
	if (start[strspn(start, " \t\r\n")] != '{') {
		/* A stray line before the object must not turn its findings into a pass. */
		if (memmem(text->str, text->len, "\"findings\"", strlen("\"findings\"")))
			return pvg_fail(err, PVG_EINVALID,
					"other text comes before it; print that to standard error");
		return true;
	}
	PVG_AUTO(json_object) answer = NULL;
	if (!pvg_json_parse(&answer, text->str, text->len, PVG_JSON_BOM | PVG_JSON_BOUNDED, err))
		return false;
	const bool is_foreign = !json_object_object_get_ex(answer, "findings", NULL) &&
				!json_object_object_get_ex(answer, "facts", NULL);
	if (result->exit_status == 1 && is_foreign)
		return true;
	if (!pvg_shape_check(answer, &answer_shape, err) ||
	    !check_facts(check, pvg_json_get(answer, "facts"), err))
		return false;
	*out = pvg_steal(&answer);
	return true;
}

/* Returns whether any of them is more than a warning. */
static bool report_findings(pvg_check *check, json_object *findings, const char *directory)
{
	bool refused = false;
	for (size_t i = 0; i < pvg_json_count(findings); i++) {
		json_object *each = pvg_json_at(findings, i);
		g_autofree char *message =
			without_directory(pvg_json_string(each, "message"), directory);
		g_autofree char *path = without_directory(pvg_json_string(each, "path"), directory);
		g_autofree char *hint = without_directory(pvg_json_string(each, "hint"), directory);
		/* A program has no other way to tell two findings of one code apart. */
		const struct pvg_finding finding = { .path = path,
						     .hint = hint,
						     .warning = pvg_json_true(each, "warning"),
						     .code = pvg_json_string(each, "code"),
						     .figures = pvg_json_get(each, "code") ? message
											   : NULL };
		pvg_check_report(check, &finding, "%s", message);
		refused |= !finding.warning;
	}
	return refused;
}

static void publish_facts(pvg_check *check, json_object *facts)
{
	if (!facts)
		return;
	json_object_object_foreach(facts, name, value)
		pvg_check_fact(check, name, json_object_get(value));
}

static bool judge(pvg_check *check, const process_result *result, const char *directory,
		  pvg_error **err)
{
	if (result->exit_status > 1)
		return pvg_fail(err, PVG_EIO, "exited with status %d", result->exit_status);
	PVG_AUTO(json_object) answer = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!parse_answer(&answer, check, result, &error))
		return pvg_fail(err, PVG_EIO, "printed a malformed object: %s", error->message);
	publish_facts(check, pvg_json_get(answer, "facts"));
	const bool refused = report_findings(check, pvg_json_get(answer, "findings"), directory);
	if (result->exit_status == 1 && !refused) {
		g_autofree char *end = end_of_output(result, directory);
		pvg_check_report(check, NULL, "%s",
				 *end ? end
				      : "the program exited with status 1, and printed nothing");
	}
	return true;
}

/* The programs of one target share a copy, for as long as none changes it. */
static files_copy *shared_copy(pvg_check *check, pvg_error **err)
{
	files_copy *copy = pvg_check_kept(check, KEPT_COPY);
	if (!copy && files_copy_new(&copy, pvg_check_target(check), err))
		pvg_check_keep(check, KEPT_COPY, copy, files_copy_free);
	return copy;
}

bool program_check(pvg_check *check, pvg_error **err)
{
	const struct program *program = pvg_check_data(check);
	const files_copy *copy = shared_copy(check, err);
	if (!copy)
		return false;
	const char *directory = files_copy_path(copy);
	g_auto(GStrv) arguments = arguments_for(program, directory);
	g_autofree char *input = print_input(check, directory);
	g_auto(process_result) result = { 0 };
	PVG_AUTO(pvg_error) error = NULL;
	if (!process_run(&result, arguments, program->directory, input, program->timeout, &error) ||
	    !judge(check, &result, directory, &error)) {
		g_autofree char *end = end_of_output(&result, directory);
		pvg_error_set(err, PVG_EIO, "the program %s %s%s%s", program->command[0],
			      error->message, *end ? "; its output ends: " : "", end);
		pvg_error_hint(err, "see %s", program->description->path);
		pvg_error_name(err, "program_failed");
	}
	const char *changed = files_copy_changed(copy);
	if (changed) {
		pvg_check_changed(check, changed);
		pvg_check_keep(check, KEPT_COPY, NULL, NULL);
	}
	return !error;
}
