/* Adds adapters to the adapter directory and removes them, each by one rename. */
#include <errno.h>
#include <fts.h>
#include <glib.h>
#include <inttypes.h>
#include <provgate/gate.h>
#include <provgate/store.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "adapter/directory/record.h"
#include "adapter/directory/settings.h"
#include <provgate/formats/lora.h>

#define DELETING ".delete-tmp-"

void adapter_dir_sweep(const adapter_dir *dir)
{
	static const char *const prefixes[] = { ".upload-tmp-", ".merge-tmp-", ".hf-peft-import-",
						DELETING };

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		pvg_scratch_sweep(dir->path, prefixes[i]);
}

bool adapter_dir_stage(adapter_staging **out, const adapter_dir *dir, const char *prefix,
		       pvg_error **err)
{
	PVG_AUTO(adapter_staging) staging = g_new0(adapter_staging, 1);

	adapter_dir_sweep(dir);
	if (!pvg_scratch_new(&staging->scratch, dir->path, prefix, err))
		return false;
	staging->path = g_strdup(staging->scratch->draft);
	if (!pvg_make_directory(staging->path, err))
		return false;
	*out = pvg_steal(&staging);
	return true;
}

void adapter_staging_free(adapter_staging *staging)
{
	if (!staging)
		return;
	pvg_scratch_free(staging->scratch);
	pvg_hash_free(staging->weights);
	g_free(staging->path);
	g_free(staging);
}

enum counted {
	ALL_FILES,
	UNHIDDEN_FILES, /* not those below entries of the root whose names start with a dot */
	UNSHARED_FILES, /* not those with other links, which are counted elsewhere */
};

static bool add_up(uint64_t *bytes, char *root, enum counted counted, pvg_error **err)
{
	FTS *walk = fts_open((char *[]){ root, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     NULL);
	FTSENT *entry;

	if (!walk)
		return pvg_fail(err, PVG_EIO, "cannot list %s: %m", root);
	while ((entry = fts_read(walk))) {
		if (counted == UNHIDDEN_FILES && entry->fts_level == 1 &&
		    entry->fts_name[0] == '.') {
			fts_set(walk, entry, FTS_SKIP);
			continue;
		}
		if (entry->fts_info == FTS_F &&
		    (counted != UNSHARED_FILES || entry->fts_statp->st_nlink == 1))
			*bytes += (uint64_t)entry->fts_statp->st_size;
	}
	bool done = !errno || pvg_fail(err, PVG_EIO, "cannot list %s: %m", root);
	fts_close(walk);
	return done;
}

/* Making the staged files durable waits for the disk and hashing them for the CPU, so the two run
 * side by side. */
struct finishing {
	pvg_context *context;
	const adapter_staging *staging;
	uint64_t bytes;
	pvg_digest fingerprint;
};

static bool fingerprint(struct finishing *self, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	const pvg_tree *tree;

	if (!pvg_target_open(&target, self->context, self->staging->path, NULL, err))
		return false;
	const pvg_file *weights = pvg_target_find(target, PVG_ADAPTER_WEIGHTS);
	if (weights && self->staging->weights)
		pvg_file_take_hash(weights, self->staging->weights);
	if (!pvg_target_tree(&tree, target, err))
		return false;
	self->fingerprint = tree->fingerprint;
	return true;
}

static bool finish(void *data, size_t index, pvg_error **err)
{
	struct finishing *self = data;

	if (index == 0)
		return fingerprint(self, err);
	return add_up(&self->bytes, self->staging->path, ALL_FILES, err) &&
	       pvg_scratch_sync(self->staging->scratch, err);
}

static bool check_not_live(const adapter_dir *dir, const char *name, pvg_error **err)
{
	g_autofree char *live = NULL;

	if (!adapter_dir_live(&live, dir, err))
		return false;
	if (g_strcmp0(live, name))
		return true;
	pvg_error_set(err, PVG_EEXISTS, "an adapter named \"%s\" is still loaded", name);
	pvg_error_hint(err, "unload it first, or choose another name");
	return pvg_named(err, "adapter_loaded");
}

/* What loading adapters has left in the home. Adding that up takes time in a large store, so it is
 * left at 0 while all that the home's file system holds would fit in @room. */
static bool add_up_copies(uint64_t *bytes, pvg_context *context, uint64_t room, pvg_error **err)
{
	static const struct {
		const char *name;
		enum counted counted;
	} places[] = {
		{ "store/objects", ALL_FILES },
		{ "mirror/objects", ALL_FILES },
		{ PVG_HOME_CHECKOUTS, UNSHARED_FILES },
	};
	const char *home = pvg_context_home(context, NULL);
	struct statvfs disk;

	if (!home || (statvfs(home, &disk) == 0 && disk.f_blocks &&
		      (uint64_t)(disk.f_blocks - disk.f_bfree) * disk.f_frsize <= room))
		return true;
	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		g_autofree char *path = g_build_filename(home, places[i].name, NULL);
		if (g_file_test(path, G_FILE_TEST_IS_DIR) &&
		    !add_up(bytes, path, places[i].counted, err))
			return false;
	}
	return true;
}

static bool check_cap(const adapter_dir *dir, uint64_t incoming, pvg_error **err)
{
	uint64_t cap, used = 0, copies = 0;

	if (!server_number(&cap, dir->context, "max_disk_bytes", err) ||
	    !add_up(&used, dir->path, UNHIDDEN_FILES, err) ||
	    !add_up_copies(&copies, dir->context, cap - MIN(cap, used + incoming), err))
		return false;
	if (used + copies + incoming <= cap)
		return true;
	pvg_error_set(err, PVG_EIO,
		      "adapters take %" PRIu64 " bytes and the store's copies %" PRIu64
		      ", and %" PRIu64 " more would pass the cap of %" PRIu64,
		      used, copies, incoming, cap);
	pvg_error_hint(
		err,
		"delete adapters, run `provgate store prune`, or raise max_disk_bytes in [server]");
	return pvg_named(err, "adapter_disk_quota_exceeded");
}

/* The bytes that @tree would add to the home. One whose files are all there adds next to none. */
static uint64_t new_bytes(const pvg_tree *tree, pvg_store *store, bool served)
{
	pvg_storage *local = pvg_store_mirror(store) ?: pvg_store_storage(store);
	uint64_t objects = 0, checkout = 0;

	for (size_t i = 0; i < tree->count; i++) {
		g_autofree char *key = pvg_object_key("objects", &tree->entries[i].digest);
		struct pvg_entry entry;
		if (!pvg_storage_stat(&entry, local, key, NULL))
			objects += tree->entries[i].size;
		if (served && tree->entries[i].size < PVG_COPY_BELOW)
			checkout += tree->entries[i].size;
	}
	return objects ? objects + checkout : 0;
}

bool adapter_dir_check_room(const adapter_dir *dir, const char *path, const char *slot,
			    pvg_error **err)
{
	g_autofree char *root = g_strdup(path);
	pvg_store *store = pvg_context_store(dir->context, err);
	uint64_t size = 0;

	if (!store || !add_up(&size, root, ALL_FILES, err))
		return false;
	/* A store that lies elsewhere leaves nothing here until a slot serves it. */
	if (!slot && pvg_store_mirror(store))
		return true;
	/* Only near the cap is it worth hashing the files, to learn which of them are new. */
	if (check_cap(dir, 2 * size, NULL))
		return true;

	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_target) target = NULL;
	const pvg_tree *tree;
	if (!(slot ? pvg_policy_load_for_slot(&policy, dir->context, slot, err)
		   : pvg_policy_load(&policy, dir->context, NULL, err)))
		return false;
	const struct pvg_target_options options = { sizeof options, pvg_policy_exclude(policy) };
	/* What makes no tree is for the gate to refuse. */
	if (!pvg_target_open(&target, dir->context, path, &options, NULL) ||
	    !pvg_target_tree(&tree, target, NULL))
		return true;
	const uint64_t incoming = new_bytes(tree, store, slot != NULL);
	return !incoming || check_cap(dir, incoming, err);
}

static bool move(const char *from, const char *to, pvg_error **err)
{
	return !rename(from, to) || pvg_fail(err, PVG_EIO, "cannot rename %s to %s: %m", from, to);
}

/* The record goes first, so that no crash leaves an adapter without one. rename() cannot replace
 * a file or a directory that holds anything, even one made by a writer that takes no lock. */
static bool install(const adapter_dir *dir, pvg_scratch *staged, const char *draft,
		    const char *name, pvg_error **err)
{
	g_autofree char *record = adapter_record_path(dir, name);
	g_autofree char *records = g_path_get_dirname(record);
	g_autofree char *path = g_build_filename(dir->path, name, NULL);

	if (!pvg_make_directory(records, err) || !move(draft, record, err) ||
	    !pvg_sync_path(records, err) || !pvg_scratch_publish(staged, path, err)) {
		/* A disk that fails after the rename leaves the adapter in place. */
		if (g_file_test(staged->draft, G_FILE_TEST_EXISTS))
			adapter_record_remove(dir, name, NULL);
		return false;
	}
	return true;
}

bool adapter_dir_publish(const adapter_dir *dir, const adapter_staging *staging, const char *name,
			 json_object *origin, pvg_error **err)
{
	g_autofree char *draft = g_build_filename(staging->scratch->path, "record", NULL);
	struct finishing finished = { dir->context, staging };
	PVG_AUTO_FD lock = -1;

	return adapter_name_check(name, err) && pvg_parallel_try(2, 2, finish, &finished, err) &&
	       adapter_record_draft(draft, name, &finished.fingerprint, origin, err) &&
	       adapter_dir_lock(&lock, dir, false, err) && adapter_dir_check_free(dir, name, err) &&
	       check_not_live(dir, name, err) && check_cap(dir, finished.bytes, err) &&
	       install(dir, staging->scratch, draft, name, err);
}

bool adapter_dir_remove(const adapter_dir *dir, const char *name, pvg_error **err)
{
	g_autofree char *path = g_build_filename(dir->path, name, NULL);

	if (g_file_test(path, G_FILE_TEST_IS_DIR) && !pvg_withdraw_tree(path, DELETING, err))
		return false;
	return adapter_record_remove(dir, name, err);
}
