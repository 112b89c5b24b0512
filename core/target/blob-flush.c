/* Flushing large copies while they are still being made. A disk takes bytes into its own cache far
 * faster than it stores them, so one fsync at the end would wait for nearly the whole file. */
#include "../base/threads.h"
#include "blob-copy.h"

#include <fcntl.h>
#include <unistd.h>

struct pvg_flusher {
	struct pvg_threads thread;
	pthread_mutex_t lock; /* guards the next three */
	pthread_cond_t changed;
	GPtrArray *waiting; /* of struct pvg_blob */
	bool stopping;
	/* The first failure, which the kernel will not report to a later fsync. */
	struct pvg_blob *failed;
	pvg_error *error;
};

static struct pvg_blob *take_blob(struct pvg_flusher *flusher)
{
	pthread_mutex_lock(&flusher->lock);
	while (!flusher->stopping && !flusher->waiting->len)
		pthread_cond_wait(&flusher->changed, &flusher->lock);
	struct pvg_blob *blob =
		flusher->stopping ? NULL : g_ptr_array_remove_index(flusher->waiting, 0);
	pthread_mutex_unlock(&flusher->lock);
	return blob;
}

static void *flush_drafts(void *data)
{
	struct pvg_flusher *flusher = data;
	for (struct pvg_blob *blob; !flusher->failed && (blob = take_blob(flusher));) {
		PVG_AUTO_FD fd = open(blob->draft, O_RDONLY | O_CLOEXEC);
		if (fd >= 0 && fdatasync(fd) != 0) {
			pvg_error_set(&flusher->error, PVG_EIO, "cannot write %s to the disk: %m",
				      blob->draft);
			flusher->failed = blob;
		}
	}
	return NULL;
}

void pvg_flusher_add(struct pvg_flusher **flusher_slot, struct pvg_blob *blob)
{
	pthread_mutex_lock(&blob->pool->lock);
	if (!*flusher_slot) {
		*flusher_slot = g_new(struct pvg_flusher, 1);
		**flusher_slot =
			(struct pvg_flusher){ PVG_THREADS_INIT(flush_drafts, *flusher_slot),
					      PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
					      g_ptr_array_new() };
		pvg_threads_start(&(*flusher_slot)->thread, 1);
	}
	pthread_mutex_unlock(&blob->pool->lock);

	struct pvg_flusher *flusher = *flusher_slot;
	pthread_mutex_lock(&flusher->lock);
	if (!g_ptr_array_find(flusher->waiting, blob, NULL))
		g_ptr_array_add(flusher->waiting, blob);
	pthread_cond_signal(&flusher->changed);
	pthread_mutex_unlock(&flusher->lock);
}

void pvg_flusher_stop(struct pvg_flusher *flusher)
{
	if (!flusher)
		return;
	pthread_mutex_lock(&flusher->lock);
	flusher->stopping = true;
	pthread_cond_signal(&flusher->changed);
	pthread_mutex_unlock(&flusher->lock);
	pvg_threads_join(&flusher->thread);
	if (flusher->failed)
		pvg_error_move(&flusher->failed->error, &flusher->error);
	g_ptr_array_unref(flusher->waiting);
	g_free(flusher);
}
