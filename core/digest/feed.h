/* How a local file's bytes reach the lanes. Several threads may fill pieces from one feed. */
#pragma once

#include "task.h"

struct pvg_feed {
	pthread_mutex_t lock; /* for opening */
	atomic_bool opened, failed;
	/* Once it is opened: the view, or else a descriptor and where the bytes start in it. */
	pvg_view *view;
	int fd;
	uint64_t start;
};

#define PVG_FEED_INIT ((struct pvg_feed){ .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1 })

/** Gives @piece its next bytes, and opens the file if need be. If that fails, it sets the job's
 *  error and moves the piece to its end. @scouted says that another thread may map pages ahead. */
void pvg_feed_fill(struct pvg_feed *feed, struct pvg_piece *piece, bool scouted);
/** Whether the bytes are mapped, so that the next two have anything to do. */
bool pvg_feed_is_mapped(const struct pvg_feed *feed);
/** Maps the bytes that @piece will get from its next fill. */
void pvg_feed_map_ahead(const struct pvg_feed *feed, const struct pvg_piece *piece);
/** Unmaps what @piece has passed since its @mapped_from. */
void pvg_feed_unmap_behind(const struct pvg_feed *feed, const struct pvg_piece *piece);
/** Ends the task, and releases the file. */
void pvg_feed_end(struct pvg_feed *feed, struct pvg_task *task);
