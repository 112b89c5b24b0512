/* `store check`. */
#include <inttypes.h>

#include "../store/store.h"

#define CHECK_BATCH 4096

struct survey {
	pvg_store *store;
	struct pvg_pool *pool; /* the batch of objects that are yet to be read */
	pvg_error *error;
	json_object *damaged;
	uint64_t objects, bytes;
};

static void note_damage(const struct survey *survey, const pvg_digest *digest,
			const pvg_digest *actual)
{
	json_object *entry = pvg_json_append(survey->damaged, json_object_new_object());
	pvg_json_set_digest(entry, "expected", digest);
	pvg_json_set_digest(entry, "actual", actual);
}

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
		if (!blob->hashed || !pvg_digest_equal(&blob->digest, &blob->likely))
			note_damage(survey, &blob->likely, blob->hashed ? &blob->digest : NULL);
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
		note_damage(survey, &digest, NULL);
		return PVG_WALK_SKIP;
	}
	pvg_store_prepare_blob(
		survey->store,
		pvg_blob_new(survey->pool, survey->store->storage, entry->key, entry), &digest);
	return survey->pool->blobs->len < CHECK_BATCH || check_batch(survey) ? PVG_WALK_ON
									     : PVG_WALK_STOP;
}

static bool run_check(struct pvg_call *call, pvg_error **err)
{
	struct survey survey = { .store = pvg_context_store(call->context, err) };
	if (!survey.store)
		return false;
	call->output = json_object_new_object();
	survey.damaged = pvg_json_set(call->output, "damaged", json_object_new_array());
	survey.pool = pvg_pool_new(call->context, false);
	const bool read = pvg_storage_list(survey.store->storage, "objects/", "", take_object,
					   &survey, err) &&
			  !survey.error && check_batch(&survey);
	pvg_pool_free(survey.pool);
	pvg_json_set_u64(call->output, "objects", survey.objects);
	pvg_json_set_u64(call->output, "bytes", survey.bytes);
	call->status = pvg_json_count(survey.damaged) ? PVG_REFUSED : PVG_OK;
	return read || pvg_forward(err, &survey.error);
}

static void print_check(const struct pvg_printer *printer, json_object *output)
{
	json_object *damaged = pvg_json_get(output, "damaged");
	PVG_EACH(object, damaged) {
		const char *actual = pvg_json_string(object, "actual");
		pvg_print(printer, PVG_BAD, "damaged");
		pvg_print_line(printer, " %s: its bytes are %s",
			       pvg_json_string(object, "expected"), actual ? actual : "unreadable");
	}
	g_autofree char *size =
		g_format_size(json_object_get_uint64(pvg_json_get(output, "bytes")));
	if (pvg_json_count(damaged))
		pvg_print_line(printer, "  to do: " PVG_REPAIR_HINT);
	if (!printer->quiet)
		pvg_print_line(printer, "read %" PRIu64 " objects (%s); %zu damaged",
			       json_object_get_uint64(pvg_json_get(output, "objects")), size,
			       pvg_json_count(damaged));
}

const struct pvg_operation pvg_store_check_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.check",
	.summary = "Read every stored object and check its digest",
	.example = "provgate store check",
	.formats = PVG_FORMATS({ "text", print_check }),
	.run = run_check,
};
