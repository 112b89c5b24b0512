/* `store gc`: clears what killed writers left, and checkouts that no slot uses. A home may be
 * a directory that also holds other things, so only names of provgate's making are removed. */
#include "slot.h"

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

/* A switch that was cut short has noted its checkout, and has no link to it yet. */
static bool keep_noted(GHashTable *used, const char *home, const char *directory, pvg_error **err)
{
	g_autoptr(GPtrArray) notes = entries_of(directory, NULL, err);
	for (guint i = 0; notes && i < notes->len; i++) {
		struct pvg_mark mark;
		if (!g_str_has_suffix(notes->pdata[i], "." PVG_MARK_SERVED))
			continue;
		if (!pvg_mark_load(&mark, notes->pdata[i], err))
			return false;
		g_hash_table_add(used, pvg_checkout_path(home, mark.checkout));
	}
	return notes != NULL;
}

static bool find_used(GHashTable *used, const char *home, pvg_error **err)
{
	g_autoptr(GPtrArray) links = entries_of(home, PVG_HOME_SLOTS, err);
	g_autoptr(GPtrArray) states = links ? entries_of(home, PVG_HOME_STATE, err) : NULL;
	if (!states)
		return false;
	for (guint i = 0; i < links->len; i++) {
		g_autofree char *checkout = pvg_link_checkout(links->pdata[i]);
		g_hash_table_add(used, pvg_checkout_path(home, checkout));
	}
	for (guint i = 0; i < states->len; i++)
		if (!keep_noted(used, home, states->pdata[i], err))
			return false;
	return true;
}

static bool remove_unused(size_t *count, const char *home, pvg_error **err)
{
	g_autoptr(GHashTable) used = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) checkouts =
		find_used(used, home, err) ? entries_of(home, PVG_HOME_CHECKOUTS, err) : NULL;
	for (guint i = 0; checkouts && i < checkouts->len; i++) {
		g_autofree char *name = g_path_get_basename(checkouts->pdata[i]);
		if (!pvg_is_checkout_name(name) || g_hash_table_contains(used, checkouts->pdata[i]))
			continue;
		if (!pvg_remove_tree(checkouts->pdata[i], err))
			return false;
		++*count;
	}
	return checkouts != NULL;
}

static bool run_gc(struct pvg_call *call, pvg_error **err)
{
	const char *home = pvg_context_home(call->context, err);
	const pvg_store *store = home ? pvg_context_store(call->context, err) : NULL;
	PVG_AUTO_FD lock = -1;
	if (!store || !pvg_home_lock(&lock, home, false, err))
		return false;
	g_autofree char *scratch = g_build_filename(home, PVG_HOME_SCRATCH, NULL);
	g_autofree char *laid_out = g_build_filename(home, PVG_HOME_CHECKOUTS, NULL);
	size_t leftovers = pvg_scratch_sweep(scratch, PVG_COPIES_SCRATCH) +
			   pvg_scratch_sweep(laid_out, PVG_CHECKOUT_SCRATCH);
	size_t checkouts = 0;
	if (!remove_unused(&checkouts, home, err) ||
	    !pvg_storage_sweep(&leftovers, store->storage, err) ||
	    (store->mirror && !pvg_storage_sweep(&leftovers, store->mirror, err)))
		return false;
	call->output = json_object_new_object();
	pvg_json_set_u64(call->output, "removed_leftovers", leftovers);
	pvg_json_set_u64(call->output, "removed_checkouts", checkouts);
	return true;
}

const struct pvg_operation pvg_store_gc_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.gc",
	.summary = "Clear leftovers and unused checkouts; delete no object",
	.example = "provgate store gc",
	.run = run_gc,
};
