/* Making a blob's private copy, and writing no bytes that the home has already. */
#include "blob-copy.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A smaller file is copied as quickly as it is cloned, and whole as quickly as in part. */
#define LARGE_FILE (UINT64_C(1) << 20)
/* Threads take turns to create or remove files in one directory. So past the first few, copies are
 * dealt out among some subdirectories. */
#define LOOSE_COPIES 256
#define SUBDIRECTORIES 8
/* Early reads are for headers. Whoever reads more of a file gets the copy. */
#define EARLY_READS_MAX 256
#define EARLY_BYTES_MAX (UINT64_C(64) << 20)
#define DOWNLOAD_LIFE ((time_t)7 * 24 * 60 * 60)

struct early_read {
	uint64_t offset, length;
	pvg_digest digest;
};

/* With the pool locked. */
static bool make_scratch(struct pvg_pool *pool, pvg_error **err)
{
	if (!pool->in_home)
		return pvg_scratch_new(&pool->scratch, g_get_tmp_dir(), PVG_COPIES_SCRATCH, err);
	const char *home = pvg_context_home(pool->context, err);
	if (!home)
		return false;
	/* What a run that was killed has left may hold the very room that this one needs. */
	g_autofree char *parent = g_build_filename(home, PVG_HOME_SCRATCH, NULL);
	g_autofree char *downloads = g_build_filename(home, PVG_HOME_DOWNLOADS, NULL);
	pvg_remove_old_files(downloads, DOWNLOAD_LIFE);
	return pvg_scratch_stage(&pool->scratch, parent, PVG_COPIES_SCRATCH, err);
}

static char *subdirectory_path(const struct pvg_pool *pool, uint64_t index)
{
	return g_strdup_printf("%s/more-%" PRIu64, pool->scratch->path, index);
}

/* With the pool locked. */
static char *next_copy_path(struct pvg_pool *pool, pvg_error **err)
{
	if (!pool->scratch && !make_scratch(pool, err))
		return NULL;
	const uint64_t number = pool->copies;
	g_autofree char *directory =
		number < LOOSE_COPIES ? NULL : subdirectory_path(pool, number % SUBDIRECTORIES);
	if (directory && number < LOOSE_COPIES + SUBDIRECTORIES &&
	    !pvg_make_directory(directory, err))
		return NULL;
	pool->copies++;
	return g_strdup_printf("%s/%" PRIu64, directory ?: pool->scratch->path, number);
}

static bool name_draft(struct pvg_blob *blob, pvg_error **err)
{
	pthread_mutex_lock(&blob->pool->lock);
	blob->draft = next_copy_path(blob->pool, err);
	pthread_mutex_unlock(&blob->pool->lock);
	blob->draft_kind = PVG_DRAFT_WRITTEN;
	return blob->draft != NULL;
}

static void remove_subdirectory(void *pool, size_t index)
{
	g_autofree char *path = subdirectory_path(pool, index);
	pvg_remove_tree(path, NULL);
}

void pvg_pool_remove_copies(struct pvg_pool *pool)
{
	if (pool->copies > LOOSE_COPIES)
		pvg_parallel(SUBDIRECTORIES, SUBDIRECTORIES, remove_subdirectory, pool);
	pvg_scratch_free(pool->scratch);
}

static char *download_path(const struct pvg_pool *pool, const pvg_digest *digest)
{
	const char *home = pvg_context_home(pool->context, NULL);
	if (!pool->in_home || !home)
		return NULL;
	return g_build_filename(home, PVG_HOME_DOWNLOADS, PVG_DIGEST_HEX(digest), NULL);
}

static void remove_download_later(struct pvg_pool *pool, const char *path)
{
	pthread_mutex_lock(&pool->lock);
	g_ptr_array_add(pool->downloads, g_strdup(path));
	pthread_mutex_unlock(&pool->lock);
}

bool pvg_pool_name_file(char **path, struct pvg_pool *pool, pvg_error **err)
{
	struct pvg_blob unlisted = { .pool = pool };
	const bool named = name_draft(&unlisted, err);
	*path = unlisted.draft;
	return named;
}

void pvg_pool_keep_download(struct pvg_pool *pool, const char *file, const pvg_digest *digest)
{
	g_autofree char *path = download_path(pool, digest);
	g_autofree char *directory = path ? g_path_get_dirname(path) : NULL;
	if (!path || !pvg_make_directory(directory, NULL))
		return;
	unlink(path);
	if (link(file, path) == 0)
		remove_download_later(pool, path);
}

static bool may_be_the_blob(const char *path, const struct pvg_blob *blob)
{
	struct stat status;
	return path && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       (uint64_t)status.st_size == blob->size;
}

/* A file of the home that should have the bytes that are expected of the blob, or NULL. */
static char *find_in_home(const struct pvg_blob *blob)
{
	const struct pvg_pool *pool = blob->pool;
	if (!blob->has_likely || !(pool->in_home || blob->listed_digest))
		return NULL;
	g_autofree char *object =
		pool->objects ? pool->objects->path(pool->context, &blob->likely) : NULL;
	if (may_be_the_blob(object, blob))
		return pvg_steal(&object);
	g_autofree char *download = blob->listed_digest ? download_path(pool, &blob->likely) : NULL;
	if (!may_be_the_blob(download, blob))
		return NULL;
	remove_download_later(blob->pool, download);
	return pvg_steal(&download);
}

bool pvg_blob_is_in_home(const struct pvg_blob *blob)
{
	g_autofree char *known = find_in_home(blob);
	return known != NULL;
}

/* A draft that is never stored may lie on another file system than the home. */
static bool link_draft(const struct pvg_blob *blob, const char *known)
{
	if (blob->pool->in_home)
		return link(known, blob->draft) == 0;
	g_autofree char *absolute = realpath(known, NULL);
	return absolute && symlink(absolute, blob->draft) == 0;
}

static bool make_read_only(int fd, const char *path, pvg_error **err)
{
	struct stat status;
	if (fstat(fd, &status) != 0 || fchmod(fd, status.st_mode & 0444) != 0)
		return pvg_fail(err, PVG_EIO, "cannot make %s read-only: %m", path);
	return true;
}

/* Any failure is met again, and reported, when the file is copied instead. */
static bool clone_source(const struct pvg_blob *blob)
{
	PVG_AUTO_FD from = -1;
	uint64_t offset = 0;
	if (blob->size < LARGE_FILE || !pvg_storage_is_local(blob->storage) ||
	    !pvg_blob_open_original(&from, &offset, blob, NULL))
		return false;
	PVG_AUTO_FD to = pvg_create_file(blob->draft, O_WRONLY, 0644);
	const struct file_clone_range range = { from, offset, blob->size, 0 };
	if (to >= 0 && ioctl(to, FICLONERANGE, &range) == 0 &&
	    make_read_only(to, blob->draft, NULL))
		return true;
	unlink(blob->draft);
	return false;
}

bool pvg_draft_start(struct pvg_blob *blob, pvg_error **err)
{
	if (!name_draft(blob, err))
		return false;
	g_autofree char *known = find_in_home(blob);
	if (known && link_draft(blob, known)) {
		blob->draft_kind = PVG_DRAFT_LINKED;
		if (!blob->offered && blob->pool->objects)
			blob->pool->objects->offer_hints(blob);
	} else if (clone_source(blob)) {
		blob->draft_kind = PVG_DRAFT_CLONED;
	}
	return true;
}

void pvg_draft_start_again(struct pvg_blob *blob)
{
	unlink(blob->draft);
	blob->draft_kind = PVG_DRAFT_WRITTEN;
}

bool pvg_draft_write(void *data, const void *bytes, size_t length, uint64_t offset, pvg_error **err)
{
	struct pvg_blob *blob = data;
	const bool whole = length == blob->size;
	PVG_AUTO_FD fd = offset ? open(blob->draft, O_WRONLY | O_APPEND | O_CLOEXEC)
				: pvg_create_file(blob->draft, O_WRONLY, whole ? 0444 : 0644);
	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", blob->draft);
	const bool written = blob->size >= LARGE_FILE && blob->pool->in_home
				     ? pvg_writeback_append(blob->writeback, fd, bytes, length,
							    offset, blob->size, err)
				     : pvg_write_all(fd, bytes, length, err);
	if (!written)
		return false;
	return whole || offset + length < blob->size || make_read_only(fd, blob->draft, err);
}

bool pvg_draft_copy(struct pvg_blob *blob, pvg_error **err)
{
	PVG_AUTO_FD from = -1;
	uint64_t offset = 0;
	if (!name_draft(blob, err) || !pvg_blob_open_original(&from, &offset, blob, err))
		return false;
	PVG_AUTO_FD to = pvg_create_file(blob->draft, O_WRONLY, 0644);
	if (to < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", blob->draft);
	return pvg_copy_range(to, from, offset, blob->size, err) &&
	       make_read_only(to, blob->draft, err);
}

/* With the pool locked. */
static bool may_read_early(const struct pvg_blob *blob, size_t length)
{
	const GArray *reads = blob->early_reads;
	uint64_t total = length;
	if (blob->copy || blob->copying || (reads && reads->len >= EARLY_READS_MAX))
		return false;
	for (guint i = 0; reads && i < reads->len; i++)
		total += g_array_index(reads, struct early_read, i).length;
	return total <= MIN(EARLY_BYTES_MAX, blob->size / 2);
}

bool pvg_blob_read_early(bool *done, struct pvg_blob *blob, void *buffer, size_t length,
			 uint64_t offset, pvg_error **err)
{
	struct pvg_pool *pool = blob->pool;
	*done = false;
	if (blob->size < LARGE_FILE)
		return true;
	pthread_mutex_lock(&pool->lock);
	const bool allowed = may_read_early(blob, length);
	pthread_mutex_unlock(&pool->lock);
	/* Nothing at all is fetched of a file that the home has. */
	g_autofree char *known = allowed && blob->listed_digest ? find_in_home(blob) : NULL;
	if (!allowed || known)
		return true;
	if (!pvg_blob_read_original(blob, buffer, length, offset, err))
		return false;

	const struct early_read read = { offset, length,
					 pvg_sha256(pool->context, buffer, length) };
	pthread_mutex_lock(&pool->lock);
	*done = may_read_early(blob, length); /* another thread may have begun the copy */
	if (*done && !blob->early_reads)
		blob->early_reads = g_array_new(false, false, sizeof read);
	if (*done)
		g_array_append_val(blob->early_reads, read);
	pthread_mutex_unlock(&pool->lock);
	return true;
}

bool pvg_draft_check_early_reads(const struct pvg_blob *blob, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	if (!blob->early_reads)
		return true;
	if (!pvg_view_open(&view, path, UINT64_MAX, err))
		return pvg_recode(err, PVG_EIO);
	if (view->length != blob->size)
		return pvg_fail_changed(err);
	for (guint i = 0; i < blob->early_reads->len; i++) {
		const struct early_read *read =
			&g_array_index(blob->early_reads, struct early_read, i);
		const pvg_digest now =
			pvg_sha256(blob->pool->context, view->bytes + read->offset, read->length);
		if (!pvg_digest_equal(&now, &read->digest))
			return pvg_fail_changed(err);
	}
	return true;
}
