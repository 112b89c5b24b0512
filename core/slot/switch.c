/* The switch itself. Its order makes a kill at any point harmless: the next link is made, the
 * runtime loads, the home notes the event to come, the event is written, the link follows, the
 * runtime unloads. Whatever needs room on the disk comes before the event. */
#include <inttypes.h>

#include "slot.h"

/* Once an event is in the log it has happened, and what fails after that is a warning. */
static void warn(json_object *output, const char *what, const pvg_error *error)
{
	g_autofree char *text = pvg_error_text(error),
			*warning = g_strconcat(what, ": ", text, NULL);
	pvg_json_set_string(output, "warning", warning);
}

static bool append(json_object *output, pvg_slot *slot, pvg_event *event, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_log_append(slot, event, &error))
		return true;
	if (!pvg_log_adopt(slot, event))
		return pvg_forward(err, &error);
	if (error->code != PVG_EEXISTS)
		warn(output, "the event is in the log, but the store did not confirm it", error);
	return true;
}

static void remember(json_object *output, const pvg_slot *slot)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_slot_remember(slot, &slot->head, &error))
		warn(output, "this home could not note the log's head", error);
}

bool pvg_slot_log_refusal(json_object *output, pvg_slot *slot, pvg_event *event, pvg_error **err)
{
	if (!append(output, slot, event, err))
		return false;
	remember(output, slot);
	return true;
}

static bool follow(json_object *output, const pvg_slot *slot, const char *checkout, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_link_switch(slot, checkout, err)) {
		pvg_error_prefix(err, "event %" PRIu64 " is in the log, but ", slot->head.sequence);
		return pvg_hint(err, "the next command on the slot switches it");
	}
	if (!pvg_link_flush(slot, &error))
		warn(output, "the link is switched, but the disk did not confirm it", error);
	remember(output, slot);
	return true;
}

static bool let_go(json_object *output, const pvg_slot *slot, const char *checkout, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_runtime_finish(slot, &error))
		return true;
	if (*checkout) {
		warn(output, "the runtime still holds what was live before", error);
		return true;
	}
	pvg_error_prefix(
		&error, "the slot is deactivated, but the runtime still holds what it was given: ");
	return pvg_forward(err, &error);
}

bool pvg_slot_switch(json_object *output, pvg_slot *slot, pvg_event *event, const char *checkout,
		     pvg_error **err)
{
	if (!pvg_link_prepare(slot, checkout, err) ||
	    !pvg_runtime_offer(slot, checkout, pvg_json_true(event->json, "allow_mismatch"), err))
		return false;
	if (!pvg_mark_write(slot, PVG_MARK_SERVED, event, checkout, err) ||
	    (event->sequence > slot->head.sequence && !append(output, slot, event, err))) {
		pvg_runtime_take_back(slot, checkout);
		return false;
	}
	return follow(output, slot, checkout, err) && let_go(output, slot, checkout, err);
}
