/* Holds a config against the tensors and the tokenizer beside it. These rules only warn, since a
 * model's own code can give any key another meaning. Each is loose on purpose: models share layers,
 * pad vocabularies and narrow their embeddings. */
#include <inttypes.h>

#include "model.h"

#define OTHER_REVISION "restore the config and the weights from the same save"

/* What the rules need to know of the tensors. */
struct survey {
	const struct pvg_tensor *embedding; /* the one with the most rows */
	bool has_embedding_name, has_width;
	const struct pvg_tensor *quantised, *flat_embedding;
};

struct comparison {
	model *model;
	const struct directory *directory;
	const GPtrArray *headers;
	const char *path;  /* of the config */
	json_object *text; /* its part for the language model */
	const char *width_key;
	uint64_t width;
	struct survey survey;
};

json_object *config_of_text(json_object *config)
{
	for (const char *const *key = PVG_WORDS("text_config", "llm_config", "language_config");
	     *key; key++)
		if (json_object_is_type(pvg_json_get(config, *key), json_type_object))
			return pvg_json_get(config, *key);
	return config;
}

json_object *config_quantization(json_object *config)
{
	for (const char *const *key =
		     PVG_WORDS("quantization_config", "quantization", "compression_config");
	     *key; key++) {
		if (pvg_json_get(config, *key))
			return pvg_json_get(config, *key);
		if (pvg_json_get(config_of_text(config), *key))
			return pvg_json_get(config_of_text(config), *key);
	}
	return NULL;
}

/* @name is that of a weight, and @end points at its `.weight`. */
static bool has_embedding_name(const char *name, const char *end)
{
	static const char *const modules[] = {
		"embed_tokens.weight", "word_embeddings.weight", "wte.weight",
		"embed_in.weight",     "tok_embeddings.weight",	 "token_embedding.weight",
		"shared.weight"
	};
	const char *start = end;

	while (start > name && start[-1] != '.')
		start--;
	for (size_t i = 0; i < G_N_ELEMENTS(modules); i++)
		if (*start == *modules[i] && g_str_equal(start, modules[i]))
			return true;
	return false;
}

static bool has_quantised_name(const char *name)
{
	for (const char *const *end =
		     PVG_WORDS(".qweight", ".weight_packed", ".weight.absmax", ".SCB");
	     *end; end++)
		if (g_str_has_suffix(name, *end))
			return true;
	return false;
}

static bool is_scaled_weight(const struct comparison *self, const pvg_safetensors *header,
			     const struct pvg_tensor *tensor)
{
	if (tensor->dtype[1] != '8')
		return false;
	g_autofree char *scale = g_strconcat(tensor->name, "_scale", NULL);
	g_autofree char *inverse = g_strconcat(scale, "_inv", NULL);
	if (pvg_safetensors_find(header, scale) || pvg_safetensors_find(header, inverse))
		return true;
	/* A small shard may hold a weight apart from its scale. */
	for (guint i = 0; header->count < 4 && i < MIN(self->headers->len, 1024); i++)
		if (pvg_safetensors_find(self->headers->pdata[i], scale) ||
		    pvg_safetensors_find(self->headers->pdata[i], inverse))
			return true;
	return false;
}

static void survey_tensor(struct comparison *self, const pvg_safetensors *header,
			  const struct pvg_tensor *tensor)
{
	struct survey *survey = &self->survey;
	const char *last = strrchr(tensor->name, '.');
	const bool weight = last && g_str_equal(last, ".weight");

	if (!survey->quantised &&
	    (weight ? is_scaled_weight(self, header, tensor) : has_quantised_name(tensor->name)))
		survey->quantised = tensor;
	survey->has_width |= tensor->dimensions == 1 && tensor->shape[0] == self->width;
	if (!weight || !has_embedding_name(tensor->name, last))
		return;
	survey->has_embedding_name = true;
	if (tensor->dimensions == 1 && tensor->size && pvg_tensor_is_float(tensor))
		survey->flat_embedding = tensor;
	if (tensor->dimensions != 2 ||
	    !(pvg_tensor_is_float(tensor) || g_str_equal(tensor->dtype, "F64")))
		return;
	survey->has_width |= tensor->shape[1] == self->width;
	if (!survey->embedding || tensor->shape[0] > survey->embedding->shape[0])
		survey->embedding = tensor;
}

static struct pvg_finding warning(const char *code, const char *path, const char *hint)
{
	return (struct pvg_finding){ .code = code, .path = path, .hint = hint, .warning = true };
}

/* The least of the keys that can give the number of layers; 0 if no main one does. */
static uint64_t layers_wanted(const char **key, json_object *text)
{
	enum { MAIN_KEYS = 4 };
	static const char *const keys[] = { "num_hidden_layers", "n_layer",
					    "n_layers",		 "num_layers",
					    "num_hidden_groups", "num_layers_per_stack" };
	uint64_t least = 0, value;

	for (size_t i = 0; i < G_N_ELEMENTS(keys) && (least || i < MAIN_KEYS); i++) {
		if (pvg_json_u64(&value, text, keys[i]) && value && (!least || value < least)) {
			least = value;
			*key = keys[i];
		}
	}
	return least;
}

/* The first part of @name that is a number, or NULL. What precedes it names the stack. */
static const char *find_layer_number(const char *name)
{
	for (const char *part = name; part; part = strchr(part, '.')) {
		part += *part == '.';
		const size_t digits = g_ascii_isdigit(*part) ? strspn(part, G_CSET_DIGITS) : 0;

		if (digits && (part[digits] == '.' || !part[digits]))
			return part;
	}
	return NULL;
}

/* The most layers with a number below @wanted that any one stack has. */
static uint64_t count_layers(const struct comparison *self, uint64_t wanted)
{
	const bool towers =
		self->text != self->directory->config && self->survey.has_embedding_name;
	g_autoptr(GTree) layers = g_tree_new_full(model_compare_texts, NULL, g_free, NULL);
	g_autoptr(GTree) stacks = g_tree_new_full(model_compare_texts, NULL, g_free, NULL);
	const char *previous = "";
	size_t most = 0;

	for (guint i = 0; i < self->headers->len; i++) {
		const pvg_safetensors *header = self->headers->pdata[i];

		for (size_t j = 0; j < header->count; j++) {
			const char *name = header->tensors[j].name,
				   *number = find_layer_number(name);
			char *end = NULL;

			if (!number || g_ascii_strtoull(number, &end, 10) >= wanted ||
			    !strncmp(name, previous, (size_t)(end - name) + 1))
				continue;
			previous = name;
			g_autofree char *stack = g_strndup(name, (size_t)(number - name));
			g_autofree char *layer = g_strndup(name, (size_t)(end - name));
			if (g_tree_lookup_node(layers, layer) ||
			    (towers && (strstr(stack, "vis") || strstr(stack, "audio") ||
					strstr(stack, "image"))))
				continue;
			const size_t count = GPOINTER_TO_SIZE(g_tree_lookup(stacks, stack)) + 1;
			g_tree_insert(layers, pvg_steal(&layer), NULL);
			g_tree_insert(stacks, pvg_steal(&stack), GSIZE_TO_POINTER(count));
			most = MAX(most, count);
		}
	}
	return most;
}

static void compare_shapes(const struct comparison *self, uint64_t vocabulary)
{
	const struct pvg_tensor *embedding = self->survey.embedding;
	GArray *list = self->model->config;
	const char *key = NULL;
	const uint64_t wanted = layers_wanted(&key, self->text);
	const uint64_t layers = wanted ? count_layers(self, wanted) : 0;

	if (layers < wanted)
		model_report(self->model, list, warning("layers", self->path, OTHER_REVISION),
			     "%s is %" PRIu64 ", but the weights have only %" PRIu64
			     " of those layers",
			     key, wanted, layers);
	if (!embedding && self->survey.flat_embedding)
		model_report(self->model, list,
			     warning("flattened", self->survey.flat_embedding->file->path,
				     PVG_TENSOR_GATHER_HINT),
			     "the embedding %.300s has one dimension, and is no matrix",
			     self->survey.flat_embedding->name);
	if (!embedding)
		return;
	if (self->width && !self->survey.has_width)
		model_report(self->model, list, warning("width", self->path, OTHER_REVISION),
			     "%s is %" PRIu64 ", but %.300s is %" PRIu64 " wide", self->width_key,
			     self->width, embedding->name, embedding->shape[1]);
	if (embedding->shape[0] < vocabulary)
		model_report(self->model, list, warning("vocabulary", self->path, OTHER_REVISION),
			     "vocab_size is %" PRIu64 ", but %.300s has only %" PRIu64 " rows",
			     vocabulary, embedding->name, embedding->shape[0]);
}

static bool declares_quantization(const struct comparison *self)
{
	for (const char *const *name =
		     PVG_WORDS("quantize_config.json", "quant_config.json", "hf_quant_config.json");
	     *name; name++)
		if (model_file(self->model, self->directory, *name))
			return true;
	return config_quantization(self->directory->config) != NULL;
}

/* A wrapper renames all layers, so one name from among them tells. */
static void check_unwrapped(const struct comparison *self)
{
	const pvg_safetensors *header = self->headers->pdata[self->headers->len / 2];

	if (!header->count || pvg_json_get(self->directory->config, "auto_map"))
		return;
	const struct pvg_tensor *tensor = &header->tensors[header->count / 2];
	const bool peft = g_str_has_prefix(tensor->name, PVG_PEFT_PREFIX);
	const char *wrapper = peft ? PVG_PEFT_PREFIX : pvg_weights_wrapper(tensor->name);
	if (wrapper)
		model_report(self->model, self->model->config,
			     warning("wrapped_names", tensor->file->path,
				     peft ? "save what merge_and_unload() returns"
					  : "call save_pretrained() on the unwrapped model"),
			     "tensor %.300s has `%s` in its name, so transformers skips it and "
			     "leaves that weight random",
			     tensor->name, wrapper);
}

static void compare(struct comparison *self, const pvg_file *tokenizer, uint64_t rows_needed)
{
	const struct survey *survey = &self->survey;
	uint64_t vocabulary;

	for (const char *const *key = PVG_WORDS("hidden_size", "d_model", "n_embd");
	     *key && !self->width_key; key++)
		if (pvg_json_u64(&self->width, self->text, *key))
			self->width_key = *key;
	for (guint i = 0; i < self->headers->len; i++) {
		const pvg_safetensors *header = self->headers->pdata[i];

		for (size_t j = 0; j < header->count; j++)
			survey_tensor(self, header, &header->tensors[j]);
	}
	check_unwrapped(self);
	if (pvg_json_u64(&vocabulary, self->text, "vocab_size"))
		compare_shapes(self, vocabulary);
	if (survey->embedding && rows_needed > survey->embedding->shape[0])
		model_report(self->model, self->model->config,
			     warning("tokenizer", tokenizer->path,
				     "use the model's own tokenizer; after adding tokens, call "
				     "resize_token_embeddings() and save the model again"),
			     "has token ids up to %" PRIu64 ", but %.300s has only %" PRIu64
			     " rows",
			     rows_needed - 1, survey->embedding->name, survey->embedding->shape[0]);
	if (survey->quantised && !declares_quantization(self))
		model_report(self->model, self->model->config,
			     warning("quantization", self->path,
				     "restore the config that the quantiser wrote"),
			     "has no quantization_config, but the tensor %.300s is quantised",
			     survey->quantised->name);
}

void config_compare(model *self, const struct directory *directory)
{
	const bool typed = pvg_json_string(directory->config, "model_type") != NULL;
	const pvg_file *tokenizer = model_file(self, directory, "tokenizer.json");
	const guint reported = self->config->len;
	uint64_t rows_needed = 0;
	pvg_error *error = NULL;

	if (tokenizer && settings_are_loaded(self, directory) &&
	    !tokenizer_rows_needed(&rows_needed, tokenizer, &error))
		model_absorb(self, &error, "invalid_tokenizer");
	/* Mistral's and Meta's own weights have other names than the config implies. */
	if (!typed || g_str_equal(directory->path, "original/") ||
	    g_str_has_suffix(directory->path, "/original/"))
		return;
	/* Variants have the same shapes as a rule, so one set's findings are enough. */
	for (guint i = 0; i < directory->sets->len && self->config->len == reported; i++) {
		const struct weight_set *set = directory->sets->pdata[i];
		struct comparison comparison = {
			.model = self,
			.directory = directory,
			.headers = set->headers,
			.path = model_file(self, directory, CONFIG_FILE)->path,
			.text = config_of_text(directory->config),
		};

		if (set->headers && g_str_equal(set->stem, "model")) {
			self->compared = true;
			compare(&comparison, tokenizer, rows_needed);
		}
	}
}
