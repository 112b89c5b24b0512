/* Finds the files of a model as a loader would. */
#include "model.h"

#define MAX_USES 64

char *model_base_of(const char *path)
{
	return g_strndup(path, (size_t)(basename(path) - path));
}

char *model_join(const char *base, const char *name)
{
	g_autofree char *whole = g_strconcat(base, name, NULL);
	g_auto(GStrv) parts = g_strsplit(whole, "/", -1);
	g_autoptr(GPtrArray) kept = g_ptr_array_new();

	if (*name == '/')
		return NULL;
	for (char **part = parts; *part; part++) {
		if (g_str_equal(*part, "..")) {
			if (!kept->len)
				return NULL;
			g_ptr_array_set_size(kept, (gint)kept->len - 1);
		} else if (**part && !g_str_equal(*part, ".")) {
			g_ptr_array_add(kept, *part);
		}
	}
	g_ptr_array_add(kept, NULL);
	return g_strjoinv("/", (char **)kept->pdata);
}

/* What a tree leaves out is neither hashed nor served. */
static const pvg_file *find_in_tree(const pvg_target *target, const char *path)
{
	const pvg_file *file = pvg_target_find(target, path);

	return file && !file->directory && !file->left_out && !file->problem ? file : NULL;
}

const pvg_file *model_resolve(bool *escapes, const pvg_target *target, const char *base,
			      const char *name)
{
	g_autofree char *path = model_join(base, name);

	if (escapes)
		*escapes = !path;
	return path ? find_in_tree(target, path) : NULL;
}

const pvg_file *model_file(const model *self, const struct directory *directory, const char *name)
{
	g_autofree char *path = g_strconcat(directory->path, name, NULL);
	const pvg_file *file = find_in_tree(self->target, path);
	const struct pvg_inventory_item *item =
		file ? pvg_inventory_find(self->inventory, file) : NULL;

	return item && item->pointer ? NULL : file;
}

json_object *model_json(model *self, const pvg_file *file, const char *const *members,
			const char *code)
{
	json_object *value = NULL;
	pvg_error *error = NULL;

	if (file && !pvg_python_json_read(&value, file, members, &error))
		model_absorb(self, &error, code);
	return value;
}

/* The index of the first file whose path, cut to the length of @base, is not less than @base; with
 * @past, is greater. */
static size_t bound(const pvg_file *const *files, size_t count, const char *base, bool past)
{
	size_t low = 0, high = count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		const int order = strncmp(files[middle]->path, base, strlen(base));

		if (order < 0 || (past && !order))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const pvg_file *const *model_files_below(size_t *count, const model *self, const char *base)
{
	size_t all;
	const pvg_file *const *files = pvg_target_files(&all, self->target);
	const size_t first = bound(files, all, base, false);

	*count = bound(files, all, base, true) - first;
	return *count ? files + first : NULL;
}

bool model_has_weights_below(const model *self, const char *base)
{
	size_t count;
	const pvg_file *const *files = model_files_below(&count, self, base);

	for (size_t i = 0; i < count; i++)
		if (pvg_weights_is_weights(files[i]->path))
			return true;
	return false;
}

bool model_has_own_weights(const model *self, const struct directory *directory)
{
	size_t count;
	const pvg_file *const *files = model_files_below(&count, self, directory->path);

	for (size_t i = 0; i < count; i++) {
		const char *path = files[i]->path;

		if (!pvg_weights_is_weights(path) ||
		    g_str_equal(basename(path), "training_args.bin"))
			continue;
		g_autofree char *base = model_base_of(path);
		const struct directory *holder = g_tree_lookup(self->directories, base);
		if (!holder || holder == directory || !holder->component)
			return true;
	}
	return false;
}

bool model_count_use(model *self, const pvg_file *file, pvg_error **err)
{
	const guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(self->uses, file));

	if (uses == MAX_USES) {
		pvg_error_set(
			err, PVG_EINVALID,
			"it names %.300s, as %d other indexes or configs do, which is the limit",
			file->path, MAX_USES);
		return pvg_hint(err, "remove or --exclude those that are not to be served");
	}
	g_hash_table_insert(self->uses, (void *)file, GUINT_TO_POINTER(uses + 1));
	return true;
}
