/* The cache of hints: a small JSON file for each key. Hints need no trust, so it needs no lock
 * and no fsync: an entry that is torn, stale or forged costs only time. */
#include "hints.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DAY ((time_t)24 * 60 * 60)
/* An entry that nobody has read for this long is deleted. */
#define ENTRY_LIFE (90 * DAY)

pvg_digest pvg_cache_key(pvg_context *context, const char *place)
{
	return pvg_sha256(context, place, strlen(place));
}

static char *entry_path(const pvg_context *context, pvg_digest key)
{
	const char *cache = pvg_context_engine(context)->settings.cache;

	return cache ? g_build_filename(cache, "hints", PVG_DIGEST_HEX(&key), NULL) : NULL;
}

pvg_hints *pvg_cache_find(pvg_context *context, pvg_digest key)
{
	g_autofree char *path = entry_path(context, key);
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) value = NULL;

	if (!path || !pvg_view_open(&view, path, PVG_HINTS_MAX_TEXT, NULL) ||
	    !pvg_json_parse(&value, view->bytes, view->length, 0, NULL))
		return NULL;
	return pvg_hints_from_json(value);
}

/* Looks at most once a day, so that keeping many entries does not take the square of
 * their number. */
static void prune(const char *directory)
{
	g_autofree char *stamp = g_strconcat(directory, ".pruned", NULL);
	const time_t now = time(NULL);
	struct stat status;

	if ((stat(stamp, &status) == 0 && status.st_mtime > now - DAY) ||
	    !g_file_set_contents_full(stamp, "", 0, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL))
		return;
	g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		pvg_digest key;

		if (pvg_digest_parse_hex(&key, name, strlen(name)) && lstat(path, &status) == 0 &&
		    MAX(status.st_atime, status.st_mtime) < now - ENTRY_LIFE)
			unlink(path);
	}
}

void pvg_cache_keep(pvg_context *context, pvg_digest key, const pvg_hints *hints)
{
	g_autofree char *path = entry_path(context, key);

	if (!path)
		return;
	g_autofree char *directory = g_path_get_dirname(path);
	g_mkdir_with_parents(directory, 0700);
	prune(directory);
	/* Replaces whatever is there, and so never writes through a link. */
	unlink(path);
	PVG_AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return;

	PVG_AUTO(json_object) value = pvg_hints_to_json(hints);
	size_t length;
	g_autofree char *text = pvg_json_print(&length, value, 0);
	if (!pvg_write_all(fd, text, length, NULL))
		unlink(path);
}
