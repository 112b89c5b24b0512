/* Holds an index's `weight_map` against the shards that it names. A large model's index lists
 * 100,000 tensors, so it is scanned and not built. */
#include "model.h"

#define MAX_INDEX_SIZE (UINT64_C(256) << 20)
#define MAX_SHARDS 100000

struct shard {
	const pvg_file *file;	       /* NULL if it is missing */
	const pvg_safetensors *header; /* NULL also if it is a pickle, or broken */
};

typedef struct reading {
	model *model;
	const struct directory *directory;
	struct weight_set *set;
	struct index_gaps *gaps;
	GTree *shards;	/* by the names that the index gives them */
	GTree *tensors; /* the names in all shards; made when one is not where the index says */
	GString *tensor, *shard;
	bool has_headers;
} reading;

static void reading_clear(reading *self)
{
	g_tree_unref(self->shards);
	g_clear_pointer(&self->tensors, g_tree_unref);
	g_string_free(self->tensor, true);
	g_string_free(self->shard, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(reading, reading_clear)

static void decode(GString *out, const struct pvg_token *token)
{
	g_string_set_size(out, token->length);
	g_string_truncate(out, pvg_token_decode(out->str, token));
}

static bool add_shard(reading *self, pvg_error **err)
{
	const char *name = self->shard->str, *base = self->directory->path;
	bool escapes;

	if (g_tree_lookup(self->shards, name))
		return true;
	if (g_tree_nnodes(self->shards) == MAX_SHARDS)
		return pvg_fail(err, PVG_EINVALID, "it lists more shards than the limit of %d",
				MAX_SHARDS);
	const pvg_file *file = model_resolve(&escapes, self->model->target, base, name);
	if (escapes) {
		pvg_error_set(err, PVG_EINVALID,
			      "the shard %.300s is outside the target, so it counts as missing",
			      name);
		pvg_error_hint(err,
			       "put the shard beside the index, and list it by its plain name");
		return pvg_named(err, "shard_outside");
	}

	if (file && !model_count_use(self->model, file, err))
		return false;

	struct shard *shard = g_new0(struct shard, 1);
	g_tree_insert(self->shards, g_strdup(name), shard);
	shard->file = file;
	if (file) {
		const struct pvg_inventory_item *item =
			pvg_inventory_find(self->model->inventory, file);

		shard->header = item ? item->safetensors : NULL;
		g_ptr_array_add(self->set->listed, (void *)file);
	} else {
		g_ptr_array_add(self->gaps->shards, model_join(base, name));
	}
	self->has_headers &= shard->header != NULL;
	return true;
}

static gboolean add_tensors(void *name, void *value, void *tensors)
{
	const pvg_safetensors *header = ((const struct shard *)value)->header;

	for (size_t i = 0; i < header->count; i++)
		g_tree_insert(tensors, (void *)header->tensors[i].name, value);
	return false;
}

/* Loaders read every listed shard whole, so a tensor may as well be in another. */
static bool find_tensor(reading *self, pvg_error **err)
{
	const struct shard *shard = g_tree_lookup(self->shards, self->shard->str);
	const char *name = self->tensor->str;

	if (!shard || pvg_safetensors_find(shard->header, name))
		return true;
	if (!self->tensors) {
		self->tensors = g_tree_new_with_data(model_compare_texts, NULL);
		g_tree_foreach(self->shards, add_tensors, self->tensors);
	}
	if (g_tree_lookup(self->tensors, name))
		return true;
	if (!strstr(name, "lm_head.")) {
		if (!self->gaps->tensors++)
			self->gaps->tensor = g_strdup(name);
	} else if (!self->gaps->head) {
		self->gaps->head = g_strdup(name);
	}
	return true;
}

/* @scanner stands before the map. */
static bool each_entry(reading *self, struct pvg_scanner scanner,
		       bool (*visit)(reading *self, pvg_error **err), pvg_error **err)
{
	struct pvg_token key, value;

	if (!pvg_scanner_take(&scanner, PVG_TOKEN_OBJECT))
		return pvg_fail(err, PVG_EINVALID, "its weight_map is not an object");
	while (pvg_scanner_next(&key, &scanner, err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return true;
		if (!pvg_scanner_next(&value, &scanner, err))
			return false;
		decode(self->tensor, &key);
		if (value.kind == PVG_TOKEN_STRING)
			decode(self->shard, &value);
		if (value.kind != PVG_TOKEN_STRING || strlen(self->shard->str) != self->shard->len)
			return pvg_fail(err, PVG_EINVALID,
					"its weight_map gives no file name for the tensor %.300s",
					self->tensor->str);
		if (!visit(self, err))
			return false;
	}
	return false;
}

static bool read_text(bool *has_metadata, reading *self, const pvg_view *view, pvg_error **err)
{
	enum { WEIGHT_MAP, METADATA };
	struct pvg_scanner scanner, map = { 0 };
	struct pvg_members members = PVG_MEMBERS_OF(&scanner, PVG_WORDS("weight_map", "metadata"),
						    .required = 1, .open = true, .repeats = true);
	size_t row;

	if (!pvg_python_json_check_start(view->bytes, view->length, err))
		return false;
	pvg_scanner_init(&scanner, view->bytes, view->length);
	do {
		if (!pvg_members_next(&row, &members, err))
			return false;
		if (row == WEIGHT_MAP)
			map = scanner;
		if (row == METADATA) {
			struct pvg_scanner ahead = scanner;

			*has_metadata = pvg_scanner_take(&ahead, PVG_TOKEN_OBJECT);
		}
		if (row != PVG_MEMBERS_END && !pvg_scanner_skip(NULL, &scanner, err))
			return false;
	} while (row != PVG_MEMBERS_END);
	if (!pvg_scanner_finish(&scanner, err) || !each_entry(self, map, add_shard, err))
		return false;
	if (self->has_headers && !each_entry(self, map, find_tensor, err))
		return false;
	return pvg_view_check(view, err);
}

bool index_read(struct index_gaps *gaps, model *self, const struct directory *directory,
		struct weight_set *set)
{
	const struct pvg_inventory_item *item = pvg_inventory_find(self->inventory, set->index);
	g_auto(reading) read = {
		.model = self,
		.directory = directory,
		.set = set,
		.gaps = gaps,
		.shards = g_tree_new_full(model_compare_texts, NULL, g_free, g_free),
		.tensor = g_string_new(NULL),
		.shard = g_string_new(NULL),
		.has_headers = true,
	};
	PVG_AUTO(pvg_view) view = NULL;
	pvg_error *error = NULL;
	bool has_metadata = false;

	if (item && item->pointer)
		return false;
	if (!pvg_file_view(&view, set->index, MAX_INDEX_SIZE, &error) ||
	    !read_text(&has_metadata, &read, view, &error)) {
		const bool outside = g_strcmp0(error->name, "shard_outside") == 0;

		g_ptr_array_set_size(set->listed, 0);
		pvg_error_locate(&error, set->index->path, 0);
		model_absorb(self, &error, outside ? "shard_outside" : "invalid_index");
		return false;
	}
	if (!has_metadata)
		model_report(self, self->structure,
			     (struct pvg_finding){ .code = "index_without_metadata",
						   .path = set->index->path,
						   .hint = "add the member \"metadata\": {}",
						   .warning = true },
			     "has no `metadata` object, without which transformers does not read "
			     "an index");
	return true;
}
