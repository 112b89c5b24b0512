/* The sub-models that a diffusers pipeline, a sentence-transformers model or an MLflow model names.
 * Each is checked as a directory of its own; here it only has to be there. */
#include "model.h"

#define PIPELINE_FILE "model_index.json"
#define MODULES_FILE "modules.json"
#define FETCH_ALL "copy or download all of the model, and exclude none of its parts"

struct component {
	const pvg_file *named_by;
	const char *path; /* within the directory of that file */
	const char *class;
	bool may_be_empty, needs_weights, needs_config;
	bool is_the_model; /* which the facts describe, and no part of one */
	const char *code;  /* NULL, or the one code for whatever it lacks */
};

static bool has_any(const char *text, const char *const *pieces)
{
	for (; *pieces; pieces++)
		if (strstr(text, *pieces))
			return true;
	return false;
}

static void check_component(model *self, const struct directory *parent,
			    const struct component *component)
{
	const char *index = basename(component->named_by->path);
	g_autofree char *path = model_join(parent->path, component->path);
	g_autofree char *base = g_strconcat(path ? path : "", path && *path ? "/" : "", NULL);
	struct pvg_finding finding = { .code = component->code ?: "component_missing",
				       .path = base,
				       .hint = FETCH_ALL };
	size_t count;

	if (!path) {
		finding.path = component->named_by->path;
		model_report(self, self->structure, finding,
			     "names the directory %.300s, which is outside the target",
			     component->path);
		return;
	}
	if (!model_files_below(&count, self, base)) {
		if (!component->may_be_empty)
			model_report(self, self->structure, finding,
				     "is missing, though %s names it as a %.100s", index,
				     component->class);
		return;
	}
	struct directory *directory = g_tree_lookup(self->directories, base);
	if (directory == parent)
		return;
	if (directory && !component->is_the_model)
		directory->component = true;
	if (directory)
		directory->needs_config |= component->needs_config;
	if (component->needs_weights && !model_has_weights_below(self, base)) {
		finding.code = component->code ?: "component_without_weights";
		model_report(self, self->structure, finding,
			     "has no weights, though %s names it as a %.100s", index,
			     component->class);
	} else if (component->needs_config &&
		   !model_resolve(NULL, self->target, base, CONFIG_FILE)) {
		finding.code = component->code ?: "component_without_config";
		model_report(self, self->structure, finding,
			     "has no " CONFIG_FILE ", though %s names it as a %.100s", index,
			     component->class);
	}
}

/* The pipelines of diffusers 0.35 that bring classes of their own. Any other library is a file of
 * the component, or whatever package has that name. */
static const char *const own_libraries[] = { "diffusers",
					     "transformers",
					     "alt_diffusion",
					     "audio_diffusion",
					     "audioldm2",
					     "blip_diffusion",
					     "deepfloyd_if",
					     "flux",
					     "kandinsky",
					     "kolors",
					     "latent_diffusion",
					     "ltx",
					     "paint_by_example",
					     "shap_e",
					     "spectrogram_diffusion",
					     "stable_audio",
					     "stable_diffusion",
					     "stable_diffusion_safe",
					     "unclip",
					     "unidiffuser",
					     "versatile_diffusion",
					     "vq_diffusion",
					     "wuerstchen",
					     NULL };

static void check_pipeline_part(model *self, const struct directory *directory,
				struct component part, const char *library)
{
	g_autofree char *base = g_strconcat(directory->path, part.path, "/", NULL);
	g_autofree char *source = g_strconcat(library, ".py", NULL);

	if (!g_strv_contains(own_libraries, library) ||
	    model_resolve(NULL, self->target, base, source)) {
		code_note(self, part.named_by->path);
	} else if (!has_any(part.class, PVG_WORDS("Scheduler", "Tokenizer", "Processor",
						  "Extractor", "Guid", "Onnx", "Multi"))) {
		/* Of a class with another name, either half shows that it is a model. */
		part.needs_weights = part.needs_config =
			has_any(part.class, PVG_WORDS("Model", "Autoencoder", "Encoder", "For",
						      "Transformer")) ||
			model_resolve(NULL, self->target, base, CONFIG_FILE) ||
			model_resolve(NULL, self->target, base,
				      "diffusion_pytorch_model.safetensors");
	}
	check_component(self, directory, &part);
}

static void check_pipeline(model *self, const struct directory *directory, const pvg_file *file)
{
	PVG_AUTO(json_object) pipeline = model_json(self, file, NULL, "invalid_config");

	if (!json_object_is_type(pipeline, json_type_object))
		return;
	self->has_model = true;
	/* [file, class] stands for a pipeline in a file of the model's own. */
	if (pvg_json_count(pvg_json_get(pipeline, "_class_name")))
		code_note(self, file->path);
	json_object_object_foreach(pipeline, name, value) {
		const char *library = pvg_json_string(pvg_json_at(value, 0), "");
		const char *class = pvg_json_string(pvg_json_at(value, 1), "");

		if (*name == '_' || pvg_json_count(value) != 2 || !library || !class)
			continue;
		check_pipeline_part(self, directory, (struct component){ file, name, class },
				    library);
	}
}

static void check_module(model *self, const struct directory *directory, const pvg_file *file,
			 const char *path, const char *type)
{
	const char *dot = strrchr(type, '.'), *class = dot ? dot + 1 : type;
	const bool standard = g_str_has_prefix(type, "sentence_transformers.");
	const struct component component = {
		.named_by = file,
		.path = path,
		.class = class,
		/* Normalize saves an empty directory, which Git and archives drop. */
		.may_be_empty =
			!standard || g_strv_contains(PVG_WORDS("Normalize", "Dropout"), class),
		.needs_weights =
			standard &&
			g_strv_contains(PVG_WORDS("Transformer", "Dense", "LayerNorm",
						  "StaticEmbedding", "CNN", "LSTM",
						  "WordEmbeddings", "WeightedLayerPooling"),
					class),
	};

	self->has_model = true;
	if (!standard)
		code_note(self, file->path);
	const guint reported = self->structure->len;
	check_component(self, directory, &component);
	/* These cannot be built without the sizes in their config. */
	if (standard && self->structure->len == reported &&
	    g_strv_contains(PVG_WORDS("Dense", "LayerNorm", "Pooling"), class))
		check_component(self, directory,
				&(struct component){ file, path, class, .needs_config = true,
						     .code = "module_without_config" });
}

static void check_router(model *self, const struct directory *directory, const char *path)
{
	g_autofree char *name = g_strconcat(path, *path ? "/" : "", "router_config.json", NULL);
	const pvg_file *file = model_resolve(NULL, self->target, directory->path, name);
	PVG_AUTO(json_object) router = model_json(self, file, PVG_WORDS("types"), "invalid_config");
	json_object *types = pvg_json_get(router, "types");

	if (!json_object_is_type(types, json_type_object))
		return;
	json_object_object_foreach(types, route, type) {
		g_autofree char *below = g_strconcat(path, *path ? "/" : "", route, NULL);

		if (pvg_json_string(type, ""))
			check_module(self, directory, file, below, pvg_json_string(type, ""));
	}
}

static void check_modules(model *self, const struct directory *directory, const pvg_file *file)
{
	const bool loaded = directory->sets->len ||
			    model_file(self, directory, "config_sentence_transformers.json");
	PVG_AUTO(json_object) modules =
		model_json(self, file, NULL, loaded ? "invalid_config" : NULL);
	bool routed = false;

	for (size_t i = 0; i < pvg_json_count(modules); i++) {
		const char *path = pvg_json_string(pvg_json_at(modules, i), "path");
		const char *type = pvg_json_string(pvg_json_at(modules, i), "type");

		if (!path || !type || !pvg_json_get(pvg_json_at(modules, i), "name"))
			continue;
		check_module(self, directory, file, path, type);
		if (!routed && g_str_has_suffix(type, ".Router")) {
			check_router(self, directory, path);
			routed = true;
		}
	}
}

static void check_mlflow_part(model *self, const struct directory *directory, struct component part)
{
	part.code = "mlflow_part_missing";
	if (part.path && !model_resolve(NULL, self->target, directory->path, part.path))
		check_component(self, directory, &part);
}

/* Flavors that the strict reader does not take may still be sound, so they are passed over. */
static void check_mlflow(model *self, const struct directory *directory, const pvg_file *file)
{
	PVG_AUTO(pvg_view) view = NULL;
	pvg_error *error = NULL;

	if (!pvg_file_view(&view, file, PVG_SETTINGS_LIMIT, &error)) {
		model_absorb(self, &error, NULL);
		return;
	}
	PVG_AUTO(json_object) root =
		card_parse_yaml(view->bytes, view->length, PVG_WORDS("flavors"));
	json_object *flavor = pvg_json_get(root, "flavors/transformers");
	json_object *function = pvg_json_get(root, "flavors/python_function");
	const char *weights = pvg_json_string(flavor, "model_binary");
	const char *adapter = pvg_json_string(flavor, "peft_adaptor");

	check_mlflow_part(self, directory,
			  (struct component){ file, weights, "model", .needs_weights = true,
					      .needs_config = true, .is_the_model = true });
	check_mlflow_part(self, directory,
			  (struct component){ file, adapter, "PEFT adapter", .needs_weights = true,
					      .is_the_model = !weights });
	for (const char *const *key = PVG_WORDS("data", "model_path", "python_model"); *key; key++)
		check_mlflow_part(
			self, directory,
			(struct component){ file, pvg_json_string(function, *key), "model",
					    .needs_weights =
						    pvg_json_get(root, "flavors/pytorch") != NULL,
					    .is_the_model = true });
	/* Without weights, the tokenizer and the processors are only references to the Hub. */
	json_object *names = weights ? pvg_json_get(flavor, "components") : NULL;
	for (size_t i = 0; i < pvg_json_count(names); i++) {
		const char *name = pvg_json_string(pvg_json_at(names, i), "");
		g_autofree char *path = name ? g_strconcat("components/", name, NULL) : NULL;

		check_mlflow_part(self, directory, (struct component){ file, path, name });
	}
}

void components_check(model *self, struct directory *directory)
{
	const pvg_file *pipeline = model_file(self, directory, PIPELINE_FILE);
	const pvg_file *modules = model_file(self, directory, MODULES_FILE);
	const pvg_file *mlflow = model_file(self, directory, MLFLOW_FILE);

	if (pvg_target_is_file(self->target))
		return;
	if (pipeline)
		check_pipeline(self, directory, pipeline);
	if (modules)
		check_modules(self, directory, modules);
	if (mlflow)
		check_mlflow(self, directory, mlflow);
}
