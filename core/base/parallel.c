/* Running a loop on several threads. */
#include <pthread.h>
#include <stdatomic.h>

#include <glib.h>
#include <provgate/context.h>

struct loop {
	atomic_size_t next;
	size_t count;
	void (*work)(void *data, size_t index);
	void *data;
};

static void *run_loop(void *data)
{
	struct loop *loop = data;
	for (size_t i; (i = atomic_fetch_add(&loop->next, 1)) < loop->count;)
		loop->work(loop->data, i);
	return NULL;
}

void pvg_parallel(uint32_t threads, size_t count, void (*work)(void *data, size_t index),
		  void *data)
{
	struct loop loop = { .count = count, .work = work, .data = data };
	const size_t wanted = MIN(threads, count);
	g_autofree pthread_t *others = g_new(pthread_t, wanted);
	size_t started = 0;

	/* If the system has no thread to give, those that run do all the work. */
	while (started + 1 < wanted && pthread_create(&others[started], NULL, run_loop, &loop) == 0)
		started++;
	run_loop(&loop);
	while (started)
		pthread_join(others[--started], NULL);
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
