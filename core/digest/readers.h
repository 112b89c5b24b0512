/* Readers: threads that open files and bring their pages in ahead of the lanes, so that the threads
 * that hash need not wait. What they are asked is only advice: a lane gets its bytes
 * without them. */
#pragma once

#include "../base/threads.h"
#include "feed.h"

struct pvg_read_request {
	struct pvg_feed *feed;
	uint64_t from, to;
	bool unmap; /* the region that holds @from, in place of reading */
};

struct pvg_readers {
	struct pvg_threads threads; /* start any number of these */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t asked;
	struct pvg_read_request queue[8 * PVG_MAX_WAITING];
	size_t added, taken;
	bool stopping;
};

void pvg_readers_init(struct pvg_readers *readers);
void pvg_readers_ask(struct pvg_readers *readers, struct pvg_read_request request);
/** Drops the requests that are left, and waits for the readers to end. */
void pvg_readers_stop(struct pvg_readers *readers);
