/* Where an archive's bytes come from: a local file, or an object of another storage. */
#pragma once

#include <provgate/context.h>

typedef struct tar_source tar_source;

/** @location is a path or a URL. Fails with PVG_ENOTFOUND if nothing is there. */
PVG_MUST_USE bool tar_source_open(tar_source **out, pvg_context *context, const char *location,
				  pvg_error **err);
void tar_source_free(tar_source *self);

uint64_t tar_source_size(const tar_source *self);
/** Whether the storage lists a digest of the archive. */
bool tar_source_has_digest(const tar_source *self);
/** The bytes, once. */
struct pvg_stream tar_source_stream(tar_source *self);
/** Fails with PVG_EINVALID if the location no longer holds what was opened. */
PVG_MUST_USE bool tar_source_check_unchanged(const tar_source *self, pvg_error **err);
/** Reads what is left, and fails with PVG_EINVALID if the storage lists another digest. */
PVG_MUST_USE bool tar_source_check_digest(tar_source *self, pvg_error **err);
