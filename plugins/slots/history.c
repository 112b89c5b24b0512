/* Reading a slot's log, and looking back in it without reading all of it. An event that makes
 * nothing new live may name, as `since`, a much earlier one that had the same live: a refusal names
 * the last change, and a rollback or a repeated activation names the activation that it goes back
 * to. */
#include <inttypes.h>

#include "slot.h"

/* An event names no `since` that is at most this far back: readers just step there. */
#define SHORT_WAY 16

const char *event_active(const log_event *event)
{
	return pvg_json_string(event->json, "active");
}

static bool changes_nothing(json_object *event)
{
	return pvg_json_is(event, "outcome", "refused") || pvg_json_is(event, "outcome", "unbound");
}

bool event_is_change(const log_event *event)
{
	return event->sequence && !changes_nothing(event->json);
}

static bool read_kept_document(json_object **out, const slot_handle *slot, const pvg_digest *digest,
			       const char *key, pvg_error **err)
{
	json_object *document = pvg_json_get(slot->kept, key);
	pvg_digest actual;
	if (!pvg_json_canonical(NULL, NULL, &actual, slot->context, document, NULL) ||
	    !pvg_digest_equal(&actual, digest))
		return pvg_fail(err, PVG_EIO, "this home's copy is damaged, and %s",
				slot->outage->message);
	*out = json_object_get(document);
	return true;
}

bool event_document(json_object **out, const slot_handle *slot, const log_event *event,
		    const char *key, pvg_error **err)
{
	pvg_digest digest;
	if (!pvg_json_digest(&digest, event->json, key))
		return fail_log(err, &slot->log, "event %" PRIu64 " has no %s", event->sequence,
				key);
	if (slot->outage ? read_kept_document(out, slot, &digest, key, err)
			 : pvg_store_json(out, slot->store, &digest, err))
		return true;
	return pvg_prefix(err, "the %s of event %" PRIu64 ": ", key, event->sequence);
}

bool slot_read(log_event *out, const slot_handle *slot, uint64_t sequence, pvg_error **err)
{
	if (sequence && sequence != slot->head.sequence)
		return log_fetch(out, &slot->log, sequence, err);
	event_clear(out);
	if (sequence)
		*out = (log_event){ sequence, slot->head.fingerprint,
				    json_object_get(slot->head.json) };
	return true;
}

struct reading {
	const slot_handle *slot;
	struct mark seen;
	event_visit visit;
	void *data;
	uint64_t last, last_change;
	char *active;
};

static bool follows_from_outcome(const struct reading *reading, const log_event *event)
{
	const char *active = event_active(event);
	uint64_t since = 0;
	if (pvg_json_is(event->json, "outcome", "deactivated"))
		return !active;
	if (event_is_change(event))
		return g_strcmp0(active, pvg_json_string(event->json, "subject")) == 0;
	if (pvg_json_u64(&since, event->json, "since") && since != reading->last_change)
		return false;
	return g_strcmp0(active, reading->active) == 0;
}

static bool check_and_visit(void *data, const log_event *event, pvg_error **err)
{
	struct reading *reading = data;
	if (!follows_from_outcome(reading, event))
		return fail_log(err, &reading->slot->log,
				"what event %" PRIu64 " has live does not follow from its outcome",
				event->sequence);
	if (!mark_check(&reading->seen, reading->slot, event, err))
		return false;
	reading->last = event->sequence;
	if (event_is_change(event)) {
		reading->last_change = event->sequence;
		g_free(reading->active);
		reading->active = g_strdup(event_active(event));
	}
	return reading->visit(reading->data, event, err);
}

bool slot_walk(const slot_handle *slot, event_visit visit, void *data, pvg_error **err)
{
	struct reading reading = { .slot = slot, .visit = visit, .data = data };
	const bool read = mark_read(&reading.seen, slot, MARK_HEAD, err) &&
			  log_walk(&slot->log, NULL, check_and_visit, &reading, err);
	g_free(reading.active);
	if (!read || reading.last >= reading.seen.sequence)
		return read;
	fail_log(err, &slot->log, "it ends at event %" PRIu64 ", and this home saw event %" PRIu64,
		 reading.last, reading.seen.sequence);
	return mark_explain(slot, err);
}

/* Replaces @event by the earlier event @to, after which the same must have been live. */
static bool go_back(log_event *event, const slot_handle *slot, uint64_t to, pvg_error **err)
{
	g_auto(log_event) earlier = { 0 };
	if (to < event->sequence && !slot_read(&earlier, slot, to, err))
		return false;
	if (to >= event->sequence || g_strcmp0(event_active(&earlier), event_active(event)) != 0)
		return fail_log(err, &slot->log,
				"what event %" PRIu64
				" has live does not go back to event %" PRIu64,
				event->sequence, to);
	event_move(event, &earlier);
	return true;
}

bool slot_last_change(log_event *out, const slot_handle *slot, uint64_t sequence, pvg_error **err)
{
	if (!slot_read(out, slot, sequence, err))
		return false;
	while (changes_nothing(out->json)) {
		uint64_t to = 0;
		if (!pvg_json_u64(&to, out->json, "since"))
			to = out->sequence - 1;
		if (!go_back(out, slot, to, err))
			return false;
	}
	return true;
}

/* Follows rollbacks and repeats to their activation, so that rollbacks go ever further back. */
static bool trace_to_activation(log_event *event, const slot_handle *slot, pvg_error **err)
{
	for (;;) {
		PVG_AUTO(json_object) report = NULL;
		uint64_t to = 0;
		if (!pvg_json_u64(&to, event->json, "since")) {
			if (!pvg_json_is(event->json, "action", "rollback"))
				return true;
			if (!event_document(&report, slot, event, "report", err))
				return false;
			pvg_json_u64(&to, report, "restores");
		}
		if (!go_back(event, slot, to, err))
			return false;
	}
}

/* Moves the change @event back to the one that first put its subject there, and gives the change
 * before that. */
static bool trace_to_origin(log_event *event, log_event *before, const slot_handle *slot,
			    pvg_error **err)
{
	while (event->sequence) {
		if (!trace_to_activation(event, slot, err) ||
		    !slot_last_change(before, slot, MAX(event->sequence, 1) - 1, err))
			return false;
		if (g_strcmp0(event_active(before), event_active(event)) != 0)
			break;
		event_move(event, before);
	}
	return true;
}

bool slot_step_back(log_event *event, const slot_handle *slot, pvg_error **err)
{
	g_auto(log_event) before = { 0 };
	if (!trace_to_origin(event, &before, slot, err))
		return false;
	event_move(event, &before);
	return true;
}

/* `since` only saves time, so a fault in old events does not stop a new one. */
void slot_set_since(json_object *fields, const slot_handle *slot, uint64_t restores)
{
	const log_event *head = &slot->head;
	const bool is_change = !changes_nothing(fields);
	const bool repeats = g_strcmp0(pvg_json_string(fields, "active"), event_active(head)) == 0;
	g_auto(log_event) event = { 0 };
	g_auto(log_event) before = { 0 };
	PVG_AUTO(pvg_error) ignored = NULL;

	json_object_object_del(fields, "since");
	if (head->sequence < SHORT_WAY || !(repeats || restores))
		return;
	if (!slot_last_change(&event, slot, restores && is_change ? restores : head->sequence,
			      &ignored))
		return;
	if (is_change && !trace_to_origin(&event, &before, slot, &ignored))
		return;
	if (head->sequence - event.sequence >= SHORT_WAY)
		pvg_json_set_u64(fields, "since", event.sequence);
}

struct moment {
	GDateTime *at;
	uint64_t sequence;
};

static bool note_if_earlier(void *data, const log_event *event, pvg_error **err)
{
	struct moment *moment = data;
	g_autoptr(GDateTime) time = event_time(event);
	if (g_date_time_compare(time, moment->at) <= 0)
		moment->sequence = event->sequence;
	return true;
}

/* This one does read all of it: each writer has its own clock, so the times need not ascend, and
 * only the chain proves what an old event says. */
bool slot_change_at(log_event *out, const slot_handle *slot, GDateTime *at, pvg_error **err)
{
	struct moment moment = { at, 0 };
	return slot_walk(slot, note_if_earlier, &moment, err) &&
	       slot_last_change(out, slot, moment.sequence, err);
}
