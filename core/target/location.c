/* Listing a target that lies outside the store, and noticing that it has changed since. */
#include <string.h>

#include "location.h"

static struct pvg_blob *watched_blob(pvg_target *target, pvg_storage *storage, const char *key,
				     const struct pvg_entry *entry)
{
	if (entry->directory || entry->problem)
		return NULL;
	struct pvg_blob *blob = pvg_blob_new(target->pool, storage, key, entry);
	blob->watched = true;
	blob->snapshot = target->snapshot;
	return blob;
}

static void describe(struct pvg_listed *listed, const struct pvg_entry *entry)
{
	listed->version = entry->version;
	listed->file.size = entry->size;
	listed->file.directory = entry->directory;
	listed->file.link = entry->link;
	listed->file.problem = entry->problem;
}

static bool is_replaced_lock(const pvg_target *target, const char *key)
{
	return target->location->lock_given && strcmp(key, PVG_LOCK_FILE) == 0;
}

static enum pvg_walk add_entry(void *data, const struct pvg_entry *entry)
{
	pvg_target *target = data;
	const struct pvg_location *location = target->location;
	if (is_replaced_lock(target, entry->key))
		return PVG_WALK_SKIP;
	g_autofree char *normal = NULL;
	const char *bad_name = pvg_path_normalize(&normal, entry->key);
	if (!pvg_is_key(entry->key))
		bad_name = "has an empty, `.` or `..` part in its name";

	struct pvg_listed *listed = pvg_target_add(
		target, entry->key, watched_blob(target, location->storage, entry->key, entry));
	pvg_file *file = &listed->file;
	describe(listed, entry);
	if (normal)
		file->path = g_string_chunk_insert(target->texts, normal);
	if (bad_name)
		file->problem = bad_name;
	if (!target->is_file) {
		const char *const *globs = (const char *const *)location->exclude;
		file->left_out = pvg_tree_leaves_out(file->path);
		file->excluded = pvg_path_excluded(file->path, globs) ||
				 (normal && pvg_path_excluded(entry->key, globs));
	}
	pvg_origin_note(target, listed, entry->digest);
	if (target->listing->len > PVG_MAX_ENTRIES)
		return PVG_WALK_STOP;
	return file->left_out || file->excluded ? PVG_WALK_SKIP : PVG_WALK_ON;
}

bool pvg_location_walk(const struct pvg_location *location, pvg_visit visit, void *data,
		       pvg_error **err)
{
	if (!location->only_key)
		return pvg_storage_list(location->storage, "", "", visit, data, err);
	struct pvg_entry entry;
	if (!pvg_storage_stat(&entry, location->storage, location->only_key, err))
		return false;
	entry.key = location->only_key;
	visit(data, &entry);
	return true;
}

static void add_evidence(pvg_target *target, const char *path, pvg_storage *storage,
			 const char *key, const struct pvg_entry *entry)
{
	struct pvg_listed *listed =
		pvg_target_add(target, path, watched_blob(target, storage, key, entry));
	describe(listed, entry);
	listed->file.left_out = true;
	pvg_origin_note(target, listed, entry->digest);
}

static bool add_given_lock(pvg_target *target, const char *path, pvg_error **err)
{
	struct pvg_location *location = target->location;
	g_autofree char *key = g_path_get_basename(path);
	g_autofree char *directory = pvg_path_parent(path);
	struct pvg_entry entry;
	if (!pvg_storage_open_directory(&location->lock_storage, target->context, directory, err) ||
	    !pvg_storage_stat(&entry, location->lock_storage, key, err))
		return (*err)->code != PVG_EIO && pvg_recode(err, PVG_EUSAGE);
	add_evidence(target, PVG_LOCK_FILE, location->lock_storage, key, &entry);
	return true;
}

/* The evidence for a model that is one file, such as its signature, lies beside it. */
static bool add_evidence_beside(pvg_target *target, pvg_error **err)
{
	struct pvg_location *location = target->location;
	g_autoptr(GPtrArray) names = pvg_context_evidence_names(target->context, err);
	for (guint i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];
		PVG_AUTO(pvg_error) error = NULL;
		struct pvg_entry entry;
		if (g_str_equal(location->only_key, name))
			continue;
		if (pvg_storage_stat(&entry, location->storage, name, &error))
			add_evidence(target, name, location->storage, name, &entry);
		else if (error->code != PVG_ENOTFOUND)
			return pvg_forward(err, &error);
	}
	return names != NULL;
}

bool pvg_location_open(pvg_target *target, const struct pvg_target_options *options,
		       pvg_error **err)
{
	struct pvg_location *location = target->location = g_new0(struct pvg_location, 1);
	location->exclude = g_strdupv((char **)options->exclude);
	location->lock_given = options->lock != NULL;
	if (!pvg_location_open_source(target, err) ||
	    !pvg_location_walk(location, add_entry, target, err))
		return false;
	if (target->listing->len > PVG_MAX_ENTRIES)
		return pvg_fail(err, PVG_EINVALID,
				"%s has more than %d entries, which is the limit", target->name,
				PVG_MAX_ENTRIES);
	if (location->is_prefix && !target->listing->len &&
	    !(pvg_location_reopen_as_file(target, err) &&
	      pvg_location_walk(location, add_entry, target, err)))
		return false;
	if ((target->is_file && !add_evidence_beside(target, err)) ||
	    (options->lock && !add_given_lock(target, options->lock, err)))
		return false;
	pvg_target_index(target);
	/* The caller's lock says what the files should be, over a directory's own records. */
	if (options->lock && !pvg_json_string(target->origin, "url"))
		json_object_put(pvg_steal(&target->origin));
	return true;
}

bool pvg_location_sibling(struct pvg_listed **out, pvg_target *target, const char *key,
			  pvg_error **err)
{
	struct pvg_location *location = target->location;
	struct pvg_entry entry;
	if ((!location->parent &&
	     !pvg_storage_open(&location->parent, target->context, location->parent_url, err)) ||
	    !pvg_storage_stat(&entry, location->parent, key, err))
		return false;
	g_autofree char *normal = NULL;
	pvg_path_normalize(&normal, key);
	*out = pvg_target_add_sibling(target, normal ? normal : key,
				      watched_blob(target, location->parent, key, &entry));
	describe(*out, &entry);
	return true;
}

void pvg_location_free(struct pvg_location *location)
{
	if (!location)
		return;
	pvg_storage_free(location->storage);
	pvg_storage_free(location->lock_storage);
	pvg_storage_free(location->parent);
	g_strfreev(location->exclude);
	g_free(location->archive);
	g_free(location->only_key);
	g_free(location->parent_url);
	g_free(location);
}

struct comparison {
	const pvg_target *target;
	bool *seen; /* by index in the listing */
	char *changed;
};

static enum pvg_walk compare_entry(void *data, const struct pvg_entry *entry)
{
	struct comparison *comparison = data;
	const pvg_target *target = comparison->target;
	const pvg_file *file = pvg_target_find(target, entry->key);
	if (file ? file->left_out
		 : pvg_tree_leaves_out(entry->key) ||
			    pvg_path_excluded(entry->key,
					      (const char *const *)target->location->exclude))
		return PVG_WALK_SKIP;
	if (!file || file->size != entry->size || PVG_LISTED(file)->version != entry->version ||
	    file->directory != entry->directory) {
		comparison->changed = g_strdup(entry->key);
		return PVG_WALK_STOP;
	}
	comparison->seen[PVG_LISTED(file)->index] = true;
	return PVG_WALK_ON;
}

bool pvg_location_check_unchanged(const pvg_target *target, pvg_error **err)
{
	g_autofree bool *seen = g_new0(bool, target->listing->len);
	struct comparison comparison = { target, seen, NULL };
	const bool walked = pvg_location_walk(target->location, compare_entry, &comparison, err);
	g_autofree char *changed = comparison.changed;
	for (guint i = 0; walked && !changed && i < target->files->len; i++) {
		const struct pvg_listed *listed = target->files->pdata[i];
		if (!seen[listed->index])
			changed = g_strdup(listed->file.path);
	}
	if (walked && changed) {
		pvg_fail_changed(err);
		return pvg_locate(err, changed, 0);
	}
	return walked;
}
