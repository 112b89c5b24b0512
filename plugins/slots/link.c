/* A slot's link in the home, and whether it follows the log. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gc.h"

#define LINK_PREFIX "../" PVG_HOME_CHECKOUTS "/"

char *slot_link_path(const slot_handle *slot)
{
	return g_build_filename(slot->home, HOME_SLOTS, slot->name, NULL);
}

char *link_checkout(const char *link)
{
	g_autofree char *target = g_file_read_link(link, NULL);
	return g_strdup(target && g_str_has_prefix(target, LINK_PREFIX)
				? target + strlen(LINK_PREFIX)
				: "");
}

char *slot_checkout(const slot_handle *slot)
{
	g_autofree char *link = slot_link_path(slot);
	return link_checkout(link);
}

void slot_read_link(slot_handle *slot)
{
	g_free(slot->checkout);
	slot->checkout = slot_checkout(slot);
}

static char *next_link_path(const slot_handle *slot)
{
	return g_strconcat(slot->home, "/" HOME_SLOTS "/.", slot->name, NULL);
}

bool link_prepare(const slot_handle *slot, const char *checkout, pvg_error **err)
{
	g_autofree char *link = slot_link_path(slot), *directory = g_path_get_dirname(link);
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
	if ((unlink(next) != 0 && errno != ENOENT) ||
	    (*checkout && pvg_create_link(target, next) != 0) ||
	    faccessat(AT_FDCWD, directory, W_OK, AT_EACCESS) != 0)
		return pvg_fail(err, PVG_EIO, "cannot switch %s: %m", link);
	return true;
}

bool link_switch(const slot_handle *slot, const char *checkout, pvg_error **err)
{
	g_autofree char *link = slot_link_path(slot), *next = next_link_path(slot);
	g_autofree char *old = link_checkout(link);
	checkout_touch(slot->home, old);
	if (*checkout ? rename(next, link) != 0 : unlink(link) != 0 && errno != ENOENT)
		return pvg_fail(err, PVG_EIO, "cannot switch %s: %m", link);
	return true;
}

bool link_flush(const slot_handle *slot, pvg_error **err)
{
	g_autofree char *directory = g_build_filename(slot->home, HOME_SLOTS, NULL);
	return pvg_sync_path(directory, err);
}

static bool serves(const char *checkout, const log_event *event)
{
	g_autofree char *subject = checkout_subject(checkout);
	return g_strcmp0(subject, event_active(event)) == 0;
}

bool slot_in_step(const slot_handle *slot)
{
	g_autofree char *path = checkout_path(slot->home, slot->checkout);
	return serves(slot->checkout, &slot->head) &&
	       (!*slot->checkout || g_file_test(path, G_FILE_TEST_IS_DIR));
}

bool slot_needs_mending(bool *out, struct mark *served, const slot_handle *slot, pvg_error **err)
{
	g_autofree char *checkout = slot_checkout(slot);
	g_auto(log_event) event = { 0 };
	*out = false;
	if (!mark_read(served, slot, MARK_SERVED, err))
		return false;
	if (!served->sequence || served->sequence > slot->head.sequence ||
	    strcmp(checkout, served->checkout) == 0 || !serves(served->checkout, &slot->head))
		return true;
	if (!slot_read(&event, slot, served->sequence, err))
		return false;
	*out = pvg_digest_equal(&event.fingerprint, &served->fingerprint);
	return true;
}
