/* The shard manifest, `kiln.base-weight-shards.v1`: a base model's weights, named by content. */
#ifndef PROVGATE_FORMATS_SHARDS_H
#define PROVGATE_FORMATS_SHARDS_H

#include <provgate/digest.h>

#define PVG_SHARDS_MAX 4096
#define PVG_SHARDS_FILENAME_RULE \
	"a shard's name must be at most 255 of A-Z a-z 0-9 . _ - and end in .safetensors"

struct pvg_shard {
	const char *filename;
	uint64_t size;
	pvg_digest digest;
};

/** Whether a manifest may hold a shard of this name. */
PVG_API bool pvg_shards_is_filename(const char *name);
/** Two sets of shards are the same weights exactly when this is equal. Order and names are free. */
PVG_API pvg_digest pvg_shards_aggregate(pvg_context *context, const struct pvg_shard *shards,
					size_t count);
/** The manifest, in Kiln's order, of @shards, which are ascending by name. */
PVG_API json_object *pvg_shards_manifest_new(pvg_context *context, const struct pvg_shard *shards,
					     size_t count);
/** Checks the shape, the order, the total and the aggregate. A fault is PVG_EINVALID; the caller
 *  adds the file and the member. */
PVG_API PVG_MUST_USE bool pvg_shards_manifest_check(pvg_context *context, json_object *manifest,
						    pvg_error **err);
/** The shards of a valid manifest, or none of NULL. Free the array; the names are borrowed. */
PVG_API struct pvg_shard *pvg_shards_of_manifest(size_t *count, json_object *manifest);

#endif
