/* Making a blob's private copy: a snapshot of a local file, or a download. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "blob.h"

struct download {
	const struct pvg_blob *blob;
	const char *path;
};

static bool fetch_chunk(void *data, size_t index, pvg_error **err)
{
	const struct download *download = data;
	const uint64_t offset = index * PVG_REMOTE_CHUNK;
	const struct pvg_blob *blob = download->blob;
	const size_t length = MIN(PVG_REMOTE_CHUNK, blob->size - offset);
	g_autofree char *buffer = g_malloc(length);
	if (!pvg_storage_read(blob->storage, blob->key, buffer, length, offset, err))
		return false;
	PVG_AUTO_FD fd = open(download->path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || lseek(fd, (off_t)offset, SEEK_SET) < 0)
		return pvg_fail(err, PVG_EIO, "cannot write %s: %m", download->path);
	return pvg_write_all(fd, buffer, length, err);
}

static bool download(const char *path, const struct pvg_blob *blob, pvg_error **err)
{
	struct download download = { blob, path };
	const size_t chunks = (blob->size + PVG_REMOTE_CHUNK - 1) / PVG_REMOTE_CHUNK;
	return pvg_parallel_try(PVG_REMOTE_READERS, chunks, fetch_chunk, &download, err);
}

static bool copy_local(int to, const struct pvg_blob *blob, pvg_error **err)
{
	PVG_AUTO_FD from = -1;
	uint64_t offset = 0;
	return pvg_blob_open_original(&from, &offset, blob, err) &&
	       pvg_copy_range(to, from, offset, blob->size, err);
}

static bool write_copy(const char *path, const struct pvg_blob *blob, pvg_error **err)
{
	PVG_AUTO_FD to = pvg_create_file(path, O_WRONLY, 0644);
	struct stat status;
	if (to < 0 || fstat(to, &status) != 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	if (!(pvg_storage_is_local(blob->storage) ? copy_local(to, blob, err)
						  : download(path, blob, err)))
		return false;
	return fchmod(to, status.st_mode & 0444) == 0 ||
	       pvg_fail(err, PVG_EIO, "cannot make %s read-only: %m", path);
}

/* With the pool locked. */
static char *next_path(struct pvg_pool *pool, pvg_error **err)
{
	if (!pool->scratch) {
		const char *home = pool->in_home ? pvg_context_home(pool->context, err) : NULL;
		if (pool->in_home && !home)
			return NULL;
		g_autofree char *parent = home ? g_build_filename(home, PVG_HOME_SCRATCH, NULL)
					       : g_strdup(g_get_tmp_dir());
		/* The copies of a run that was killed may hold the very room that this one needs.
		 */
		if (home)
			pvg_scratch_sweep(parent, PVG_COPIES_SCRATCH);
		if (!pvg_scratch_new(&pool->scratch, parent, PVG_COPIES_SCRATCH, err))
			return NULL;
	}
	return g_strdup_printf("%s/%" PRIu64, pool->scratch->path, pool->copies++);
}

bool pvg_blob_copy(struct pvg_blob *blob, pvg_error **err)
{
	struct pvg_pool *pool = blob->pool;
	pthread_mutex_lock(&pool->lock);
	while (blob->copying)
		pthread_cond_wait(&pool->copied, &pool->lock);
	const bool done = blob->copy != NULL;
	g_autofree char *path = done ? NULL : next_path(pool, err);
	blob->copying = path != NULL;
	pthread_mutex_unlock(&pool->lock);
	if (!path)
		return done;

	const bool copied = write_copy(path, blob, err);
	pthread_mutex_lock(&pool->lock);
	blob->copy = copied ? pvg_steal(&path) : NULL;
	blob->copying = false;
	pthread_cond_broadcast(&pool->copied);
	pthread_mutex_unlock(&pool->lock);
	return copied;
}
