/* `store gc`: clears what killed writers left, and the checkouts and mirrored objects that no slot
 * uses. A home may also hold other things, so only names of provgate's making are removed. */
#include <stdatomic.h>
#include <string.h>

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

static bool keep_noted(GHashTable *used, const char *note, pvg_error **err)
{
	/* A switch that was cut short has noted its checkout, and has no link to it yet. */
	if (g_str_has_suffix(note, "." PVG_MARK_SERVED)) {
		struct pvg_mark mark;
		if (!pvg_mark_load(&mark, note, err))
			return false;
		g_hash_table_add(used, g_strdup(mark.checkout));
	} else if (g_str_has_suffix(note, "." PVG_NOTE_HANDOFF)) {
		g_auto(GStrv) held = pvg_handoff_load(note, err);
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
	g_autoptr(GPtrArray) links = entries_of(home, PVG_HOME_SLOTS, err);
	g_autoptr(GPtrArray) states = links ? entries_of(home, PVG_HOME_STATE, err) : NULL;
	if (!states)
		return false;
	for (guint i = 0; i < links->len; i++)
		g_hash_table_add(used, pvg_link_checkout(links->pdata[i]));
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
		if (!pvg_is_checkout_name(name) || g_hash_table_contains(used, name))
			continue;
		if (!pvg_remove_tree(checkouts->pdata[i], err))
			return false;
		++*count;
	}
	return checkouts != NULL;
}

/* Adds the objects that @checkout is verified from. */
static bool keep_pins(GHashTable *kept, pvg_store *store, const char *checkout, pvg_error **err)
{
	g_autofree char *subject = pvg_checkout_subject(checkout);
	struct pvg_stored id = { 0 };
	if (!subject || !pvg_digest_parse(&id.fingerprint, subject, strlen(subject)))
		return true;
	PVG_AUTO(pvg_target) target = pvg_target_new(store->context, subject, NULL, false);
	if (!pvg_store_find_evidence(&id, store, err) ||
	    !pvg_stored_open(target, &id,
			     &(const struct pvg_stored_options){ .prefer_mirror = true }, err))
		return false;
	for (guint i = 0; i < target->stored->pins->len; i++)
		g_hash_table_add(
			kept,
			g_memdup2(&g_array_index(target->stored->pins, struct pvg_pin, i).digest,
				  sizeof(pvg_digest)));
	return true;
}

struct pruning {
	const pvg_store *store;
	GHashTable *kept;
	GArray *unused; /* of struct unused */
	atomic_size_t removed;
};

struct unused {
	pvg_digest digest;
	uint64_t size;
};

static enum pvg_walk note_unused(void *data, const struct pvg_entry *entry)
{
	const struct pruning *pruning = data;
	struct unused object = { .size = entry->size };
	if (!entry->directory && pvg_object_parse_key(&object.digest, entry->key) &&
	    !g_hash_table_contains(pruning->kept, &object.digest))
		g_array_append_val(pruning->unused, object);
	return PVG_WALK_ON;
}

/* What the store has lost, or what came from another store, may be the last copy. */
static bool remove_if_stored(void *data, size_t index, pvg_error **err)
{
	struct pruning *pruning = data;
	const struct unused *object = &g_array_index(pruning->unused, struct unused, index);
	g_autofree char *key = pvg_object_key("objects", &object->digest);
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_entry stored;
	if (!pvg_storage_stat(&stored, pruning->store->storage, key, &error))
		return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
	if (stored.directory || stored.problem || stored.link || stored.size != object->size)
		return true;
	pruning->removed++;
	return pvg_storage_remove(pruning->store->mirror, key, err);
}

static bool prune_mirror(json_object *output, GHashTable *used, pvg_store *store, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_entry format;
	/* The configuration or a link can put a store in the mirror's place. */
	if (pvg_storage_stat(&format, store->mirror, PVG_FORMAT_KEY, &error))
		return true;
	if (error->code != PVG_ENOTFOUND)
		return pvg_forward(err, &error);

	g_autoptr(GHashTable) kept = pvg_digest_table_new();
	GHashTableIter each;
	g_hash_table_iter_init(&each, used);
	for (void *checkout = NULL; g_hash_table_iter_next(&each, &checkout, NULL);)
		if (!keep_pins(kept, store, checkout, err))
			return false;
	g_autoptr(GArray) unused = g_array_new(false, false, sizeof(struct unused));
	struct pruning pruning = { store, kept, unused };
	if (!pvg_storage_list(store->mirror, "objects/", "", note_unused, &pruning, err) ||
	    !pvg_parallel_try(pvg_store_threads(store, unused->len), unused->len, remove_if_stored,
			      &pruning, err))
		return false;
	pvg_json_set_u64(output, "removed_from_mirror", pruning.removed);
	return true;
}

static bool run_gc(struct pvg_call *call, pvg_error **err)
{
	const char *home = pvg_context_home(call->context, err);
	pvg_store *store = home ? pvg_context_store(call->context, err) : NULL;
	PVG_AUTO_FD lock = -1;
	if (!store || !pvg_home_lock(&lock, home, false, err))
		return false;
	g_autofree char *scratch = g_build_filename(home, PVG_HOME_SCRATCH, NULL);
	g_autofree char *laid_out = g_build_filename(home, PVG_HOME_CHECKOUTS, NULL);
	size_t leftovers = pvg_scratch_sweep(scratch, PVG_COPIES_SCRATCH) +
			   pvg_scratch_sweep(laid_out, PVG_CHECKOUT_SCRATCH);
	size_t checkouts = 0;
	g_autoptr(GHashTable) used = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (!find_used(used, home, err) || !remove_unused(&checkouts, used, home, err) ||
	    !pvg_storage_sweep(&leftovers, store->storage, err) ||
	    (store->mirror && !pvg_storage_sweep(&leftovers, store->mirror, err)))
		return false;
	call->output = json_object_new_object();
	pvg_json_set_u64(call->output, "removed_leftovers", leftovers);
	pvg_json_set_u64(call->output, "removed_checkouts", checkouts);
	return !store->mirror || prune_mirror(call->output, used, store, err);
}

const struct pvg_operation pvg_store_gc_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.gc",
	.summary = "Clear leftovers and unused local copies; keep the store whole",
	.example = "provgate store gc",
	.run = run_gc,
};
