/* `slot stamp`: the fingerprints that a server puts on what it computes. */
#include <string.h>

#include "slot.h"

#define STAMP_FILE "stamp.json"

/* A plain tree is its own model, and is in no container. */
static bool stamp_tree(struct pvg_call *call, const char *subject, pvg_error **err)
{
	g_autoptr(GPtrArray) containers = pvg_context_containers(call->context, err);
	if (!containers)
		return false;
	call->output = json_object_new_object();
	for (guint i = 0; i < containers->len; i++) {
		const struct pvg_container *container = containers->pdata[i];
		if (container->stamp_member)
			pvg_json_set(call->output, container->stamp_member, NULL);
	}
	pvg_json_set_string(call->output, "model_fingerprint", subject);
	return true;
}

/* Derived afresh from the stored document, so that no file can pose as a stamp. */
static bool run_stamp(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	g_auto(pvg_event) event = { 0 };
	struct pvg_stored id = { 0 };
	if (!pvg_slot_open_existing(&slot, call, err) || !pvg_slot_live_event(&event, slot, err))
		return false;
	g_autofree char *served = pvg_checkout_subject(slot->checkout);
	const char *subject = served ? served : pvg_event_active(&event);
	PVG_AUTO(pvg_target) target = NULL;
	const struct pvg_stored_options options = { .size = sizeof options,
						    .prefer_mirror = true,
						    .documents_only = true };
	if (!pvg_read_fingerprint(&id.fingerprint, subject, "the slot's link", err) ||
	    !pvg_target_open_stored(&target, call->context, &id, &options, err))
		return false;
	for (guint i = 0; i < target->stored->pins->len; i++) {
		const struct pvg_pin *pin = &g_array_index(target->stored->pins, struct pvg_pin, i);
		if (pin->derived && g_str_equal(pin->place, STAMP_FILE))
			return pvg_json_parse(&call->output, pin->derived, strlen(pin->derived), 0,
					      err);
	}
	/* A container that is damaged has no type either, and must not pass for a tree. */
	const struct pvg_pin *document = &g_array_index(target->stored->pins, struct pvg_pin, 0);
	pvg_blobs_hash(call->context, &document->blob, 1);
	if (target->type || !pvg_pin_holds(document))
		return pvg_fail(err, PVG_ENOTFOUND, "%s has no stamp, or is damaged in the store",
				subject);
	return stamp_tree(call, subject, err);
}

static void print_stamp(const struct pvg_printer *printer, json_object *output)
{
	g_autofree char *text = pvg_json_print(NULL, output, 0);
	pvg_print_line(printer, "%s", text);
}

const struct pvg_operation pvg_slot_stamp_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.stamp",
	.summary = "Print the fingerprints to put on each score",
	.example = "provgate slot stamp prod",
	.parameters = PVG_PARAMETERS(&pvg_slot_parameter),
	.formats = PVG_FORMATS({ "text", print_stamp }),
	.run = run_stamp,
};
