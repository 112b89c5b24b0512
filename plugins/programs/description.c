/* verifier-programs.so: makes a verifier of each verifier-NAME.yaml. */
#include <string.h>

#include "programs.h"

#define DEFAULT_TIMEOUT 300
#define MAX_TIMEOUT 86400

static bool check_id(json_object *value, pvg_error **err)
{
	static const char letters[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.";
	const char *id = json_object_get_string(value), *dot = strchr(id, '.');
	if (dot && dot != id && dot[1] && !id[strspn(id, letters)])
		return true;
	return pvg_fail(err, PVG_EINVALID, "an id is `team.name`, in letters, digits, `-` and `_`");
}

static bool check_argument(json_object *value, pvg_error **err)
{
	if (pvg_json_string(value, ""))
		return true;
	return pvg_fail(err, PVG_EINVALID,
			"an argument is text: put \"{}\", a number, true or false in quotes");
}

static bool check_option(json_object *value, pvg_error **err)
{
	if (!pvg_json_is(value, "", "level"))
		return true;
	return pvg_fail(err, PVG_EINVALID, "`level` is the policy's own, so no option can be");
}

static bool check_timeout(json_object *value, pvg_error **err)
{
	const double seconds = json_object_get_double(value);
	if (seconds > 0 && seconds <= MAX_TIMEOUT)
		return true;
	return pvg_fail(err, PVG_EINVALID, "the timeout is a number of seconds above 0, up to %d",
			MAX_TIMEOUT);
}

/* Such a pattern would match nothing, and so the program would silently never run. */
static bool check_glob(json_object *value, pvg_error **err)
{
	if (pvg_is_key(json_object_get_string(value)))
		return true;
	return pvg_fail(err, PVG_EINVALID,
			"write a file's name or its path from the top, with no empty or `.` part");
}

static const struct pvg_field argument = { .type = PVG_ANY, .check = check_argument };
static const struct pvg_field glob = { .type = PVG_STRING, .check = check_glob };
static const struct pvg_field option = { .type = PVG_STRING, .min = 1, .check = check_option };

static const struct pvg_field description_shape = {
	.type = PVG_OBJECT,
	.fields =
		(const struct pvg_field[]){
			{ "id", PVG_STRING, .check = check_id },
			{ "description", PVG_STRING, .optional = true, .min = 1 },
			{ "files", PVG_ARRAY, .optional = true, .min = 1, .each = &glob },
			{ "command", PVG_ARRAY, .min = 1, .each = &argument },
			{ "options", PVG_ARRAY, .optional = true, .each = &option },
			{ "timeout", PVG_NUMBER, .optional = true, .check = check_timeout },
			{ NULL },
		},
};

static void free_program(void *data)
{
	struct program *program = data;
	g_ptr_array_unref(program->options);
	g_free(program->command);
	g_free(program->files);
	g_free(program->prefix);
	g_free(program->directory);
	pvg_document_free(program->description);
	g_free(program);
}

/* Takes over @description. */
static struct program *new_program(pvg_document *description)
{
	json_object *root = description->root, *timeout = pvg_json_get(root, "timeout");
	const char *id = pvg_json_string(root, "id");
	struct program *program = g_new(struct program, 1);
	*program = (struct program){
		.description = description,
		.directory = g_path_get_dirname(description->path),
		.prefix = g_strndup(id, strcspn(id, ".") + 1),
		.command = pvg_json_strings(root, "command"),
		.files = pvg_json_get(root, "files") ? pvg_json_strings(root, "files") : NULL,
		.options = g_ptr_array_new_null_terminated(1, g_free, true),
		.timeout = timeout ? json_object_get_double(timeout) : DEFAULT_TIMEOUT,
	};
	g_autofree const char **names = pvg_json_strings(root, "options");
	for (const char **name = names; *name; name++) {
		const struct pvg_option each = { .field = { *name, PVG_ANY } };
		g_ptr_array_add(program->options, g_memdup2(&each, sizeof each));
	}
	return program;
}

static bool add_program(pvg_verifier_list *list, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_document) description = NULL;
	if (!pvg_document_load(&description, path, err) ||
	    !pvg_document_check(description, &description_shape, err))
		return false;
	const char *id = pvg_json_string(description->root, "id");
	const char *words = pvg_json_string(description->root, "description");
	struct program *program = new_program(pvg_steal(&description));
	const struct pvg_verifier verifier = {
		.size = sizeof verifier,
		.id = id,
		.description = words ? words : "its program finds no fault",
		.files = program->files,
		.options = (const struct pvg_option *const *)program->options->pdata,
		.claim = program_claim,
		.check = program_check,
		.reads_facts = true,
		.every_part = true,
		.data = program,
	};
	pvg_verifier_list_add(list, &verifier, free_program);
	return true;
}

static bool make_verifiers(pvg_verifier_list *list, pvg_context *context, pvg_error **err)
{
	for (const char *const *suffix = PVG_WORDS(".yaml", ".yml"); *suffix; suffix++) {
		g_autofree const char **paths = pvg_plugin_verifier_files(context, *suffix);
		for (const char **path = paths; *path; path++)
			if (!add_program(list, *path, err))
				return false;
	}
	return true;
}

PVG_PLUGIN(.description = "verifiers that are programs", .make_verifiers = make_verifiers);
