/* Finds the directories that hold models, and runs each step on them. */
#include "model.h"

int model_compare_texts(gconstpointer a, gconstpointer b, gpointer unused)
{
	return strcmp(a, b);
}

static const char *keep_text(model *self, const char *text)
{
	return text ? g_string_chunk_insert(self->texts, text) : NULL;
}

void model_report(model *self, GArray *list, struct pvg_finding finding, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	finding.path = keep_text(self, finding.path);
	finding.hint = keep_text(self, finding.hint);
	const struct model_finding kept = { finding, keep_text(self, message) };
	g_array_append_val(list, kept);
}

void model_absorb(model *self, pvg_error **error, const char *code)
{
	PVG_AUTO(pvg_error) taken = pvg_steal(error);

	if (pvg_error_status(taken) != PVG_REFUSED) {
		if (!self->failure)
			self->failure = pvg_steal(&taken);
	} else if (code) {
		const struct pvg_finding finding = {
			.code = code,
			.path = taken->path,
			.line = taken->line,
			.hint = taken->hint ? taken->hint
					    : "restore the file, or save the model again",
		};
		model_report(self, self->structure, finding, "%s", taken->message);
	}
}

static void free_directory(void *data)
{
	struct directory *directory = data;

	g_ptr_array_unref(directory->files);
	g_ptr_array_unref(directory->sets);
	json_object_put(directory->config);
	g_free(directory->path);
	g_free(directory);
}

static bool is_wanted(const char *name)
{
	static const char *const names[] = {
		CONFIG_FILE,
		"model_index.json",
		"modules.json",
		MLFLOW_FILE,
		SCHEDULER_FILE,
		PVG_ADAPTER_CONFIG,
		"tokenizer_config.json",
		"tokenizer.json",
		"processor_config.json",
		"preprocessor_config.json",
		"video_preprocessor_config.json",
		NULL,
	};

	return g_strv_contains(names, name) || sets_want_file(name);
}

static void find_directories(model *self)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->target);

	for (size_t i = 0; i < count; i++) {
		if (files[i]->problem || !is_wanted(basename(files[i]->path)))
			continue;
		g_autofree char *base = model_base_of(files[i]->path);
		struct directory *directory = g_tree_lookup(self->directories, base);

		if (!directory) {
			directory = g_new0(struct directory, 1);
			directory->path = pvg_steal(&base);
			directory->files = g_ptr_array_new();
			directory->sets = g_ptr_array_new_with_free_func((GDestroyNotify)set_free);
			g_tree_insert(self->directories, directory->path, directory);
		}
		g_ptr_array_add(directory->files, (void *)files[i]);
	}
}

/* Many things are called config.json, so one must parse only where a loader would read it. */
static void read_config(model *self, struct directory *directory)
{
	const pvg_file *file = model_file(self, directory, CONFIG_FILE);
	bool loaded = directory->component || model_file(self, directory, "model.onnx");
	pvg_error *error = NULL;

	for (guint i = 0; i < directory->sets->len; i++)
		loaded |= set_is_model(directory->sets->pdata[i]);
	if (!file)
		return;
	if (pvg_python_json_read(&directory->config, file, NULL, &error) &&
	    !json_object_is_type(directory->config, json_type_object)) {
		pvg_error_set(&error, PVG_EINVALID, "it is not a JSON object");
		pvg_error_locate(&error, file->path, 0);
	}
	if (error) {
		json_object_put(pvg_steal(&directory->config));
		model_absorb(self, &error, loaded ? "invalid_config" : NULL);
	}
}

/* A directory sorts before those below it, so its components are marked before their turn. */
static gboolean read_directory(void *path, void *value, void *data)
{
	struct directory *directory = value;
	model *self = data;

	sets_find(directory);
	read_config(self, directory);
	components_check(self, directory);
	sets_check(self, directory);
	config_compare(self, directory);
	settings_check(self, directory);
	code_find_in_configs(self, directory);
	self->has_model |= directory->sets->len || pvg_json_string(directory->config, "model_type");
	return self->failure != NULL;
}

/* files.format reports safetensors files and pointers. */
static void report_broken_files(model *self)
{
	size_t count;
	const struct pvg_inventory_item *const *items =
		pvg_inventory_items(&count, self->inventory);

	for (size_t i = 0; i < count; i++) {
		const struct pvg_inventory_item *item = items[i];
		struct pvg_finding finding = { .path = item->file->path };

		if (item->fault && item->format != PVG_INVENTORY_SAFETENSORS) {
			finding.code = item->format == PVG_INVENTORY_GGUF ? "invalid_gguf"
									  : "invalid_onnx";
			finding.hint = item->fault->hint;
			model_report(self, self->structure, finding, "%s", item->fault->message);
		} else if (item->pickle && item->pickle->cut_short) {
			finding.code = "invalid_torch";
			finding.hint = "copy or download the file again";
			model_report(self, self->structure, finding,
				     "the file is cut short: it is a zip of torch.save() that "
				     "lacks its end");
		}
	}
	self->has_model |= count > 0;
}

bool model_read(model **out, pvg_target *target, const pvg_inventory *inventory, pvg_error **err)
{
	PVG_AUTO(model) self = g_new(model, 1);

	*self = (model){
		.target = target,
		.inventory = inventory,
		.directories = g_tree_new_full(model_compare_texts, NULL, NULL, free_directory),
		.structure = g_array_new(false, false, sizeof(struct model_finding)),
		.config = g_array_new(false, false, sizeof(struct model_finding)),
		.facts = json_object_new_object(),
		.texts = g_string_chunk_new(1024),
		.uses = g_hash_table_new(NULL, NULL),
		.code = json_object_new_object(),
		.references = json_object_new_object(),
	};
	report_broken_files(self);
	find_directories(self);
	g_tree_foreach(self->directories, read_directory, self);
	code_find_in_files(self);
	gguf_check_parts(self);
	onnx_check_data(self);

	self->has_model |= self->structure->len || json_object_object_length(self->code) ||
			   model_has_weights_below(self, "");
	facts_gather(self);
	if (self->failure)
		return pvg_forward(err, &self->failure);
	*out = pvg_steal(&self);
	return true;
}

void model_free(model *self)
{
	if (!self)
		return;
	g_tree_unref(self->directories);
	g_array_unref(self->structure);
	g_array_unref(self->config);
	json_object_put(self->facts);
	g_string_chunk_free(self->texts);
	g_hash_table_unref(self->uses);
	json_object_put(self->code);
	json_object_put(self->references);
	pvg_error_free(self->failure);
	g_free(self);
}
