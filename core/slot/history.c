/* Looking back in a log without reading all of it. An event that makes nothing new live names, as
 * `since`, an earlier one that had the same live: a refusal names the last event that was none, and
 * a rollback or a repeated activation names the activation that it goes back to. */
#include <inttypes.h>

#include "slot.h"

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
	while (pvg_json_is(out->json, "outcome", "refused")) {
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

bool pvg_log_previous(pvg_event *out, const pvg_slot *slot, pvg_error **err)
{
	if (!pvg_log_last_change(out, slot, slot->head.sequence, err))
		return false;
	while (out->sequence &&
	       g_strcmp0(pvg_event_active(out), pvg_event_active(&slot->head)) == 0)
		if (!trace_to_activation(out, slot, err) ||
		    (out->sequence && !pvg_log_last_change(out, slot, out->sequence - 1, err)))
			return false;
	return true;
}

/* Bisects, from the head. Each writer has its own clock, so once an event turns out to be dated
 * after a later one, the rest is read one by one. */
bool pvg_log_change_at(pvg_event *out, const pvg_slot *slot, GDateTime *at, pvg_error **err)
{
	g_autoptr(GDateTime) high_time = NULL;
	uint64_t low = 0, high = slot->head.sequence + 1;
	for (bool ordered = true; high - low > 1;) {
		const uint64_t middle = ordered && high_time ? low + (high - low) / 2 : high - 1;
		if (!pvg_log_read(out, slot, middle, err))
			return false;
		g_autoptr(GDateTime) time = pvg_event_time(out);
		if (g_date_time_compare(time, at) <= 0) {
			low = middle;
		} else if (ordered && high_time && g_date_time_compare(time, high_time) > 0) {
			ordered = false;
		} else {
			high = middle;
			g_clear_pointer(&high_time, g_date_time_unref);
			high_time = pvg_steal(&time);
		}
	}
	return pvg_log_last_change(out, slot, low, err);
}
