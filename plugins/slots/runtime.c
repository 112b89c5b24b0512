/* Telling a slot's runtime, through the plugin that knows how. A request may take effect although
 * it fails or its sender is killed, so the checkouts of a hand-off are noted first. The note stays
 * until a hand-off has succeeded and the runtime has dropped all the others. */
#include <string.h>
#include <unistd.h>

#include "slot.h"

static bool has_runtime(const slot_handle *slot)
{
	return pvg_config_get(slot->context, slot->section, "runtime") != NULL;
}

char *runtime_name(const slot_handle *slot, const char *checkout)
{
	return g_strdup_printf("%s-%.12s", slot->name, checkout);
}

/* @flag names a parameter to set, or is NULL. */
static bool tell(const slot_handle *slot, const char *operation, const char *checkout,
		 const char *flag, pvg_error **err)
{
	if (!*checkout || !has_runtime(slot))
		return true;
	g_autofree char *name = runtime_name(slot, checkout), *subject = checkout_subject(checkout);
	g_autofree char *path = checkout_path(slot->home, checkout);
	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_set_string(input, "slot", slot->name);
	pvg_json_set_string(input, "name", name);
	pvg_json_set_string(input, "fingerprint", subject);
	pvg_json_set_string(input, "path", path);
	g_autofree char *served = slot_checkout(slot);
	g_autofree char *previous = *served ? runtime_name(slot, served) : NULL;
	pvg_json_set_string(input, "previous", previous);
	if (previous && g_str_equal(operation, "runtime.load")) {
		g_autofree char *previous_subject = checkout_subject(served);
		g_autofree char *previous_path = checkout_path(slot->home, served);
		pvg_json_set_string(input, "previous_fingerprint", previous_subject);
		pvg_json_set_string(input, "previous_path", previous_path);
	}
	if (flag)
		pvg_json_set_bool(input, flag, true);
	return pvg_operation_call(NULL, slot->context, operation, input, err);
}

static bool retire(const slot_handle *slot, const char *checkout, pvg_error **err)
{
	g_autofree char *served = slot_checkout(slot);
	g_autofree char *name = runtime_name(slot, checkout),
			*served_name = runtime_name(slot, served);
	return g_str_equal(name, served_name) ||
	       tell(slot, "runtime.unload", checkout, *served ? "replaced" : NULL, err);
}

GStrv handoff_load(const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_view_open(&view, path, PVG_MAX_DOCUMENT, &error) && error->code != PVG_ENOTFOUND) {
		pvg_error_move(err, &error);
		return NULL;
	}
	g_autofree char *text =
		view && view->length ? g_strndup(view->bytes, view->length) : g_strdup("");
	return g_strsplit(g_strstrip(text), "\n", 0);
}

static bool note(const slot_handle *slot, const char *checkout, pvg_error **err)
{
	g_autofree char *path = mark_path(slot, NOTE_HANDOFF), *served = slot_checkout(slot);
	g_auto(GStrv) noted = handoff_load(path, err);
	if (!noted)
		return false;
	g_autofree char *earlier = g_strjoinv("\n", noted);
	g_autoptr(GString) text = g_string_new(earlier);
	for (const char *const *each = PVG_WORDS(served, checkout); *each; each++)
		if (**each && !g_strv_contains((const char *const *)noted, *each))
			g_string_append_printf(text, "\n%s", *each);
	return text->len == strlen(earlier) || note_write(path, text->str, err);
}

bool runtime_offer(const slot_handle *slot, const char *checkout, bool override, pvg_error **err)
{
	return !has_runtime(slot) ||
	       (note(slot, checkout, err) &&
		tell(slot, "runtime.load", checkout, override ? "override" : NULL, err));
}

void runtime_take_back(const slot_handle *slot, const char *checkout)
{
	g_autofree char *served = slot_checkout(slot);
	/* A runtime that holds one at a time has dropped what it served a moment ago. */
	if (tell(slot, "runtime.load", served, "override", NULL))
		retire(slot, checkout, NULL);
}

bool runtime_finish(const slot_handle *slot, pvg_error **err)
{
	if (!has_runtime(slot))
		return true;
	g_autofree char *path = mark_path(slot, NOTE_HANDOFF);
	g_auto(GStrv) noted = handoff_load(path, err);
	if (!noted)
		return false;
	for (char **each = noted; *each; each++)
		if (!retire(slot, *each, err))
			return false;
	unlink(path); /* one that stays only repeats the requests */
	return true;
}

bool runtime_in_doubt(const slot_handle *slot)
{
	g_autofree char *path = has_runtime(slot) ? mark_path(slot, NOTE_HANDOFF) : NULL;
	return path && g_file_test(path, G_FILE_TEST_EXISTS);
}
