/* Adding objects: putting the new ones, and repairing those that are there but damaged. */
#include <string.h>

#include "store.h"

struct item {
	const struct pvg_addition *addition;
	struct pvg_blob *existing;
};

struct batch {
	pvg_store *store;
	pvg_storage *storage;
	struct pvg_pool *pool;
	GArray *items;
	bool deferred;
};

/* Another writer of the same key writes the same bytes, so it may win. */
static bool put(const struct batch *batch, const char *key, struct pvg_content content,
		pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	content.deferred = batch->deferred;
	return pvg_storage_put(batch->storage, key, &content, &error) ||
	       error->code == PVG_EEXISTS || pvg_forward(err, &error);
}

static bool put_hints(const struct batch *batch, const struct pvg_addition *addition,
		      pvg_error **err)
{
	if (!addition->hints || batch->storage != batch->store->storage)
		return true;
	PVG_AUTO(json_object) hints = pvg_hints_to_json(addition->hints);
	g_autofree char *key = pvg_object_key("hints", &addition->digest);
	g_autofree char *text = pvg_json_print(NULL, hints, PVG_JSON_SORTED);
	return put(batch, key, (struct pvg_content){ .size = strlen(text), .bytes = text }, err);
}

static bool find(void *data, size_t index, pvg_error **err)
{
	const struct batch *batch = data;
	struct item *item = &g_array_index(batch->items, struct item, index);
	const struct pvg_addition *addition = item->addition;
	g_autofree char *key = pvg_object_key("objects", &addition->digest);
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_entry entry;
	if (!pvg_storage_stat(&entry, batch->storage, key, &error))
		return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
	if (entry.directory || entry.problem || entry.size != addition->content.size)
		return pvg_storage_remove(batch->storage, key, err);
	item->existing = pvg_blob_new(batch->pool, batch->storage, key, &entry);
	if (addition->hints) {
		PVG_AUTO(json_object) hints = pvg_hints_to_json(addition->hints);
		item->existing->offered = pvg_hints_from_json(hints);
	}
	return true;
}

static bool settle(void *data, size_t index, pvg_error **err)
{
	const struct batch *batch = data;
	const struct item *item = &g_array_index(batch->items, struct item, index);
	const struct pvg_addition *addition = item->addition;
	g_autofree char *key = pvg_object_key("objects", &addition->digest);
	const struct pvg_blob *existing = item->existing;
	if (existing && existing->error && existing->error->code == PVG_EIO)
		return pvg_blob_check_hashed(existing, key, err);
	if (!existing || !existing->hashed ||
	    !pvg_digest_equal(&existing->digest, &addition->digest)) {
		struct pvg_content content = addition->content;
		content.digest = &addition->digest;
		if ((existing && !pvg_storage_remove(batch->storage, key, err)) ||
		    !put(batch, key, content, err))
			return false;
	}
	return put_hints(batch, addition, err);
}

static void hash_existing(const struct batch *batch)
{
	g_autofree struct pvg_blob **blobs = g_new(struct pvg_blob *, batch->items->len);
	for (guint i = 0; i < batch->items->len; i++)
		blobs[i] = g_array_index(batch->items, struct item, i).existing;
	pvg_blobs_hash(batch->store->context, blobs, batch->items->len);
}

bool pvg_store_add_objects(pvg_store *store, pvg_storage *storage, const GArray *additions,
			   pvg_error **err)
{
	if (storage == store->storage && !pvg_store_format(store, err))
		return false;
	g_autoptr(GArray) items = g_array_new(false, false, sizeof(struct item));
	g_autoptr(GHashTable) seen = pvg_digest_table_new();
	for (guint i = 0; i < additions->len; i++) {
		const struct item item = { .addition = &g_array_index(additions,
								      struct pvg_addition, i) };
		if (g_hash_table_add(seen, g_memdup2(&item.addition->digest, sizeof(pvg_digest))))
			g_array_append_val(items, item);
	}

	PVG_AUTO(pvg_pool) pool = pvg_pool_new(store->context, false);
	struct batch batch = { store, storage, pool, items, items->len > PVG_FEW_FILES };
	const uint32_t threads = pvg_store_threads(store, items->len);
	if (!pvg_parallel_try(threads, items->len, find, &batch, err))
		return false;
	hash_existing(&batch);
	return pvg_parallel_try(threads, items->len, settle, &batch, err) &&
	       (!batch.deferred || pvg_storage_flush(storage, err));
}
