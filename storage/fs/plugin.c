/* Opening a directory and reading its files. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "fs.h"

char *fs_path(const struct fs *fs, const char *key)
{
	return g_strconcat(fs->root, "/", key, NULL);
}

struct pvg_entry fs_describe(const struct stat *status)
{
	switch (status->st_mode & S_IFMT) {
	case S_IFREG:
		return (struct pvg_entry){ .size = (uint64_t)status->st_size,
					   .version = pvg_file_version(status) };
	case S_IFDIR:
		return (struct pvg_entry){ .directory = true };
	case S_IFIFO:
		return (struct pvg_entry){ .problem = "is a FIFO, not a regular file" };
	case S_IFSOCK:
		return (struct pvg_entry){ .problem = "is a socket, not a regular file" };
	default:
		return (struct pvg_entry){ .problem = "is a device, not a regular file" };
	}
}

static bool fail_to_reach(const char *path, pvg_error **err)
{
	const bool absent = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG;
	const enum pvg_code code = absent ? PVG_ENOTFOUND : errno == ELOOP ? PVG_EINVALID : PVG_EIO;
	return pvg_fail(err, code, "cannot open %s: %m", path);
}

static bool fs_open(void **self, pvg_context *context, const char *location, pvg_error **err)
{
	if (!*location)
		return pvg_fail(err, PVG_EUSAGE, "the directory's path is empty");
	struct fs *fs = g_new(struct fs, 1);
	*fs = (struct fs){ context, g_strdup(location) };
	*self = fs;
	return true;
}

static void fs_close(void *self)
{
	struct fs *fs = self;
	g_free(fs->root);
	g_free(fs);
}

static bool fs_stat(struct pvg_entry *out, void *self, const char *key, pvg_error **err)
{
	g_autofree char *path = fs_path(self, key);
	struct stat status;
	if (stat(path, &status) != 0)
		return fail_to_reach(path, err);
	*out = fs_describe(&status);
	return true;
}

static bool fs_open_local(int *fd, uint64_t *offset, struct pvg_entry *entry, void *self,
			  const char *key, pvg_error **err)
{
	g_autofree char *path = fs_path(self, key);
	struct stat status;
	/* O_NONBLOCK: a FIFO put in the file's place must not stall the gate. */
	*fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (*fd < 0 || fstat(*fd, &status) != 0) {
		pvg_close(fd);
		return fail_to_reach(path, err);
	}
	if (!S_ISREG(status.st_mode)) {
		pvg_close(fd);
		return pvg_fail(err, PVG_EINVALID, "%s is not a regular file", path);
	}
	*entry = fs_describe(&status);
	*offset = 0;
	return true;
}

static bool fs_read(void *self, const char *key, void *buffer, size_t length, uint64_t offset,
		    pvg_error **err)
{
	PVG_AUTO_FD fd = -1;
	struct pvg_entry entry;
	uint64_t start = 0;
	return fs_open_local(&fd, &start, &entry, self, key, err) &&
	       pvg_read_at(fd, buffer, length, offset, err);
}

static const struct pvg_backend backend = {
	.size = sizeof backend,
	.open = fs_open,
	.close = fs_close,
	.stat = fs_stat,
	.list = fs_list,
	.read = fs_read,
	.put = fs_put,
	.remove = fs_remove,
	.flush = fs_flush,
	.open_local = fs_open_local,
	.sweep = fs_sweep,
	.origin = fs_origin,
};

PVG_PLUGIN(.description = "local directories; the default store", .backend = &backend);
