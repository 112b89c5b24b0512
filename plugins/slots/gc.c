/* Clears the checkouts and mirrored objects that no slot uses. A home may also hold other things,
 * so only names of provgate's making are removed. */
#include "gc.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "prunings.h"

/* A loader that went through the slot's link may go on reading for a while after a switch. */
#define GRACE_SECONDS 3600

static int open_checkout(const char *path)
{
	return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool checkout_hold(int *fd, const char *home, const char *checkout, pvg_error **err)
{
	g_autofree char *path = checkout_path(home, checkout);
	*fd = open_checkout(path);
	/* It may have been removed while this waited for the lock. */
	if (*fd < 0 || TEMP_FAILURE_RETRY(flock(*fd, LOCK_SH)) != 0 || access(path, F_OK) != 0)
		return pvg_fail(err, PVG_EIO, "cannot hold %s: %m", path);
	return true;
}

/* The directory's time of modification says when it was last live. */
void checkout_touch(const char *home, const char *checkout)
{
	g_autofree char *path = checkout_path(home, checkout);
	if (*checkout)
		utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
}

static bool remove_if_idle(bool *removed, const char *path, pvg_error **err)
{
	PVG_AUTO_FD fd = open_checkout(path);
	struct stat status;
	*removed = false;
	if (fd < 0 || fstat(fd, &status) != 0)
		return errno == ENOTDIR || errno == ELOOP || errno == ENOENT ||
		       pvg_fail(err, PVG_EIO, "cannot open %s: %m", path);
	if (g_get_real_time() / G_USEC_PER_SEC - status.st_mtime < GRACE_SECONDS ||
	    flock(fd, LOCK_EX | LOCK_NB) != 0)
		return true;
	*removed = true;
	return pvg_withdraw_tree(path, PVG_CHECKOUT_SCRATCH, err);
}

/* The paths of a directory's entries that do not start with a dot. A missing one has none. */
static GPtrArray *entries_of(const char *parent, const char *name, pvg_error **err)
{
	g_autofree char *path = g_build_filename(parent, name, NULL);
	g_autoptr(GError) error = NULL;
	g_autoptr(GDir) directory = g_dir_open(path, 0, &error);
	if (error && error->code != G_FILE_ERROR_NOENT && error->code != G_FILE_ERROR_NOTDIR) {
		pvg_error_set(err, PVG_EIO, "%s", error->message);
		return NULL;
	}
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
	for (const char *entry; directory && (entry = g_dir_read_name(directory));)
		if (entry[0] != '.')
			g_ptr_array_add(paths, g_build_filename(path, entry, NULL));
	return paths;
}

static bool keep_noted(GHashTable *used, const char *note, pvg_error **err)
{
	/* A switch that was cut short has noted its checkout, and has no link to it yet. */
	if (g_str_has_suffix(note, "." MARK_SERVED)) {
		struct mark mark;
		if (!mark_load(&mark, note, err))
			return false;
		g_hash_table_add(used, g_strdup(mark.checkout));
	} else if (g_str_has_suffix(note, "." NOTE_HANDOFF)) {
		g_auto(GStrv) held = handoff_load(note, err);
		if (!held)
			return false;
		for (char **each = held; *each; each++)
			g_hash_table_add(used, g_strdup(*each));
	}
	return true;
}

/* Gathers the names of the checkouts that a slot or its runtime may be using. */
static bool find_used(GHashTable *used, const char *home, pvg_error **err)
{
	g_autoptr(GPtrArray) links = entries_of(home, HOME_SLOTS, err);
	g_autoptr(GPtrArray) states = links ? entries_of(home, HOME_STATE, err) : NULL;
	if (!states)
		return false;
	for (guint i = 0; i < links->len; i++)
		g_hash_table_add(used, link_checkout(links->pdata[i]));
	for (guint i = 0; i < states->len; i++) {
		g_autoptr(GPtrArray) notes = entries_of(states->pdata[i], NULL, err);
		if (!notes)
			return false;
		for (guint j = 0; j < notes->len; j++)
			if (!keep_noted(used, notes->pdata[j], err))
				return false;
	}
	return true;
}

/* Adds to @used those that it spares. */
static bool remove_unused(size_t *count, GHashTable *used, const char *home, pvg_error **err)
{
	g_autoptr(GPtrArray) checkouts = entries_of(home, PVG_HOME_CHECKOUTS, err);
	for (guint i = 0; checkouts && i < checkouts->len; i++) {
		g_autofree char *name = g_path_get_basename(checkouts->pdata[i]);
		bool removed = false;
		if (!is_checkout_name(name) || g_hash_table_contains(used, name))
			continue;
		if (!remove_if_idle(&removed, checkouts->pdata[i], err))
			return false;
		if (removed)
			++*count;
		else
			g_hash_table_add(used, pvg_steal(&name));
	}
	return checkouts != NULL;
}

static bool was_pruned(void *pruned, const pvg_digest *object)
{
	return g_hash_table_contains(pruned, object);
}

static bool trim_mirror(size_t *removed, GHashTable *used, pvg_context *context, pvg_store *store,
			pvg_error **err)
{
	g_autoptr(GArray) releases = g_array_new(false, false, sizeof(pvg_digest));
	GHashTableIter each;
	g_hash_table_iter_init(&each, used);
	for (void *checkout = NULL; g_hash_table_iter_next(&each, &checkout, NULL);) {
		g_autofree char *subject = checkout_subject(checkout);
		pvg_digest release;
		if (subject && pvg_digest_parse(&release, subject, strlen(subject)))
			g_array_append_val(releases, release);
	}
	g_autoptr(GHashTable) pruned = pvg_digest_table_new();
	return prunings_gather(pruned, context, err) &&
	       pvg_store_trim_mirror(removed, store, (void *)releases->data, releases->len,
				     was_pruned, pruned, err);
}

bool home_collect(struct collected *out, pvg_context *context, bool thorough, pvg_error **err)
{
	const char *home = pvg_context_home(context, err);
	pvg_store *store = home ? pvg_context_store(context, err) : NULL;
	g_autoptr(GHashTable) used = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	PVG_AUTO_FD lock = -1;
	*out = (struct collected){ 0 };
	if (!store || !home_lock(&lock, home, false, err) || !find_used(used, home, err) ||
	    !remove_unused(&out->checkouts, used, home, err))
		return false;
	if (!pvg_store_mirror(store) || !(thorough || out->checkouts))
		return true;
	if (thorough)
		notices_clear(store);
	return trim_mirror(&out->mirrored, used, context, store, err);
}
