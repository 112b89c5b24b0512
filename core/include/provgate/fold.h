/* Parallel loops beyond those of context.h: one that folds its results in order, in bounded memory,
 * and one for work that waits. */
#ifndef PROVGATE_FOLD_H
#define PROVGATE_FOLD_H

#include <provgate/base.h>

/** Each item is taken, then computed, then goes through the steps of the fold one after another.
 *  An item is @item_size bytes that start as zeros and are used again for later items, so it can
 *  keep its buffers. It may move from one thread to another between calls. */
struct pvg_fold {
	uint32_t size;	  /* sizeof(struct pvg_fold) */
	uint32_t threads; /* the caller's included */
	uint32_t items;	  /* how many may be under way at once; at least @threads are */
	uint32_t steps;	  /* at least 1 */
	size_t item_size;
	/** Describes the next item, or gives false after the last. Runs under a lock: be quick. */
	bool (*take)(void *item, void *data);
	/** Runs for several items at once. */
	bool (*compute)(void *item, void *data, pvg_error **err);
	/** Each @step runs for one item at a time, in the order in which they were taken. Different
	 *  steps may run at once. */
	bool (*fold)(void *item, uint32_t step, void *data, pvg_error **err);
	/** Optional: releases what an item has kept, at the end. */
	void (*clear)(void *item, void *data);
	/** Optional: items take turns only with those for which this gives the same pointer. */
	const void *(*sequence)(const void *item);
	/** Optional: if `compute` proves to wait for a disk or a network, @threads and @items grow
	 *  to as many as this. */
	uint32_t waiting_threads;
};

/** Returns when all items are folded, or after the first failure. A failure of `compute` counts
 *  when it is that item's turn, so the error does not depend on timing. */
PVG_API PVG_MUST_USE bool pvg_fold_run(const struct pvg_fold *fold, void *data, pvg_error **err);

/** pvg_parallel() for work that may wait for a disk or a network. If it proves to, more threads
 *  than @threads are started, to keep many requests in flight. */
PVG_API void pvg_parallel_io(uint32_t threads, size_t count, void (*work)(void *data, size_t index),
			     void *data);

#endif
