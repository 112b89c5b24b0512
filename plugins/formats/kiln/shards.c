/* Builds and checks shard manifests, and computes their aggregate. */
#include <provgate/formats/shards.h>

#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>

#include <provgate/formats/kiln.h>

#define MANIFEST_TYPE "kiln.base-weight-shards.v1"
#define ALGORITHM "kiln.base-model-content.v1"

bool pvg_shards_is_filename(const char *name)
{
	size_t length = strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-");

	return !name[length] && length <= 255 && g_str_has_suffix(name, ".safetensors");
}

static bool check_filename(json_object *value, pvg_error **err)
{
	const char *name = pvg_json_string(value, "");

	return (name && pvg_shards_is_filename(name)) ||
	       pvg_fail(err, PVG_EINVALID, PVG_SHARDS_FILENAME_RULE);
}

static const struct pvg_field shard_fields[] = {
	{ "filename", PVG_STRING, .check = check_filename },
	{ "size_bytes", PVG_U64, .min = 1 },
	{ "sha256", PVG_DIGEST },
	{ 0 },
};

static const struct pvg_field shard_shape = { .type = PVG_OBJECT, .fields = shard_fields };

static const struct pvg_field manifest_fields[] = {
	{ "schema_version", PVG_KILN_VERSION_1 },
	{ "manifest_type", PVG_STRING, .one_of = PVG_WORDS(MANIFEST_TYPE) },
	{ "aggregate_algorithm", PVG_STRING, .one_of = PVG_WORDS(ALGORITHM) },
	{ "aggregate_sha256", PVG_DIGEST },
	{ "total_size_bytes", PVG_U64 },
	{ "shards", PVG_ARRAY, .min = 1, .max = PVG_SHARDS_MAX, .each = &shard_shape },
	{ 0 },
};

static int by_content(const void *left, const void *right)
{
	const struct pvg_shard *a = left, *b = right;
	int order = memcmp(a->digest.bytes, b->digest.bytes, sizeof a->digest.bytes);

	return order ? order : (a->size > b->size) - (a->size < b->size);
}

pvg_digest pvg_shards_aggregate(pvg_context *context, const struct pvg_shard *shards, size_t count)
{
	g_autofree struct pvg_shard *sorted = g_memdup2(shards, count * sizeof *shards);
	PVG_AUTO(pvg_hash) hash = pvg_kiln_hash_new(context, ALGORITHM);

	qsort(sorted, count, sizeof *sorted, by_content);
	pvg_kiln_hash_u64(hash, count);
	for (size_t i = 0; i < count; i++) {
		pvg_kiln_hash_u64(hash, sorted[i].size);
		pvg_hash_update(hash, sorted[i].digest.bytes, sizeof sorted[i].digest.bytes);
	}
	return pvg_sha256_finish(hash);
}

json_object *pvg_shards_manifest_new(pvg_context *context, const struct pvg_shard *shards,
				     size_t count)
{
	json_object *manifest = json_object_new_object(), *list = json_object_new_array();
	pvg_digest aggregate = pvg_shards_aggregate(context, shards, count);
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++) {
		json_object *entry = pvg_json_append(list, json_object_new_object());

		pvg_json_set_string(entry, "filename", shards[i].filename);
		pvg_json_set_u64(entry, "size_bytes", shards[i].size);
		pvg_json_set_digest(entry, "sha256", &shards[i].digest);
		total += shards[i].size;
	}
	pvg_json_set_u64(manifest, "schema_version", 1);
	pvg_json_set_string(manifest, "manifest_type", MANIFEST_TYPE);
	pvg_json_set_string(manifest, "aggregate_algorithm", ALGORITHM);
	pvg_json_set_digest(manifest, "aggregate_sha256", &aggregate);
	pvg_json_set_u64(manifest, "total_size_bytes", total);
	pvg_json_set(manifest, "shards", list);
	return manifest;
}

struct pvg_shard *pvg_shards_of_manifest(size_t *count, json_object *manifest)
{
	json_object *list = pvg_json_get(manifest, "shards");
	struct pvg_shard *shards = g_new0(struct pvg_shard, pvg_json_count(list));

	*count = pvg_json_count(list);
	for (size_t i = 0; i < *count; i++) {
		json_object *entry = pvg_json_at(list, i);

		shards[i].filename = pvg_json_string(entry, "filename");
		pvg_json_u64(&shards[i].size, entry, "size_bytes");
		pvg_json_digest(&shards[i].digest, entry, "sha256");
	}
	return shards;
}

bool pvg_shards_manifest_check(pvg_context *context, json_object *manifest, pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT, .fields = manifest_fields };
	uint64_t total = 0, recorded = 0;
	size_t count;

	if (!pvg_shape_check(manifest, &shape, err))
		return false;
	g_autofree struct pvg_shard *shards = pvg_shards_of_manifest(&count, manifest);
	for (size_t i = 0; i < count; i++) {
		if (i && strcmp(shards[i - 1].filename, shards[i].filename) >= 0)
			return pvg_fail(err, PVG_EINVALID,
					"shards must ascend by filename, but %s follows %s",
					shards[i].filename, shards[i - 1].filename);
		if (__builtin_add_overflow(total, shards[i].size, &total))
			return pvg_fail(err, PVG_EINVALID, "the shards' sizes overflow 64 bits");
	}
	pvg_json_u64(&recorded, manifest, "total_size_bytes");
	if (recorded != total)
		return pvg_fail(err, PVG_EINVALID,
				"total_size_bytes is %" PRIu64 ", but the shards sum to %" PRIu64,
				recorded, total);
	pvg_digest aggregate = pvg_shards_aggregate(context, shards, count);
	return pvg_kiln_check_digest(manifest, "aggregate_sha256", &aggregate, err);
}
