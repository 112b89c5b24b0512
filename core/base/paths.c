/* Publishing, locking and removing local files and directories. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base.h"

#include "home.h"

char *pvg_random_name(const char *prefix)
{
	static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789";
	char suffix[7] = "";
	for (size_t i = 0; i + 1 < sizeof suffix; i++)
		suffix[i] = letters[g_random_int_range(0, sizeof letters - 1)];
	return g_strconcat(prefix, suffix, NULL);
}

bool pvg_write_file(const char *path, const void *bytes, size_t length, pvg_error **err)
{
	/* Trees leave `._*` out, so what a killed writer leaves changes no fingerprint. */
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *prefix = g_strconcat(directory, "/._provgate-", NULL);
	g_autofree char *temporary = pvg_random_name(prefix);
	PVG_AUTO_FD fd = pvg_create_file(temporary, O_WRONLY, 0666);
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

uint64_t pvg_free_space(const char *path)
{
	struct statvfs status;
	if (statvfs(path, &status) != 0 || !status.f_blocks)
		return UINT64_MAX;
	return (uint64_t)(geteuid() == 0 ? status.f_bfree : status.f_bavail) * status.f_frsize;
}

bool pvg_sync_path(const char *path, pvg_error **err)
{
	PVG_AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fsync(fd) != 0)
		return pvg_fail(err, PVG_EIO, "cannot write %s to the disk: %m", path);
	return true;
}

static bool make_with_parents(const char *path)
{
	if (g_file_test(path, G_FILE_TEST_IS_DIR))
		return true;
	g_autofree char *parent = g_path_get_dirname(path);
	if (!g_str_equal(parent, path) && !make_with_parents(parent))
		return false;
	if (pvg_create_directory(path, 0777) == 0)
		return true;
	if (errno != EEXIST)
		return false;
	errno = ENOTDIR;
	return g_file_test(path, G_FILE_TEST_IS_DIR); /* another process may have made it */
}

bool pvg_make_directory(const char *path, pvg_error **err)
{
	if (!make_with_parents(path))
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

/* NFS grants an exclusive lock only to a descriptor that may write. A directory cannot have one,
 * and a reader of a read-only home need not. */
static int open_lock(const char *path)
{
	for (;;) {
		int fd = open(path, O_RDWR | O_CLOEXEC);
		if (fd >= 0)
			return fd;
		if (errno != ENOENT)
			return open(path, O_RDONLY | O_CLOEXEC);
		fd = pvg_create_file(path, O_RDWR, 0666);
		if (fd >= 0 || errno != EEXIST || g_file_test(path, G_FILE_TEST_IS_SYMLINK))
			return fd;
	}
}

bool pvg_lock(int *fd, const char *path, bool shared, pvg_error **err)
{
	*fd = open_lock(path);
	if (*fd < 0 || TEMP_FAILURE_RETRY(flock(*fd, shared ? LOCK_SH : LOCK_EX)) != 0) {
		pvg_close(fd);
		return pvg_fail(err, PVG_EIO, "cannot lock %s: %m", path);
	}
	return true;
}

void pvg_remove_old_files(const char *directory, time_t seconds)
{
	g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		struct stat status;
		if (lstat(path, &status) == 0 && status.st_mtime < time(NULL) - seconds)
			unlink(path);
	}
}
