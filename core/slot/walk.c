/* Reading a whole log, and checking its chain on the way. */
#include <inttypes.h>

#include "slot.h"

/* Events are read in batches of at most this many, and about this many bytes. */
#define BATCH_EVENTS 512
#define BATCH_BYTES (4 << 20)

typedef struct walk {
	const pvg_slot *slot;
	uint64_t last;
	GArray *sizes; /* of uint32_t, from event 1, as far as the listing gave them */

	uint64_t first; /* of the batch */
	pvg_event events[BATCH_EVENTS];
	pvg_error *errors[BATCH_EVENTS];

	pvg_event previous;
	uint64_t change; /* the last event so far that was no refusal */
} walk;

static void walk_free(walk *self)
{
	for (size_t i = 0; i < BATCH_EVENTS; i++) {
		pvg_event_clear(&self->events[i]);
		pvg_error_free(self->errors[i]);
	}
	pvg_event_clear(&self->previous);
	g_array_unref(self->sizes);
	g_free(self);
}
PVG_DEFINE_AUTO(walk, walk_free)

static enum pvg_walk note_event(void *data, const struct pvg_entry *entry)
{
	walk *self = data;
	const uint64_t sequence = pvg_sequence_of(entry->key, self->slot->prefix);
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
	if (!pvg_log_fetch(&self->events[index], self->slot, sequence, size_of(self, sequence),
			   &self->errors[index]))
		pvg_event_clear(&self->events[index]);
}

static size_t read_batch(walk *self)
{
	size_t count = 0;
	for (size_t bytes = 0;
	     count < BATCH_EVENTS && bytes < BATCH_BYTES && self->first + count <= self->last;
	     count++)
		bytes += size_of(self, self->first + count) ?: PVG_MAX_KEY_SIZE;
	pvg_parallel(pvg_store_threads(self->slot->store, count), count, read_event, self);
	return count;
}

static bool follows_from_outcome(const walk *self, const pvg_event *event)
{
	const char *active = pvg_event_active(event);
	uint64_t since = 0;
	if (pvg_json_is(event->json, "outcome", "deactivated"))
		return !active;
	if (pvg_event_is_change(event))
		return g_strcmp0(active, pvg_json_string(event->json, "subject")) == 0;
	return g_strcmp0(active, pvg_event_active(&self->previous)) == 0 &&
	       (!pvg_json_u64(&since, event->json, "since") || since == self->change);
}

static bool check_link(const walk *self, const pvg_event *event, pvg_error **err)
{
	const pvg_event *previous = &self->previous;
	if (g_strcmp0(pvg_json_string(event->json, "previous"),
		      previous->sequence ? PVG_DIGEST_TEXT(&previous->fingerprint) : NULL) != 0)
		return pvg_fail_log(err, self->slot,
				    "event %" PRIu64 " is not the one that event %" PRIu64
				    " followed",
				    previous->sequence, event->sequence);
	return follows_from_outcome(self, event) ||
	       pvg_fail_log(err, self->slot,
			    "what event %" PRIu64 " has live does not follow from its outcome",
			    event->sequence);
}

bool pvg_log_walk(const pvg_slot *slot, pvg_event_visit visit, void *data, pvg_error **err)
{
	struct pvg_mark seen;
	PVG_AUTO(walk) self = g_new0(walk, 1);
	self->slot = slot;
	self->sizes = g_array_new(false, false, sizeof(uint32_t));
	if (!pvg_mark_read(&seen, slot, PVG_MARK_HEAD, err) ||
	    !pvg_storage_list(slot->store->storage, slot->prefix, "", note_event, self, err))
		return false;
	if (self->last < seen.sequence) {
		pvg_fail_log(err, slot,
			     "it ends at event %" PRIu64 ", and this home saw event %" PRIu64,
			     self->last, seen.sequence);
		return pvg_mark_explain(slot, err);
	}
	for (self->first = 1; self->first <= self->last;
	     self->first = self->previous.sequence + 1) {
		const size_t count = read_batch(self);
		for (size_t i = 0; i < count; i++) {
			pvg_event *event = &self->events[i];
			if (self->errors[i])
				return pvg_forward(err, &self->errors[i]);
			if (!check_link(self, event, err) ||
			    !pvg_mark_check(&seen, slot, event, err) || !visit(data, event, err))
				return false;
			if (pvg_event_is_change(event))
				self->change = event->sequence;
			pvg_event_move(&self->previous, event);
		}
	}
	return true;
}
