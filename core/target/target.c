/* A target as a list of files, whatever its source. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

pvg_target *pvg_target_new(pvg_context *context, const char *name, const pvg_target *container,
			   bool snapshot)
{
	pvg_target *target = g_new(pvg_target, 1);
	*target = (pvg_target){
		.context = context,
		.texts = g_string_chunk_new(4096),
		.pool = container ? container->pool : pvg_pool_new(context, snapshot),
		.is_part = container != NULL,
		.snapshot = snapshot,
		.listing = g_ptr_array_new_with_free_func(g_free),
		.files = g_ptr_array_new(),
		.by_path = g_hash_table_new(g_str_hash, g_str_equal),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.siblings = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
		.attached = g_ptr_array_new_with_free_func(g_free),
		.attached_from = g_ptr_array_new_with_free_func((GDestroyNotify)pvg_storage_free),
		.evidence_lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
		.evidence_fetched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	target->name = g_string_chunk_insert(target->texts, name);
	return target;
}

bool pvg_pin_holds(const struct pvg_pin *pin)
{
	return pin->blob && pin->blob->hashed && pvg_digest_equal(&pin->blob->digest, &pin->digest);
}

void pvg_stored_free(struct pvg_stored_target *stored)
{
	if (!stored)
		return;
	pvg_tree_free(stored->smaller);
	g_array_unref(stored->pins);
	g_ptr_array_unref(stored->parts);
	g_ptr_array_unref(stored->faults);
	pvg_storage_free(stored->checkout);
	g_free(stored);
}

void pvg_target_free(pvg_target *target)
{
	if (!target)
		return;
	pvg_stored_free(target->stored);
	pvg_location_free(target->location);
	pvg_tree_free(target->tree);
	json_object_put(target->origin);
	g_free(target->origin_text);
	pvg_tree_free(target->evidence_tree);
	g_hash_table_unref(target->evidence_fetched);
	g_ptr_array_unref(target->evidence_lists);
	g_ptr_array_unref(target->attached);
	g_hash_table_unref(target->siblings);
	g_hash_table_unref(target->by_path);
	g_ptr_array_unref(target->files);
	g_ptr_array_unref(target->listing);
	if (!target->is_part)
		pvg_pool_free(target->pool);
	g_ptr_array_unref(target->attached_from);
	g_string_chunk_free(target->texts);
	g_free(target);
}

static struct pvg_listed *new_listed(pvg_target *target, const char *path, struct pvg_blob *blob)
{
	struct pvg_listed *listed = g_new0(struct pvg_listed, 1);
	listed->file.path = listed->file.source_path = g_string_chunk_insert(target->texts, path);
	listed->file.size = blob ? blob->size : 0;
	listed->blob = blob;
	return listed;
}

struct pvg_listed *pvg_target_add(pvg_target *target, const char *path, struct pvg_blob *blob)
{
	struct pvg_listed *listed = new_listed(target, path, blob);
	g_ptr_array_add(target->listing, listed);
	return listed;
}

struct pvg_listed *pvg_target_add_sibling(pvg_target *target, const char *key,
					  struct pvg_blob *blob)
{
	g_autofree char *path = g_strconcat("../", key, NULL);
	struct pvg_listed *listed = new_listed(target, path, blob);
	g_hash_table_replace(target->siblings, (char *)listed->file.path + strlen("../"), listed);
	return listed;
}

struct pvg_listed *pvg_target_attach(pvg_target *target, const char *name, struct pvg_blob *blob)
{
	struct pvg_listed *listed = new_listed(target, name, blob);
	listed->file.left_out = true;
	g_ptr_array_add(target->attached, listed);
	return listed;
}

static bool attach_file(pvg_target *target, const char *name, const char *path, pvg_error **err)
{
	/* The caller named it, so it may be a link to anywhere. */
	g_autofree char *real = realpath(path, NULL);
	if (!real)
		return pvg_fail(err, errno == ENOENT ? PVG_EUSAGE : PVG_EIO, "cannot open %s: %m",
				path);
	g_autofree char *key = g_path_get_basename(real), *directory = g_path_get_dirname(real);
	pvg_storage *storage = NULL;
	struct pvg_entry entry;
	if (!pvg_storage_open_directory(&storage, target->context, directory, err))
		return false;
	g_ptr_array_add(target->attached_from, storage);
	if (!pvg_storage_stat(&entry, storage, key, err))
		return false;
	if (entry.directory || entry.problem)
		return pvg_fail(err, PVG_EUSAGE, "%s is not a regular file", path);

	struct pvg_blob *blob = pvg_blob_new(target->pool, storage, key, &entry);
	blob->watched = true;
	blob->snapshot = target->snapshot;
	pvg_target_attach(target, name, blob)->file.source_path =
		g_string_chunk_insert(target->texts, path);
	return true;
}

bool pvg_target_attach_files(pvg_target *target, json_object *input, pvg_error **err)
{
	if (!input)
		return true;
	const struct pvg_verifier *const *verifiers = pvg_context_verifiers(target->context, err);
	for (const struct pvg_verifier *const *each = verifiers; each && *each; each++) {
		if (!(*each)->evidence_flag || !(*each)->files)
			continue;
		PVG_EACH(path, pvg_json_get(input, (*each)->evidence_flag))
			if (!attach_file(target, (*each)->files[0], json_object_get_string(path),
					 err))
				return false;
	}
	return verifiers != NULL;
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp((*(const pvg_file *const *)a)->path, (*(const pvg_file *const *)b)->path);
}

static bool is_sorted(const GPtrArray *listing)
{
	for (guint i = 1; i < listing->len; i++)
		if (compare_paths(&listing->pdata[i - 1], &listing->pdata[i]) > 0)
			return false;
	return true;
}

void pvg_target_index(pvg_target *target)
{
	if (!is_sorted(target->listing))
		g_ptr_array_sort(target->listing, compare_paths);
	for (guint i = 0; i < target->listing->len; i++) {
		struct pvg_listed *listed = target->listing->pdata[i];
		pvg_file *file = &listed->file;
		const char *slash = strrchr(file->path, '/');
		listed->name = slash ? slash + 1 : file->path;
		listed->index = i;
		if (file->excluded)
			continue;
		if (i && strcmp(file->path, ((pvg_file *)target->listing->pdata[i - 1])->path) == 0)
			file->problem = "has the same name as another entry once both are in "
					"Unicode's form NFC";
		else
			g_hash_table_insert(target->by_path, (void *)file->path, listed);
		if (!file->directory && !file->left_out && !file->problem)
			g_ptr_array_add(target->files, listed);
	}
}

pvg_context *pvg_target_context(const pvg_target *target)
{
	return target->context;
}

const char *pvg_target_name(const pvg_target *target)
{
	return target->name;
}

bool pvg_target_is_file(const pvg_target *target)
{
	return target->is_file;
}

bool pvg_target_is_link(const pvg_target *target)
{
	return target->is_link;
}

const char *pvg_target_archive(const pvg_target *target)
{
	return target->location ? target->location->archive : NULL;
}

bool pvg_target_is_snapshot(const pvg_target *target)
{
	return target->snapshot;
}

bool pvg_target_is_stored(const pvg_target *target)
{
	return target->stored || target->has_pinned;
}

const char *pvg_target_type(const pvg_target *target)
{
	return target->type;
}

const pvg_file *const *pvg_target_files(size_t *count, const pvg_target *target)
{
	*count = target->files->len;
	return (const pvg_file *const *)target->files->pdata;
}

const pvg_file *const *pvg_target_listing(size_t *count, const pvg_target *target)
{
	*count = target->listing->len;
	return (const pvg_file *const *)target->listing->pdata;
}

const pvg_file *pvg_target_find(const pvg_target *target, const char *path)
{
	const pvg_file *file = g_hash_table_lookup(target->by_path, path);
	g_autofree char *normal = NULL;
	if (!file && !pvg_path_normalize(&normal, path) && normal)
		return g_hash_table_lookup(target->by_path, normal);
	return file;
}

bool pvg_target_sibling(const pvg_file **out, pvg_target *target, const char *sibling,
			const char *path, pvg_error **err)
{
	g_autofree char *key = g_strconcat(sibling, "/", path, NULL);
	g_autofree char *normal = NULL;
	if (strchr(sibling, '/') || !pvg_is_key(key) || pvg_path_normalize(&normal, key))
		return pvg_fail(err, PVG_EINVALID, "`%s` is not the plain name of a directory",
				sibling);

	pthread_mutex_lock(&target->lock);
	struct pvg_listed *listed = g_hash_table_lookup(target->siblings, normal ? normal : key);
	const bool found =
		listed || (target->location && target->location->parent_url
				   ? pvg_location_sibling(&listed, target, key, err)
				   : pvg_fail(err, PVG_ENOTFOUND, "there is no ../%s", key));
	pthread_mutex_unlock(&target->lock);
	*out = found ? &listed->file : NULL;
	return found;
}

const pvg_file *pvg_target_fault(const pvg_target *target)
{
	for (guint i = 0; i < target->listing->len; i++)
		if (pvg_file_is_fault(target->listing->pdata[i]))
			return target->listing->pdata[i];
	return NULL;
}

bool pvg_target_tree(const pvg_tree **out, pvg_target *target, pvg_error **err)
{
	if (target->tree) {
		*out = target->tree;
		return true;
	}
	const pvg_file *fault = pvg_target_fault(target);
	if (fault)
		return pvg_file_check(fault, err);

	size_t count = 0;
	const pvg_file *const *files = pvg_target_files(&count, target);
	if (!pvg_origin_check_git_ids(target, err) || !pvg_files_hash(files, count, err) ||
	    (target->location && !pvg_location_check_unchanged(target, err)))
		return false;
	g_autofree struct pvg_tree_entry *entries = g_new(struct pvg_tree_entry, count);
	for (size_t i = 0; i < count; i++)
		entries[i] = (struct pvg_tree_entry){ files[i]->path, files[i]->size,
						      PVG_LISTED(files[i])->blob->digest };
	if (!pvg_tree_new(&target->tree, target->context, entries, count, err))
		return pvg_locate(err, target->name, 0);
	*out = target->tree;
	return true;
}

const pvg_digest *pvg_target_fingerprint(const pvg_target *target)
{
	if (target->stored)
		return &target->stored->id.fingerprint;
	if (target->has_pinned)
		return &target->pinned;
	return target->tree ? &target->tree->fingerprint : NULL;
}
