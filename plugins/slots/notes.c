/* The home's state directory: what it remembers of each log, and its locks. */
#include <inttypes.h>
#include <string.h>

#include "slot.h"

char *mark_path(const slot_handle *slot, const char *kind)
{
	g_autofree char *directory = state_directory(slot->context, slot->store, slot->home);
	return g_strconcat(directory, "/", slot->name, ".", kind, NULL);
}

bool mark_load(struct mark *out, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) note = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	*out = (struct mark){ 0 };
	if (!pvg_view_open(&view, path, PVG_MAX_KEY_SIZE, &error))
		return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
	const char *checkout = pvg_json_parse(&note, view->bytes, view->length, 0, NULL)
				       ? pvg_json_string(note, "checkout")
				       : NULL;
	if (!checkout || !pvg_json_u64(&out->sequence, note, "sequence") ||
	    !pvg_json_digest(&out->fingerprint, note, "event")) {
		pvg_error_set(err, PVG_EIO, "%s is damaged", path);
		return pvg_hint(
			err,
			"remove it, then run `provgate audit verify` and `provgate slot sync`");
	}
	g_strlcpy(out->checkout, checkout, sizeof out->checkout);
	return true;
}

bool mark_read(struct mark *out, const slot_handle *slot, const char *kind, pvg_error **err)
{
	g_autofree char *path = mark_path(slot, kind);
	return mark_load(out, path, err);
}

json_object *note_read(const char *path)
{
	PVG_AUTO(pvg_view) view = NULL;
	json_object *note = NULL;

	if (pvg_view_open(&view, path, PVG_MAX_DOCUMENT, NULL) &&
	    pvg_json_parse(&note, view->bytes, view->length, 0, NULL))
		return note;
	return NULL;
}

bool note_write(const char *path, const char *text, pvg_error **err)
{
	g_autofree char *directory = g_path_get_dirname(path);
	return pvg_make_directory(directory, err) && pvg_write_file(path, text, strlen(text), err);
}

bool mark_write(const slot_handle *slot, const char *kind, const log_event *event,
		const char *checkout, pvg_error **err)
{
	PVG_AUTO(json_object) note = json_object_new_object();
	pvg_json_set_u64(note, "sequence", event->sequence);
	pvg_json_set_digest(note, "event", &event->fingerprint);
	pvg_json_set_string(note, "checkout", checkout);
	g_autofree char *text = pvg_json_print(NULL, note, 0);
	g_autofree char *path = mark_path(slot, kind);
	return note_write(path, text, err);
}

bool mark_check(const struct mark *seen, const slot_handle *slot, const log_event *event,
		pvg_error **err)
{
	return event->sequence != seen->sequence ||
	       pvg_digest_equal(&event->fingerprint, &seen->fingerprint) ||
	       fail_log(err, &slot->log, "event %" PRIu64 " is %s, where this home saw %s",
			seen->sequence, PVG_DIGEST_TEXT(&event->fingerprint),
			PVG_DIGEST_TEXT(&seen->fingerprint));
}

bool mark_explain(const slot_handle *slot, pvg_error **err)
{
	g_autofree char *path = mark_path(slot, MARK_HEAD);
	if ((*err)->code == PVG_EINVALID)
		pvg_error_hint(err,
			       "restore the log from a backup; if it was cut short or replaced on "
			       "purpose, remove %s",
			       path);
	return false;
}

bool slot_remember(const slot_handle *slot, const log_event *head, pvg_error **err)
{
	struct mark seen;
	return mark_read(&seen, slot, MARK_HEAD, err) &&
	       (seen.sequence >= head->sequence || mark_write(slot, MARK_HEAD, head, "", err));
}

static bool lock_in_state(int *fd, const char *home, const char *name, bool shared, pvg_error **err)
{
	g_autofree char *directory = g_build_filename(home, HOME_STATE, NULL);
	g_autofree char *path = g_strconcat(directory, "/", name, ".lock", NULL);
	return pvg_make_directory(directory, err) && pvg_lock(fd, path, shared, err);
}

bool slot_lock(slot_handle *slot, pvg_error **err)
{
	return slot->lock >= 0 || lock_in_state(&slot->lock, slot->home, slot->name, false, err);
}

bool home_lock(int *fd, const char *home, bool shared, pvg_error **err)
{
	return lock_in_state(fd, home, "_home", shared, err);
}
