/* Adds adapters to the adapter directory and removes them, each by one rename. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glib.h>
#include <inttypes.h>
#include <provgate/target.h>
#include <sys/stat.h>
#include <unistd.h>

#include "adapter/directory/record.h"
#include "adapter/directory/settings.h"
#include <provgate/formats/lora.h>

#define DELETING ".delete-tmp-"
/* Past this many files, one flush of the file system is cheaper than one for each. */
#define SYNC_EACH_MAX 256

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
	/* The scratch directory is private; the adapter in it gets the mode that the umask gives.
	 */
	staging->path = g_build_filename(staging->scratch->path, "adapter", NULL);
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

/* Sums the regular files below @root, leaving out its dot-named entries unless it gathers @paths:
 * then those are all its files and directories. */
static bool survey(uint64_t *bytes, GPtrArray *paths, char *root, pvg_error **err)
{
	FTS *walk = fts_open((char *[]){ root, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     NULL);
	FTSENT *entry;

	if (!walk)
		return pvg_fail(err, PVG_EIO, "cannot list %s: %m", root);
	while ((entry = fts_read(walk))) {
		if (!paths && entry->fts_level == 1 && entry->fts_name[0] == '.') {
			fts_set(walk, entry, FTS_SKIP);
			continue;
		}
		if (entry->fts_info == FTS_F)
			*bytes += (uint64_t)entry->fts_statp->st_size;
		if (paths && (entry->fts_info == FTS_F || entry->fts_info == FTS_D))
			g_ptr_array_add(paths, g_strdup(entry->fts_path));
	}
	bool done = !errno || pvg_fail(err, PVG_EIO, "cannot list %s: %m", root);
	fts_close(walk);
	return done;
}

/* Making the staged files durable waits for the disk and hashing them for the CPU, so the two run
 * side by side. */
struct finishing {
	pvg_context *context;
	char *path;
	pvg_hash *weights;
	uint64_t bytes;
	pvg_digest fingerprint;
};

static bool flush(struct finishing *finishing, pvg_error **err)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

	if (!survey(&finishing->bytes, paths, finishing->path, err))
		return false;
	if (paths->len > SYNC_EACH_MAX) {
		PVG_AUTO_FD fd = open(finishing->path, O_RDONLY | O_CLOEXEC);

		return (fd >= 0 && !syncfs(fd)) ||
		       pvg_fail(err, PVG_EIO, "cannot flush %s: %m", finishing->path);
	}
	for (size_t i = 0; i < paths->len; i++)
		if (!pvg_sync_path(paths->pdata[i], err))
			return false;
	return true;
}

static bool fingerprint(struct finishing *finishing, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	const pvg_tree *tree;

	if (!pvg_target_open(&target, finishing->context, finishing->path, NULL, err))
		return false;
	const pvg_file *weights = pvg_target_find(target, PVG_ADAPTER_WEIGHTS);
	if (weights && finishing->weights)
		pvg_file_take_hash(weights, finishing->weights);
	if (!pvg_target_tree(&tree, target, err))
		return false;
	finishing->fingerprint = tree->fingerprint;
	return true;
}

static bool finish(void *finishing, size_t index, pvg_error **err)
{
	return (index ? flush : fingerprint)(finishing, err);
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

static bool check_cap(const adapter_dir *dir, uint64_t incoming, pvg_error **err)
{
	uint64_t cap, used = 0;

	if (!server_number(&cap, dir->context, "max_disk_bytes", err) ||
	    !survey(&used, NULL, dir->path, err))
		return false;
	if (used + incoming <= cap)
		return true;
	pvg_error_set(err, PVG_EIO,
		      "adapters take %" PRIu64 " bytes, and %" PRIu64
		      " more would pass the cap of %" PRIu64,
		      used, incoming, cap);
	pvg_error_hint(err, "delete adapters, or raise max_disk_bytes in [server]");
	return pvg_named(err, "adapter_disk_quota_exceeded");
}

static bool move(const char *from, const char *to, pvg_error **err)
{
	return !rename(from, to) || pvg_fail(err, PVG_EIO, "cannot rename %s to %s: %m", from, to);
}

/* The record goes first, so that no crash leaves an adapter without one. rename() cannot replace
 * a file or a directory that holds anything, even one made by a writer that takes no lock. */
static bool install(const adapter_dir *dir, const char *staged, const char *draft, const char *name,
		    pvg_error **err)
{
	g_autofree char *record = adapter_record_path(dir, name);
	g_autofree char *records = g_path_get_dirname(record);
	g_autofree char *path = g_build_filename(dir->path, name, NULL);

	if (!pvg_make_directory(records, err) || !move(draft, record, err) ||
	    !pvg_sync_path(records, err) || !move(staged, path, err)) {
		adapter_record_remove(dir, name, NULL);
		return false;
	}
	return pvg_sync_path(dir->path, err);
}

bool adapter_dir_publish(const adapter_dir *dir, const adapter_staging *staging, const char *name,
			 json_object *origin, pvg_error **err)
{
	g_autofree char *draft = g_build_filename(staging->scratch->path, "record", NULL);
	struct finishing finishing = { dir->context, staging->path, staging->weights };
	PVG_AUTO_FD lock = -1;

	return adapter_name_check(name, err) && pvg_parallel_try(2, 2, finish, &finishing, err) &&
	       adapter_record_draft(draft, name, &finishing.fingerprint, origin, err) &&
	       adapter_dir_lock(&lock, dir, false, err) && adapter_dir_check_free(dir, name, err) &&
	       check_not_live(dir, name, err) && check_cap(dir, finishing.bytes, err) &&
	       install(dir, staging->path, draft, name, err);
}

bool adapter_dir_remove(const adapter_dir *dir, const char *name, pvg_error **err)
{
	g_autofree char *path = g_build_filename(dir->path, name, NULL);
	PVG_AUTO(pvg_scratch) bin = NULL;

	if (!g_file_test(path, G_FILE_TEST_IS_DIR))
		return adapter_record_remove(dir, name, err);
	/* One rename takes the adapter away whole; a crash after it leaves only litter. */
	if (!pvg_scratch_new(&bin, dir->path, DELETING, err))
		return false;
	g_autofree char *doomed = g_build_filename(bin->path, "adapter", NULL);
	return move(path, doomed, err) && pvg_sync_path(dir->path, err) &&
	       adapter_record_remove(dir, name, err) && pvg_remove_tree(doomed, err);
}
