/* `store gc`: clears what killed writers left, and the checkouts and mirrored objects that no slot
 * uses. A home may also hold other things, so only names of provgate's making are removed. */
#include <string.h>

#include "operations.h"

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

static bool remove_unused(size_t *count, GHashTable *used, const char *home, pvg_error **err)
{
	g_autoptr(GPtrArray) checkouts = entries_of(home, PVG_HOME_CHECKOUTS, err);
	for (guint i = 0; checkouts && i < checkouts->len; i++) {
		g_autofree char *name = g_path_get_basename(checkouts->pdata[i]);
		if (!is_checkout_name(name) || g_hash_table_contains(used, name))
			continue;
		if (!pvg_remove_tree(checkouts->pdata[i], err))
			return false;
		++*count;
	}
	return checkouts != NULL;
}

static bool trim_mirror(json_object *output, GHashTable *used, pvg_store *store, pvg_error **err)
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
	size_t removed = 0;
	if (!pvg_store_trim_mirror(&removed, store, (void *)releases->data, releases->len, err))
		return false;
	pvg_json_set_u64(output, "removed_from_mirror", removed);
	return true;
}

static bool run_gc(struct pvg_call *call, pvg_error **err)
{
	const char *home = pvg_context_home(call->context, err);
	pvg_store *store = home ? pvg_context_store(call->context, err) : NULL;
	PVG_AUTO_FD lock = -1;
	if (!store || !home_lock(&lock, home, false, err))
		return false;
	size_t leftovers = 0, checkouts = 0;
	g_autoptr(GHashTable) used = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (!find_used(used, home, err) || !remove_unused(&checkouts, used, home, err) ||
	    !pvg_store_sweep(&leftovers, store, err))
		return false;
	call->output = json_object_new_object();
	pvg_json_set_u64(call->output, "removed_leftovers", leftovers);
	pvg_json_set_u64(call->output, "removed_checkouts", checkouts);
	return !pvg_store_mirror(store) || trim_mirror(call->output, used, store, err);
}

const struct pvg_operation store_gc_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.gc",
	.summary = "Clear leftovers and unused local copies; keep the store whole",
	.example = "provgate store gc",
	.run = run_gc,
};
