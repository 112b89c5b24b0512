/* Reading every object of the store. */
#include "store.h"

#define CHECK_BATCH 4096

struct survey {
	pvg_store *store;
	struct pvg_pool *pool; /* the batch of objects that are yet to be read */
	pvg_error *error;
	pvg_damage_visit damaged;
	void *data;
	uint64_t objects, bytes;
};

static bool check_batch(struct survey *survey)
{
	PVG_AUTO(pvg_pool) pool = survey->pool;
	const GPtrArray *blobs = pool->blobs;
	survey->pool = pvg_pool_new(survey->store->context, false);
	pvg_blobs_hash(survey->store->context, (struct pvg_blob *const *)blobs->pdata, blobs->len);
	for (guint i = 0; i < blobs->len; i++) {
		const struct pvg_blob *blob = blobs->pdata[i];
		if (blob->error && blob->error->code == PVG_EIO)
			return pvg_blob_check_hashed(blob, blob->key, &survey->error);
		if (blob->error && blob->error->code == PVG_ENOTFOUND)
			continue; /* pruned since it was listed */
		if (!blob->hashed || !pvg_digest_equal(&blob->digest, &blob->likely))
			survey->damaged(survey->data, &blob->likely,
					blob->hashed ? &blob->digest : NULL);
	}
	return true;
}

static enum pvg_walk take_object(void *data, const struct pvg_entry *entry)
{
	struct survey *survey = data;
	pvg_digest digest;
	if (!pvg_object_parse_key(&digest, entry->key))
		return PVG_WALK_ON;
	survey->objects++;
	survey->bytes += entry->size;
	if (entry->directory || entry->problem) {
		survey->damaged(survey->data, &digest, NULL);
		return PVG_WALK_SKIP;
	}
	pvg_store_prepare_blob(
		survey->store,
		pvg_blob_new(survey->pool, survey->store->storage, entry->key, entry), &digest);
	return survey->pool->blobs->len < CHECK_BATCH || check_batch(survey) ? PVG_WALK_ON
									     : PVG_WALK_STOP;
}

bool pvg_store_hash_all(uint64_t *objects, uint64_t *bytes, pvg_store *store,
			pvg_damage_visit damaged, void *data, pvg_error **err)
{
	struct survey survey = { store, pvg_pool_new(store->context, false), NULL, damaged, data };
	const bool read =
		pvg_storage_list(store->storage, "objects/", "", take_object, &survey, err) &&
		!survey.error && check_batch(&survey);
	pvg_pool_free(survey.pool);
	*objects = survey.objects;
	*bytes = survey.bytes;
	return read || pvg_forward(err, &survey.error);
}
