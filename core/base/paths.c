/* Publishing, locking and removing local files and directories. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../internal.h"

bool pvg_write_file(const char *path, const void *bytes, size_t length, pvg_error **err)
{
	/* Trees leave `._*` out, so what a killed writer leaves changes no fingerprint. */
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *temporary = g_strconcat(directory, "/._provgate-XXXXXX", NULL);
	PVG_AUTO_FD fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, 0666);
	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot write %s: %m", path);
	if (!pvg_write_all(fd, bytes, length, err) || fsync(fd) != 0 ||
	    rename(temporary, path) != 0) {
		pvg_error_set(err, PVG_EIO, "cannot write: %m");
		unlink(temporary);
		return pvg_locate(err, path, 0);
	}
	return pvg_sync_path(directory, err);
}

bool pvg_output_is_stream(const char *path)
{
	/* /dev/stdout is a link, which may well lead to a regular file. */
	return g_file_test(path, G_FILE_TEST_EXISTS) &&
	       (!g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
		(g_str_has_prefix(path, "/dev/") && g_file_test(path, G_FILE_TEST_IS_SYMLINK)));
}

bool pvg_write_output(const char *path, const void *bytes, size_t length, pvg_error **err)
{
	if (!pvg_output_is_stream(path))
		return pvg_write_file(path, bytes, length, err);
	PVG_AUTO_FD fd = open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot write %s: %m", path);
	return pvg_write_all(fd, bytes, length, err) || pvg_locate(err, path, 0);
}

bool pvg_sync_path(const char *path, pvg_error **err)
{
	PVG_AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fsync(fd) != 0)
		return pvg_fail(err, PVG_EIO, "cannot write %s to the disk: %m", path);
	return true;
}

bool pvg_make_directory(const char *path, pvg_error **err)
{
	if (g_mkdir_with_parents(path, 0777) != 0)
		return pvg_fail(err, PVG_EIO, "cannot create the directory %s: %m", path);
	return true;
}

bool pvg_remove_tree(const char *path, pvg_error **err)
{
	g_autofree char *root = g_strdup(path);
	FTS *walk = fts_open((char *const[]){ root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT,
			     NULL);
	if (!walk)
		return pvg_fail(err, PVG_EIO, "cannot remove %s: %m", path);
	bool removed = true;
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_D)
			chmod(entry->fts_path, 0700);
		else if (remove(entry->fts_path) != 0 && errno != ENOENT)
			removed = pvg_fail(err, PVG_EIO, "cannot remove %s: %m", entry->fts_path);
	}
	fts_close(walk);
	return removed;
}

bool pvg_lock(int *fd, const char *path, bool shared, pvg_error **err)
{
	const int create = g_file_test(path, G_FILE_TEST_EXISTS) ? 0 : O_CREAT;
	*fd = open(path, O_RDONLY | O_CLOEXEC | create, 0666);
	if (*fd < 0 || TEMP_FAILURE_RETRY(flock(*fd, shared ? LOCK_SH : LOCK_EX)) != 0) {
		pvg_close(fd);
		return pvg_fail(err, PVG_EIO, "cannot lock %s: %m", path);
	}
	return true;
}
