/* Gets a local file's bytes to the lanes. A small file is read whole, and any other is mapped: that
 * copies nothing, needs no buffer and keeps no descriptor open. */
#include "feed.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "../base/view.h"

/* The kernel maps at least this much for each fault. */
#define FAULT_AROUND (UINT64_C(64) << 10)
/* The kernel may cut advice to read ahead down to this much. */
#define READ_AHEAD (UINT64_C(128) << 10)
/* Beside hashing this much, opening a file again costs nothing, even on a network volume. */
#define RECHECK_WORTH (UINT64_C(32) << 20)

void pvg_feed_init(struct pvg_feed *feed, struct pvg_task *task, uint32_t threads)
{
	/* Unmapping interrupts every thread, so the more there are, the more rarely it is done. */
	*feed = (struct pvg_feed){ .task = task,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .users = 1,
				   .region_size = PVG_WINDOW * threads };
}

/* File systems without a block device of their own, such as NFS and FUSE, get the major
 * number 0. */
bool pvg_is_on_disk(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && major(status.st_dev) != 0;
}

/* Without a @feed to give the view to, only has the source check the file again. */
static bool open_source(struct pvg_feed *feed, const struct pvg_task *task, pvg_error **err)
{
	struct pvg_job *job = task->job;
	sem_t *descriptors = &task->batch->engine->descriptors;
	uint64_t start = 0;
	int fd = -1;

	while (sem_wait(descriptors) != 0)
		continue;
	bool opened = job->source->open(&fd, &start, job->data, err);
	if (opened && feed && !pvg_view_new(&feed->view, fd, start, job->size, err)) {
		job->unmappable = job->size > PVG_VIEW_COPY_MAX && (*err)->code == PVG_EIO;
		opened = false;
	}
	if (opened && feed && job->size > PVG_WINDOW)
		feed->huge_pages = pvg_is_on_disk(fd);
	pvg_close(&fd);
	sem_post(descriptors);
	return opened;
}

static bool open_view(struct pvg_feed *feed)
{
	struct pvg_job *job = feed->task->job;

	if (!open_source(feed, feed->task, &job->error))
		return false;
	if (job->size <= PVG_WINDOW)
		return true;
	feed->hashed = g_new0(_Atomic uint64_t, job->size / feed->region_size + 1);
	pvg_view_advise(feed->view, 0, job->size, MADV_SEQUENTIAL);
	/* A fault that goes to the disk then reads megabytes, into pages that are cheap to map. On
	 * a network volume, that many requests at once are dropped, and then made a page at
	 * a time. */
	if (feed->huge_pages)
		pvg_view_advise(feed->view, 0, job->size, MADV_HUGEPAGE);
	return true;
}

static bool open_once(struct pvg_feed *feed)
{
	if (!feed->opened) {
		pthread_mutex_lock(&feed->lock);
		if (!feed->opened) {
			feed->failed = !open_view(feed);
			feed->opened = true;
		}
		pthread_mutex_unlock(&feed->lock);
	}
	return !feed->failed;
}

/* Plain faults, since MADV_POPULATE_READ would hold the lock of the whole address space. */
static void touch(const pvg_view *view, uint64_t from, uint64_t to)
{
	const volatile char *bytes = view->bytes;

	for (uint64_t offset = from; offset < MIN(to, view->length); offset += FAULT_AROUND)
		(void)bytes[offset];
}

/* A fault would make one request at a time, so this makes those of a whole window at once. */
static void request(const struct pvg_feed *feed, uint64_t from, uint64_t to)
{
	for (uint64_t at = from; !feed->huge_pages && at < to; at += READ_AHEAD)
		pvg_view_advise(feed->view, at, MIN(to, at + READ_AHEAD), MADV_WILLNEED);
}

/* A mapping also loses pages when the disk fails, which says nothing against the file. */
static bool check_view(const struct pvg_feed *feed, pvg_error **err)
{
	PVG_AUTO(pvg_error) change = NULL;

	if (pvg_view_check(feed->view, err))
		return true;
	if (open_source(NULL, feed->task, &change) || change->code == PVG_EIO)
		pvg_error_recode(err, PVG_EIO);
	return false;
}

void pvg_feed_fill(struct pvg_feed *feed, struct pvg_piece *piece)
{
	PVG_AUTO(pvg_error) error = NULL;

	if (open_once(feed)) {
		piece->ready = MIN(piece->end, pvg_window_end(piece->position));
		piece->bytes = (const uint8_t *)feed->view->bytes + piece->position;
		/* No reader has started yet to come before the first window. */
		if (piece->position == 0 && feed->hashed)
			request(feed, 0, piece->ready);
		touch(feed->view, piece->position, piece->ready);
		if (check_view(feed, &error))
			return;
	}
	if (!atomic_exchange(&feed->failed, true))
		piece->task->job->error = pvg_steal(&error);
	pvg_batch_count(piece->task->batch, piece->end - piece->position);
	piece->position = piece->ready = piece->end;
	piece->bytes = (const uint8_t *)"";
}

bool pvg_feed_pass(struct pvg_feed *feed, uint64_t from, uint64_t to)
{
	if (from == to || feed->failed || !feed->hashed)
		return false;
	const uint64_t before =
		atomic_fetch_add(&feed->hashed[from / feed->region_size], to - from);
	return before / feed->region_size != (before + to - from) / feed->region_size;
}

static bool hold(struct pvg_feed *feed)
{
	unsigned users = feed->users;

	while (users && !atomic_compare_exchange_weak(&feed->users, &users, users + 1))
		continue;
	return users != 0;
}

static void release(struct pvg_feed *feed)
{
	if (--feed->users > 0)
		return;
	pvg_view_free(feed->view);
	g_free(feed->hashed);
}

void pvg_feed_load(struct pvg_feed *feed, uint64_t from, uint64_t to)
{
	if (!hold(feed))
		return;
	if (open_once(feed)) {
		request(feed, from, to);
		touch(feed->view, from, to);
	}
	release(feed);
}

void pvg_feed_unmap(struct pvg_feed *feed, uint64_t offset)
{
	const uint64_t start = offset - offset % feed->region_size;

	if (!hold(feed))
		return;
	pvg_view_advise(feed->view, start, start + feed->region_size, MADV_DONTNEED);
	release(feed);
}

/* Reads the bytes after the last whole block, and checks that the file is still whole. */
static void read_tail(uint8_t *tail, const struct pvg_feed *feed)
{
	struct pvg_job *job = feed->task->job;
	const size_t length = job->size % PVG_SHA256_BLOCK;

	memcpy(tail, feed->view->bytes + job->size - length, length);
	if (job->size <= PVG_VIEW_COPY_MAX)
		return;
	/* Bytes that a file loses from its last page raise no fault: they read as zeros. */
	const bool may_be_cut = feed->view->bytes[job->size - 1] == 0;
	if (check_view(feed, &job->error) && (may_be_cut || job->size >= RECHECK_WORTH))
		open_source(NULL, feed->task, &job->error);
}

void pvg_feed_end(struct pvg_feed *feed)
{
	uint8_t tail[PVG_SHA256_BLOCK];

	if (!feed->failed)
		read_tail(tail, feed);
	pvg_task_end(feed->task, tail);
	release(feed);
}
