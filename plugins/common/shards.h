/* The shard manifest, `kiln.base-weight-shards.v1`: a base model's weights, named by content. */
#pragma once

#include <provgate/digest.h>

#define SHARDS_MAX 4096
#define SHARDS_FILENAME_RULE \
	"a shard's name must be at most 255 of A-Z a-z 0-9 . _ - and end in .safetensors"

struct shard {
	const char *filename;
	uint64_t size;
	pvg_digest digest;
};

/** Whether a manifest may hold a shard of this name. */
bool shards_is_filename(const char *name);
/** Two sets of shards are the same weights exactly when this is equal. Order and names are free. */
pvg_digest shards_aggregate(pvg_context *context, const struct shard *shards, size_t count);
/** The manifest, in wire order, of @shards, which are ascending by name. */
json_object *shards_manifest_new(pvg_context *context, const struct shard *shards, size_t count);
/** Checks the shape, the order, the total and the aggregate. A fault is PVG_EINVALID; the caller
 *  adds the file and the member. */
PVG_MUST_USE bool shards_manifest_check(pvg_context *context, json_object *manifest,
					pvg_error **err);
/** The shards of a valid manifest, or none of NULL. Free the array; the names are borrowed. */
struct shard *shards_of_manifest(size_t *count, json_object *manifest);
