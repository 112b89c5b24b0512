/* Reading a blob, from its storage or from its private copy. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "blob-copy.h"

static void free_blob(void *data)
{
	struct pvg_blob *blob = data;
	pvg_hints_free(blob->offered);
	pvg_hints_free(blob->hints);
	pvg_error_free(blob->error);
	g_free(blob->observers);
	g_clear_pointer(&blob->early_reads, g_array_unref);
	g_free(blob->copy);
	g_free(blob);
}

struct pvg_pool *pvg_pool_new(pvg_context *context, bool in_home)
{
	struct pvg_pool *pool = g_new(struct pvg_pool, 1);
	*pool = (struct pvg_pool){ .context = context,
				   .blobs = g_ptr_array_new_with_free_func(free_blob),
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .copied = PTHREAD_COND_INITIALIZER,
				   .downloads = g_ptr_array_new_with_free_func(g_free),
				   .in_home = in_home };
	return pool;
}

void pvg_pool_free(struct pvg_pool *pool)
{
	if (!pool)
		return;
	g_ptr_array_unref(pool->blobs);
	for (guint i = 0; !pool->interrupted && i < pool->downloads->len; i++)
		unlink(pool->downloads->pdata[i]);
	g_ptr_array_unref(pool->downloads);
	pvg_pool_remove_copies(pool);
	g_free(pool);
}

struct pvg_blob *pvg_blob_new(struct pvg_pool *pool, pvg_storage *storage, const char *key,
			      const struct pvg_entry *entry)
{
	const size_t key_size = strlen(key) + 1;
	struct pvg_blob *blob = g_malloc(sizeof *blob + key_size);
	*blob = (struct pvg_blob){ .pool = pool,
				   .storage = storage,
				   .key = memcpy(blob + 1, key, key_size),
				   .size = entry->size,
				   .version = entry->version };
	pthread_mutex_lock(&pool->lock);
	g_ptr_array_add(pool->blobs, blob);
	pthread_mutex_unlock(&pool->lock);
	return blob;
}

void pvg_blob_expect(struct pvg_blob *blob, const pvg_digest *likely)
{
	if (likely && !blob->has_likely) {
		blob->likely = *likely;
		blob->has_likely = true;
	}
}

void pvg_blob_set_listed_digest(struct pvg_blob *blob, const pvg_digest *digest)
{
	blob->likely = *digest;
	blob->has_likely = blob->listed_digest = true;
}

void pvg_blob_observe(struct pvg_blob *blob, const struct pvg_observer *observer)
{
	pthread_mutex_lock(&blob->pool->lock);
	blob->observers = g_renew(struct pvg_observer, blob->observers, blob->observer_count + 1);
	blob->observers[blob->observer_count++] = *observer;
	pthread_mutex_unlock(&blob->pool->lock);
}

bool pvg_fail_changed(pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "changed while it was being verified");
	return pvg_hint(err, "wait until nothing writes to it, then try again");
}

bool pvg_blob_is_far(struct pvg_blob *blob)
{
	if (pvg_storage_is_local(blob->storage) || blob->snapshot)
		return false;
	pthread_mutex_lock(&blob->pool->lock);
	const bool far = !blob->copy;
	pthread_mutex_unlock(&blob->pool->lock);
	return far;
}

bool pvg_blob_open_original(int *fd, uint64_t *offset, const struct pvg_blob *blob, pvg_error **err)
{
	struct pvg_entry now;
	if (!pvg_storage_open_local(fd, offset, &now, blob->storage, blob->key, err))
		return false;
	if (now.size == blob->size && (!blob->watched || now.version == blob->version))
		return true;
	pvg_close(fd);
	return pvg_fail_changed(err);
}

bool pvg_blob_read_original(const struct pvg_blob *blob, void *buffer, size_t length,
			    uint64_t offset, pvg_error **err)
{
	if (!pvg_storage_is_local(blob->storage)) {
		PVG_AUTO(pvg_error) error = NULL;
		if (pvg_storage_read(blob->storage, blob->key, buffer, length, offset, &error))
			return true;
		pvg_error_set(&error, PVG_EIO, "the storage failed and gave no reason");
		if (error->code == PVG_EIO)
			blob->pool->interrupted = true;
		return pvg_forward(err, &error);
	}
	PVG_AUTO_FD fd = -1;
	uint64_t start = 0;
	return pvg_blob_open_original(&fd, &start, blob, err) &&
	       pvg_read_at(fd, buffer, length, start + offset, err);
}

bool pvg_blob_open(int *fd, uint64_t *offset, struct pvg_blob *blob, pvg_error **err)
{
	if (pvg_storage_is_local(blob->storage) && !blob->snapshot)
		return pvg_blob_open_original(fd, offset, blob, err);
	if (!pvg_blob_copy(blob, err))
		return false;
	*offset = 0;
	*fd = open(blob->copy, O_RDONLY | O_CLOEXEC);
	return *fd >= 0 || pvg_fail(err, PVG_EIO, "cannot open %s: %m", blob->copy);
}

bool pvg_blob_read(struct pvg_blob *blob, void *buffer, size_t length, uint64_t offset,
		   pvg_error **err)
{
	if (offset > blob->size || length > blob->size - offset)
		return pvg_fail(err, PVG_EINVALID,
				"the file is cut short: it has %" PRIu64 " bytes", blob->size);
	if (pvg_blob_is_far(blob))
		return pvg_blob_read_original(blob, buffer, length, offset, err);
	bool done = false;
	if (blob->snapshot && !pvg_blob_read_early(&done, blob, buffer, length, offset, err))
		return false;
	if (done)
		return true;
	PVG_AUTO_FD fd = -1;
	uint64_t start = 0;
	return pvg_blob_open(&fd, &start, blob, err) &&
	       pvg_read_at(fd, buffer, length, start + offset, err);
}

bool pvg_blob_view(pvg_view **out, struct pvg_blob *blob, uint64_t limit, pvg_error **err)
{
	if (blob->size > limit)
		return pvg_fail(err, PVG_EINVALID, "has %" PRIu64 " bytes; the limit is %" PRIu64,
				blob->size, limit);
	PVG_AUTO_FD fd = -1;
	uint64_t start = 0;
	return pvg_blob_open(&fd, &start, blob, err) &&
	       pvg_view_new(out, fd, start, blob->size, err);
}

bool pvg_blob_find(struct pvg_blob **out, struct pvg_pool *pool, pvg_storage *storage,
		   const char *key, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_entry entry;
	*out = NULL;
	if (!pvg_storage_stat(&entry, storage, key, &error))
		return pvg_error_status(error) == PVG_REFUSED || pvg_forward(err, &error);
	if (!entry.directory && !entry.problem)
		*out = pvg_blob_new(pool, storage, key, &entry);
	return true;
}
