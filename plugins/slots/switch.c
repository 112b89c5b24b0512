/* The switch itself. Its order makes a kill at any point harmless: the next link is made, the
 * runtime loads, the home notes the event to come, the event is written, the link follows, the
 * runtime unloads. Whatever needs room on the disk comes before the event. */
#include <inttypes.h>

#include "slot.h"

/* Once an event is in the log it has happened, and what fails after that is a warning. */
void output_warn(json_object *output, const char *what, const pvg_error *error)
{
	g_autofree char *text = pvg_error_text(error),
			*warning = g_strconcat(what, ": ", text, NULL);
	pvg_json_set_string(output, "warning", warning);
}

static bool append(json_object *output, slot_handle *slot, log_event *event, pvg_error **err)
{
	PVG_AUTO(pvg_error) unconfirmed = NULL;
	if (!log_append(&unconfirmed, &slot->log, event, err))
		return false;
	if (unconfirmed)
		output_warn(output, "the event is in the log, but the store did not confirm it",
			    unconfirmed);
	event_move(&slot->head, event);
	return true;
}

static void remember(json_object *output, const slot_handle *slot)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (!slot_remember(slot, &slot->head, &error))
		output_warn(output, "this home could not note the log's head", error);
}

bool slot_append(json_object *output, slot_handle *slot, log_event *event, pvg_error **err)
{
	if (!append(output, slot, event, err))
		return false;
	remember(output, slot);
	return true;
}

bool switch_begin(json_object *output, slot_handle *slot, log_event *event, const char *checkout,
		  pvg_error **err)
{
	const bool is_new = event->sequence > slot->head.sequence;
	if (!link_prepare(slot, checkout, err) ||
	    !runtime_offer(slot, checkout, pvg_json_true(event->json, "allow_mismatch"), err))
		return false;
	if (is_new)
		notice_post(slot, event->sequence);
	if (!mark_write(slot, MARK_SERVED, event, checkout, err) ||
	    (is_new && !append(output, slot, event, err))) {
		runtime_take_back(slot, checkout);
		return false;
	}
	return true;
}

bool switch_finish(json_object *output, const slot_handle *slot, const char *checkout,
		   pvg_error **err)
{
	PVG_AUTO(pvg_error) unflushed = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!link_switch(slot, checkout, err)) {
		pvg_error_prefix(err, "event %" PRIu64 " is in the log, but ", slot->head.sequence);
		return pvg_hint(err, "the next command on the slot switches it");
	}
	if (!link_flush(slot, &unflushed))
		output_warn(output, "the link is switched, but the disk did not confirm it",
			    unflushed);
	remember(output, slot);

	if (runtime_finish(slot, &error))
		return true;
	if (*checkout) {
		output_warn(output, "the runtime still holds what was live before", error);
		return true;
	}
	pvg_error_prefix(
		&error, "the slot is deactivated, but the runtime still holds what it was given: ");
	return pvg_forward(err, &error);
}
