/* Looking back in a log without reading all of it. An event that makes nothing new live may name,
 * as `since`, a much earlier one that had the same live: a refusal names the last event that was
 * none, and a rollback or a repeated activation names the activation that it goes back to. */
#include <inttypes.h>

#include "slot.h"

/* An event names no `since` that is at most this far back: readers just step there. */
#define SHORT_WAY 16

/* Replaces @event by the earlier event @to, after which the same must have been live. */
static bool go_back(pvg_event *event, const pvg_slot *slot, uint64_t to, pvg_error **err)
{
	g_auto(pvg_event) earlier = { 0 };
	if (to < event->sequence && !pvg_log_read(&earlier, slot, to, err))
		return false;
	if (to >= event->sequence ||
	    g_strcmp0(pvg_event_active(&earlier), pvg_event_active(event)) != 0)
		return pvg_fail_log(err, slot,
				    "what event %" PRIu64
				    " has live does not go back to event %" PRIu64,
				    event->sequence, to);
	pvg_event_move(event, &earlier);
	return true;
}

bool pvg_log_last_change(pvg_event *out, const pvg_slot *slot, uint64_t sequence, pvg_error **err)
{
	if (!pvg_log_read(out, slot, sequence, err))
		return false;
	while (out->sequence && !pvg_event_is_change(out)) {
		uint64_t since = 0;
		if (!go_back(out, slot,
			     pvg_json_u64(&since, out->json, "since") ? since : out->sequence - 1,
			     err))
			return false;
	}
	return true;
}

/* Follows rollbacks and repeats to their activation, so that rollbacks go ever further back. */
static bool trace_to_activation(pvg_event *event, const pvg_slot *slot, pvg_error **err)
{
	for (;;) {
		PVG_AUTO(json_object) report = NULL;
		uint64_t to = 0;
		if (!pvg_json_u64(&to, event->json, "since")) {
			if (!pvg_json_is(event->json, "action", "rollback"))
				return true;
			if (!pvg_event_object(&report, slot, event, "report", err))
				return false;
			pvg_json_u64(&to, report, "restores");
		}
		if (!go_back(event, slot, to, err))
			return false;
	}
}

/* Moves the change @event back to the one that first put its subject there, and gives the change
 * before that. */
static bool trace_to_origin(pvg_event *event, pvg_event *before, const pvg_slot *slot,
			    pvg_error **err)
{
	while (event->sequence) {
		if (!trace_to_activation(event, slot, err) ||
		    !pvg_log_last_change(before, slot, MAX(event->sequence, 1) - 1, err))
			return false;
		if (g_strcmp0(pvg_event_active(before), pvg_event_active(event)) != 0)
			break;
		pvg_event_move(event, before);
	}
	return true;
}

bool pvg_log_previous(pvg_event *out, const pvg_slot *slot, pvg_error **err)
{
	g_auto(pvg_event) change = { 0 };
	pvg_event_clear(out);
	return pvg_log_last_change(&change, slot, slot->head.sequence, err) &&
	       trace_to_origin(&change, out, slot, err);
}

/* `since` only saves time, so a fault in old events does not stop a new one. */
void pvg_log_set_since(json_object *fields, const pvg_slot *slot, uint64_t restores)
{
	const pvg_event *head = &slot->head;
	const bool refused = !pvg_event_is_change(&(const pvg_event){ 1, .json = fields });
	const bool repeats =
		g_strcmp0(pvg_json_string(fields, "active"), pvg_event_active(head)) == 0;
	const uint64_t from = restores && !refused ? restores : head->sequence;
	g_auto(pvg_event) event = { 0 };
	g_auto(pvg_event) before = { 0 };
	PVG_AUTO(pvg_error) ignored = NULL;

	json_object_object_del(fields, "since");
	if (head->sequence >= SHORT_WAY && (repeats || restores) &&
	    pvg_log_last_change(&event, slot, from, &ignored) &&
	    (refused || trace_to_origin(&event, &before, slot, &ignored)) &&
	    head->sequence - event.sequence >= SHORT_WAY)
		pvg_json_set_u64(fields, "since", event.sequence);
}

struct moment {
	GDateTime *at;
	uint64_t sequence;
};

static bool note_if_earlier(void *data, const pvg_event *event, pvg_error **err)
{
	struct moment *moment = data;
	g_autoptr(GDateTime) time = pvg_event_time(event);
	if (g_date_time_compare(time, moment->at) <= 0)
		moment->sequence = event->sequence;
	return true;
}

/* This one does read all of it: each writer has its own clock, so the times need not ascend, and
 * only the chain vouches for what an old event says. */
bool pvg_log_change_at(pvg_event *out, const pvg_slot *slot, GDateTime *at, pvg_error **err)
{
	struct moment moment = { at, 0 };
	return pvg_log_walk(slot, note_if_earlier, &moment, err) &&
	       pvg_log_last_change(out, slot, moment.sequence, err);
}
