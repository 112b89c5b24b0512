/* Scratch directories, and clearing those whose process has died. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "../internal.h"

/* Its owner holds a lock on a scratch directory, so one that can be locked is abandoned. */
struct scratch {
	pvg_scratch public;
	char *path;
	int lock;
};

bool pvg_scratch_new(pvg_scratch **out, const char *parent, const char *prefix, pvg_error **err)
{
	if (!pvg_make_directory(parent, err))
		return false;
	for (;;) {
		g_autofree char *path = g_strconcat(parent, "/", prefix, "XXXXXX", NULL);
		if (!g_mkdtemp(path))
			return pvg_fail(err, PVG_EIO, "cannot create a directory in %s: %m",
					parent);
		PVG_AUTO_FD lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		const bool locked = lock >= 0 && TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) == 0;
		if (!locked && errno != ENOENT)
			return pvg_fail(err, PVG_EIO, "cannot lock %s: %m", path);
		if (!g_file_test(path, G_FILE_TEST_IS_DIR))
			continue; /* swept before it was locked */

		struct scratch *scratch = g_new(struct scratch, 1);
		scratch->public.path = scratch->path = pvg_steal(&path);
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
