/* Scratch directories: building something out of sight, publishing it by one rename, and clearing
 * what killed processes left. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "home.h"

/* Past this many entries, one flush of the file system is cheaper than one for each. */
#define SYNC_EACH_MAX 64

/* Its owner holds a lock on a scratch directory, so one that can be locked is abandoned. */
struct scratch {
	pvg_scratch public;
	char *path, *draft;
	int lock;
	bool synced;
};

bool pvg_scratch_new(pvg_scratch **out, const char *parent, const char *prefix, pvg_error **err)
{
	if (!pvg_make_directory(parent, err))
		return false;
	g_autofree char *start = g_strconcat(parent, "/", prefix, NULL);
	for (;;) {
		g_autofree char *path = pvg_random_name(start);
		if (pvg_create_directory(path, 0700) != 0) {
			if (errno == EEXIST)
				continue;
			return pvg_fail(err, PVG_EIO, "cannot create a directory in %s: %m",
					parent);
		}
		PVG_AUTO_FD lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		const bool locked = lock >= 0 && TEMP_FAILURE_RETRY(flock(lock, LOCK_SH)) == 0;
		if (!locked && errno != ENOENT)
			return pvg_fail(err, PVG_EIO, "cannot lock %s: %m", path);
		if (!g_file_test(path, G_FILE_TEST_IS_DIR))
			continue; /* swept before it was locked */

		struct scratch *scratch = g_new0(struct scratch, 1);
		scratch->public.path = scratch->path = pvg_steal(&path);
		scratch->public.draft = scratch->draft = g_strconcat(scratch->path, "/draft", NULL);
		scratch->lock = lock;
		lock = -1;
		*out = &scratch->public;
		return true;
	}
}

void pvg_scratch_free(pvg_scratch *public)
{
	struct scratch *scratch = (struct scratch *)public;
	if (!scratch)
		return;
	pvg_remove_tree(scratch->path, NULL);
	pvg_close(&scratch->lock);
	g_free(scratch->path);
	g_free(scratch->draft);
	g_free(scratch);
}

size_t pvg_scratch_sweep(const char *parent, const char *prefix)
{
	g_autoptr(GDir) directory = g_dir_open(parent, 0, NULL);
	size_t count = 0;
	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		if (!g_str_has_prefix(name, prefix))
			continue;
		g_autofree char *path = g_build_filename(parent, name, NULL);
		PVG_AUTO_FD lock = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
			count += pvg_remove_tree(path, NULL);
	}
	return count;
}

bool pvg_scratch_stage(pvg_scratch **out, const char *parent, const char *prefix, pvg_error **err)
{
	pvg_scratch_sweep(parent, prefix);
	return pvg_scratch_new(out, parent, prefix, err);
}

/* Gathers the files and directories at and below @root, but stops past SYNC_EACH_MAX. */
static bool gather(GPtrArray *paths, char *root)
{
	FTS *walk = fts_open((char *const[]){ root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return false;
	const FTSENT *entry = NULL;
	bool whole = true;
	while (paths->len <= SYNC_EACH_MAX && (entry = fts_read(walk))) {
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_DP)
			g_ptr_array_add(paths, g_strdup(entry->fts_path));
		else if (entry->fts_errno)
			whole = false;
	}
	if (entry || errno)
		whole = false;
	fts_close(walk);
	return whole;
}

bool pvg_scratch_sync(pvg_scratch *public, pvg_error **err)
{
	struct scratch *scratch = (struct scratch *)public;
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	if (gather(paths, scratch->draft)) {
		for (guint i = 0; i < paths->len; i++)
			if (!pvg_sync_path(paths->pdata[i], err))
				return false;
	} else if (syncfs(scratch->lock) != 0) {
		/* That descriptor is older than the writes, so it is told of any that failed. */
		return pvg_fail(err, PVG_EIO, "cannot write %s to the disk: %m", scratch->draft);
	}
	scratch->synced = true;
	return true;
}

static bool sync_parent(const char *path, pvg_error **err)
{
	g_autofree char *parent = g_path_get_dirname(path);
	return pvg_sync_path(parent, err);
}

bool pvg_scratch_publish(pvg_scratch *public, const char *path, pvg_error **err)
{
	const struct scratch *scratch = (struct scratch *)public;
	if (!scratch->synced && !pvg_scratch_sync(public, err))
		return false;
	if (rename(scratch->draft, path) != 0)
		return pvg_fail(err, errno == EEXIST || errno == ENOTEMPTY ? PVG_EEXISTS : PVG_EIO,
				"cannot create %s: %m", path);
	return sync_parent(path, err);
}

bool pvg_withdraw_tree(const char *path, const char *prefix, pvg_error **err)
{
	g_autofree char *parent = g_path_get_dirname(path);
	g_autofree char *start = g_strconcat(parent, "/", prefix, NULL);
	g_autofree char *doomed = pvg_random_name(start);
	if (rename(path, doomed) != 0) {
		/* overlayfs cannot rename a directory of a lower layer. */
		if (errno == EXDEV || errno == ENOSPC)
			return pvg_remove_tree(path, err);
		return pvg_fail(err, PVG_EIO, "cannot remove %s: %m", path);
	}
	return pvg_sync_path(parent, err) && pvg_remove_tree(doomed, err);
}
