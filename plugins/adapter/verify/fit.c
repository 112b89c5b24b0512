/* Whether an adapter's modules are a base model's. They are paired by name. transformers renames
 * the modules of many architectures as it loads them, so there the rest are paired by shape. */
#include <inttypes.h>
#include <provgate/json.h>

#include "layouts.h"
#include "modules.h"

/* A checkpoint may hold this many modules as one, or one as this many. */
#define MAX_FUSED 4

/* Multimodal checkpoints that AutoModelForCausalLM loads as a text model. */
static const char *const loaded_as_text[] = { "emu3",	 "llama4",	"mllama",
					      "qwen3_5", "qwen3_5_moe", NULL };

struct fit {
	pvg_check *check;
	const char *path; /* of the adapter's weights */
	bool mlx;
	const pvg_safetensors *header;
	json_object *config, *model_config;

	const struct pvg_tensor *const *tensors;
	size_t count;
	module_index *index;

	/* Made at the first module that has no namesake. */
	struct renaming renaming;
	GHashTable *shapes;    /* "outputs,inputs" */
	GHashTable *fused;     /* "inputs" of weights that hold several projections */
	uint64_t last_number;  /* the highest in any name, as of a layer */
	bool some_are_unknown; /* packed in a way that is not understood */

	size_t missing, misfits, not_compared, new_heads;
	size_t misnamed; /* those of the missing that only their names rule out */
	const struct pvg_lora_pair *first_missing, *first_misfit, *first_head, *text_only;
	struct module_shape misfit_shape;
};

static void fit_clear(struct fit *self)
{
	json_object_put(self->model_config);
	module_index_free(self->index);
	g_clear_pointer(&self->shapes, g_hash_table_unref);
	g_clear_pointer(&self->fused, g_hash_table_unref);
}

/* Moves *@name past its next part that is a number, and gives that. */
static bool next_number(uint64_t *out, const char **name)
{
	while (**name) {
		const size_t length = strcspn(*name, ".");
		const char *part = *name;

		*name += length + (part[length] == '.');
		if (length && strspn(part, G_CSET_DIGITS) == length) {
			*out = g_ascii_strtoull(part, NULL, 10);
			return true;
		}
	}
	return false;
}

static char *shape_key(uint64_t outputs, uint64_t inputs)
{
	return g_strdup_printf("%" PRIu64 ",%" PRIu64, outputs, inputs);
}

static void index_shapes(struct fit *self)
{
	self->renaming =
		renaming_read(self->tensors, self->count, self->config, self->model_config);
	self->shapes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	self->fused = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (size_t i = 0; i < self->count; i++) {
		const struct pvg_tensor *tensor = self->tensors[i];
		const char *name = tensor->name;

		for (uint64_t number; next_number(&number, &name);)
			self->last_number = MAX(self->last_number, number);
		if (tensor->dimensions < 2)
			continue;
		struct module_shape shape =
			module_shape_read(self->index, tensor, self->model_config);
		const uint64_t *last_two = tensor->shape + tensor->dimensions - 2;
		const bool packed = strchr("UI", tensor->dtype[0]);
		if (shape.outputs && shape.inputs)
			g_hash_table_add(self->shapes, shape_key(shape.outputs, shape.inputs));
		else if (packed && !g_str_equal(tensor->dtype, "I64"))
			self->some_are_unknown = true;
		if (!packed) /* such as the experts of a layer, held as one tensor */
			g_hash_table_add(self->shapes, shape_key(last_two[0], last_two[1]));
		if (strstr(tensor->name, "qkv") || strstr(tensor->name, "in_proj"))
			g_hash_table_add(self->fused, shape_key(0, shape.inputs ?: last_two[1]));
	}
}

static bool has(GHashTable *shapes, uint64_t outputs, uint64_t inputs)
{
	g_autofree char *key = shape_key(outputs, inputs);

	return g_hash_table_contains(shapes, key);
}

static bool has_shape(const struct fit *self, uint64_t outputs, uint64_t inputs)
{
	for (uint64_t parts = 1; parts <= MAX_FUSED; parts++)
		if (has(self->shapes, outputs * parts, inputs) ||
		    (outputs % parts == 0 && has(self->shapes, outputs / parts, inputs)))
			return true;
	return false;
}

/* A pair on a parameter, not a module, has its halves either way round. So has a tied head. */
static bool pairs_by_shape(struct fit *self, const struct pair_shape *shape, bool either_way)
{
	if (!self->shapes)
		index_shapes(self);
	if (has_shape(self, shape->outputs, shape->inputs))
		return true;
	if (has(self->fused, 0, shape->inputs) && shape->outputs <= shape->inputs * MAX_FUSED)
		return true;
	return either_way && has_shape(self, shape->inputs, shape->outputs);
}

/* layer_replication adds layers that are copies of the model's own. @rest follows the layer's
 * number in @module. */
static bool is_in_first_layer(const struct fit *self, const char *module, const char *rest)
{
	const char *number = rest - 1;

	while (number > module && number[-1] != '.')
		number--;
	g_autofree char *name = g_strdup_printf("%.*s0%s%s", (int)(number - module), module,
						*rest ? "." : "", rest);
	return module_index_find(self->index, name) != NULL;
}

static void pair_unnamed(struct fit *self, const struct pvg_lora_pair *pair,
			 const struct pair_shape *shape)
{
	const bool replicated = pvg_lora_sets(self->config, "layer_replication");
	const char *name = pair->module;
	uint64_t layer = 0;
	const bool in_layer = next_number(&layer, &name);
	const bool fits = pairs_by_shape(
		self, shape, !in_layer || pvg_lora_sets(self->config, "target_parameters"));
	const bool deep_enough = replicated || layer <= self->last_number;
	bool may_exist = deep_enough;

	if (in_layer && !renaming_may_give(&self->renaming, pair))
		may_exist = replicated && is_in_first_layer(self, pair->module, name);
	if (may_exist && fits)
		return;
	if (may_exist && self->some_are_unknown) {
		self->not_compared++;
	} else if (!in_layer) {
		if (!self->new_heads++)
			self->first_head = pair;
	} else {
		self->misnamed += deep_enough && (fits || self->some_are_unknown);
		if (!self->missing++)
			self->first_missing = pair;
	}
}

/* GPT-2's Conv1D stores [in, out]. PEFT notes that for the last layer that it wraps only. */
static bool may_be_transposed(const struct fit *self, const struct pvg_lora_pair *pair)
{
	const char *dot = strrchr(pair->module, '.');

	if (pvg_json_true(self->config, "fan_in_fan_out") ||
	    pvg_lora_sets(self->config, "target_parameters"))
		return true;
	if (self->mlx && module_is_vocabulary(pair->module))
		return true;
	return dot && g_strv_contains(PVG_WORDS(".c_attn", ".q_attn", ".c_proj", ".c_fc"), dot);
}

static bool fits(const struct fit *self, const struct pvg_lora_pair *pair,
		 const struct pair_shape *ours, const struct module_shape *theirs)
{
	const bool transposed = theirs->outputs == ours->inputs && theirs->inputs == ours->outputs;

	if (pair->embedding)
		return transposed;
	if (theirs->outputs == ours->outputs && theirs->inputs == ours->inputs)
		return true;
	if (theirs->convolution) /* whose inputs may be split into groups */
		return theirs->outputs == ours->outputs && ours->inputs % theirs->inputs == 0;
	return transposed && may_be_transposed(self, pair);
}

static void pair_one(struct fit *self, const struct pvg_lora_pair *pair)
{
	const struct pvg_tensor *found = module_index_find(self->index, pair->module);
	struct pair_shape ours = { 0 };

	pair_shape_read(&ours, pair, self->mlx);
	if (!found) {
		pair_unnamed(self, pair, &ours);
		return;
	}
	if (strstr(found->name, "language_model.") && !strstr(pair->module, "language_model.") &&
	    strstr(pair->module, "layers."))
		self->text_only = pair;

	/* PEFT saves a module's own weight beside the pair when it may have been resized. */
	g_autofree char *name =
		g_strdup_printf(PVG_PEFT_PREFIX "%s.base_layer.weight", pair->module);
	const struct pvg_tensor *saved = pvg_safetensors_find(self->header, name);
	struct module_shape theirs = module_shape_read(self->index, found, self->model_config);
	if (saved && saved->dimensions == 2 && !theirs.convolution)
		theirs = (struct module_shape){ saved->shape[0], saved->shape[1] };

	if (pvg_lora_sets(self->config, "use_bdlora")) {
		self->not_compared++;
	} else if (theirs.outputs && theirs.inputs && !(self->mlx && pair->b->dimensions > 2)) {
		if (!fits(self, pair, &ours, &theirs) && !self->misfits++) {
			self->first_misfit = pair;
			self->misfit_shape = theirs;
		}
	} else if (!pairs_by_shape(self, &ours, true)) {
		if (self->some_are_unknown || !pvg_lora_sets(self->config, "target_parameters"))
			self->not_compared++;
		else if (!self->missing++)
			self->first_missing = pair;
	}
}

static void report_pairs(struct fit *self, size_t count)
{
	struct pvg_finding finding = { .path = self->path, .hint = OTHER_MODEL };

	/* A head may be new, but an adapter that has nothing else must find it in the model. */
	if (self->new_heads == count) {
		self->missing = count;
		self->new_heads = 0;
		self->first_missing = self->first_head;
	}
	if (self->missing) {
		finding.code = self->misnamed == self->missing ? "other_names" : "module_absent";
		pvg_check_report(
			self->check, &finding,
			"%zu of %zu LoRA modules matched a module of the base model, which "
			"has no %.300s",
			count - self->missing, count, self->first_missing->module);
	}
	if (self->misfits) {
		g_autofree char *a = pvg_tensor_shape_text(self->first_misfit->a);
		g_autofree char *b = pvg_tensor_shape_text(self->first_misfit->b);

		finding.code = "other_shape";
		pvg_check_report(
			self->check, &finding,
			"%zu of %zu LoRA modules do not fit the base model's shapes: %.300s "
			"has A %s and B %s, but its weight is [%" PRIu64 ", %" PRIu64 "]",
			self->misfits, count, self->first_misfit->module, a, b,
			self->misfit_shape.outputs, self->misfit_shape.inputs);
	}
	pvg_check_fact(self->check, "adapter.base_modules_matched",
		       json_object_new_uint64(count - self->missing - self->new_heads));
}

static void warn_of_text_only(const struct fit *self)
{
	const char *type = pvg_json_string(self->model_config, "model_type");

	if (!self->text_only || !type || g_strv_contains(loaded_as_text, type) ||
	    evidence_has(self->check, PVG_ADAPTER_MANIFEST))
		return;
	pvg_check_report(
		self->check,
		&(struct pvg_finding){ .code = "text_model_only",
				       .path = self->path,
				       .hint = "serve it on the text model, or train it on "
					       "the whole model",
				       .warning = true },
		"the base model has its layers under language_model, and %.300s does not, "
		"so a loader of the whole model would apply nothing",
		self->text_only->module);
}

static bool model_has(const struct fit *self, const char *entry)
{
	for (size_t i = 0; i < self->count; i++)
		if (peft_lies_in(self->tensors[i]->name, entry))
			return true;
	return false;
}

static void compare_saved_vocabulary(const struct fit *self, const struct pvg_tensor *saved)
{
	g_autofree char *whole = module_of(saved);
	char *module = whole + strlen(PVG_PEFT_PREFIX);

	if (g_str_has_suffix(module, ".base_layer"))
		*strrchr(module, '.') = '\0';
	const struct pvg_tensor *found = module_index_find(self->index, module);
	if (!found || !module_is_vocabulary(module))
		return;
	const struct module_shape theirs =
		module_shape_read(self->index, found, self->model_config);
	if (!theirs.outputs || !theirs.inputs ||
	    (theirs.outputs == saved->shape[0] && theirs.inputs == saved->shape[1]))
		return;
	const bool resized = theirs.inputs == saved->shape[1];
	pvg_check_report(
		self->check,
		&(struct pvg_finding){
			.code = resized ? "vocabulary_resized" : "saved_module_differs",
			.path = self->path,
			.hint = resized ? "resize the base model's embeddings to match, and save it"
					: OTHER_MODEL,
			.warning = resized },
		"the saved %.300s is [%" PRIu64 ", %" PRIu64 "], but the base model's is [%" PRIu64
		", %" PRIu64 "]",
		module, saved->shape[0], saved->shape[1], theirs.outputs, theirs.inputs);
}

static void compare_saved_modules(const struct fit *self)
{
	g_autoptr(GPtrArray) unsaved = peft_unsaved_modules(self->config, self->header);
	const struct pvg_finding finding = { .code = "saved_module_absent",
					     .path = self->path,
					     .hint = "save the adapter again" };

	for (guint i = 0; i < unsaved->len; i++)
		if (model_has(self, unsaved->pdata[i]))
			pvg_check_report(self->check, &finding,
					 "modules_to_save lists %.300s, which the base model has, "
					 "but its weights are not here",
					 (const char *)unsaved->pdata[i]);
	for (size_t i = 0; i < self->header->count; i++) {
		const struct pvg_tensor *tensor = &self->header->tensors[i];

		if (tensor->dimensions == 2 && g_str_has_prefix(tensor->name, PVG_PEFT_PREFIX) &&
		    g_str_has_suffix(tensor->name + strlen(PVG_PEFT_PREFIX), ".weight"))
			compare_saved_vocabulary(self, tensor);
	}
}

static bool lies_in_module(const struct fit *self, const struct pvg_tensor *tensor)
{
	g_autofree char *name = g_strdup(tensor->name + strlen(PVG_PEFT_PREFIX));
	char *dot;

	/* What a method adds to the module's name has up to three parts. */
	for (int parts = 0; parts < 3 && (dot = strrchr(name, '.')); parts++) {
		*dot = '\0';
		if (module_index_find(self->index, name))
			return true;
		/* Adaption prompts wrap a whole attention block. */
		if (strstr(dot + 1, "adaption_") && model_has(self, name))
			return true;
	}
	return false;
}

/* For a method whose shapes mean nothing here: it must at least touch the model somewhere. */
static void compare_names(const struct fit *self)
{
	size_t named = 0;

	for (size_t i = 0; i < self->header->count; i++) {
		if (!g_str_has_prefix(self->header->tensors[i].name, PVG_PEFT_PREFIX))
			continue;
		if (lies_in_module(self, &self->header->tensors[i]))
			return;
		named++;
	}
	if (named && renaming_never_happens(self->model_config))
		pvg_check_report(self->check,
				 &(struct pvg_finding){ .code = "module_absent",
							.path = self->path,
							.hint = OTHER_MODEL },
				 "0 of %zu tensors matched a module of the base model", named);
}

static void warn_not_compared(const struct fit *self, const char *why)
{
	pvg_check_report(self->check,
			 &(struct pvg_finding){ .code = "shapes_not_compared",
						.path = self->path,
						.hint = BIND_HINT,
						.warning = true },
			 "%s", why);
}

bool fit_check(pvg_check *check, pvg_base_model *model, bool same_weights, pvg_error **err)
{
	__attribute__((cleanup(fit_clear))) struct fit self = { check, evidence_weights(check),
								mlx_is_adapter(check) };
	const pvg_lora_pairs *pairs;

	if (!evidence_json(&self.config, check, PVG_ADAPTER_CONFIG, err) ||
	    !evidence_header(&self.header, check, err) ||
	    !pvg_base_model_tensors(&self.tensors, &self.count, model, err))
		return false;
	if (pvg_target_find(pvg_base_model_target(model), "config.json") &&
	    !pvg_base_model_config(&self.model_config, model, err))
		return false;
	self.index = module_index_new(self.tensors, self.count, self.config);

	compare_saved_modules(&self);
	if (!evidence_is_lora(check, self.config)) {
		compare_names(&self);
		if (!same_weights)
			warn_not_compared(&self, "the shapes of this kind of adapter are not "
						 "compared with the base model's");
		return true;
	}
	if (!evidence_pairs(&pairs, check, err))
		return false;
	for (size_t i = 0; i < pairs->count; i++)
		pair_one(&self, &pairs->pairs[i]);
	if (pairs->count)
		report_pairs(&self, pairs->count);
	warn_of_text_only(&self);
	if (self.not_compared && !same_weights)
		warn_not_compared(&self, "some modules are quantised or stored in blocks, so their "
					 "shapes were not compared");
	return true;
}
