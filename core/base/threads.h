/* Threads for work that may wait on a disk or a network. Computing needs a thread for each CPU, but
 * waiting needs one for each request in flight, so more are started once waiting is seen. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** How many requests one loop keeps in flight at most. */
#define PVG_MAX_WAITING 64

/** Finds out whether one thread's calls sleep. It starts as zeros. */
struct pvg_wait_watch {
	bool measuring, was_long;
	int64_t began, measured_at; /* microseconds, as are all times here */
	int64_t cpu_before, sleeps_before;
	int64_t sleeps, time_asleep; /* of the latest calls in a row that slept */
};

/** Put around a call. The second tells whether the latest calls spent their time asleep. */
void pvg_wait_watch_begin(struct pvg_wait_watch *watch);
bool pvg_wait_watch_end(struct pvg_wait_watch *watch);

/** Threads that all run one function. Any of them may start more. */
struct pvg_threads {
	void *(*run)(void *data);
	void *data;
	atomic_bool waiting; /* pvg_threads_start_waiting() has been called */

	pthread_mutex_t lock; /* guards the rest */
	pthread_t *started;
	size_t count, borrowed;
};

#define PVG_THREADS_INIT(function, argument) \
	((struct pvg_threads){               \
		.run = (function), .data = (argument), .lock = PTHREAD_MUTEX_INITIALIZER })

/** Starts @count threads, or as many as the system gives. */
void pvg_threads_start(struct pvg_threads *threads, size_t count);
/** The same for threads that will mostly wait, of which the whole process has a limited number.
 *  Only the first call does anything. */
void pvg_threads_start_waiting(struct pvg_threads *threads, size_t count);
/** Returns when all have ended. */
void pvg_threads_join(struct pvg_threads *threads);
