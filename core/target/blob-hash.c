/* Handing a batch of blobs to the digest engine. Those that need a private copy get it in the same
 * pass, and their digest is always that of the copy's bytes. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "blob-copy.h"

/* With fewer blobs than this for each, a thread is not worth starting to prepare their drafts. */
#define DRAFTS_PER_THREAD 64

static bool open_blob(int *fd, uint64_t *offset, void *blob, pvg_error **err)
{
	return pvg_blob_open(fd, offset, blob, err);
}

static bool open_original(int *fd, uint64_t *offset, void *blob, pvg_error **err)
{
	return pvg_blob_open_original(fd, offset, blob, err);
}

static bool read_original(void *blob, void *buffer, size_t length, uint64_t offset, pvg_error **err)
{
	return pvg_blob_read_original(blob, buffer, length, offset, err);
}

static bool open_draft(int *fd, uint64_t *offset, void *data, pvg_error **err)
{
	const struct pvg_blob *blob = data;
	struct stat status;
	*offset = 0;
	*fd = open(blob->draft, O_RDONLY | O_CLOEXEC);
	if (*fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot open %s: %m", blob->draft);
	/* A link shares its file, which may have grown or shrunk since it was chosen. */
	if (fstat(*fd, &status) == 0 && (uint64_t)status.st_size == blob->size)
		return true;
	pvg_close(fd);
	return pvg_fail_changed(err);
}

static void end_download(const struct pvg_job *job)
{
	const struct pvg_blob *blob = job->data;
	if (!job->error && blob->listed_digest && pvg_digest_equal(&job->digest, &blob->likely))
		pvg_pool_keep_download(blob->pool, blob->draft, &job->digest);
}

static const struct pvg_source as_it_is = { .open = open_blob };
static const struct pvg_source local_original = { .open = open_original };
static const struct pvg_source remote_original = { .read = read_original };
static const struct pvg_source whole_draft = { .open = open_draft };
static const struct pvg_source copying = { .open = open_original, .write = pvg_draft_write };
static const struct pvg_source downloading = { .read = read_original,
					       .write = pvg_draft_write,
					       .ended = end_download };

static const struct pvg_source *source_of(struct pvg_blob *blob)
{
	if (!blob->draft)
		return pvg_blob_is_far(blob) ? &remote_original : &as_it_is;
	if (blob->draft_kind != PVG_DRAFT_WRITTEN)
		return &whole_draft;
	return pvg_storage_is_local(blob->storage) ? &copying : &downloading;
}

static struct pvg_job job_for(struct pvg_blob *blob, GStringChunk *texts)
{
	struct pvg_job job = { .source = source_of(blob),
			       .data = blob,
			       .size = blob->size,
			       .offered = blob->hashed ? blob->hints : blob->offered,
			       .likely = blob->has_likely ? &blob->likely : NULL,
			       .observers = blob->observers,
			       .observer_count = blob->observer_count };
	/* Not by its directory, so that the hints still serve once that is renamed. */
	if (blob->watched && blob->version && blob->size >= PVG_HINTS_MIN_SIZE) {
		g_autofree char *place = g_strdup_printf("%s %" PRIu64 " %" PRIu64, blob->key,
							 blob->size, blob->version);
		job.place = g_string_chunk_insert(texts, place);
	}
	return job;
}

static bool is_linked(const struct pvg_blob *blob)
{
	return blob->draft && blob->draft_kind == PVG_DRAFT_LINKED;
}

/* A link must be shown to have the source's bytes. Only a storage's own listing spares reading
 * them: evidence in the target says what they should be, not what they are. */
static bool needs_source_job(const struct pvg_blob *blob)
{
	return is_linked(blob) && (!blob->listed_digest || pvg_storage_is_local(blob->storage));
}

static struct pvg_job source_job_for(struct pvg_blob *blob, GStringChunk *texts)
{
	struct pvg_job job = job_for(blob, texts);
	job.source = pvg_storage_is_local(blob->storage) ? &local_original : &remote_original;
	job.observer_count = 0;
	return job;
}

static void drop_results(struct pvg_job *job)
{
	pvg_error_free(pvg_steal(&job->error));
	pvg_hints_free(pvg_steal(&job->hints));
}

static void take_results(struct pvg_job *job)
{
	struct pvg_blob *blob = job->data;
	if (job->error) {
		pvg_error_move(&blob->error, &job->error);
	} else if (blob->hashed) {
		/* It was read again for new observers, and they must have seen the same bytes. */
		if (!pvg_digest_equal(&job->digest, &blob->digest))
			pvg_fail_changed(&blob->error);
	} else {
		blob->digest = job->digest;
		blob->hints = pvg_steal(&job->hints);
		blob->differs_from = job->differs_from;
		blob->differs_to = job->differs_to;
	}
	blob->hashed = !blob->error;
	drop_results(job);
}

/* Gives false if the home's file is not what the source has, so that the blob must be copied. */
static bool settle_link(struct pvg_job *job, struct pvg_job *source)
{
	struct pvg_blob *blob = job->data;
	if (source && source->error) {
		drop_results(job);
		take_results(source);
		return true;
	}
	const bool same = !job->error &&
			  pvg_digest_equal(&job->digest, source ? &source->digest : &blob->likely);
	if (same)
		take_results(job);
	drop_results(job);
	if (source)
		drop_results(source);
	return same;
}

/* Adds to @again the blobs whose link would not do. */
static void run_jobs(pvg_context *context, const GPtrArray *blobs, GPtrArray *again)
{
	g_autoptr(GStringChunk) texts = g_string_chunk_new(1024);
	g_autoptr(GArray) array =
		g_array_sized_new(false, false, sizeof(struct pvg_job), blobs->len);
	for (guint i = 0; i < blobs->len; i++) {
		struct pvg_blob *blob = blobs->pdata[i];
		if (blob->error)
			continue;
		g_array_append_vals(array, (struct pvg_job[]){ job_for(blob, texts) }, 1);
		if (needs_source_job(blob))
			g_array_append_vals(array,
					    (struct pvg_job[]){ source_job_for(blob, texts) }, 1);
	}
	struct pvg_job *jobs = (struct pvg_job *)array->data;
	pvg_engine_run(context, jobs, array->len);

	for (guint i = 0; i < array->len; i++) {
		struct pvg_job *job = &jobs[i];
		struct pvg_blob *blob = job->data;
		if (!is_linked(blob))
			take_results(job);
		else if (!settle_link(job, needs_source_job(blob) ? &jobs[++i] : NULL))
			g_ptr_array_add(again, blob);
	}
}

static void start_draft(void *blobs, size_t index)
{
	struct pvg_blob *blob = ((GPtrArray *)blobs)->pdata[index];
	G_GNUC_UNUSED const bool started = pvg_draft_start(blob, &blob->error);
}

static void start_again(void *data, void *unused)
{
	struct pvg_blob *blob = data;
	pvg_draft_start_again(blob);
	for (uint32_t i = 0; i < blob->observer_count; i++)
		blob->observers[i].restart(blob->observers[i].data);
}

/* A verifier's thread may read a file during a batch, so only one of the two makes its copy.
 * Gives false if there is a copy; otherwise the caller must call end_copying(). */
static bool begin_copying(struct pvg_blob *blob)
{
	struct pvg_pool *pool = blob->pool;
	pthread_mutex_lock(&pool->lock);
	while (blob->copying)
		pthread_cond_wait(&pool->copied, &pool->lock);
	const bool needed = blob->copying = !blob->copy;
	pthread_mutex_unlock(&pool->lock);
	return needed;
}

/* Takes @copy, which is NULL after a failure. */
static void end_copying(struct pvg_blob *blob, char *copy)
{
	struct pvg_pool *pool = blob->pool;
	pthread_mutex_lock(&pool->lock);
	blob->copy = copy;
	blob->copying = false;
	pthread_cond_broadcast(&pool->copied);
	pthread_mutex_unlock(&pool->lock);
}

static void finish_writing(pvg_writeback *writeback, const GPtrArray *blobs)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_writeback_finish(writeback, &error))
		return;
	for (guint i = 0; i < blobs->len; i++)
		pvg_error_set(&((struct pvg_blob *)blobs->pdata[i])->error, PVG_EIO, "%s",
			      error->message);
}

static void finish_draft(void *data, void *unused)
{
	struct pvg_blob *blob = data;
	g_autofree char *draft = pvg_steal(&blob->draft);
	const bool sound = !blob->error && pvg_draft_check_early_reads(blob, draft, &blob->error);
	end_copying(blob, sound ? pvg_steal(&draft) : NULL);
}

static void finish_blob(struct pvg_blob *blob)
{
	if (blob->error && blob->error->code == PVG_EIO)
		blob->pool->interrupted = true;
	blob->hashed = !blob->error;
	blob->queued = false;
	g_free(pvg_steal(&blob->observers));
	blob->observer_count = 0;
}

void pvg_blobs_hash(pvg_context *context, struct pvg_blob *const *blobs, size_t count)
{
	g_autoptr(GPtrArray) batch = g_ptr_array_new();
	g_autoptr(GPtrArray) uncopied = g_ptr_array_new();
	g_autoptr(GPtrArray) again = g_ptr_array_new();
	pvg_writeback *writeback = pvg_writeback_new();
	for (size_t i = 0; i < count; i++) {
		struct pvg_blob *blob = blobs[i];
		if (!blob || blob->queued || blob->error || (blob->hashed && !blob->observers))
			continue;
		blob->queued = true;
		blob->writeback = writeback;
		g_ptr_array_add(batch, blob);
		if (blob->snapshot && begin_copying(blob))
			g_ptr_array_add(uncopied, blob);
	}
	pvg_parallel_io(MIN(pvg_context_jobs(context), uncopied->len / DRAFTS_PER_THREAD),
			uncopied->len, start_draft, uncopied);
	run_jobs(context, batch, again);
	g_ptr_array_foreach(again, start_again, NULL);
	run_jobs(context, again, NULL);
	finish_writing(writeback, uncopied);
	g_ptr_array_foreach(uncopied, finish_draft, NULL);
	for (guint i = 0; i < batch->len; i++) {
		struct pvg_blob *blob = batch->pdata[i];
		blob->writeback = NULL;
		finish_blob(blob);
	}
}

void pvg_blob_take_hash(struct pvg_blob *blob, pvg_hash *hash)
{
	g_autoptr(GStringChunk) texts = g_string_chunk_new(256);
	struct pvg_job job = job_for(blob, texts);
	/* A snapshot's digest must be that of its copy. */
	if (!blob->snapshot && !blob->hashed && !blob->error &&
	    pvg_job_take_hash(blob->pool->context, &job, hash))
		take_results(&job);
}

/* Other threads may be using the blob, so a stand-in of its own goes through the engine. */
static bool download(char **path, const struct pvg_blob *blob, pvg_error **err)
{
	struct pvg_blob *stand_in = &(struct pvg_blob){ .pool = blob->pool,
							.storage = blob->storage,
							.key = blob->key,
							.size = blob->size,
							.snapshot = true,
							.has_likely = blob->listed_digest,
							.listed_digest = blob->listed_digest,
							.likely = blob->likely };
	pvg_blobs_hash(blob->pool->context, &stand_in, 1);
	pvg_hints_free(stand_in->offered);
	pvg_hints_free(stand_in->hints);
	*path = stand_in->copy;
	if (stand_in->error)
		return pvg_forward(err, &stand_in->error);
	if (blob->hashed && !pvg_digest_equal(&blob->digest, &stand_in->digest))
		return pvg_fail_changed(err);
	return true;
}

static bool make_copy(char **path, struct pvg_blob *blob, pvg_error **err)
{
	if (!pvg_storage_is_local(blob->storage))
		return download(path, blob, err);
	const bool copied = pvg_draft_copy(blob, err);
	*path = pvg_steal(&blob->draft);
	return copied;
}

bool pvg_blob_copy(struct pvg_blob *blob, pvg_error **err)
{
	if (!begin_copying(blob))
		return true;
	g_autofree char *path = NULL;
	const bool copied =
		make_copy(&path, blob, err) && pvg_draft_check_early_reads(blob, path, err);
	end_copying(blob, copied ? pvg_steal(&path) : NULL);
	return copied;
}
