/* How a local file's bytes reach the lanes. Several threads may use one feed. */
#pragma once

#include "task.h"

/** How much of a mapped file a lane gets at a time. Windows start at multiples of this. */
#define PVG_WINDOW (UINT64_C(2) << 20)

struct pvg_feed {
	struct pvg_task *task;
	pthread_mutex_t lock; /* for opening */
	atomic_bool opened, failed;
	atomic_uint users; /* the task until it ends, and each reader that is at work on the view */
	pvg_view *view;
	bool huge_pages; /* were asked for, so that one fault brings in a whole window */
	/* A mapped file is unmapped a region at a time: how much of each has been hashed. */
	uint64_t region_size;
	_Atomic uint64_t *hashed;
};

void pvg_feed_init(struct pvg_feed *feed, struct pvg_task *task, uint32_t threads);
/** Gives @piece its next window, and opens the file if need be. If that fails, it sets the job's
 *  error and moves the piece to its end. */
void pvg_feed_fill(struct pvg_feed *feed, struct pvg_piece *piece);
/** Notes that the bytes @from to @to, of one window, are hashed. True if that ends their region. */
bool pvg_feed_pass(struct pvg_feed *feed, uint64_t from, uint64_t to);
/** Ends the task, and releases the file. */
void pvg_feed_end(struct pvg_feed *feed);

/* The next two change no result, and do nothing once the feed has ended. */

/** Opens the file if need be, and waits until the bytes @from to @to are in memory. */
void pvg_feed_load(struct pvg_feed *feed, uint64_t from, uint64_t to);
/** Unmaps the region that holds @offset. */
void pvg_feed_unmap(struct pvg_feed *feed, uint64_t offset);

/** Where the window that holds @offset ends. */
static inline uint64_t pvg_window_end(uint64_t offset)
{
	return offset - offset % PVG_WINDOW + PVG_WINDOW;
}

/** Whether @fd is a file on a block device, and not on a network volume. */
bool pvg_is_on_disk(int fd);
