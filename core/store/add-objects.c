/* Adding objects: putting the new ones, and repairing those that are there but damaged. */
#include <string.h>
#include <sys/stat.h>

#include "store.h"

struct item {
	const struct pvg_addition *addition;
	struct pvg_blob *existing;
	bool damaged;
	struct pvg_repair repair; /* with an inode if checkouts may link to the damaged file */
};

struct batch {
	pvg_store *store;
	pvg_storage *storage;
	struct pvg_pool *pool;
	GArray *items;
	bool deferred;
};

static bool put(const struct batch *batch, const char *key, struct pvg_content content,
		pvg_error **err)
{
	content.deferred = batch->deferred;
	return pvg_store_put_same(batch->storage, key, &content, err);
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

/* Checkouts link to the objects of the mirror, or else of the home's own store. */
static bool is_served_from(const pvg_store *store, const pvg_storage *storage)
{
	return store->local_root && storage == (store->mirror ? store->mirror : store->storage);
}

static bool remove_damaged(const struct batch *batch, struct item *item, const char *key,
			   pvg_error **err)
{
	const struct pvg_addition *addition = item->addition;
	item->damaged = true;
	if (is_served_from(batch->store, batch->storage)) {
		g_autofree char *path = g_build_filename(batch->store->local_root, key, NULL);
		struct stat status;
		if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1)
			item->repair =
				(struct pvg_repair){ addition->digest, addition->content.size,
						     status.st_dev, status.st_ino };
	}
	return pvg_storage_remove(batch->storage, key, err);
}

/* A private copy may be a link to the object, which then needs no second reading. */
static bool is_the_object(const struct batch *batch, const char *copy, const char *key)
{
	if (!copy || !is_served_from(batch->store, batch->storage))
		return false;
	g_autofree char *path = g_build_filename(batch->store->local_root, key, NULL);
	struct stat ours, stored;
	if (stat(copy, &ours) != 0 || lstat(path, &stored) != 0)
		return false;
	return ours.st_dev == stored.st_dev && ours.st_ino == stored.st_ino;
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
		return remove_damaged(batch, item, key, err);
	item->existing = pvg_blob_new(batch->pool, batch->storage, key, &entry);
	if (is_the_object(batch, addition->content.path, key)) {
		item->existing->digest = addition->digest;
		item->existing->hashed = true;
	} else if (addition->hints) {
		PVG_AUTO(json_object) hints = pvg_hints_to_json(addition->hints);
		item->existing->offered = pvg_hints_from_json(hints);
	}
	return true;
}

static bool settle(void *data, size_t index, pvg_error **err)
{
	const struct batch *batch = data;
	struct item *item = &g_array_index(batch->items, struct item, index);
	const struct pvg_addition *addition = item->addition;
	g_autofree char *key = pvg_object_key("objects", &addition->digest);
	const struct pvg_blob *existing = item->existing;
	if (existing && existing->error && existing->error->code == PVG_EIO)
		return pvg_blob_check_hashed(existing, key, err);
	if (!existing || !existing->hashed ||
	    !pvg_digest_equal(&existing->digest, &addition->digest)) {
		struct pvg_content content = addition->content;
		content.digest = &addition->digest;
		if ((existing && !remove_damaged(batch, item, key, err)) ||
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

/* One repair mends all that shared the damaged file: the mirror, and every checkout. */
static bool spread_repairs(const struct batch *batch, pvg_error **err)
{
	pvg_store *store = batch->store;
	g_autoptr(GArray) repairs = g_array_new(false, false, sizeof(struct pvg_repair));
	g_autoptr(GArray) mirrored = pvg_additions_new();
	for (guint i = 0; i < batch->items->len; i++) {
		const struct item *item = &g_array_index(batch->items, struct item, i);
		if (item->repair.inode)
			g_array_append_val(repairs, item->repair);
		if (!item->damaged || !store->mirror || batch->storage == store->mirror)
			continue;
		g_autofree char *key = pvg_object_key("objects", &item->addition->digest);
		struct pvg_entry entry;
		if (pvg_storage_stat(&entry, store->mirror, key, NULL))
			g_array_append_val(mirrored, *item->addition);
	}
	if (mirrored->len)
		return pvg_store_add_objects(store, store->mirror, mirrored, err);
	return !repairs->len || pvg_checkouts_relink(store, repairs, err);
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
		if (pvg_digest_table_add(seen, &item.addition->digest))
			g_array_append_val(items, item);
	}

	PVG_AUTO(pvg_pool) pool = pvg_pool_new(store->context, false);
	struct batch batch = { store, storage, pool, items, items->len > PVG_FEW_FILES };
	const uint32_t threads = pvg_store_threads(store, items->len);
	if (!pvg_parallel_try(threads, items->len, find, &batch, err))
		return false;
	hash_existing(&batch);
	if (!pvg_parallel_try(threads, items->len, settle, &batch, err))
		return false;
	if (batch.deferred && !pvg_storage_flush(storage, err))
		return false;
	return spread_repairs(&batch, err);
}
