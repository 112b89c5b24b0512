/* Mending checkouts where they are, one file at a time. The directory itself is never replaced: a
 * server may be reading it, and neither overlayfs nor NFS can exchange two directories. */
#include <errno.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "checkout.h"

/* Mending makes directories writable for a moment, so menders take turns. */
static bool lock_mending(int *fd, const char *parent, pvg_error **err)
{
	g_autofree char *path = g_build_filename(parent, ".mend.lock", NULL);
	return pvg_lock(fd, path, false, err);
}

static bool unprotect(const char *directory, pvg_error **err)
{
	struct stat status;
	if (stat(directory, &status) != 0 || chmod(directory, status.st_mode | S_IRWXU) != 0)
		return pvg_fail(err, PVG_EIO, "cannot mend %s: %m", directory);
	return true;
}

/* Leaves the directory of @path writable. */
static bool replace(const struct pvg_layout *layout, const struct pvg_served *file,
		    const char *path, pvg_error **err)
{
	g_autofree char *directory = g_path_get_dirname(path);
	PVG_AUTO(pvg_scratch) scratch = NULL;
	return pvg_scratch_new(&scratch, layout->parent, PVG_CHECKOUT_SCRATCH, err) &&
	       pvg_served_create(layout, file, scratch->draft, err) && unprotect(directory, err) &&
	       pvg_scratch_publish(scratch, path, err);
}

struct inspection {
	const struct pvg_layout *layout;
	GHashTable *files, *directories; /* by path */
	GHashTable *sound;		 /* those of the layout's files that need no mending */
	GPtrArray *strays;		 /* paths */
	bool writable;			 /* some directory is */

	pvg_storage *storage;
	struct pvg_pool *pool; /* a blob for each file that must be hashed */
};

static bool is_the_object(const struct pvg_layout *layout, const struct pvg_served *file,
			  const struct stat *status)
{
	g_autofree char *source = pvg_served_source(layout, file);
	struct stat object;
	return stat(source, &object) == 0 && object.st_dev == status->st_dev &&
	       object.st_ino == status->st_ino;
}

static void inspect_file(const struct inspection *self, const struct pvg_served *file,
			 const struct stat *status)
{
	const bool may_share = file->size >= PVG_COPY_BELOW || self->layout->no_room;
	if ((uint64_t)status->st_size != file->size || (status->st_nlink > 1 && !may_share))
		return;
	if (may_share && file->blob && is_the_object(self->layout, file, status)) {
		g_hash_table_add(self->sound, (void *)file);
		return;
	}
	struct pvg_blob *blob = pvg_blob_new(self->pool, self->storage, file->path,
					     &(struct pvg_entry){ .size = file->size });
	pvg_blob_expect(blob, &file->digest);
	if (file->blob && file->blob->hints) {
		PVG_AUTO(json_object) hints = pvg_hints_to_json(file->blob->hints);
		blob->offered = pvg_hints_from_json(hints);
	}
}

static void inspect_entry(struct inspection *self, FTS *walk, FTSENT *entry)
{
	const char *path = entry->fts_level ? entry->fts_path + strlen(self->layout->root) + 1 : "";
	const struct pvg_served *file = g_hash_table_lookup(self->files, path);
	if (entry->fts_info == FTS_F && file) {
		inspect_file(self, file, entry->fts_statp);
	} else if (entry->fts_info == FTS_D && g_hash_table_contains(self->directories, path)) {
		self->writable |= (entry->fts_statp->st_mode & 0222) != 0;
	} else if (entry->fts_info != FTS_DP && entry->fts_level) {
		g_ptr_array_add(self->strays, g_strdup(entry->fts_path));
		fts_set(walk, entry, FTS_SKIP);
	}
}

static bool inspect(struct inspection *self, pvg_error **err)
{
	const struct pvg_layout *layout = self->layout;
	FTS *walk =
		fts_open((char *const[]){ layout->root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return pvg_fail(err, PVG_EIO, "cannot list %s: %m", layout->root);
	for (FTSENT *entry; (entry = fts_read(walk));)
		inspect_entry(self, walk, entry);
	fts_close(walk);

	const GPtrArray *blobs = self->pool->blobs;
	pvg_blobs_hash(layout->store->context, (struct pvg_blob *const *)blobs->pdata, blobs->len);
	for (guint i = 0; i < blobs->len; i++) {
		const struct pvg_blob *blob = blobs->pdata[i];
		struct pvg_served *file = g_hash_table_lookup(self->files, blob->key);
		if (blob->hashed && pvg_digest_equal(&blob->digest, &file->digest))
			g_hash_table_add(self->sound, file);
	}
	return true;
}

/* @index runs to the number of directories; 0 is the checkout itself. */
static char *directory_at(const struct pvg_layout *layout, size_t index)
{
	return g_build_filename(layout->root, index ? layout->directories->pdata[index - 1] : NULL,
				NULL);
}

static bool mend_directories(const struct inspection *found, pvg_error **err)
{
	const struct pvg_layout *layout = found->layout;
	for (guint i = 0; i < found->strays->len; i++) {
		g_autofree char *directory = g_path_get_dirname(found->strays->pdata[i]);
		if (!unprotect(directory, err) || !pvg_remove_tree(found->strays->pdata[i], err))
			return false;
	}
	for (size_t i = 0; i <= layout->directories->len; i++) {
		g_autofree char *path = directory_at(layout, i);
		if (!pvg_make_directory(path, err) || !unprotect(path, err))
			return false;
	}
	return true;
}

/* All the new files are made and synced in one go, then each takes its place. */
static bool mend_files(const struct inspection *found, pvg_error **err)
{
	const struct pvg_layout *layout = found->layout;
	g_autoptr(GPtrArray) wrong = g_ptr_array_new();
	for (guint i = 0; i < layout->files->len; i++) {
		struct pvg_served *file = &g_array_index(layout->files, struct pvg_served, i);
		if (!g_hash_table_contains(found->sound, file))
			g_ptr_array_add(wrong, file);
	}
	if (!wrong->len)
		return true;
	PVG_AUTO(pvg_scratch) scratch = NULL;
	if (!pvg_scratch_new(&scratch, layout->parent, PVG_CHECKOUT_SCRATCH, err) ||
	    !pvg_make_directory(scratch->draft, err))
		return false;
	for (guint i = 0; i < wrong->len; i++) {
		g_autofree char *fresh = g_strdup_printf("%s/%u", scratch->draft, i);
		if (!pvg_served_create(layout, wrong->pdata[i], fresh, err))
			return false;
	}
	if (!pvg_scratch_sync(scratch, err))
		return false;
	for (guint i = 0; i < wrong->len; i++) {
		const struct pvg_served *file = wrong->pdata[i];
		g_autofree char *fresh = g_strdup_printf("%s/%u", scratch->draft, i);
		g_autofree char *path = g_build_filename(layout->root, file->path, NULL);
		if (rename(fresh, path) != 0)
			return pvg_fail(err, PVG_EIO, "cannot replace %s: %m", path);
	}
	return true;
}

static bool mend(const struct inspection *found, pvg_error **err)
{
	const struct pvg_layout *layout = found->layout;
	PVG_AUTO_FD lock = -1;
	if (!lock_mending(&lock, layout->parent, err))
		return false;
	bool mended = mend_directories(found, err) && mend_files(found, err);
	for (size_t i = 0; i <= layout->directories->len; i++) {
		g_autofree char *path = directory_at(layout, i);
		if (!pvg_checkout_protect(layout->parent, path, err) || !pvg_sync_path(path, err))
			mended = false;
	}
	return mended;
}

bool pvg_checkout_mend(const struct pvg_layout *layout, pvg_error **err)
{
	pvg_context *context = layout->store->context;
	g_autoptr(GHashTable) files = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) directories = g_hash_table_new(g_str_hash, g_str_equal);
	for (guint i = 0; i < layout->files->len; i++) {
		struct pvg_served *file = &g_array_index(layout->files, struct pvg_served, i);
		g_hash_table_insert(files, (void *)file->path, file);
	}
	g_hash_table_add(directories, (void *)"");
	for (guint i = 0; i < layout->directories->len; i++)
		g_hash_table_add(directories, layout->directories->pdata[i]);

	PVG_AUTO(pvg_storage) storage = NULL;
	if (!pvg_storage_open(&storage, context, layout->root, err))
		return false;
	g_autoptr(GHashTable) sound = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) strays = g_ptr_array_new_with_free_func(g_free);
	PVG_AUTO(pvg_pool) pool = pvg_pool_new(context, false);
	struct inspection found = { layout,	 files,	 directories,
				    sound,	 strays, .storage = storage,
				    .pool = pool };
	if (!inspect(&found, err))
		return false;
	if (g_hash_table_size(sound) == layout->files->len && !strays->len && !found.writable)
		return true;
	return mend(&found, err);
}

static const struct pvg_repair *find_repair(const GArray *repairs, const struct stat *status)
{
	for (guint i = 0; i < repairs->len; i++) {
		const struct pvg_repair *repair = &g_array_index(repairs, struct pvg_repair, i);
		if (repair->device == status->st_dev && repair->inode == status->st_ino)
			return repair;
	}
	return NULL;
}

static bool relink(const struct pvg_layout *layout, const struct pvg_repair *repair,
		   const char *path, pvg_error **err)
{
	g_autofree char *key = pvg_object_key("objects", &repair->digest);
	g_autofree char *directory = g_path_get_dirname(path);
	const struct pvg_blob object = { .key = key };
	const struct pvg_served file = { path, repair->digest, repair->size, &object, NULL };
	return replace(layout, &file, path, err) &&
	       pvg_checkout_protect(layout->parent, directory, err);
}

/* Scratch directories, and checkouts of damage that was overridden, are left as they are. */
static bool is_sound_checkout(const char *name)
{
	const size_t digits = strspn(name, "0123456789abcdef");
	return digits == 2 * sizeof(pvg_digest) && name[digits] != '-';
}

bool pvg_checkouts_relink(pvg_store *store, const GArray *repairs, pvg_error **err)
{
	g_autofree char *parent =
		g_build_filename(pvg_context_home(store->context, NULL), PVG_HOME_CHECKOUTS, NULL);
	const struct pvg_layout layout = { .store = store, .parent = parent };
	PVG_AUTO_FD lock = -1;
	if (!repairs->len || !g_file_test(parent, G_FILE_TEST_IS_DIR))
		return true;
	if (!lock_mending(&lock, parent, err))
		return false;
	FTS *walk = fts_open((char *const[]){ parent, NULL },
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	if (!walk)
		return pvg_fail(err, PVG_EIO, "cannot list %s: %m", parent);
	bool mended = true;
	for (FTSENT *entry; mended && (entry = fts_read(walk));) {
		if (entry->fts_level == 1 && !is_sound_checkout(entry->fts_name)) {
			fts_set(walk, entry, FTS_SKIP);
		} else if (entry->fts_info == FTS_F) {
			const struct pvg_repair *repair = find_repair(repairs, entry->fts_statp);
			mended = !repair || relink(&layout, repair, entry->fts_path, err);
		}
	}
	fts_close(walk);
	return mended;
}
