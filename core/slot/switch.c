/* The switch itself. Its order makes a kill at any point harmless: the runtime loads, the home
 * notes the event to come, the event is written, the link follows, the runtime unloads. */
#include <inttypes.h>

#include "slot.h"

static void warn(json_object *output, const char *what, const pvg_error *error)
{
	g_autofree char *text = pvg_error_text(error),
			*warning = g_strconcat(what, ": ", text, NULL);
	pvg_json_set_string(output, "warning", warning);
}

static void undo_load(const pvg_slot *slot, const char *loaded, const char *old)
{
	/* A runtime that holds one adapter has dropped the old one. */
	if (pvg_runtime_load(slot, old, NULL))
		pvg_runtime_retire(slot, loaded, old, NULL);
}

bool pvg_slot_switch(json_object *output, pvg_slot *slot, pvg_event *event, const char *checkout,
		     pvg_error **err)
{
	g_autofree char *old = pvg_slot_checkout(slot);
	if (!pvg_runtime_load(slot, checkout, err))
		return false;
	if (!pvg_mark_write(slot, PVG_MARK_SERVED, event, checkout, err) ||
	    (event != &slot->head && !pvg_log_append(slot, event, err))) {
		undo_load(slot, checkout, old);
		return false;
	}
	if (!pvg_slot_point(slot, checkout, err)) {
		pvg_error_prefix(err, "event %" PRIu64 " is in the log, but ", slot->head.sequence);
		return pvg_hint(err, "the next command on the slot switches it");
	}

	PVG_AUTO(pvg_error) forgotten = NULL;
	PVG_AUTO(pvg_error) loaded = NULL;
	if (!pvg_slot_remember(slot, &slot->head, &forgotten))
		warn(output, "this home could not note the log's head", forgotten);
	if (pvg_runtime_retire(slot, old, checkout, &loaded))
		return true;
	if (*checkout) {
		warn(output, "the runtime still holds the adapter that was live before", loaded);
		return true;
	}
	pvg_error_prefix(&loaded,
			 "the slot is deactivated, but the runtime still holds its adapter: ");
	return pvg_forward(err, &loaded);
}
