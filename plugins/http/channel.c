/* Joins libmicrohttpd, which pushes a body and pulls a reply, to operations, which do the opposite.
 * The ring is copied to and from outside the lock, so both threads work at once. */
#include "channel.h"

#include <glib.h>
#include <pthread.h>
#include <string.h>

enum { WINDOW = 1 << 20 };

struct channel {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t written, read; /* since the start */
	bool has_reader, has_writer, finished, broken;
	char *ring;

	enum channel_end watched;
	GTimeSpan patience; /* what is left of it */
	void (*on_slow)(void *data);
	void *data;
};

channel *channel_new(enum channel_end watched, void (*on_slow)(void *data), void *data)
{
	channel *self = g_new0(channel, 1);

	pthread_mutex_init(&self->lock, NULL);
	pthread_cond_init(&self->changed, NULL);
	self->ring = g_malloc(WINDOW);
	self->watched = watched;
	self->patience = G_TIME_SPAN_SECOND;
	self->on_slow = on_slow;
	self->data = data;
	return self;
}

void channel_free(channel *self)
{
	if (!self)
		return;
	pthread_cond_destroy(&self->changed);
	pthread_mutex_destroy(&self->lock);
	g_free(self->ring);
	g_free(self);
}

static void raise_flag(channel *self, bool *flag)
{
	pthread_mutex_lock(&self->lock);
	*flag = true;
	pthread_cond_broadcast(&self->changed);
	pthread_mutex_unlock(&self->lock);
}

static bool await_flag(channel *self, const bool *flag)
{
	pthread_mutex_lock(&self->lock);
	while (!*flag && !self->finished && !self->broken)
		pthread_cond_wait(&self->changed, &self->lock);
	const bool raised = *flag;
	pthread_mutex_unlock(&self->lock);
	return raised;
}

static void advance(channel *self, uint64_t *position, size_t length)
{
	pthread_mutex_lock(&self->lock);
	*position += length;
	pthread_cond_broadcast(&self->changed);
	pthread_mutex_unlock(&self->lock);
}

/* Called with the lock. */
static void await_other_end(channel *self, enum channel_end end)
{
	if (end != self->watched || self->patience <= 0) {
		pthread_cond_wait(&self->changed, &self->lock);
		return;
	}
	const gint64 deadline = g_get_monotonic_time() + self->patience;
	const struct timespec until = { deadline / G_USEC_PER_SEC,
					deadline % G_USEC_PER_SEC * 1000 };

	pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC, &until);
	self->patience = deadline - g_get_monotonic_time();
	if (self->patience <= 0)
		self->on_slow(self->data);
}

static bool broken(pvg_error **err)
{
	return pvg_fail(err, PVG_EIO, "the transfer was broken off");
}

static bool write_bytes(void *data, const void *bytes, size_t length, pvg_error **err)
{
	channel *self = data;

	if (length && !self->has_writer)
		raise_flag(self, &self->has_writer);
	for (size_t done = 0; done < length;) {
		pthread_mutex_lock(&self->lock);
		while (self->written - self->read == WINDOW && !self->broken)
			await_other_end(self, CHANNEL_WRITER);
		const size_t room = self->broken ? 0 : WINDOW - (self->written - self->read);
		pthread_mutex_unlock(&self->lock);
		if (!room)
			return broken(err);

		const size_t at = self->written % WINDOW;
		const size_t count = MIN(MIN(room, WINDOW - at), length - done);
		memcpy(self->ring + at, (const char *)bytes + done, count);
		advance(self, &self->written, count);
		done += count;
	}
	return true;
}

static bool read_bytes(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	channel *self = data;

	if (!self->has_reader)
		raise_flag(self, &self->has_reader);
	pthread_mutex_lock(&self->lock);
	while (self->written == self->read && !self->finished && !self->broken)
		await_other_end(self, CHANNEL_READER);
	const size_t ready = self->written - self->read;
	const bool whole = !self->broken;
	pthread_mutex_unlock(&self->lock);
	if (!whole)
		return broken(err);

	const size_t at = self->read % WINDOW;
	*got = MIN(MIN(ready, WINDOW - at), capacity);
	memcpy(buffer, self->ring + at, *got);
	advance(self, &self->read, *got);
	return true;
}

struct pvg_sink channel_sink(channel *self)
{
	return (struct pvg_sink){ write_bytes, self };
}

struct pvg_stream channel_stream(channel *self)
{
	return (struct pvg_stream){ read_bytes, self };
}

void channel_finish(channel *self)
{
	raise_flag(self, &self->finished);
}

void channel_break(channel *self)
{
	raise_flag(self, &self->broken);
}

bool channel_await_reader(channel *self)
{
	return await_flag(self, &self->has_reader);
}

bool channel_await_writer(channel *self)
{
	return await_flag(self, &self->has_writer);
}
