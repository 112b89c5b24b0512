/* `slot stamp`: the fingerprints that a server puts on what it computes. */
#include <string.h>

#include "operations.h"

#define STAMP_FILE "stamp.json"

/* A plain tree is its own model, and is in no container. */
static bool stamp_tree(json_object **out, pvg_context *context, const char *release,
		       pvg_error **err)
{
	PVG_AUTO(json_object) stamp = json_object_new_object();
	for (const char *const *name = pvg_plugin_names(context, PVG_VERIFIER_PLUGIN); *name;
	     name++) {
		const struct pvg_plugin *plugin =
			pvg_plugin_load(context, PVG_VERIFIER_PLUGIN, *name, err);
		if (!plugin)
			return false;
		for (const struct pvg_container *const *each = plugin->containers; *each; each++)
			if ((*each)->stamp_member)
				pvg_json_set(stamp, (*each)->stamp_member, NULL);
	}
	pvg_json_set_string(stamp, "model_fingerprint", release);
	*out = pvg_steal(&stamp);
	return true;
}

/* Derived afresh from the stored document, so that no file can pose as a stamp. */
bool release_stamp(json_object **out, pvg_context *context, const char *release, bool mirror_only,
		   pvg_error **err)
{
	const struct pvg_stored_options options = { .size = sizeof options,
						    .prefer_mirror = true,
						    .mirror_only = mirror_only };
	PVG_AUTO(pvg_target) target = NULL;
	struct pvg_stored id = { 0 };
	struct pvg_object object;
	if (!pvg_fingerprint_parse(&id.fingerprint, release, "the slot's link", err) ||
	    !pvg_target_open_stored(&target, context, &id, &options, err))
		return false;
	bool serves = false;
	for (size_t i = 0; pvg_target_object(&object, target, i); i++) {
		if (object.derived && g_str_equal(object.place, STAMP_FILE))
			return pvg_json_parse(out, object.derived, strlen(object.derived), 0, err);
		serves |= object.served;
	}
	/* A container that is damaged has no type either, but it serves nothing. */
	if (pvg_target_type(target) || !serves)
		return pvg_fail(err, PVG_ENOTFOUND, "%s has no stamp, or is damaged in the store",
				release);
	return stamp_tree(out, context, release, err);
}

static bool run_stamp(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	g_auto(log_event) event = { 0 };
	if (!slot_open_or_fall_back(&slot, call->context, pvg_json_string(call->input, "slot"),
				    err) ||
	    !slot_live_event(&event, slot, err))
		return false;
	g_autofree char *served = checkout_subject(slot->checkout);
	return release_stamp(&call->output, call->context, served ?: event_active(&event),
			     slot->outage != NULL, err);
}

static void print_stamp(const struct pvg_printer *printer, json_object *output)
{
	g_autofree char *text = pvg_json_print(NULL, output, 0);
	pvg_print_line(printer, "%s", text);
}

const struct pvg_operation slot_stamp_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.stamp",
	.summary = "Print the fingerprints to put on each score",
	.example = "provgate slot stamp prod",
	.parameters = PVG_PARAMETERS(&slot_parameter),
	.formats = PVG_FORMATS({ "text", print_stamp }),
	.run = run_stamp,
};
