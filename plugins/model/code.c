/* Finds the code that a loader would run, and the other repositories that it would fetch. Both are
 * facts for a policy to judge, and no faults. */
#include "model.h"

void code_note(model *self, const char *path)
{
	pvg_json_set(self->code, path, NULL);
}

static void note_reference(model *self, const char *name, size_t length)
{
	g_autofree char *reference = g_strndup(name, length);

	if (length)
		pvg_json_set(self->references, reference, NULL);
}

/* `module.Class`, or `owner/repository--module.Class`. @missing gets a local module's file. */
static void follow_class(json_object *missing, model *self, const struct directory *directory,
			 const char *class)
{
	const char *dashes = class ? strstr(class, "--") : NULL;
	const char *dot = class ? strrchr(class, '.') : NULL;

	if (dashes) {
		note_reference(self, class, (size_t)(dashes - class));
	} else if (dot) {
		g_autofree char *name = g_strdup_printf("%.*s.py", (int)(dot - class), class);

		/* A component's code may lie at the top of its repository. */
		if (!model_resolve(NULL, self->target, directory->path, name) &&
		    !model_resolve(NULL, self->target, "", name))
			pvg_json_set(missing, name, NULL);
	}
}

/* One class, or a tokenizer's list of its slow and its fast one. */
static void follow_classes(json_object *missing, model *self, const struct directory *directory,
			   json_object *classes)
{
	follow_class(missing, self, directory, pvg_json_string(classes, ""));
	for (size_t i = 0; i < pvg_json_count(classes); i++)
		follow_class(missing, self, directory,
			     pvg_json_string(pvg_json_at(classes, i), ""));
}

static bool has_members(json_object *value)
{
	return json_object_is_type(value, json_type_object) && json_object_object_length(value) > 0;
}

static void read_auto_map(model *self, const struct directory *directory, const pvg_file *file,
			  json_object *map)
{
	PVG_AUTO(json_object) missing = json_object_new_object();
	struct json_object_iter member;

	/* PEFT writes `auto_mapping`, which is something else. */
	if (!has_members(map) && !pvg_json_count(map))
		return;
	code_note(self, file->path);
	follow_classes(missing, self, directory, map);
	if (has_members(map))
		json_object_object_foreachC(map, member)
			follow_classes(missing, self, directory, member.val);
	if (pvg_target_is_file(self->target))
		return;
	json_object_object_foreachC(missing, member)
		model_report(
			self, self->structure,
			(struct pvg_finding){ .code = "code_missing",
					      .path = file->path,
					      .hint = "add the file, or remove auto_map if the "
						      "model needs no code of its own",
					      .warning = true },
			"auto_map names the module %.300s, which is missing", member.key);
}

static void read_settings(model *self, const struct directory *directory, const pvg_file *file,
			  json_object *settings)
{
	const char *base = pvg_json_string(settings, "base_model_name_or_path");
	json_object *pipelines = pvg_json_get(settings, "custom_pipelines");

	read_auto_map(self, directory, file, pvg_json_get(settings, "auto_map"));
	if (base)
		note_reference(self, base, strlen(base));
	if (has_members(pipelines)) {
		PVG_AUTO(json_object) missing = json_object_new_object();

		code_note(self, file->path);
		json_object_object_foreach(pipelines, task, pipeline) {
			if (*task)
				follow_class(missing, self, directory,
					     pvg_json_string(pipeline, "impl"));
		}
	}
	for (const char *const *key = PVG_WORDS("attn_implementation", "_attn_implementation");
	     *key; key++) {
		const char *kernel = pvg_json_string(settings, *key);

		if (kernel && strchr(kernel, '/')) {
			code_note(self, file->path);
			note_reference(self, kernel, strlen(kernel));
		}
	}
}

void code_find_in_configs(model *self, const struct directory *directory)
{
	const bool loaded = settings_are_loaded(self, directory);

	for (guint i = 0; i < directory->files->len; i++) {
		const char *name = basename(((const pvg_file *)directory->files->pdata[i])->path);
		const pvg_file *file = g_str_has_suffix(name, CONFIG_FILE)
					       ? model_file(self, directory, name)
					       : NULL;

		if (file && g_str_equal(name, CONFIG_FILE)) {
			read_settings(self, directory, file, directory->config);
		} else if (file && !g_str_equal(name, SCHEDULER_FILE)) {
			/* The adapter plugin judges an adapter's config. */
			const bool judged = loaded && !g_str_equal(name, PVG_ADAPTER_CONFIG);
			PVG_AUTO(json_object) settings = model_json(
				self, file, PVG_WORDS("auto_map", "base_model_name_or_path"),
				judged ? "invalid_config" : NULL);

			read_settings(self, directory, file, settings);
		}
	}
}

/* On the Hub, Keras saves what its zip would hold as a directory. */
static bool has_keras_config(const model *self, const char *path, const char *extension)
{
	if (!g_str_equal(basename(path), CONFIG_FILE))
		return g_strv_contains(PVG_WORDS(".keras", ".h5", ".hdf5"), extension);
	g_autofree char *base = model_base_of(path);
	const struct directory *directory = g_tree_lookup(self->directories, base);
	return directory && pvg_json_get(directory->config, "class_name");
}

void code_find_in_files(model *self)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->target);

	for (size_t i = 0; i < count; i++) {
		const char *extension = strrchr(basename(files[i]->path), '.');
		pvg_error *error = NULL;

		if (!extension || files[i]->problem)
			continue;
		bool runs = g_str_equal(extension, ".py");
		if (has_keras_config(self, files[i]->path, extension) &&
		    !pvg_pickle_find_keras_lambda(&runs, pvg_target_context(self->target), files[i],
						  &error))
			model_absorb(self, &error, NULL);
		if (runs)
			code_note(self, files[i]->path);
	}
}
