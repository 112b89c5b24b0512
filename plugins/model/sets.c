/* Groups a directory's weights as Hugging Face's loaders do, and checks that one group is whole. */
#include "model.h"

#define SAFETENSORS ".safetensors"
#define BIN ".bin"
#define INDEX ".index"

/* In the order in which a loader prefers them. */
static const struct known_stem {
	const char *stem, *extension;
	bool model, needs_index;
} known_stems[] = {
	{ "model", SAFETENSORS, true, true },
	{ "diffusion_pytorch_model", SAFETENSORS, true, true },
	{ "consolidated", SAFETENSORS, true, false }, /* Mistral's, which vLLM globs */
	{ "pytorch_model", BIN, true, true },
	{ "diffusion_pytorch_model", BIN, true, true },
	{ "adapter_model", SAFETENSORS, false, false },
};

typedef struct file_name {
	char *stem, *variant;
	const char *extension;
	bool index, numbered;
} file_name;

static void file_name_clear(file_name *self)
{
	g_free(self->stem);
	g_free(self->variant);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(file_name, file_name_clear)

static const struct known_stem *find_known(const char *stem, const char *extension)
{
	for (size_t i = 0; i < G_N_ELEMENTS(known_stems); i++)
		if (g_str_equal(stem, known_stems[i].stem) &&
		    g_str_equal(extension, known_stems[i].extension))
			return &known_stems[i];
	return NULL;
}

bool set_is_model(const struct weight_set *set)
{
	const struct known_stem *known = find_known(set->stem, set->extension);

	return known && known->model;
}

/* `STEM[.VARIANT][-N-of-M].EXTENSION`, or `STEM.EXTENSION.index[.VARIANT].json`. */
static bool parse_name(file_name *out, const char *name)
{
	out->index = g_str_has_suffix(name, ".json");
	const char *end = NULL;
	for (const char *const *extension = PVG_WORDS(SAFETENSORS, BIN); !end && *extension;
	     extension++) {
		out->extension = *extension;
		end = g_strrstr(name, *extension);
		const char *rest = end ? end + strlen(*extension) : NULL;
		if (rest && (out->index ? !g_str_has_prefix(rest, INDEX ".") : *rest != '\0'))
			end = NULL;
	}
	if (!end)
		return false;

	g_autoptr(GString) text = g_string_new_len(name, end - name);
	if (out->index) {
		const char *variant = end + strlen(out->extension) + strlen(INDEX);

		g_string_append_len(text, variant, strrchr(variant, '.') - variant);
	} else {
		size_t length;
		const char *numbers = pvg_weights_shard_numbers(&length, text->str);

		out->numbered = numbers != NULL;
		if (numbers)
			g_string_erase(text, numbers - text->str, (gssize)length);
	}
	/* Qwen writes model.safetensors-00001-of-00002.safetensors. */
	g_string_replace(text, SAFETENSORS, "", 1);
	const size_t stem_length = strcspn(text->str, ".");
	out->stem = g_strndup(text->str, stem_length);
	out->variant = g_strdup(text->str + stem_length + (stem_length < text->len));
	if (!out->index)
		return find_known(out->stem, out->extension);
	/* Datasets have indexes of `.bin` files too. */
	g_autofree char *indexed = g_strconcat(out->stem, out->extension, NULL);
	return g_str_equal(out->extension, SAFETENSORS) || pvg_weights_is_pickle(indexed);
}

bool sets_want_file(const char *name)
{
	g_auto(file_name) parsed = { 0 };

	return parse_name(&parsed, name);
}

static struct weight_set *set_new(const char *stem, const char *variant, const char *extension)
{
	struct weight_set *set = g_new(struct weight_set, 1);

	*set = (struct weight_set){ .stem = g_strdup(stem),
				    .variant = g_strdup(variant),
				    .extension = extension,
				    .numbered = g_ptr_array_new(),
				    .listed = g_ptr_array_new() };
	return set;
}

void set_free(struct weight_set *set)
{
	g_free(set->stem);
	g_free(set->variant);
	g_ptr_array_unref(set->numbered);
	g_ptr_array_unref(set->listed);
	g_clear_pointer(&set->headers, g_ptr_array_unref);
	g_free(set);
}

static size_t stem_rank(const struct weight_set *set)
{
	const struct known_stem *known = find_known(set->stem, set->extension);

	return known ? (size_t)(known - known_stems) : G_N_ELEMENTS(known_stems);
}

static int by_preference(gconstpointer left, gconstpointer right, gpointer unused)
{
	const struct weight_set *a = left, *b = right;
	int order = (int)stem_rank(a) - (int)stem_rank(b);

	if (!order)
		order = strcmp(a->stem, b->stem);
	if (!order)
		order = strcmp(a->extension, b->extension);
	return order ? order : strcmp(a->variant, b->variant);
}

void sets_find(struct directory *directory)
{
	g_autoptr(GTree) sets = g_tree_new_with_data(by_preference, NULL);

	for (guint i = 0; i < directory->files->len; i++) {
		const pvg_file *file = directory->files->pdata[i];
		g_auto(file_name) name = { 0 };

		if (!parse_name(&name, basename(file->path)))
			continue;
		struct weight_set *set = g_tree_lookup(
			sets, &(struct weight_set){ name.stem, name.variant, name.extension });
		if (!set) {
			set = set_new(name.stem, name.variant, name.extension);
			g_tree_insert(sets, set, set);
		}
		if (name.index)
			set->index = file;
		else if (name.numbered)
			g_ptr_array_add(set->numbered, (void *)file);
		else
			set->single = file;
	}
	for (GTreeNode *node = g_tree_node_first(sets); node; node = g_tree_node_next(node))
		g_ptr_array_add(directory->sets, g_tree_node_value(node));
}

static void warn(model *self, const char *code, const pvg_file *file, const char *hint,
		 const char *message)
{
	model_report(self, self->structure,
		     (struct pvg_finding){
			     .code = code, .path = file->path, .hint = hint, .warning = true },
		     "%s", message);
}

static bool set_is_whole(const struct weight_set *set)
{
	return set->single || set->index_whole;
}

static void report_gaps(model *self, const struct weight_set *set, const struct index_gaps *gaps,
			bool has_other)
{
	const char *index = basename(set->index->path);
	struct pvg_finding finding = { .path = set->index->path, .warning = has_other };

	if (has_other && (gaps->shards->len || !set->listed->len)) {
		finding.code = "stale_index";
		finding.hint = "remove or --exclude the index, which an earlier save left behind";
		model_report(self, self->structure, finding,
			     "is stale: it lists %s%s, and a loader that follows it fails",
			     gaps->shards->len ? "the missing shard " : "no shard",
			     gaps->shards->len ? (const char *)gaps->shards->pdata[0] : "");
		return;
	}
	for (guint i = 0; i < gaps->shards->len; i++)
		model_report(self, self->structure,
			     (struct pvg_finding){ .code = "shard_missing",
						   .path = gaps->shards->pdata[i],
						   .hint = "copy or download all of the model, and "
							   "exclude no shard" },
			     "is missing, though %s lists it as a shard", index);

	finding.code = "tensor_missing";
	finding.hint = "the index and the shards are not from the same save; restore all of them";
	if (!gaps->shards->len && !set->listed->len)
		model_report(self, self->structure, finding, "lists no tensor");
	if (gaps->tensors == 1)
		model_report(self, self->structure, finding,
			     "lists the tensor %.300s, which is in none of its shards",
			     gaps->tensor);
	else if (gaps->tensors)
		model_report(self, self->structure, finding,
			     "lists %zu tensors that are in none of its shards, such as %.300s",
			     gaps->tensors, gaps->tensor);
	finding.code = "head_missing";
	finding.warning = true;
	if (gaps->head)
		model_report(self, self->structure, finding,
			     "lists the tensor %.300s, which is in none of its shards; the model "
			     "loads only if that is tied to the embedding",
			     gaps->head);
}

/* @listed has the files of every index in the directory. */
static void check_leftovers(model *self, const struct weight_set *set, GHashTable *listed)
{
	const struct known_stem *known = find_known(set->stem, set->extension);
	const pvg_file *first = NULL;
	size_t count = 0;

	for (guint i = 0; i < set->numbered->len; i++)
		if (!g_hash_table_contains(listed, set->numbered->pdata[i]) && !count++)
			first = set->numbered->pdata[i];
	g_autofree char *index = g_strconcat(set->stem, set->extension, INDEX,
					     *set->variant ? "." : "", set->variant, ".json", NULL);
	g_autofree char *others = count > 1 ? g_strdup_printf(" (one of %zu such)", count) : NULL;
	g_autofree char *message = NULL;

	if (first && set->index && set->listed->len) {
		message = g_strdup_printf("is a shard that %s does not list%s", index,
					  others ? others : "");
		warn(self, "shard_unlisted", first,
		     "remove or --exclude what an earlier save left behind: loaders that glob take "
		     "it too",
		     message);
	} else if (first && !set->index && known && known->needs_index) {
		message = g_strdup_printf("is a shard%s, but %s is missing", others ? others : "",
					  index);
		warn(self, "index_missing", first,
		     set->single ? "remove or --exclude the shards, if an earlier save left them"
				 : "add the index: transformers finds shards only through it",
		     message);
	}
	if (set->single && set->index_whole)
		warn(self, "single_beside_shards", set->single,
		     "remove or --exclude whichever an earlier save left behind",
		     "lies beside shards of the same name; transformers loads it, and vLLM loads "
		     "the shards");
}

/* A broken safetensors file is found when its header is read. A pickle has none. */
static void check_pickled(model *self, const struct weight_set *set, bool has_config)
{
	const guint count = set->single ? has_config : set->listed->len;

	for (guint i = 0; i < count; i++) {
		const pvg_file *file = set->single ? set->single : set->listed->pdata[i];

		if (!g_str_has_suffix(file->path, BIN) || pvg_inventory_find(self->inventory, file))
			continue;
		model_report(
			self, self->structure,
			(struct pvg_finding){ .code = file->size ? "not_torch" : "empty_weights",
					      .path = file->path,
					      .hint = "copy or download the file again",
					      .warning = file->size > 0 },
			file->size ? "does not start as a file of torch.save() does"
				   : "the file is empty");
	}
}

/* A parameter that another process holds is saved with the shape [0]. Sound models have a few
 * empty tensors too. */
static void check_gathered(model *self, const GPtrArray *headers)
{
	const struct pvg_tensor *first = NULL;
	size_t empty = 0, matrices = 0;

	for (guint i = 0; i < headers->len; i++) {
		const pvg_safetensors *header = headers->pdata[i];

		for (const struct pvg_tensor *tensor = header->tensors;
		     tensor < header->tensors + header->count; tensor++) {
			matrices += tensor->dimensions >= 2;
			if (pvg_tensor_is_ungathered(tensor) && !empty++)
				first = tensor;
		}
	}
	if (empty > matrices)
		model_report(self, self->structure,
			     (struct pvg_finding){ .code = "empty_weights",
						   .path = first->file->path,
						   .hint = PVG_TENSOR_GATHER_HINT },
			     "%zu tensors of the model have no elements, such as %.300s", empty,
			     first->name);
}

static void gather_headers(const model *self, struct weight_set *set)
{
	g_autoptr(GPtrArray) headers = g_ptr_array_new();
	const guint count = set->single ? 1 : set->listed->len;

	for (guint i = 0; set_is_whole(set) && i < count; i++) {
		const struct pvg_inventory_item *item = pvg_inventory_find(
			self->inventory, set->single ? set->single : set->listed->pdata[i]);

		if (!item || !item->safetensors)
			return;
		g_ptr_array_add(headers, (void *)item->safetensors);
	}
	if (headers->len)
		set->headers = pvg_steal(&headers);
}

/* A config may name the weights, and then transformers takes no others. Gives whether they are
 * missing. */
static bool follow_named_weights(model *self, struct directory *directory)
{
	const char *name = pvg_json_string(directory->config, "transformers_weights");
	const pvg_file *file =
		name ? model_resolve(NULL, self->target, directory->path, name) : NULL;

	if (!file)
		return name != NULL;
	for (guint i = 0; i < directory->sets->len; i++) {
		struct weight_set *set = directory->sets->pdata[i];

		if (set->single == file || set->index == file) {
			g_ptr_array_insert(directory->sets, 0,
					   g_ptr_array_steal_index(directory->sets, i));
			return false;
		}
	}
	pvg_error *error = NULL;
	if (!model_count_use(self, file, &error)) {
		pvg_error_locate(&error, model_file(self, directory, CONFIG_FILE)->path, 0);
		model_absorb(self, &error, "invalid_config");
		return false;
	}
	struct weight_set *set = set_new("model", name, SAFETENSORS);
	if (g_str_has_suffix(name, ".json"))
		set->index = file;
	else
		set->single = file;
	g_ptr_array_insert(directory->sets, 0, set);
	return false;
}

static void check_company(model *self, const struct directory *directory, bool has_model)
{
	const pvg_file *adapter = model_file(self, directory, PVG_ADAPTER_CONFIG);
	const pvg_file *config = model_file(self, directory, CONFIG_FILE);

	if (adapter && config && has_model)
		warn(self, "adapter_beside_model", adapter,
		     "if the adapter is merged, remove or --exclude its files; else give it a "
		     "directory of its own",
		     "lies beside a whole model, so transformers applies the adapter even if those "
		     "weights are already merged");
	/* Weights need no config, but these are written only together with one. */
	const pvg_file *companion =
		model_file(self, directory, "generation_config.json")
			?: model_file(self, directory, "sentence_bert_config.json");
	if (companion && has_model && !directory->needs_config &&
	    !model_resolve(NULL, self->target, directory->path, CONFIG_FILE) &&
	    !model_resolve(NULL, self->target, directory->path, "params.json"))
		warn(self, "config_missing", companion,
		     "copy or download all of the model, and do not exclude its config",
		     "lies beside weights, but " CONFIG_FILE
		     " is missing, without which transformers cannot load them");
	if (pvg_json_string(directory->config, "model_type") && !directory->sets->len &&
	    !directory->component && !model_has_own_weights(self, directory))
		warn(self, "weights_missing", config,
		     "copy or download all of the model, and exclude none of its weights",
		     "describes a model, but there are no weights beside it");
}

void sets_check(model *self, struct directory *directory)
{
	if (pvg_target_is_file(self->target)) {
		if (directory->sets->len)
			gather_headers(self, directory->sets->pdata[0]);
		return;
	}
	const bool named_missing = follow_named_weights(self, directory);
	const GPtrArray *sets = directory->sets;
	g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
	g_autofree struct index_gaps *gaps = g_new0(struct index_gaps, sets->len);
	g_autofree bool *usable = g_new0(bool, sets->len);
	bool has_model = false;

	for (guint i = 0; i < sets->len; i++) {
		struct weight_set *set = sets->pdata[i];

		gaps[i].shards = g_ptr_array_new_with_free_func(g_free);
		usable[i] = set->index && index_read(&gaps[i], self, directory, set);
		set->index_whole =
			usable[i] && set->listed->len && !gaps[i].shards->len && !gaps[i].tensors;
		for (guint j = 0; j < set->listed->len; j++)
			g_hash_table_add(listed, set->listed->pdata[j]);
		/* MLX writes an index even for one file. */
		if (set->single && g_ptr_array_find(set->listed, set->single, NULL))
			set->single = NULL;
		has_model |= set_is_model(set) && set_is_whole(set);
	}
	for (guint i = 0; i < sets->len; i++) {
		struct weight_set *set = sets->pdata[i];

		if (usable[i])
			report_gaps(self, set, &gaps[i], has_model);
		check_leftovers(self, set, listed);
		check_pickled(self, set, directory->config != NULL);
		gather_headers(self, set);
		if (set->headers && set_is_model(set))
			check_gathered(self, set->headers);
		g_ptr_array_unref(gaps[i].shards);
		g_free(gaps[i].tensor);
		g_free(gaps[i].head);
	}
	if (named_missing)
		model_report(self, self->structure,
			     (struct pvg_finding){
				     .code = "named_weights_missing",
				     .path = model_file(self, directory, CONFIG_FILE)->path,
				     .hint = "restore the file, or remove that setting",
				     .warning = has_model },
			     "transformers_weights names %.300s, which is missing",
			     pvg_json_string(directory->config, "transformers_weights"));
	check_company(self, directory, has_model);
}
