/* Reads a base model's directory. */
#include <provgate/formats/base-model.h>

#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>

#include <provgate/formats/python-json.h>
#include <provgate/formats/weights.h>

#define INDEX "model.safetensors.index.json"
#define SINGLE "model.safetensors"
#define CONFIG "config.json"
#define TOKENIZER "tokenizer.json"
#define TOKENIZER_CONFIG "tokenizer_config.json"
#define TEMPLATE "chat_template.jinja"
#define JSON_MAX_SIZE (UINT64_C(128) << 20)
#define TEMPLATE_MAX_SIZE (UINT64_C(16) << 20)

struct pvg_base_model {
	pvg_target *target;
	GPtrArray *shards;  /* pvg_file */
	GPtrArray *headers; /* safetensors */
	GPtrArray *tensors; /* NULL until every header is read */
};

char *pvg_base_model_path(const pvg_base_model *model, const char *path)
{
	const char *name = pvg_target_name(model->target);

	return g_build_filename(name, pvg_target_is_file(model->target) ? NULL : path, NULL);
}

/* The error is about the base model, and must not be taken for one about the gate's target. */
static bool blame(const pvg_base_model *model, const char *path, pvg_error **err)
{
	if (err) {
		g_autofree char *inner = (*err)->path;

		(*err)->path = pvg_base_model_path(model, inner ? inner : path);
	}
	return false;
}

static const pvg_file *require(const pvg_base_model *model, const char *path, pvg_error **err)
{
	const pvg_file *file = pvg_target_find(model->target, path);

	if (!file) {
		pvg_error_set(err, PVG_EINVALID, "the base model lacks this file");
		pvg_error_hint(err, "name the model's whole directory, or download it again");
		pvg_error_locate(err, path, 0);
	}
	return file;
}

/* As Python would read it. A file that is not @required may be absent: *@out is then NULL. */
static bool read_json(json_object **out, const pvg_base_model *model, const char *path,
		      bool required, pvg_error **err)
{
	*out = NULL;
	if (!required && !pvg_target_find(model->target, path))
		return true;
	const pvg_file *file = require(model, path, err);
	if (!file || !pvg_weights_check_not_pointer(file, err))
		return false;
	const uint32_t flags = PVG_JSON_BOM | PVG_JSON_LAST_WINS | PVG_JSON_BOUNDED;
	if (file->size > PVG_PYTHON_JSON_MAX_SIZE)
		return pvg_file_json(out, file, JSON_MAX_SIZE, flags, err);
	/* Mamba 2's config holds a bare Infinity. */
	return pvg_file_json(out, file, JSON_MAX_SIZE, flags, NULL) ||
	       pvg_python_json_read(out, file, NULL, err);
}

static bool add_shard(pvg_base_model *model, const char *name, pvg_error **err)
{
	const pvg_file *file = require(model, name, err);

	if (!file)
		return false;
	if (file->problem || file->directory || !file->size) {
		pvg_error_set(err, PVG_EINVALID, "this shard %s",
			      file->problem ? file->problem
					    : (file->directory ? "is a directory" : "is empty"));
		return pvg_locate(err, name, 0);
	}
	if (model->shards->len == PVG_SHARDS_MAX)
		return pvg_fail(err, PVG_EINVALID, "a model may have at most %d shards",
				PVG_SHARDS_MAX);
	g_ptr_array_add(model->shards, (void *)file);
	return pvg_weights_check_not_pointer(file, err);
}

static bool add_indexed(pvg_base_model *model, pvg_error **err)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	PVG_AUTO(json_object) index = NULL;
	struct json_object_iter member;

	if (!read_json(&index, model, INDEX, true, err))
		return false;
	json_object *map = pvg_json_get(index, "weight_map");
	if (!json_object_is_type(map, json_type_object) || !json_object_object_length(map))
		return pvg_fail(err, PVG_EINVALID,
				"weight_map must be an object that names a shard");
	json_object_object_foreachC(map, member) {
		const char *name = pvg_json_string(member.val, "");

		if (!name || !pvg_shards_is_filename(name))
			return pvg_fail(err, PVG_EINVALID,
					"weight_map/%.300s: " PVG_SHARDS_FILENAME_RULE, member.key);
		if (g_hash_table_add(seen, (void *)name) && !add_shard(model, name, err))
			return false;
	}
	return true;
}

static bool add_listed(pvg_base_model *model, pvg_error **err)
{
	size_t count;
	const pvg_file *const *listing = pvg_target_listing(&count, model->target);

	for (size_t i = 0; i < count; i++) {
		const char *name = listing[i]->path;

		if (!listing[i]->left_out && !listing[i]->excluded && !strchr(name, '/') && *name &&
		    g_str_has_suffix(name + 1, ".safetensors") && !add_shard(model, name, err))
			return false;
	}
	if (model->shards->len)
		return true;
	pvg_error_set(err, PVG_EINVALID, "the base model has no .safetensors file");
	return pvg_hint(err, "name the directory that holds its weights; in a Hugging Face cache, "
			     "that is snapshots/REVISION");
}

static bool find_shards(pvg_base_model *model, pvg_error **err)
{
	const bool single = pvg_target_find(model->target, SINGLE);

	if (pvg_target_find(model->target, INDEX)) {
		if (add_indexed(model, single ? NULL : err))
			return true;
		/* Saving a model as one file over its shards leaves their index behind. */
		if (!single)
			return blame(model, INDEX, err);
		g_ptr_array_set_size(model->shards, 0);
	}
	if (single)
		return add_shard(model, SINGLE, err) || blame(model, SINGLE, err);
	return add_listed(model, err) || blame(model, NULL, err);
}

static int by_path(const void *left, const void *right)
{
	return strcmp((*(const pvg_file *const *)left)->path,
		      (*(const pvg_file *const *)right)->path);
}

static void free_header(void *header)
{
	pvg_safetensors_free(header);
}

bool pvg_base_model_open(pvg_base_model **out, pvg_target *target, pvg_error **err)
{
	PVG_AUTO(pvg_base_model) model = g_new0(pvg_base_model, 1);

	model->target = target;
	model->shards = g_ptr_array_new();
	model->headers = g_ptr_array_new_with_free_func(free_header);
	if (!find_shards(model, err))
		return false;
	g_ptr_array_sort(model->shards, by_path);
	*out = pvg_steal(&model);
	return true;
}

void pvg_base_model_free(pvg_base_model *model)
{
	if (!model)
		return;
	g_ptr_array_unref(model->shards);
	g_ptr_array_unref(model->headers);
	g_clear_pointer(&model->tensors, g_ptr_array_unref);
	g_free(model);
}

pvg_target *pvg_base_model_target(const pvg_base_model *model)
{
	return model->target;
}

const pvg_file *const *pvg_base_model_shards(size_t *count, const pvg_base_model *model)
{
	*count = model->shards->len;
	return (const pvg_file *const *)model->shards->pdata;
}

bool pvg_base_model_hash(struct pvg_shard **out, size_t *count, pvg_base_model *model,
			 pvg_error **err)
{
	const pvg_file *const *files = pvg_base_model_shards(count, model);

	if (!pvg_files_hash(files, *count, err))
		return blame(model, NULL, err);
	*out = g_new(struct pvg_shard, *count);
	for (size_t i = 0; i < *count; i++)
		(*out)[i] = (struct pvg_shard){ files[i]->path, files[i]->size,
						*pvg_file_digest(files[i]) };
	return true;
}

bool pvg_base_model_manifest(json_object **out, pvg_base_model *model, pvg_error **err)
{
	g_autofree struct pvg_shard *shards = NULL;
	size_t count;

	if (!pvg_base_model_hash(&shards, &count, model, err))
		return false;
	for (size_t i = 0; i < count; i++) {
		if (!pvg_shards_is_filename(shards[i].filename)) {
			pvg_error_set(err, PVG_EINVALID, PVG_SHARDS_FILENAME_RULE);
			return blame(model, shards[i].filename, err);
		}
	}
	*out = pvg_shards_manifest_new(pvg_target_context(model->target), shards, count);
	return true;
}

bool pvg_base_model_vocabulary(struct pvg_vocabulary *out, pvg_base_model *model, pvg_error **err)
{
	const pvg_file *file = require(model, TOKENIZER, err);
	PVG_AUTO(json_object) config = NULL;

	return (file && read_json(&config, model, TOKENIZER_CONFIG, false, err) &&
		pvg_vocabulary_digest_file(out, pvg_target_context(model->target), file, config,
					   err)) ||
	       blame(model, TOKENIZER, err);
}

bool pvg_base_model_config(json_object **out, pvg_base_model *model, pvg_error **err)
{
	return read_json(out, model, CONFIG, true, err) || blame(model, CONFIG, err);
}

bool pvg_base_model_vocab_size(uint64_t *out, pvg_base_model *model, pvg_error **err)
{
	PVG_AUTO(json_object) config = NULL;
	uint64_t outer = 0, inner = 0;

	if (!pvg_base_model_config(&config, model, err))
		return false;
	pvg_json_u64(&outer, config, "vocab_size");
	pvg_json_u64(&inner, config, "text_config/vocab_size");
	*out = MAX(outer, inner);
	if (!*out)
		pvg_error_set(err, PVG_EINVALID, "vocab_size must be a positive integer");
	else if (outer && inner && outer != inner)
		pvg_error_set(err, PVG_EINVALID,
			      "vocab_size is %" PRIu64 ", but text_config/vocab_size is %" PRIu64,
			      outer, inner);
	else
		return true;
	return blame(model, CONFIG, err);
}

static char *copy_text(size_t *length, const char *text, size_t size)
{
	*length = size;
	return g_string_free(g_string_new_len(text, (gssize)size), false);
}

bool pvg_base_model_template(char **out, size_t *length, pvg_base_model *model, pvg_error **err)
{
	const pvg_file *file = pvg_target_find(model->target, TEMPLATE);
	PVG_AUTO(json_object) config = NULL;
	PVG_AUTO(pvg_view) view = NULL;

	*out = NULL;
	if (file) {
		if (!pvg_file_view(&view, file, TEMPLATE_MAX_SIZE, err))
			return blame(model, TEMPLATE, err);
		g_autofree char *text = copy_text(length, view->bytes, view->length);
		if (!pvg_view_check(view, err))
			return blame(model, TEMPLATE, err);
		*out = pvg_steal(&text);
		return true;
	}
	if (!read_json(&config, model, TOKENIZER_CONFIG, false, err))
		return blame(model, TOKENIZER_CONFIG, err);
	json_object *text = pvg_json_get(config, "chat_template");
	if (json_object_is_type(text, json_type_string))
		*out = copy_text(length, json_object_get_string(text),
				 (size_t)json_object_get_string_len(text));
	return true;
}

static bool read_tensors(pvg_base_model *model, pvg_error **err)
{
	g_autoptr(GPtrArray) tensors = g_ptr_array_new();

	for (size_t i = 0; i < model->shards->len; i++) {
		pvg_safetensors *header;

		if (!pvg_safetensors_read(&header, model->shards->pdata[i], err))
			return blame(model, NULL, err);
		g_ptr_array_add(model->headers, header);
		for (size_t j = 0; j < header->count; j++)
			g_ptr_array_add(tensors, (void *)&header->tensors[j]);
	}
	model->tensors = pvg_steal(&tensors);
	return true;
}

bool pvg_base_model_tensors(const struct pvg_tensor *const **out, size_t *count,
			    pvg_base_model *model, pvg_error **err)
{
	if (!model->tensors && !read_tensors(model, err))
		return false;
	*out = (const struct pvg_tensor *const *)model->tensors->pdata;
	*count = model->tensors->len;
	return true;
}
