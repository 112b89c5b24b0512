/* Listing a target that lies outside the store. */
#include <string.h>

#include "live.h"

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
	return target->live->lock_given && strcmp(key, PVG_LOCK_FILE) == 0;
}

static enum pvg_walk add_entry(void *data, const struct pvg_entry *entry)
{
	pvg_target *target = data;
	const struct pvg_live *live = target->live;
	if (is_replaced_lock(target, entry->key))
		return PVG_WALK_SKIP;
	g_autofree char *normal = NULL;
	const char *bad_name = pvg_path_normalize(&normal, entry->key);
	if (!pvg_is_key(entry->key))
		bad_name = "has an empty, `.` or `..` part in its name";

	struct pvg_listed *listed = pvg_target_add(
		target, entry->key, watched_blob(target, live->storage, entry->key, entry));
	pvg_file *file = &listed->file;
	describe(listed, entry);
	if (normal)
		file->path = g_string_chunk_insert(target->texts, normal);
	if (bad_name)
		file->problem = bad_name;
	if (!target->is_file) {
		const char *const *globs = (const char *const *)live->exclude;
		file->left_out = pvg_tree_leaves_out(file->path);
		file->excluded = pvg_path_excluded(file->path, globs) ||
				 (normal && pvg_path_excluded(entry->key, globs));
	}
	pvg_origin_note(target, listed, entry->digest);
	if (target->listing->len > PVG_MAX_ENTRIES)
		return PVG_WALK_STOP;
	return file->left_out || file->excluded ? PVG_WALK_SKIP : PVG_WALK_ON;
}

bool pvg_live_walk(const struct pvg_live *live, pvg_visit visit, void *data, pvg_error **err)
{
	if (!live->only_key)
		return pvg_storage_list(live->storage, "", "", visit, data, err);
	struct pvg_entry entry;
	if (!pvg_storage_stat(&entry, live->storage, live->only_key, err))
		return false;
	entry.key = live->only_key;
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
	struct pvg_live *live = target->live;
	g_autofree char *key = g_path_get_basename(path);
	g_autofree char *directory = pvg_path_parent(path);
	struct pvg_entry entry;
	if (!pvg_storage_open_at(&live->lock_storage, target->context, "fs", directory, err) ||
	    !pvg_storage_stat(&entry, live->lock_storage, key, err))
		return (*err)->code != PVG_EIO && pvg_recode(err, PVG_EUSAGE);
	add_evidence(target, PVG_LOCK_FILE, live->lock_storage, key, &entry);
	return true;
}

/* The evidence for a model that is one file, such as its signature, lies beside it. */
static bool add_evidence_beside(pvg_target *target, pvg_error **err)
{
	struct pvg_live *live = target->live;
	g_autoptr(GPtrArray) names = pvg_context_evidence_names(target->context, err);
	for (guint i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];
		PVG_AUTO(pvg_error) error = NULL;
		struct pvg_entry entry;
		if (g_str_equal(live->only_key, name))
			continue;
		if (pvg_storage_stat(&entry, live->storage, name, &error))
			add_evidence(target, name, live->storage, name, &entry);
		else if (error->code != PVG_ENOTFOUND)
			return pvg_forward(err, &error);
	}
	return names != NULL;
}

bool pvg_live_open(pvg_target *target, const struct pvg_target_options *options, pvg_error **err)
{
	struct pvg_live *live = target->live = g_new0(struct pvg_live, 1);
	live->exclude = g_strdupv((char **)options->exclude);
	live->lock_given = options->lock != NULL;
	if (!pvg_live_open_source(target, err) || !pvg_live_walk(live, add_entry, target, err))
		return false;
	if (target->listing->len > PVG_MAX_ENTRIES)
		return pvg_fail(err, PVG_EINVALID,
				"%s has more than %d entries, which is the limit", target->name,
				PVG_MAX_ENTRIES);
	if (live->is_prefix && !target->listing->len &&
	    !(pvg_live_reopen_as_file(target, err) && pvg_live_walk(live, add_entry, target, err)))
		return false;
	if ((target->is_file && !add_evidence_beside(target, err)) ||
	    (options->lock && !add_given_lock(target, options->lock, err)))
		return false;
	pvg_target_seal(target);
	/* The caller's lock says what the files should be, over a directory's own records. */
	if (options->lock && !pvg_json_string(target->origin, "url"))
		json_object_put(pvg_steal(&target->origin));
	return true;
}

bool pvg_live_sibling(struct pvg_listed **out, pvg_target *target, const char *key, pvg_error **err)
{
	struct pvg_live *live = target->live;
	struct pvg_entry entry;
	if ((!live->parent &&
	     !pvg_storage_open(&live->parent, target->context, live->parent_url, err)) ||
	    !pvg_storage_stat(&entry, live->parent, key, err))
		return false;
	g_autofree char *normal = NULL;
	pvg_path_normalize(&normal, key);
	*out = pvg_target_add_sibling(target, normal ? normal : key,
				      watched_blob(target, live->parent, key, &entry));
	describe(*out, &entry);
	return true;
}

void pvg_live_free(struct pvg_live *live)
{
	if (!live)
		return;
	pvg_storage_free(live->storage);
	pvg_storage_free(live->lock_storage);
	pvg_storage_free(live->parent);
	g_strfreev(live->exclude);
	g_free(live->only_key);
	g_free(live->parent_url);
	g_free(live);
}
