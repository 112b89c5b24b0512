/* Targets outside the store: finding their storage, listing them, and noticing changes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../slot/slot.h"
#include "target.h"

#define MAX_ENTRIES 2000000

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
	if (target->listing->len > MAX_ENTRIES)
		return PVG_WALK_STOP;
	return file->left_out || file->excluded ? PVG_WALK_SKIP : PVG_WALK_ON;
}

static bool walk(const struct pvg_live *live, pvg_visit visit, void *data, pvg_error **err)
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

/* @name without its trailing slashes, split before its last part. */
static char *split_last(char **last, const char *name)
{
	*last = g_path_get_basename(name);
	g_autofree char *bare = g_strdup(name);
	for (size_t end = strlen(bare); end > 1 && bare[end - 1] == '/'; end--)
		bare[end - 1] = '\0';
	return g_path_get_dirname(bare);
}

static bool fail_absent(const char *name, pvg_error **err)
{
	pvg_error_set(err, PVG_EUSAGE, "%s does not exist", name);
	return pvg_named(err, "target_not_found");
}

/* A slot's link is provgate's own way to name a checkout, and no part of the artifact. */
static bool is_slots_directory(const pvg_context *context, const char *directory)
{
	const char *home = pvg_context_home(context, NULL);
	g_autofree char *slots = home ? g_build_filename(home, PVG_HOME_SLOTS, NULL) : NULL;
	struct stat ours, given;
	return slots && stat(slots, &ours) == 0 && stat(directory, &given) == 0 &&
	       ours.st_dev == given.st_dev && ours.st_ino == given.st_ino;
}

static bool open_local(pvg_target *target, pvg_error **err)
{
	struct pvg_live *live = target->live;
	const char *name = target->name;
	struct stat status;
	if (stat(name, &status) != 0)
		return errno == ENOENT || errno == ENOTDIR
			       ? fail_absent(name, err)
			       : pvg_fail(err, PVG_EIO, "cannot open %s: %m", name);

	g_autofree char *last = NULL;
	g_autofree char *parent = split_last(&last, name);
	g_autofree char *bare = g_build_filename(parent, last, NULL);
	target->is_link = g_file_test(bare, G_FILE_TEST_IS_SYMLINK) &&
			  !is_slots_directory(target->context, parent);
	if (S_ISDIR(status.st_mode)) {
		live->parent_url =
			pvg_is_key(last) ? pvg_steal(&parent) : g_build_filename(name, "..", NULL);
		return pvg_storage_open_at(&live->storage, target->context, "fs", name, err);
	}
	if (S_ISREG(status.st_mode) &&
	    (g_str_has_suffix(name, ".tar.gz") || g_str_has_suffix(name, ".tgz")))
		return pvg_storage_open_at(&live->storage, target->context, "tar", name, err);
	target->is_file = true;
	live->only_key = pvg_steal(&last);
	return pvg_storage_open_at(&live->storage, target->context, "fs", parent, err);
}

static bool open_url(pvg_target *target, pvg_error **err)
{
	struct pvg_live *live = target->live;
	const size_t start = pvg_url_scheme_length(target->name) + strlen("://");
	g_autofree char *last = NULL;
	g_autofree char *parent = split_last(&last, target->name + start);
	if (strcmp(parent, ".") != 0)
		live->parent_url = g_strdup_printf("%.*s%s", (int)start, target->name, parent);
	return pvg_storage_open(&live->storage, target->context, target->name, err);
}

/* A URL with nothing below it may name one object. */
static bool list_url_as_file(pvg_target *target, pvg_error **err)
{
	struct pvg_live *live = target->live;
	if (!live->parent_url)
		return fail_absent(target->name, err);
	g_autofree char *parent = pvg_steal(&live->parent_url);
	pvg_storage_free(pvg_steal(&live->storage));
	live->only_key = g_path_get_basename(target->name);
	target->is_file = true;
	if (pvg_storage_open(&live->storage, target->context, parent, err) &&
	    walk(live, add_entry, target, err))
		return true;
	if ((*err)->code != PVG_ENOTFOUND)
		return false;
	pvg_error_free(pvg_steal(err));
	return fail_absent(target->name, err);
}

static void add_evidence(pvg_target *target, const char *path, pvg_storage *storage,
			 const char *key, const struct pvg_entry *entry)
{
	struct pvg_listed *listed =
		pvg_target_add(target, path, watched_blob(target, storage, key, entry));
	describe(listed, entry);
	listed->file.left_out = true;
}

static bool add_given_lock(pvg_target *target, const char *path, pvg_error **err)
{
	struct pvg_live *live = target->live;
	g_autofree char *key = NULL;
	g_autofree char *directory = split_last(&key, path);
	struct pvg_entry entry;
	if (!pvg_storage_open_at(&live->lock_storage, target->context, "fs", directory, err) ||
	    !pvg_storage_stat(&entry, live->lock_storage, key, err))
		return (*err)->code != PVG_EIO && pvg_recode(err, PVG_EUSAGE);
	add_evidence(target, PVG_LOCK_FILE, live->lock_storage, key, &entry);
	return true;
}

/* The signature of a model that is one file lies beside it. */
static bool add_signature_beside(pvg_target *target, pvg_error **err)
{
	struct pvg_live *live = target->live;
	struct pvg_entry entry;
	PVG_AUTO(pvg_error) error = NULL;
	if (g_str_equal(live->only_key, PVG_SIGNATURE_FILE))
		return true;
	if (!pvg_storage_stat(&entry, live->storage, PVG_SIGNATURE_FILE, &error))
		return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
	add_evidence(target, PVG_SIGNATURE_FILE, live->storage, PVG_SIGNATURE_FILE, &entry);
	return true;
}

bool pvg_live_open(pvg_target *target, const struct pvg_target_options *options, pvg_error **err)
{
	struct pvg_live *live = target->live = g_new0(struct pvg_live, 1);
	live->exclude = g_strdupv((char **)options->exclude);
	live->lock_given = options->lock != NULL;
	const bool is_url = pvg_url_scheme_length(target->name) > 0;
	if (!(is_url ? open_url(target, err) : open_local(target, err)) ||
	    !walk(live, add_entry, target, err))
		return false;
	if (target->listing->len > MAX_ENTRIES)
		return pvg_fail(err, PVG_EINVALID,
				"%s has more than %d entries, which is the limit", target->name,
				MAX_ENTRIES);
	if ((is_url && !target->listing->len && !list_url_as_file(target, err)) ||
	    (target->is_file && !add_signature_beside(target, err)) ||
	    (options->lock && !add_given_lock(target, options->lock, err)))
		return false;
	pvg_target_seal(target);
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
					      (const char *const *)target->live->exclude))
		return PVG_WALK_SKIP;
	if (!file || file->size != entry->size || PVG_LISTED(file)->version != entry->version ||
	    file->directory != entry->directory) {
		comparison->changed = g_strdup(entry->key);
		return PVG_WALK_STOP;
	}
	comparison->seen[PVG_LISTED(file)->index] = true;
	return PVG_WALK_ON;
}

bool pvg_live_check_unchanged(const pvg_target *target, pvg_error **err)
{
	g_autofree bool *seen = g_new0(bool, target->listing->len);
	struct comparison comparison = { target, seen, NULL };
	const bool walked = walk(target->live, compare_entry, &comparison, err);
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
