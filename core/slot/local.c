/* A slot's traces in the home: its lock, its notes and its link. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "slot.h"

#define LINK_PREFIX "../" PVG_HOME_CHECKOUTS "/"

/* The home's own store goes by no URL, so that the home can be moved. */
char *pvg_state_directory(const pvg_store *store, const char *home)
{
	const pvg_digest url = pvg_sha256(store->context, store->url, strlen(store->url));
	g_autofree char *name =
		store->mirror ? g_strndup(PVG_DIGEST_HEX(&url), 16) : g_strdup("own");
	return g_build_filename(home, PVG_HOME_STATE, name, NULL);
}

char *pvg_mark_path(const pvg_slot *slot, const char *kind)
{
	g_autofree char *directory = pvg_state_directory(slot->store, slot->home);
	return g_strconcat(directory, "/", slot->name, ".", kind, NULL);
}

bool pvg_mark_load(struct pvg_mark *out, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) note = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	*out = (struct pvg_mark){ 0 };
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

bool pvg_mark_read(struct pvg_mark *out, const pvg_slot *slot, const char *kind, pvg_error **err)
{
	g_autofree char *path = pvg_mark_path(slot, kind);
	return pvg_mark_load(out, path, err);
}

bool pvg_mark_write(const pvg_slot *slot, const char *kind, const pvg_event *event,
		    const char *checkout, pvg_error **err)
{
	PVG_AUTO(json_object) note = json_object_new_object();
	pvg_json_set_u64(note, "sequence", event->sequence);
	pvg_json_set_digest(note, "event", &event->fingerprint);
	pvg_json_set_string(note, "checkout", checkout);
	g_autofree char *text = pvg_json_print(NULL, note, 0);
	g_autofree char *path = pvg_mark_path(slot, kind), *directory = g_path_get_dirname(path);
	return pvg_make_directory(directory, err) && pvg_write_file(path, text, strlen(text), err);
}

bool pvg_slot_remember(const pvg_slot *slot, const pvg_event *head, pvg_error **err)
{
	struct pvg_mark seen;
	return pvg_mark_read(&seen, slot, PVG_MARK_HEAD, err) &&
	       (seen.sequence >= head->sequence ||
		pvg_mark_write(slot, PVG_MARK_HEAD, head, "", err));
}

static bool lock_in_state(int *fd, const char *home, const char *name, bool shared, pvg_error **err)
{
	g_autofree char *directory = g_build_filename(home, PVG_HOME_STATE, NULL);
	g_autofree char *path = g_strconcat(directory, "/", name, ".lock", NULL);
	return pvg_make_directory(directory, err) && pvg_lock(fd, path, shared, err);
}

bool pvg_slot_lock(pvg_slot *slot, pvg_error **err)
{
	return slot->lock >= 0 || lock_in_state(&slot->lock, slot->home, slot->name, false, err);
}

bool pvg_home_lock(int *fd, const char *home, bool shared, pvg_error **err)
{
	return lock_in_state(fd, home, "_home", shared, err);
}

char *pvg_slot_link_path(const pvg_slot *slot)
{
	return g_build_filename(slot->home, PVG_HOME_SLOTS, slot->name, NULL);
}

char *pvg_link_checkout(const char *link)
{
	g_autofree char *target = g_file_read_link(link, NULL);
	return g_strdup(target && g_str_has_prefix(target, LINK_PREFIX)
				? target + strlen(LINK_PREFIX)
				: "");
}

char *pvg_slot_checkout(const pvg_slot *slot)
{
	g_autofree char *link = pvg_slot_link_path(slot);
	return pvg_link_checkout(link);
}

static char *next_link_path(const pvg_slot *slot)
{
	return g_strconcat(slot->home, "/" PVG_HOME_SLOTS "/.", slot->name, NULL);
}

bool pvg_link_prepare(const pvg_slot *slot, const char *checkout, pvg_error **err)
{
	g_autofree char *link = pvg_slot_link_path(slot), *directory = g_path_get_dirname(link);
	g_autofree char *next = next_link_path(slot);
	g_autofree char *target = g_strconcat(LINK_PREFIX, checkout, NULL);
	struct stat status;
	if (lstat(link, &status) == 0 && !S_ISLNK(status.st_mode)) {
		pvg_error_set(err, PVG_EIO, "%s is in the way of the slot's link", link);
		return pvg_hint(err,
				"move it away; into a container, mount the home, not the link");
	}
	if (!pvg_make_directory(directory, err))
		return false;
	if ((unlink(next) != 0 && errno != ENOENT) || (*checkout && symlink(target, next) != 0) ||
	    faccessat(AT_FDCWD, directory, W_OK, AT_EACCESS) != 0)
		return pvg_fail(err, PVG_EIO, "cannot switch %s: %m", link);
	return true;
}

bool pvg_link_switch(const pvg_slot *slot, const char *checkout, pvg_error **err)
{
	g_autofree char *link = pvg_slot_link_path(slot), *next = next_link_path(slot);
	if (*checkout ? rename(next, link) != 0 : unlink(link) != 0 && errno != ENOENT)
		return pvg_fail(err, PVG_EIO, "cannot switch %s: %m", link);
	return true;
}

bool pvg_link_flush(const pvg_slot *slot, pvg_error **err)
{
	g_autofree char *directory = g_build_filename(slot->home, PVG_HOME_SLOTS, NULL);
	return pvg_sync_path(directory, err);
}

static bool serves(const char *checkout, const pvg_event *event)
{
	g_autofree char *subject = pvg_checkout_subject(checkout);
	return g_strcmp0(subject, pvg_event_active(event)) == 0;
}

bool pvg_slot_in_step(const pvg_slot *slot)
{
	g_autofree char *path = pvg_checkout_path(slot->home, slot->checkout);
	return serves(slot->checkout, &slot->head) &&
	       (!*slot->checkout || g_file_test(path, G_FILE_TEST_IS_DIR));
}

bool pvg_slot_needs_mending(bool *out, struct pvg_mark *served, const pvg_slot *slot,
			    pvg_error **err)
{
	g_autofree char *checkout = pvg_slot_checkout(slot);
	g_auto(pvg_event) event = { 0 };
	*out = false;
	if (!pvg_mark_read(served, slot, PVG_MARK_SERVED, err))
		return false;
	if (!served->sequence || served->sequence > slot->head.sequence ||
	    strcmp(checkout, served->checkout) == 0 || !serves(served->checkout, &slot->head))
		return true;
	if (!pvg_log_read(&event, slot, served->sequence, err))
		return false;
	*out = pvg_digest_equal(&event.fingerprint, &served->fingerprint);
	return true;
}
