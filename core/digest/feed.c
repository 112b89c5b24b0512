/* Gets a local file's bytes to the lanes in whichever way is cheapest for that file.
 *
 * Mapping saves a copy but costs time for each page. So it wins where the page cache holds the file
 * in large pieces, where an idle core pays that cost, or where many segments must come from the
 * disk. Elsewhere, reading into buffers that stay in the second-level cache wins, but keeps a
 * descriptor open: when those run short, files are mapped after all. */
#include "feed.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "../base/view.h"

/* How much a lane gets at a time. Only that much stays mapped, whatever the file's size. */
#define MAPPED_WINDOW (UINT64_C(4) << 20)
#define READ_WINDOW (UINT64_C(32) << 10)

/* Mapping is cheap if a sample takes clearly less time than copying it would. */
#define SAMPLE_WORTH (UINT64_C(32) << 20)
#define SAMPLE_SIZE (UINT64_C(4) << 20)
#define SAMPLE_MICROSECONDS 140
/* The kernel maps at least this much for each fault. */
#define FAULT_AROUND (UINT64_C(64) << 10)

static long disk_faults(void)
{
	struct rusage usage;

	return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_majflt : 0;
}

/* Faults pages in as hashing would. A file that is still on the disk is mapped if it is @segmented,
 * since the lanes' scattered small reads would defeat the kernel's read-ahead. */
static bool mapping_wins(const pvg_view *view, bool segmented)
{
	const volatile char *middle = view->bytes + view->length / 2;
	const long faults = disk_faults();
	int64_t deadline = g_get_monotonic_time() + SAMPLE_MICROSECONDS;

	for (uint64_t offset = 0; offset < SAMPLE_SIZE; offset += FAULT_AROUND) {
		(void)middle[offset];
		if (g_get_monotonic_time() > deadline)
			return segmented && disk_faults() > faults;
	}
	return true;
}

/* Leaves the feed with a view, or with *@fd. */
static bool choose_way(struct pvg_feed *feed, int *fd, const struct pvg_task *task, bool scouted)
{
	struct pvg_job *job = task->job;
	sem_t *spare = &task->batch->engine->held_files;
	PVG_AUTO(pvg_view) view = NULL;

	if (job->size <= PVG_VIEW_COPY_MAX)
		return pvg_view_new(&feed->view, *fd, feed->start, job->size, &job->error);
	if (job->size >= (scouted ? MAPPED_WINDOW : SAMPLE_WORTH) &&
	    pvg_view_new(&view, *fd, feed->start, job->size, NULL) &&
	    (scouted || mapping_wins(view, task->segments > 1))) {
		feed->view = pvg_steal(&view);
	} else if (sem_trywait(spare) == 0) {
		feed->fd = *fd;
		*fd = -1;
		return true;
	} else if (!pvg_view_new(&feed->view, *fd, feed->start, job->size, &job->error)) {
		return false;
	}
	pvg_view_advise(feed->view, 0, job->size, MADV_SEQUENTIAL);
	/* A fault that goes to the disk then reads megabytes, into pages that are cheap to map. */
	pvg_view_advise(feed->view, 0, job->size, MADV_HUGEPAGE);
	return true;
}

/* Without a @feed, only has the source check the file's size again. */
static bool open_source(struct pvg_feed *feed, const struct pvg_task *task, bool scouted,
			pvg_error **err)
{
	const struct pvg_job *job = task->job;
	sem_t *turns = &task->batch->engine->opening_files;
	uint64_t unwanted;
	int fd = -1;

	while (sem_wait(turns) != 0)
		continue;
	bool opened = job->source->open(&fd, feed ? &feed->start : &unwanted, job->data, err) &&
		      (!feed || choose_way(feed, &fd, task, scouted));
	pvg_close(&fd);
	sem_post(turns);
	return opened;
}

static void open_once(struct pvg_feed *feed, const struct pvg_task *task, bool scouted)
{
	if (feed->opened)
		return;
	pthread_mutex_lock(&feed->lock);
	if (!feed->opened) {
		feed->failed = !open_source(feed, task, scouted, &task->job->error);
		feed->opened = true;
	}
	pthread_mutex_unlock(&feed->lock);
}

/* A mapping also loses pages when the disk fails, which says nothing against the file. */
static bool check_view(const struct pvg_feed *feed, const struct pvg_task *task, pvg_error **err)
{
	PVG_AUTO(pvg_error) change = NULL;

	return pvg_view_check(feed->view, err) ||
	       (open_source(NULL, task, false, &change) && pvg_recode(err, PVG_EIO));
}

static bool fill(struct pvg_feed *feed, struct pvg_piece *piece, pvg_error **err)
{
	piece->ready =
		MIN(piece->end, piece->position + (feed->view ? MAPPED_WINDOW : READ_WINDOW));
	if (feed->view) {
		piece->bytes = (const uint8_t *)feed->view->bytes + piece->position;
		return check_view(feed, piece->task, err);
	}
	if (!piece->buffer)
		piece->buffer = g_aligned_alloc(1, READ_WINDOW, PVG_SHA256_BLOCK);
	piece->bytes = piece->buffer;
	return pvg_read_at(feed->fd, piece->buffer, piece->ready - piece->position,
			   feed->start + piece->position, err);
}

void pvg_feed_fill(struct pvg_feed *feed, struct pvg_piece *piece, bool scouted)
{
	PVG_AUTO(pvg_error) error = NULL;

	open_once(feed, piece->task, scouted);
	if (!feed->failed && fill(feed, piece, &error))
		return;
	if (!atomic_exchange(&feed->failed, true))
		piece->task->job->error = pvg_steal(&error);
	pvg_batch_count(piece->task->batch, piece->end - piece->position);
	piece->position = piece->ready = piece->end;
	piece->bytes = (const uint8_t *)"";
}

bool pvg_feed_is_mapped(const struct pvg_feed *feed)
{
	return feed->view && feed->view->length > PVG_VIEW_COPY_MAX;
}

void pvg_feed_map_ahead(const struct pvg_feed *feed, const struct pvg_piece *piece)
{
	pvg_view_advise(feed->view, piece->ready, MIN(piece->end, piece->ready + MAPPED_WINDOW),
			MADV_POPULATE_READ);
}

void pvg_feed_unmap_behind(const struct pvg_feed *feed, const struct pvg_piece *piece)
{
	pvg_view_advise(feed->view, piece->mapped_from, piece->position, MADV_DONTNEED);
}

/* The bytes after the last whole block. */
static bool read_tail(uint8_t *tail, const struct pvg_feed *feed, const struct pvg_task *task)
{
	struct pvg_job *job = task->job;
	size_t length = job->size % PVG_SHA256_BLOCK;

	if (!feed->view)
		return pvg_read_at(feed->fd, tail, length, feed->start + job->size - length,
				   &job->error);
	memcpy(tail, feed->view->bytes + job->size - length, length);
	/* A mapping does not fault for bytes that are lost from its last page. */
	return check_view(feed, task, &job->error) &&
	       (!pvg_feed_is_mapped(feed) || open_source(NULL, task, false, &job->error));
}

void pvg_feed_end(struct pvg_feed *feed, struct pvg_task *task)
{
	uint8_t tail[PVG_SHA256_BLOCK];

	if (!feed->failed)
		read_tail(tail, feed, task);
	pvg_view_free(feed->view);
	if (feed->fd >= 0) {
		pvg_close(&feed->fd);
		sem_post(&task->batch->engine->held_files);
	}
	pvg_task_end(task, tail);
}
