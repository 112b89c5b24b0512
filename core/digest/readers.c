/* The readers' queue. */
#include "readers.h"

static bool take_request(struct pvg_read_request *out, struct pvg_readers *readers)
{
	pthread_mutex_lock(&readers->lock);
	while (!readers->stopping && readers->taken == readers->added)
		pthread_cond_wait(&readers->asked, &readers->lock);
	const bool taken = !readers->stopping;
	if (taken)
		*out = readers->queue[readers->taken++ % G_N_ELEMENTS(readers->queue)];
	pthread_mutex_unlock(&readers->lock);
	return taken;
}

static void *serve(void *readers)
{
	struct pvg_read_request request;

	while (take_request(&request, readers)) {
		if (request.unmap)
			pvg_feed_unmap(request.feed, request.from);
		else
			pvg_feed_load(request.feed, request.from, request.to);
	}
	return NULL;
}

void pvg_readers_init(struct pvg_readers *readers)
{
	readers->threads = PVG_THREADS_INIT(serve, readers);
	pthread_mutex_init(&readers->lock, NULL);
	pthread_cond_init(&readers->asked, NULL);
	readers->added = readers->taken = 0;
	readers->stopping = false;
}

void pvg_readers_ask(struct pvg_readers *readers, struct pvg_read_request request)
{
	pthread_mutex_lock(&readers->lock);
	if (readers->added - readers->taken < G_N_ELEMENTS(readers->queue))
		readers->queue[readers->added++ % G_N_ELEMENTS(readers->queue)] = request;
	pthread_mutex_unlock(&readers->lock);
	pthread_cond_signal(&readers->asked);
}

void pvg_readers_stop(struct pvg_readers *readers)
{
	pthread_mutex_lock(&readers->lock);
	readers->stopping = true;
	pthread_cond_broadcast(&readers->asked);
	pthread_mutex_unlock(&readers->lock);
	pvg_threads_join(&readers->threads);
}
