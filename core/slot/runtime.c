/* Telling a slot's runtime, through the plugin that knows how. */
#include <unistd.h>

#include "slot.h"

static bool has_runtime(const pvg_slot *slot)
{
	return pvg_config_get(slot->context, slot->section, "runtime") != NULL;
}

char *pvg_runtime_name(const pvg_slot *slot, const char *checkout)
{
	return g_strdup_printf("%s-%.12s", slot->name, checkout);
}

static bool tell(const pvg_slot *slot, const char *operation, const char *checkout, bool replaced,
		 pvg_error **err)
{
	if (!*checkout || !has_runtime(slot))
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

bool pvg_runtime_start_leaving(const pvg_slot *slot, const char *old, const char *next,
			       pvg_error **err)
{
	if (!has_runtime(slot) || !*old || g_str_equal(old, next))
		return true;
	pvg_runtime_finish_leaving(slot, NULL); /* a last try, before its note is replaced */
	return pvg_mark_write(slot, PVG_MARK_LEAVING, &slot->head, old, err);
}

bool pvg_runtime_finish_leaving(const pvg_slot *slot, pvg_error **err)
{
	if (!has_runtime(slot))
		return true;
	g_autofree char *present = pvg_slot_checkout(slot);
	g_autofree char *note = pvg_mark_path(slot, PVG_MARK_LEAVING);
	struct pvg_mark leaving;
	if (!pvg_mark_load(&leaving, note, err) ||
	    !pvg_runtime_retire(slot, leaving.checkout, present, err))
		return false;
	unlink(note); /* one that stays only repeats the request */
	return true;
}
