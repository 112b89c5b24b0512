/* Telling a slot's runtime, through the plugin that knows how. */
#include "slot.h"

char *pvg_runtime_name(const pvg_slot *slot, const char *checkout)
{
	return g_strdup_printf("%s-%.12s", slot->name, checkout);
}

static bool tell(const pvg_slot *slot, const char *operation, const char *checkout, bool replaced,
		 pvg_error **err)
{
	if (!*checkout || !pvg_config_get(slot->context, slot->section, "runtime"))
		return true;
	g_autofree char *name = pvg_runtime_name(slot, checkout),
			*subject = pvg_checkout_subject(checkout);
	g_autofree char *path = pvg_checkout_path(slot->home, checkout);
	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_set_string(input, "slot", slot->name);
	pvg_json_set_string(input, "name", name);
	pvg_json_set_string(input, "fingerprint", subject);
	pvg_json_set_string(input, "path", path);
	g_autofree char *served = pvg_slot_checkout(slot);
	g_autofree char *previous = *served ? pvg_runtime_name(slot, served) : NULL;
	pvg_json_set_string(input, "previous", previous);
	if (replaced)
		pvg_json_set_bool(input, "replaced", true);
	return pvg_operation_call(NULL, slot->context, operation, input, err);
}

bool pvg_runtime_load(const pvg_slot *slot, const char *checkout, pvg_error **err)
{
	return tell(slot, "runtime.load", checkout, false, err);
}

bool pvg_runtime_retire(const pvg_slot *slot, const char *old, const char *present, pvg_error **err)
{
	g_autofree char *old_name = pvg_runtime_name(slot, old),
			*present_name = pvg_runtime_name(slot, present);
	return g_str_equal(old_name, present_name) ||
	       tell(slot, "runtime.unload", old, *present, err);
}
