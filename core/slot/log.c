/* A slot's log in the store: reading and appending events, and finding its head. */
#include <inttypes.h>

#include "slot.h"

#define GALLOP 4

bool pvg_log_fetch(pvg_event *out, const pvg_slot *slot, uint64_t sequence, size_t size,
		   pvg_error **err)
{
	g_autofree char *key = pvg_sequence_key(slot->prefix, sequence);
	g_autofree char *text = g_malloc(size);
	PVG_AUTO(pvg_error) error = NULL;
	if ((size ? pvg_storage_read(slot->store->storage, key, text, size, 0, &error)
		  : pvg_store_read_key(&text, &size, slot->store, key, &error)) &&
	    pvg_event_parse(out, slot, sequence, text, size, &error))
		return true;
	if (error->code == PVG_ENOTFOUND)
		return pvg_fail_log(err, slot, "event %" PRIu64 " is missing", sequence);
	if (error->code == PVG_EINVALID)
		return pvg_fail_log(err, slot, "event %" PRIu64 " is malformed: %s", sequence,
				    error->message);
	return pvg_forward(err, &error);
}

bool pvg_log_read(pvg_event *out, const pvg_slot *slot, uint64_t sequence, pvg_error **err)
{
	if (sequence && sequence != slot->head.sequence)
		return pvg_log_fetch(out, slot, sequence, 0, err);
	pvg_event_clear(out);
	if (sequence)
		*out = (pvg_event){ sequence, slot->head.fingerprint,
				    json_object_get(slot->head.json) };
	return true;
}

bool pvg_log_append(pvg_slot *slot, pvg_event *event, pvg_error **err)
{
	g_autofree char *key = pvg_sequence_key(slot->prefix, event->sequence);
	g_autofree char *text = NULL;
	if (!pvg_json_canonical(&text, NULL, NULL, slot->context, event->json, err) ||
	    !pvg_store_put_key(slot->store, key, text, err))
		return false;
	pvg_event_move(&slot->head, event);
	return true;
}

bool pvg_log_adopt(pvg_slot *slot, pvg_event *event)
{
	g_auto(pvg_event) stored = { 0 };
	if (!pvg_log_read(&stored, slot, event->sequence, NULL) ||
	    !pvg_digest_equal(&stored.fingerprint, &event->fingerprint))
		return false;
	pvg_event_move(&slot->head, event);
	return true;
}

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

bool pvg_log_find_head(pvg_slot *slot, pvg_error **err)
{
	struct pvg_mark seen;
	pvg_event_clear(&slot->head);
	if (!pvg_mark_read(&seen, slot, PVG_MARK_HEAD, err))
		return false;
	if (!pvg_log_read(&slot->head, slot, seen.sequence, err) ||
	    !pvg_mark_check(&seen, slot, &slot->head, err))
		return pvg_mark_explain(slot, err);
	uint64_t last = seen.sequence;
	/* A search stops at a missing event, and a writer must not fill its place. */
	return search_end(&last, slot, err) &&
	       pvg_store_last_sequence(&last, slot->store, slot->prefix, err) &&
	       (last == seen.sequence || pvg_log_read(&slot->head, slot, last, err));
}
