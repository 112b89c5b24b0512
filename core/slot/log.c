/* A slot's log as a whole: finding its head, and walking its chain. */
#include <inttypes.h>
#include <string.h>

#include "slot.h"

#define GALLOP 4
#define WALK_BATCH 512

static bool probe(bool *exists, const pvg_slot *slot, uint64_t sequence, pvg_error **err)
{
	g_autofree char *key = pvg_sequence_key(slot->prefix, sequence);
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_entry entry;
	*exists = pvg_storage_stat(&entry, slot->store->storage, key, &error);
	return *exists || error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
}

/* Moves *@last, which exists or is 0, to the end of the log in a logarithmic number of requests. */
static bool search_end(uint64_t *last, const pvg_slot *slot, pvg_error **err)
{
	bool exists = true;
	uint64_t beyond = 0;
	for (uint64_t step = 1; exists; step *= GALLOP) {
		beyond = *last + step;
		if (!probe(&exists, slot, beyond, err))
			return false;
		*last = exists ? beyond : *last;
	}
	while (beyond - *last > 1) {
		const uint64_t middle = *last + (beyond - *last) / 2;
		if (!probe(&exists, slot, middle, err))
			return false;
		*(exists ? last : &beyond) = middle;
	}
	return true;
}

struct listing {
	const pvg_slot *slot;
	uint64_t last;
};

static enum pvg_walk note_last(void *data, const struct pvg_entry *entry)
{
	struct listing *listing = data;
	listing->last = MAX(listing->last, pvg_sequence_of(entry->key, listing->slot->prefix));
	return PVG_WALK_ON;
}

/* Moves *@last to the last event that a listing shows. Unlike a search, that sees past a gap. */
static bool list_end(uint64_t *last, const pvg_slot *slot, pvg_error **err)
{
	g_autofree char *after = pvg_sequence_key(slot->prefix, *last);
	struct listing listing = { slot, *last };
	if (!pvg_storage_list(slot->store->storage, slot->prefix, after, note_last, &listing, err))
		return false;
	*last = listing.last;
	return true;
}

static bool check_seen(const pvg_slot *slot, const struct pvg_mark *seen, const pvg_event *event,
		       pvg_error **err)
{
	return event->sequence != seen->sequence ||
	       pvg_digest_equal(&event->fingerprint, &seen->fingerprint) ||
	       pvg_fail_log(err, slot, "event %" PRIu64 " is %s, where this home saw %s",
			    seen->sequence, PVG_DIGEST_TEXT(&event->fingerprint),
			    PVG_DIGEST_TEXT(&seen->fingerprint));
}

static bool explain_memory(const pvg_slot *slot, pvg_error **err)
{
	g_autofree char *path = pvg_mark_path(slot, PVG_MARK_HEAD);
	if ((*err)->code == PVG_EINVALID)
		pvg_error_hint(err,
			       "restore the log from a backup; if it was cut short or replaced on "
			       "purpose, remove %s",
			       path);
	return false;
}

bool pvg_log_find_head(pvg_slot *slot, pvg_error **err)
{
	struct pvg_mark seen;
	pvg_event_clear(&slot->head);
	if (!pvg_mark_read(&seen, slot, PVG_MARK_HEAD, err))
		return false;
	if (seen.sequence && (!pvg_log_read(&slot->head, slot, seen.sequence, err) ||
			      !check_seen(slot, &seen, &slot->head, err)))
		return explain_memory(slot, err);

	uint64_t last = seen.sequence;
	if (!search_end(&last, slot, err))
		return false;
	/* Only this home writes to its own store, so there nothing can follow the head that it saw.
	 */
	if ((slot->store->mirror || last != seen.sequence || !last) && !list_end(&last, slot, err))
		return false;
	return last == seen.sequence || pvg_log_read(&slot->head, slot, last, err);
}

bool pvg_log_last_change(pvg_event *out, const pvg_slot *slot, uint64_t sequence, pvg_error **err)
{
	for (; sequence; sequence--) {
		if (!pvg_log_read(out, slot, sequence, err))
			return false;
		if (!pvg_json_is(out->json, "outcome", "refused"))
			return true;
	}
	pvg_event_clear(out);
	return true;
}

typedef struct batch {
	const pvg_slot *slot;
	uint64_t first;
	pvg_event events[WALK_BATCH];
	pvg_error *errors[WALK_BATCH];
} batch;

static void batch_free(batch *read)
{
	for (size_t i = 0; i < WALK_BATCH; i++) {
		pvg_event_clear(&read->events[i]);
		pvg_error_free(read->errors[i]);
	}
	g_free(read);
}
PVG_DEFINE_AUTO(batch, batch_free)

static void read_one(void *data, size_t index)
{
	batch *read = data;
	if (!pvg_log_read(&read->events[index], read->slot, read->first + index,
			  &read->errors[index]))
		pvg_event_clear(&read->events[index]);
}

static bool check_link(const pvg_slot *slot, const pvg_event *previous, const pvg_event *event,
		       pvg_error **err)
{
	const char *named = pvg_json_string(event->json, "previous");
	if (g_strcmp0(named, previous->sequence ? PVG_DIGEST_TEXT(&previous->fingerprint) : NULL) !=
	    0)
		return pvg_fail_log(err, slot,
				    "event %" PRIu64 " is not the one that event %" PRIu64
				    " followed",
				    previous->sequence, event->sequence);
	const char *expected = pvg_json_string(event->json, "subject");
	if (pvg_json_is(event->json, "outcome", "refused"))
		expected = pvg_event_active(previous);
	else if (pvg_json_is(event->json, "outcome", "deactivated"))
		expected = NULL;
	return g_strcmp0(pvg_event_active(event), expected) == 0 ||
	       pvg_fail_log(err, slot,
			    "what event %" PRIu64 " has live does not follow from its outcome",
			    event->sequence);
}

bool pvg_log_walk(const pvg_slot *slot, pvg_event_visit visit, void *data, pvg_error **err)
{
	struct pvg_mark seen;
	uint64_t last = 0;
	if (!pvg_mark_read(&seen, slot, PVG_MARK_HEAD, err) || !list_end(&last, slot, err))
		return false;
	if (last < seen.sequence) {
		pvg_fail_log(err, slot,
			     "it ends at event %" PRIu64 ", and this home saw event %" PRIu64, last,
			     seen.sequence);
		return explain_memory(slot, err);
	}
	g_auto(pvg_event) previous = { 0 };
	PVG_AUTO(batch) read = g_new0(batch, 1);
	for (read->slot = slot, read->first = 1; read->first <= last; read->first += WALK_BATCH) {
		const size_t count = MIN(WALK_BATCH, last - read->first + 1);
		pvg_parallel(pvg_store_threads(slot->store, count), count, read_one, read);
		for (size_t i = 0; i < count; i++) {
			pvg_event *event = &read->events[i];
			if (read->errors[i])
				return pvg_forward(err, &read->errors[i]);
			if (!check_link(slot, &previous, event, err) ||
			    !check_seen(slot, &seen, event, err) || !visit(data, event, err))
				return false;
			pvg_event_clear(&previous);
			previous = *event;
			*event = (pvg_event){ 0 };
		}
	}
	return true;
}
