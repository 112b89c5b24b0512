/* Reading a log, finding its end, and appending to it. */
#include "log.h"

#include <inttypes.h>

/* The search for the end of a log takes steps that grow by this factor. */
#define STEP_GROWTH 4
/* Listing a directory takes time for every entry, however few of them are wanted. Past this many
 * events, a log in a directory is searched for gaps by looking at some of the next keys. */
#define LONGEST_LISTED 1000
#define NEAR_KEYS 64
#define FARTHEST_KEY (UINT64_C(1) << 24)
/* A walk reads batches of at most this many events, and about this many bytes. */
#define BATCH_EVENTS 512
#define BATCH_BYTES (4 << 20)
#define USUAL_EVENT_BYTES 16384

bool store_is_local(const pvg_store *store)
{
	const char *url = pvg_store_url(store);
	return *url == '/' || g_str_has_prefix(url, "file://");
}

bool fail_log(pvg_error **err, const struct event_log *log, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *what = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	pvg_error_set(err, PVG_EINVALID, "%s was altered: %s", log->title, what);
	pvg_error_hint(err, "restore %s/%s from a backup, and find out who wrote there",
		       pvg_store_url(log->store), log->prefix);
	return pvg_named(err, "audit_log_broken");
}

/* Knowing the event's @size, else 0, saves a request. */
static bool fetch_sized(log_event *out, const struct event_log *log, uint64_t sequence, size_t size,
			pvg_error **err)
{
	g_autofree char *key = pvg_sequence_key(log->prefix, sequence);
	g_autofree char *text = g_malloc(size);
	PVG_AUTO(pvg_error) error = NULL;
	const bool read =
		size ? pvg_storage_read(pvg_store_storage(log->store), key, text, size, 0, &error)
		     : pvg_store_read_key(&text, &size, log->store, key, &error);
	if (read && event_parse(out, log, sequence, text, size, &error))
		return true;
	if (error->code == PVG_ENOTFOUND)
		return fail_log(err, log, "event %" PRIu64 " is missing", sequence);
	if (error->code == PVG_EINVALID)
		return fail_log(err, log, "event %" PRIu64 " is malformed: %s", sequence,
				error->message);
	return pvg_forward(err, &error);
}

bool log_fetch(log_event *out, const struct event_log *log, uint64_t sequence, pvg_error **err)
{
	return fetch_sized(out, log, sequence, 0, err);
}

bool store_has_key(bool *out, const pvg_store *store, const char *key, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_entry entry;
	*out = pvg_storage_stat(&entry, pvg_store_storage(store), key, &error);
	return *out || error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
}

bool log_has(bool *out, const struct event_log *log, uint64_t sequence, pvg_error **err)
{
	g_autofree char *key = pvg_sequence_key(log->prefix, sequence);
	return store_has_key(out, log->store, key, err);
}

bool log_append(pvg_error **unconfirmed, const struct event_log *log, const log_event *event,
		pvg_error **err)
{
	g_autofree char *key = pvg_sequence_key(log->prefix, event->sequence);
	g_autofree char *text = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_json_canonical(&text, NULL, NULL, log->context, event->json, err))
		return false;
	if (pvg_store_put_key(log->store, key, text, &error))
		return true;

	g_auto(log_event) stored = { 0 };
	if (!log_fetch(&stored, log, event->sequence, NULL) ||
	    !pvg_digest_equal(&stored.fingerprint, &event->fingerprint))
		return pvg_forward(err, &error);
	if (error->code != PVG_EEXISTS)
		pvg_error_move(unconfirmed, &error);
	return true;
}

/* Moves *@last to an event whose successor is missing, in a logarithmic number of requests. */
static bool search_end(uint64_t *last, const struct event_log *log, pvg_error **err)
{
	bool exists = true;
	uint64_t beyond = 0;
	for (uint64_t step = 1; exists; step *= STEP_GROWTH) {
		beyond = *last + step;
		if (!log_has(&exists, log, beyond, err))
			return false;
		if (exists)
			*last = beyond;
	}
	while (beyond - *last > 1) {
		const uint64_t middle = *last + (beyond - *last) / 2;
		if (!log_has(&exists, log, middle, err))
			return false;
		if (exists)
			*last = middle;
		else
			beyond = middle;
	}
	return true;
}

/* A search stops at an event that was removed. A writer must not fill its place, and a reader must
 * not miss what follows, so both look further. */
bool log_find_end(uint64_t *last, const struct event_log *log, pvg_error **err)
{
	if (!search_end(last, log, err))
		return false;
	bool beyond_gap = *last <= LONGEST_LISTED || !store_is_local(log->store);
	for (uint64_t step = 2; !beyond_gap && step <= FARTHEST_KEY;
	     step += step < NEAR_KEYS ? 1 : step / 4)
		if (!log_has(&beyond_gap, log, *last + step, err))
			return false;
	return !beyond_gap || pvg_store_last_sequence(last, log->store, log->prefix, err);
}

typedef struct walk {
	const struct event_log *log;
	uint64_t last;
	GArray *sizes; /* of uint32_t, from event 1, as far as a listing gave them */

	uint64_t first; /* of the batch */
	log_event events[BATCH_EVENTS];
	pvg_error *errors[BATCH_EVENTS];
} walk;

static void walk_free(walk *self)
{
	for (size_t i = 0; i < BATCH_EVENTS; i++) {
		event_clear(&self->events[i]);
		pvg_error_free(self->errors[i]);
	}
	g_array_unref(self->sizes);
	g_free(self);
}
PVG_DEFINE_AUTO(walk, walk_free)

static enum pvg_walk note_event(void *data, const struct pvg_entry *entry)
{
	walk *self = data;
	const uint64_t sequence = pvg_sequence_of(entry->key, self->log->prefix);
	const uint32_t size = entry->size <= PVG_MAX_KEY_SIZE ? (uint32_t)entry->size : 0;
	self->last = MAX(self->last, sequence);
	if (sequence == self->sizes->len + 1)
		g_array_append_val(self->sizes, size);
	return PVG_WALK_ON;
}

/* 0 if it is not known. */
static size_t size_of(const walk *self, uint64_t sequence)
{
	return sequence <= self->sizes->len ? g_array_index(self->sizes, uint32_t, sequence - 1)
					    : 0;
}

static void read_event(void *data, size_t index)
{
	walk *self = data;
	const uint64_t sequence = self->first + index;
	if (!fetch_sized(&self->events[index], self->log, sequence, size_of(self, sequence),
			 &self->errors[index]))
		event_clear(&self->events[index]);
}

static size_t read_batch(walk *self)
{
	size_t count = 0;
	for (size_t bytes = 0;
	     count < BATCH_EVENTS && bytes < BATCH_BYTES && self->first + count <= self->last;
	     count++)
		bytes += size_of(self, self->first + count) ?: USUAL_EVENT_BYTES;
	pvg_parallel(pvg_store_threads(self->log->store, count), count, read_event, self);
	return count;
}

bool log_walk(const struct event_log *log, const log_event *after, event_visit visit, void *data,
	      pvg_error **err)
{
	log_event previous = after ? *after : (log_event){ 0 };
	PVG_AUTO(walk) self = g_new0(walk, 1);
	self->log = log;
	self->last = previous.sequence;
	self->sizes = g_array_new(false, false, sizeof(uint32_t));
	if (previous.sequence ? !log_find_end(&self->last, log, err)
			      : !pvg_storage_list(pvg_store_storage(log->store), log->prefix, "",
						  note_event, self, err))
		return false;

	while (previous.sequence < self->last) {
		self->first = previous.sequence + 1;
		const size_t count = read_batch(self);
		for (size_t i = 0; i < count; i++) {
			log_event *event = &self->events[i];
			if (self->errors[i])
				return pvg_forward(err, &self->errors[i]);
			if (g_strcmp0(pvg_json_string(event->json, "previous"),
				      previous.sequence ? PVG_DIGEST_TEXT(&previous.fingerprint)
							: NULL) != 0)
				return fail_log(err, log,
						"event %" PRIu64
						" is not the one that event %" PRIu64 " followed",
						previous.sequence, event->sequence);
			if (!visit(data, event, err))
				return false;
			previous = (log_event){ event->sequence, event->fingerprint, NULL };
			event_clear(event);
		}
	}
	return true;
}
