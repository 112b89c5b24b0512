/* The mirror: a home's copy of what it serves from a store that lies elsewhere. */
#include <stdatomic.h>

#include "store.h"

static bool note_attached(pvg_store *store, const pvg_target *target, pvg_error **err)
{
	for (guint i = 0; i < target->attached->len; i++) {
		const pvg_file *file = target->attached->pdata[i];
		if (file != target->origin_file && pvg_file_digest(file) &&
		    !pvg_evidence_note_file(store->mirror, pvg_target_fingerprint(target),
					    file->path, pvg_file_digest(file), err))
			return false;
	}
	return true;
}

bool pvg_mirror_keep(pvg_store *store, const pvg_target *target, pvg_error **err)
{
	if (!store->mirror)
		return true;
	g_autoptr(GArray) additions = pvg_additions_new();
	for (guint i = 0; i < target->pool->blobs->len; i++) {
		const struct pvg_blob *blob = target->pool->blobs->pdata[i];
		if (blob->copy && blob->hashed)
			pvg_additions_add_copy(additions, blob);
	}
	if (!target->stored)
		pvg_additions_add_tree(additions, target->tree);
	else if (target->stored->smaller)
		pvg_additions_add_tree(additions, target->stored->smaller);
	if (target->origin_text)
		pvg_additions_add_origin(additions, target);
	if (target->evidence_tree)
		pvg_additions_add_tree(additions, target->evidence_tree);
	if (!pvg_store_add_objects(store, store->mirror, additions, err))
		return false;
	for (guint i = 0; target->stored && i < target->stored->parts->len; i++)
		if (!note_attached(store, target->stored->parts->pdata[i], err))
			return false;
	return note_attached(store, target, err);
}

static void keep_object(void *kept, const pvg_digest *object)
{
	pvg_digest_table_add(kept, object);
}

static bool keep_release(GHashTable *kept, pvg_store *store, const pvg_digest *release,
			 pvg_error **err)
{
	const struct pvg_stored_options options = { .size = sizeof options,
						    .prefer_mirror = true,
						    .all_evidence = true };
	PVG_AUTO(pvg_target) target = NULL;
	if (!pvg_target_open_stored(&target, store->context, &(struct pvg_stored){ *release },
				    &options, err))
		return false;
	struct pvg_object object;
	for (size_t i = 0; pvg_target_object(&object, target, i); i++)
		keep_object(kept, &object.digest);
	if (target->evidence_tree)
		keep_object(kept, &target->evidence_tree->fingerprint);
	for (guint i = 0; i < target->stored->parts->len; i++)
		if (!pvg_store_visit_evidence(
			    store, pvg_target_fingerprint(target->stored->parts->pdata[i]),
			    keep_object, kept, err))
			return false;
	return pvg_store_visit_evidence(store, release, keep_object, kept, err);
}

struct trimming {
	const pvg_store *store;
	GHashTable *kept;
	GArray *unused; /* of struct unused */
	bool (*unwanted)(void *data, const pvg_digest *object);
	void *data;
	atomic_size_t removed;
};

struct unused {
	pvg_digest digest;
	uint64_t size;
};

static enum pvg_walk note_unused(void *data, const struct pvg_entry *entry)
{
	const struct trimming *trimming = data;
	struct unused object = { .size = entry->size };
	if (!entry->directory && pvg_object_parse_key(&object.digest, entry->key) &&
	    !g_hash_table_contains(trimming->kept, &object.digest))
		g_array_append_val(trimming->unused, object);
	return PVG_WALK_ON;
}

/* What the store has lost, or what came from another store, may be the last copy. */
static bool remove_if_stored(void *data, size_t index, pvg_error **err)
{
	struct trimming *trimming = data;
	const struct unused *object = &g_array_index(trimming->unused, struct unused, index);
	g_autofree char *key = pvg_object_key("objects", &object->digest);
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_entry stored;
	if (!trimming->unwanted(trimming->data, &object->digest)) {
		if (!pvg_storage_stat(&stored, trimming->store->storage, key, &error))
			return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
		if (stored.directory || stored.problem || stored.link ||
		    stored.size != object->size)
			return true;
	}
	trimming->removed++;
	return pvg_storage_remove(trimming->store->mirror, key, err);
}

bool pvg_store_trim_mirror(size_t *removed, pvg_store *store, const pvg_digest *releases,
			   size_t count, bool (*unwanted)(void *data, const pvg_digest *object),
			   void *data, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_entry format;
	*removed = 0;
	/* The configuration or a link can put a store in the mirror's place. */
	if (!store->mirror || pvg_storage_stat(&format, store->mirror, PVG_FORMAT_KEY, &error))
		return true;
	if (error->code != PVG_ENOTFOUND)
		return pvg_forward(err, &error);

	g_autoptr(GHashTable) kept = pvg_digest_table_new();
	for (size_t i = 0; i < count; i++)
		if (!keep_release(kept, store, &releases[i], err))
			return false;
	g_autoptr(GArray) unused = g_array_new(false, false, sizeof(struct unused));
	struct trimming trimming = { store, kept, unused, unwanted, data };
	if (!pvg_storage_list(store->mirror, "objects/", "", note_unused, &trimming, err) ||
	    !pvg_parallel_try(pvg_store_threads(store, unused->len), unused->len, remove_if_stored,
			      &trimming, err))
		return false;
	*removed = trimming.removed;
	return true;
}
