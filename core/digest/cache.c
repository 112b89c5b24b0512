/* The cache of hints: a small JSON file for each key. Hints need no trust, so it needs no lock
 * and no fsync: an entry that is torn, stale or forged costs only time. */
#include "hints.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#define ENTRY_LIMIT (UINT64_C(1) << 20)

static char *entry_path(const pvg_context *context, const pvg_digest *key)
{
	const char *cache = pvg_context_cache(context);

	return cache ? g_build_filename(cache, "hints", PVG_DIGEST_HEX(key), NULL) : NULL;
}

pvg_hints *pvg_cache_find(pvg_context *context, const pvg_digest *key)
{
	g_autofree char *path = entry_path(context, key);
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) value = NULL;

	if (!path || !pvg_view_open(&view, path, ENTRY_LIMIT, NULL) ||
	    !pvg_json_parse(&value, view->bytes, view->length, 0, NULL))
		return NULL;
	return pvg_hints_from_json(value);
}

void pvg_cache_keep(pvg_context *context, const pvg_digest *key, const pvg_hints *hints)
{
	g_autofree char *path = entry_path(context, key);

	if (!path)
		return;
	g_autofree char *directory = g_path_get_dirname(path);
	g_mkdir_with_parents(directory, 0700);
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
