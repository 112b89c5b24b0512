/* What the files say the model is. A fact that they do not give is left out.
 *
 * The facts are those of the model at the top of the target, or else of the models below it. Where
 * that leaves several, such as the quantisations of one GGUF repository, a fact stands only if all
 * of them agree on it. */
#include "model.h"

/* The sum over some tensors. */
struct tally {
	uint64_t elements;
	bool counted, uncertain;
	json_object *dtypes; /* a set, as an object; shared by all models */
	const char *last_dtype;
};

static void set_text(json_object *facts, const char *name, const char *text)
{
	if (text && *text && !pvg_json_get(facts, name))
		pvg_json_set_string(facts, name, text);
}

static void set_count(json_object *facts, const char *name, json_object *from, const char *key)
{
	uint64_t count;

	if (!pvg_json_get(facts, name) && pvg_json_u64(&count, from, key) && count)
		pvg_json_set_u64(facts, name, count);
}

/* A string, or a list of strings. A list of one becomes its string, so that `equals` works. */
static void set_declared(json_object *facts, const char *name, json_object *value)
{
	const size_t count = pvg_json_count(value);
	bool strings = count > 1;

	for (size_t i = 0; i < count; i++)
		strings &= pvg_json_string(pvg_json_at(value, i), "") != NULL;
	if (strings && !pvg_json_get(facts, name))
		pvg_json_set(facts, name, json_object_get(value));
	else
		set_text(facts, name,
			 pvg_json_string(count == 1 ? pvg_json_at(value, 0) : value, ""));
}

static int by_string(const void *left, const void *right)
{
	return strcmp(json_object_get_string(*(json_object *const *)left),
		      json_object_get_string(*(json_object *const *)right));
}

static json_object *sorted_keys(json_object *set)
{
	json_object *list = json_object_new_array();
	struct json_object_iter member;

	json_object_object_foreachC(set, member)
		pvg_json_append(list, json_object_new_string(member.key));
	json_object_array_sort(list, by_string);
	return list;
}

static void tally_tensor(struct tally *tally, const struct pvg_tensor *tensor)
{
	uint64_t elements = 1;

	for (size_t i = 0; i < tensor->dimensions; i++)
		tally->uncertain |= __builtin_mul_overflow(elements, tensor->shape[i], &elements);
	tally->uncertain |= __builtin_add_overflow(tally->elements, elements, &tally->elements);
	tally->counted = true;
	if (tensor->dtype != tally->last_dtype)
		pvg_json_set(tally->dtypes, tensor->dtype, NULL);
	tally->last_dtype = tensor->dtype;
}

/* Whether an element of the tensor holds several parameters. */
static bool is_packed(const struct pvg_tensor *tensor)
{
	const char *dot = strrchr(tensor->name, '.'), *last = dot ? dot + 1 : tensor->name;

	if (g_str_equal(last, "weight"))
		return tensor->dtype[0] == 'U' && g_str_equal(tensor->dtype, "U32");
	if (g_str_equal(tensor->dtype, "U8") && g_str_has_suffix(last, "blocks"))
		return true;
	return g_strv_contains(PVG_WORDS("qweight", "weight_packed", "absmax", "weight_scale_2"),
			       last);
}

static void tally_header(struct tally *tally, const pvg_safetensors *header)
{
	for (size_t i = 0; i < header->count; i++) {
		tally_tensor(tally, &header->tensors[i]);
		tally->uncertain |= is_packed(&header->tensors[i]);
	}
}

static void tally_directory(struct tally *tally, const struct directory *directory)
{
	for (guint i = 0; i < directory->sets->len; i++) {
		const GPtrArray *headers =
			((const struct weight_set *)directory->sets->pdata[i])->headers;

		for (guint j = 0; headers && j < headers->len; j++)
			tally_header(tally, headers->pdata[j]);
		if (headers)
			return;
	}
	tally->uncertain |= directory->sets->len > 0;
}

static void set_parameters(json_object *facts, const struct tally *tally)
{
	if (tally->counted && !tally->uncertain)
		pvg_json_set_u64(facts, "parameters", tally->elements);
}

static void set_template(json_object *facts, const model *self, const char *text, size_t length)
{
	const pvg_digest digest = pvg_sha256(pvg_target_context(self->target), text, length);

	pvg_json_set_bool(facts, "chat_template", true);
	pvg_json_set_digest(facts, "chat_template_digest", &digest);
}

/* In the order in which transformers looks for one. */
static void find_template(json_object *facts, model *self, const struct directory *directory)
{
	const pvg_file *file = model_file(self, directory, "chat_template.jinja");
	g_autofree char *additional =
		g_strconcat(directory->path, "additional_chat_templates/", NULL);
	PVG_AUTO(pvg_view) view = NULL;
	pvg_error *error = NULL;
	size_t count;

	if (file && !pvg_file_view(&view, file, PVG_PYTHON_JSON_MAX_SIZE, &error))
		model_absorb(self, &error, NULL);
	if (view && view->length) {
		set_template(facts, self, view->bytes, view->length);
		return;
	}
	for (const char *const *name = PVG_WORDS("chat_template.json", "tokenizer_config.json");
	     *name; name++) {
		PVG_AUTO(json_object) settings = model_json(
			self, model_file(self, directory, *name), PVG_WORDS("chat_template"), NULL);
		const char *text = pvg_json_string(settings, "chat_template");

		if (text && *text) {
			set_template(facts, self, text, strlen(text));
			return;
		}
		if (pvg_json_count(pvg_json_get(settings, "chat_template")))
			pvg_json_set_bool(facts, "chat_template", true);
	}
	if (model_files_below(&count, self, additional))
		pvg_json_set_bool(facts, "chat_template", true);
}

static void read_config(json_object *facts, json_object *config)
{
	json_object *classes = pvg_json_get(config, "architectures");
	json_object *quantization = config_quantization(config);

	set_text(facts, "architecture", pvg_json_string(config, "model_type"));
	set_text(facts, "architecture", pvg_json_string(pvg_json_at(classes, 0), ""));
	set_text(facts, "architecture", pvg_json_string(config, "_class_name"));
	set_declared(facts, "class", classes);
	set_text(facts, "class", pvg_json_string(config, "_class_name"));
	set_text(facts, "quantization", pvg_json_string(quantization, "quant_method"));
	set_count(facts, "quantization_bits", quantization, "bits");
	if (pvg_json_get(config, "quantization/bits"))
		set_text(facts, "quantization", "mlx");
	if (pvg_json_true(quantization, "load_in_4bit") ||
	    pvg_json_true(quantization, "load_in_8bit"))
		pvg_json_set_u64(facts, "quantization_bits",
				 pvg_json_true(quantization, "load_in_4bit") ? 4 : 8);
	for (const char *const *key = PVG_WORDS("max_position_embeddings", "n_positions"); *key;
	     key++) {
		set_count(facts, "context_length", config_of_text(config), *key);
		set_count(facts, "context_length", config, *key);
	}
}

static void read_card(json_object *facts, model *self, const char *base)
{
	static const char *const keys[] = { "license",	  "license_name", "license_link",
					    "base_model", "datasets",	  "pipeline_tag",
					    NULL };
	PVG_AUTO(json_object) card = card_read(self, base, keys);

	for (const char *const *key = keys; *key; key++)
		set_declared(facts, *key, pvg_json_get(card, *key));
}

static bool holds_model(const model *self, const struct directory *directory)
{
	return !directory->component &&
	       (directory->sets->len || model_file(self, directory, "model_index.json") ||
		model_file(self, directory, "modules.json"));
}

/* A pipeline's parameters are those of all its components. */
static json_object *describe_directory(model *self, const struct directory *directory,
				       json_object *dtypes)
{
	json_object *facts = json_object_new_object();
	PVG_AUTO(json_object) pipeline =
		model_json(self, model_file(self, directory, "model_index.json"),
			   PVG_WORDS("_class_name"), NULL);
	struct tally tally = { .dtypes = dtypes };

	read_config(facts, pipeline);
	read_config(facts, directory->config);
	find_template(facts, self, directory);
	if (*directory->path)
		read_card(facts, self, directory->path);
	for (GTreeNode *node = g_tree_lower_bound(self->directories, directory->path);
	     node && g_str_has_prefix(g_tree_node_key(node), directory->path);
	     node = g_tree_node_next(node)) {
		const struct directory *part = g_tree_node_value(node);

		if (part == directory || (part->component && holds_model(self, directory)))
			tally_directory(&tally, part);
	}
	set_parameters(facts, &tally);
	return facts;
}

static json_object *describe_gguf(const model *self, const GPtrArray *parts, json_object *dtypes)
{
	json_object *facts = json_object_new_object();
	json_object *metadata =
		((const struct pvg_inventory_item *)parts->pdata[0])->gguf->metadata;
	const char *architecture = pvg_json_string(metadata, "general.architecture");
	const char *template = pvg_json_string(metadata, "tokenizer.chat_template");
	g_autofree char *context =
		g_strconcat(architecture ? architecture : "", ".context_length", NULL);
	PVG_AUTO(json_object) parents = json_object_new_array();
	struct tally tally = { .dtypes = dtypes };
	uint64_t file_type;

	set_text(facts, "license", pvg_json_string(metadata, "general.license"));
	set_text(facts, "license_name", pvg_json_string(metadata, "general.license.name"));
	set_text(facts, "license_link", pvg_json_string(metadata, "general.license.link"));
	for (size_t i = 0; pvg_json_count(parents) == i; i++) {
		g_autofree char *url = g_strdup_printf("general.base_model.%zu.repo_url", i);
		g_autofree char *name = g_strdup_printf("general.base_model.%zu.name", i);
		const char *parent =
			pvg_json_string(metadata, pvg_json_string(metadata, url) ? url : name);

		if (parent)
			pvg_json_append(parents, json_object_new_string(parent));
	}
	set_declared(facts, "base_model", parents);
	set_text(facts, "architecture", architecture);
	set_text(facts, "type", pvg_json_string(metadata, "general.type"));
	if (pvg_json_u64(&file_type, metadata, "general.file_type"))
		set_text(facts, "quantization", pvg_gguf_file_type_name(file_type));
	set_count(facts, "context_length", metadata, context);
	if (template && *template)
		set_template(facts, self, template, strlen(template));
	for (guint i = 0; i < parts->len; i++) {
		const pvg_gguf *header = ((const struct pvg_inventory_item *)parts->pdata[i])->gguf;

		for (size_t j = 0; j < header->count; j++)
			tally_tensor(&tally, &header->tensors[j]);
	}
	set_parameters(facts, &tally);
	return facts;
}

/* The facts of weights that lie in no set, or NULL. */
static json_object *describe_file(const model *self, const struct pvg_inventory_item *item,
				  json_object *dtypes)
{
	g_autoptr(GPtrArray) parts = item->gguf ? gguf_parts(self, item) : NULL;
	struct tally tally = { .dtypes = dtypes };

	if (parts)
		return describe_gguf(self, parts, dtypes);
	if (!item->safetensors && !item->onnx)
		return NULL;
	if (item->safetensors)
		tally_header(&tally, item->safetensors);
	for (size_t i = 0; item->onnx && i < item->onnx->count; i++)
		if (item->onnx->tensors[i].initializer)
			tally_tensor(&tally, &item->onnx->tensors[i].tensor);
	/* A shard without its index is only a part of some model. */
	tally.uncertain |= pvg_weights_shard_numbers(NULL, item->file->path) != NULL;
	json_object *facts = json_object_new_object();
	set_parameters(facts, &tally);
	return facts;
}

/* Leaves in *@common what @facts, which it takes over, agrees with. */
static void keep_agreed(json_object **common, json_object *facts)
{
	if (!*common) {
		*common = facts;
		return;
	}
	json_object *agreed = json_object_new_object();
	json_object_object_foreach(*common, name, value) {
		if (json_object_equal(value, pvg_json_get(facts, name)))
			pvg_json_set(agreed, name, json_object_get(value));
	}
	json_object_put(facts);
	json_object_put(*common);
	*common = agreed;
}

static void add_missing(json_object *facts, json_object *more)
{
	if (!more)
		return;
	json_object_object_foreach(more, name, value) {
		if (!pvg_json_get(facts, name))
			pvg_json_set(facts, name, json_object_get(value));
	}
}

/* A vision projector or an adapter goes with a GGUF model, and is not the model. */
static bool is_companion(const struct pvg_inventory_item *item)
{
	json_object *metadata = item->gguf ? item->gguf->metadata : NULL;

	return pvg_json_is(metadata, "general.architecture", "clip") ||
	       pvg_json_is(metadata, "general.type", "mmproj") ||
	       pvg_json_is(metadata, "general.type", "adapter");
}

static json_object *describe_files(const model *self, json_object *dtypes, bool companions)
{
	size_t count;
	const struct pvg_inventory_item *const *items =
		pvg_inventory_items(&count, self->inventory);
	json_object *common = NULL;

	for (size_t i = 0; i < count; i++) {
		json_object *facts = is_companion(items[i]) == companions
					     ? describe_file(self, items[i], dtypes)
					     : NULL;

		if (facts)
			keep_agreed(&common, facts);
	}
	return common;
}

static void describe_weights(model *self)
{
	const struct directory *top = g_tree_lookup(self->directories, "");
	PVG_AUTO(json_object) dtypes = json_object_new_object();
	PVG_AUTO(json_object) common = NULL;

	if (top) {
		PVG_AUTO(json_object) facts = describe_directory(self, top, dtypes);

		add_missing(self->facts, facts);
	}
	for (GTreeNode *node = g_tree_node_first(self->directories);
	     node && !(top && holds_model(self, top)); node = g_tree_node_next(node))
		if (holds_model(self, g_tree_node_value(node)))
			keep_agreed(&common,
				    describe_directory(self, g_tree_node_value(node), dtypes));
	if (!json_object_object_length(dtypes) && !common) {
		common = describe_files(self, dtypes, false);
		if (!common)
			common = describe_files(self, dtypes, true);
	}
	add_missing(self->facts, common);
	if (json_object_object_length(dtypes))
		pvg_json_set(self->facts, "dtypes", sorted_keys(dtypes));
}

static void describe_pickles(model *self)
{
	size_t count;
	const struct pvg_inventory_item *const *items =
		pvg_inventory_items(&count, self->inventory);
	PVG_AUTO(json_object) pickles = json_object_new_array();
	PVG_AUTO(json_object) all_imports = json_object_new_object();
	bool weights_only = true;

	for (size_t i = 0; i < count; i++) {
		const pvg_pickle *pickle = items[i]->pickle;
		if (!pickle)
			continue;
		json_object *entry = pvg_json_append(pickles, json_object_new_object());
		pvg_json_set_string(entry, "path", items[i]->file->path);
		pvg_json_set_string(entry, "format", pickle->format);
		json_object *imports = pvg_json_set(entry, "imports", json_object_new_array());
		for (const char *const *name = pickle->imports; *name; name++) {
			pvg_json_append(imports, json_object_new_string(*name));
			pvg_json_set(all_imports, *name, NULL);
		}
		/* So that a policy which lists what may be imported does not pass it. */
		if (!pickle->complete)
			pvg_json_set(all_imports, PVG_PICKLE_UNKNOWN_IMPORT, NULL);
		pvg_json_set_bool(entry, "complete", pickle->complete);
		pvg_json_set_bool(entry, "weights_only", pickle->weights_only);
		weights_only &= pickle->weights_only;
	}
	pvg_json_set(self->facts, "pickle_imports", sorted_keys(all_imports));
	if (!pvg_json_count(pickles))
		return;
	pvg_json_set(self->facts, "pickles", pvg_steal(&pickles));
	pvg_json_set_bool(self->facts, "weights_only", weights_only);
}

void facts_gather(model *self)
{
	const bool has_code = json_object_object_length(self->code) > 0;

	read_card(self->facts, self, "");
	describe_weights(self);
	self->has_model |= json_object_object_length(self->facts) > 0;
	if (!self->has_model)
		return;
	pvg_json_set_bool(self->facts, "remote_code", has_code);
	if (has_code)
		pvg_json_set(self->facts, "code", sorted_keys(self->code));
	/* A missing fact fails every assertion, so an empty list stands where a policy may limit
	 * it. */
	pvg_json_set(self->facts, "references", sorted_keys(self->references));
	describe_pickles(self);
}
