/* Handing a batch of blobs to the digest engine. */
#include <inttypes.h>
#include <stdatomic.h>

#include "blob.h"

static bool open_blob(int *fd, uint64_t *offset, void *blob, pvg_error **err)
{
	return pvg_blob_open(fd, offset, blob, err);
}

static bool read_blob(void *blob, void *buffer, size_t length, uint64_t offset, pvg_error **err)
{
	return pvg_blob_read(blob, buffer, length, offset, err);
}

static const struct pvg_source near_source = { .open = open_blob };
static const struct pvg_source far_source = { .read = read_blob };

struct copying {
	GPtrArray *blobs;
	_Atomic(struct pvg_blob *)
		failed; /* after a full disk or a lost bucket, the rest is futile */
};

static void copy_one(void *data, size_t index)
{
	struct copying *copying = data;
	struct pvg_blob *blob = copying->blobs->pdata[index];
	const struct pvg_blob *failed = atomic_load(&copying->failed);
	if (failed)
		pvg_error_set(&blob->error, PVG_EIO, "%s", failed->error->message);
	else if (!pvg_blob_copy(blob, &blob->error) && blob->error->code == PVG_EIO)
		atomic_store(&copying->failed, blob);
}

/* A large download is parallel in itself, so those take turns. */
static void copy_snapshots(pvg_context *context, const GPtrArray *batch)
{
	g_autoptr(GPtrArray) local = g_ptr_array_new();
	g_autoptr(GPtrArray) small = g_ptr_array_new();
	g_autoptr(GPtrArray) large = g_ptr_array_new();
	for (guint i = 0; i < batch->len; i++) {
		struct pvg_blob *blob = batch->pdata[i];
		GPtrArray *far = blob->size > PVG_REMOTE_CHUNK ? large : small;
		if (blob->snapshot)
			g_ptr_array_add(pvg_storage_is_local(blob->storage) ? local : far, blob);
	}
	struct copying copying = { .blobs = local };
	pvg_parallel(MIN(pvg_context_jobs(context), PVG_REMOTE_READERS), local->len, copy_one,
		     &copying);
	copying.blobs = small;
	pvg_parallel(PVG_REMOTE_READERS, small->len, copy_one, &copying);
	copying.blobs = large;
	pvg_parallel(1, large->len, copy_one, &copying);
}

static struct pvg_job job_for(struct pvg_blob *blob, GStringChunk *texts)
{
	struct pvg_job job = { .source = pvg_blob_is_far(blob) ? &far_source : &near_source,
			       .data = blob,
			       .size = blob->size,
			       .offered = blob->hashed ? blob->hints : blob->offered,
			       .likely = blob->has_likely ? &blob->likely : NULL };
	if (blob->observers) {
		job.observers = (const struct pvg_observer *)blob->observers->data;
		job.observer_count = blob->observers->len;
	}
	/* Not by its directory, so that the hints still serve once that is renamed. */
	if (blob->watched && blob->version && blob->size >= PVG_HINTS_MIN_SIZE) {
		g_autofree char *place = g_strdup_printf("%s %" PRIu64 " %" PRIu64, blob->key,
							 blob->size, blob->version);
		job.place = g_string_chunk_insert(texts, place);
	}
	return job;
}

static void take_results(const struct pvg_job *job)
{
	struct pvg_blob *blob = job->data;
	blob->error = job->error;
	if (blob->hashed) {
		/* It was read again for new observers, and they must have seen the same bytes. */
		if (!job->error && !pvg_digest_equal(&job->digest, &blob->digest))
			pvg_fail_changed(&blob->error);
		blob->hashed = !blob->error;
		pvg_hints_free(job->hints);
		return;
	}
	blob->hashed = !job->error;
	blob->digest = job->digest;
	blob->hints = job->hints;
	blob->differs_from = job->differs_from;
	blob->differs_to = job->differs_to;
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

void pvg_blobs_hash(pvg_context *context, struct pvg_blob *const *blobs, size_t count)
{
	g_autoptr(GPtrArray) batch = g_ptr_array_new();
	for (size_t i = 0; i < count; i++) {
		struct pvg_blob *blob = blobs[i];
		if (!blob || blob->queued || blob->error || (blob->hashed && !blob->observers))
			continue;
		blob->queued = true;
		g_ptr_array_add(batch, blob);
	}
	if (!batch->len)
		return;
	copy_snapshots(context, batch);

	g_autoptr(GStringChunk) texts = g_string_chunk_new(1024);
	g_autofree struct pvg_job *jobs = g_new(struct pvg_job, batch->len);
	size_t job_count = 0;
	for (guint i = 0; i < batch->len; i++) {
		struct pvg_blob *blob = batch->pdata[i];
		if (!blob->error)
			jobs[job_count++] = job_for(blob, texts);
	}
	pvg_engine_run(context, jobs, job_count);

	for (size_t i = 0; i < job_count; i++)
		take_results(&jobs[i]);
	for (guint i = 0; i < batch->len; i++) {
		struct pvg_blob *blob = batch->pdata[i];
		blob->queued = false;
		g_clear_pointer(&blob->observers, g_array_unref);
	}
}
