/* Write-once files: link() publishes a whole file, and lets an existing one win. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "fs.h"

#define SCRATCH_PREFIX ".put-"

static bool make_directories(const char *path, bool durable, pvg_error **err)
{
	if (g_file_test(path, G_FILE_TEST_IS_DIR))
		return true;
	g_autofree char *parent = g_path_get_dirname(path);
	if (!g_str_equal(parent, path) && !make_directories(parent, durable, err))
		return false;
	return pvg_make_directory(path, err) && (!durable || pvg_sync_path(parent, err));
}

static bool write_copy(const char *path, const struct pvg_content *content, pvg_error **err)
{
	PVG_AUTO_FD to = pvg_create_file(path, O_WRONLY, 0444);
	if (to < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	if (!content->path)
		return pvg_write_all(to, content->bytes, content->size, err);
	PVG_AUTO_FD from = open(content->path, O_RDONLY | O_CLOEXEC);
	if (from < 0)
		return pvg_fail(err, PVG_EIO, "cannot open %s: %m", content->path);
	return pvg_copy_range(to, from, 0, content->size, err);
}

static bool fail_to_link(const char *path, pvg_error **err)
{
	return pvg_fail(err, errno == EEXIST ? PVG_EEXISTS : PVG_EIO, "cannot create %s: %m", path);
}

static bool publish_copy(const struct fs *fs, const char *path, const struct pvg_content *content,
			 pvg_error **err)
{
	PVG_AUTO(pvg_scratch) scratch = NULL;
	if (!pvg_scratch_new(&scratch, fs->root, SCRATCH_PREFIX, err))
		return false;
	const char *copy = scratch->draft;
	if (!write_copy(copy, content, err))
		return pvg_locate(err, path, 0);
	return (content->deferred || pvg_sync_path(copy, err)) &&
	       (link(copy, path) == 0 || fail_to_link(path, err));
}

static bool publish(const struct fs *fs, const char *path, const struct pvg_content *content,
		    pvg_error **err)
{
	if (!content->path)
		return publish_copy(fs, path, content, err);
	if (!content->deferred && !pvg_sync_path(content->path, err))
		return false;
	if (link(content->path, path) == 0)
		return true;
	/* Another file system, too many links, or a file of another user. */
	if (errno == EXDEV || errno == EMLINK || errno == EPERM)
		return publish_copy(fs, path, content, err);
	return fail_to_link(path, err);
}

bool fs_put(void *self, const char *key, const struct pvg_content *content, pvg_error **err)
{
	g_autofree char *path = fs_path(self, key);
	/* Of many files, all but the first few find their directory. */
	if (content->deferred && content->path && link(content->path, path) == 0)
		return true;
	g_autofree char *directory = g_path_get_dirname(path);
	return make_directories(directory, !content->deferred, err) &&
	       publish(self, path, content, err) &&
	       (content->deferred || pvg_sync_path(directory, err));
}

bool fs_remove(void *self, const char *key, pvg_error **err)
{
	g_autofree char *path = fs_path(self, key);
	if (remove(path) != 0 && errno != ENOENT)
		return pvg_fail(err, PVG_EIO, "cannot remove %s: %m", path);
	return true;
}

bool fs_flush(void *self, pvg_error **err)
{
	const struct fs *fs = self;
	PVG_AUTO_FD fd = open(fs->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 ? errno != ENOENT : syncfs(fd) != 0)
		return pvg_fail(err, PVG_EIO, "cannot write %s to the disk: %m", fs->root);
	return true;
}

bool fs_sweep(size_t *count, void *self, pvg_error **err)
{
	const struct fs *fs = self;
	*count += pvg_scratch_sweep(fs->root, SCRATCH_PREFIX);
	return true;
}
