/* Running a loop on several threads. */
#include "threads.h"

#include <glib.h>
#include <provgate/context.h>
#include <provgate/fold.h>

struct loop {
	atomic_size_t next;
	size_t count;
	void (*work)(void *data, size_t index);
	void *data;
	bool may_wait;
	struct pvg_threads others;
	struct loop *outer; /* the loop whose work this one is a part of, or NULL */
};

static _Thread_local struct loop *current;

/* What makes an inner loop wait makes the outer one wait too, which need not finish an item to
 * know. */
static void add_waiting_threads(struct loop *loop)
{
	if (!loop || !loop->may_wait)
		return;
	add_waiting_threads(loop->outer);
	const size_t started = loop->next;
	pvg_threads_start_waiting(&loop->others,
				  MIN(loop->count - MIN(started, loop->count), PVG_MAX_WAITING));
}

static void *run_loop(void *data)
{
	struct loop *loop = data;
	struct pvg_wait_watch watch = { 0 };

	current = loop;
	for (size_t i; (i = atomic_fetch_add(&loop->next, 1)) < loop->count;) {
		if (!loop->may_wait || loop->others.waiting) {
			loop->work(loop->data, i);
			continue;
		}
		pvg_wait_watch_begin(&watch);
		loop->work(loop->data, i);
		if (pvg_wait_watch_end(&watch))
			add_waiting_threads(loop);
	}
	return NULL;
}

/* If the system has no thread to give, those that run do all the work. */
static void run_on_threads(struct loop *loop, uint32_t threads)
{
	loop->outer = current;
	loop->others = PVG_THREADS_INIT(run_loop, loop);
	pvg_threads_start(&loop->others, MAX(MIN(threads, loop->count), 1) - 1);
	run_loop(loop);
	current = loop->outer;
	pvg_threads_join(&loop->others);
}

void pvg_parallel(uint32_t threads, size_t count, void (*work)(void *data, size_t index),
		  void *data)
{
	run_on_threads(&(struct loop){ .count = count, .work = work, .data = data }, threads);
}

void pvg_parallel_io(uint32_t threads, size_t count, void (*work)(void *data, size_t index),
		     void *data)
{
	run_on_threads(
		&(struct loop){ .count = count, .work = work, .data = data, .may_wait = true },
		threads);
}

struct attempt {
	bool (*work)(void *data, size_t index, pvg_error **err);
	void *data;
	pthread_mutex_t lock; /* guards changes to the next two */
	atomic_size_t failed_at;
	pvg_error *error;
};

static void try_index(void *data, size_t index)
{
	struct attempt *attempt = data;
	PVG_AUTO(pvg_error) error = NULL;
	if (index > attempt->failed_at || attempt->work(attempt->data, index, &error))
		return;
	pthread_mutex_lock(&attempt->lock);
	if (index < attempt->failed_at) {
		attempt->failed_at = index;
		pvg_error_free(attempt->error);
		attempt->error = pvg_steal(&error);
	}
	pthread_mutex_unlock(&attempt->lock);
}

bool pvg_parallel_try(uint32_t threads, size_t count,
		      bool (*work)(void *data, size_t index, pvg_error **err), void *data,
		      pvg_error **err)
{
	struct attempt attempt = { work, data, PTHREAD_MUTEX_INITIALIZER, SIZE_MAX, NULL };
	pvg_parallel(threads, count, try_index, &attempt);
	return attempt.failed_at == SIZE_MAX || pvg_forward(err, &attempt.error);
}
