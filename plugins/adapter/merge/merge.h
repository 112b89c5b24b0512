/* A merge of installed adapters, as its steps share it. */
#pragma once

#include <provgate/context.h>
#include <sys/stat.h>

#include "adapter/commands/commands.h"

enum merge_mode { MERGE_AVERAGE, MERGE_TIES, MERGE_CONCAT };

struct merge_source {
	char *name;
	float weight; /* as asked for */
	char *path;

	/* Set by merge_open_sources(). */
	int fd; /* the weights, or -1 */
	struct stat opened;
	json_object *config;
	char *base_weights; /* their aggregate, or NULL if it does not say */
	pvg_safetensors *header;
	pvg_digest weights, revision;

	/* Set by merge_fit(). */
	uint64_t rank;
	double scale; /* lora_alpha / r */
	float factor; /* what its values are multiplied by */
};

struct merge {
	adapter_dir *dir;
	char *output_name;
	enum merge_mode mode;
	float density;
	struct merge_source *sources;
	size_t count;

	/* Set by merge_fit(). */
	const char *base_weights; /* what the sources that say agree on, or NULL */
	pvg_error *conflict;	  /* why the result must not go live unasked, or NULL */
};

/** Sets *@err to `adapter_merge_invalid`. False. */
#define merge_invalid(err, ...) \
	(pvg_error_set(err, PVG_EINVALID, __VA_ARGS__), pvg_named(err, "adapter_merge_invalid"))

/** Finds every source and puts it through the gate, under the directory's lock. */
PVG_MUST_USE bool merge_open_sources(struct merge *merge, pvg_error **err);
/** Fails if a source's weights have changed since the gate read them. */
PVG_MUST_USE bool merge_check_unchanged(const struct merge *merge, pvg_error **err);
/** Fails unless the sources fit together and the result would mean what was asked for. After it,
 *  tensors with the same index have the same name in every source. */
PVG_MUST_USE bool merge_fit(struct merge *merge, pvg_error **err);
PVG_MUST_USE bool merge_write_config(const struct merge *merge, const char *directory,
				     pvg_error **err);
/** All of the weights file that precedes its data. In that data, tensor i lies between
 *  @offsets[i] and @offsets[i + 1]. */
PVG_MUST_USE bool merge_lay_out(GString *header, uint64_t *offsets, const struct merge *merge,
				pvg_error **err);
/** Writes the weights into @staging, and leaves their hash there. */
PVG_MUST_USE bool merge_write_weights(const struct merge *merge, adapter_staging *staging,
				      pvg_error **err);

bool tensor_is_lora_a(const struct pvg_tensor *tensor);
