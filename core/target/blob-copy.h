/* The steps by which a blob gets its private copy. Until its bytes are known to be the source's,
 * the copy is the blob's @draft. */
#pragma once

#include "blob.h"

/** Gives the blob a draft in the cheapest way that is open: a link to a file that the home has, a
 *  clone of the source, or else only the path to write to. */
PVG_MUST_USE bool pvg_draft_start(struct pvg_blob *blob, pvg_error **err);
/** Gives up a link that had other bytes, for a draft that is to be written. */
void pvg_draft_start_again(struct pvg_blob *blob);
/** Writes a draft's bytes, in order. The last ones make it read-only. */
PVG_MUST_USE bool pvg_draft_write(void *blob, const void *bytes, size_t length, uint64_t offset,
				  pvg_error **err);
/** Makes a draft without hashing it, from a local source. */
PVG_MUST_USE bool pvg_draft_copy(struct pvg_blob *blob, pvg_error **err);
/** Fails unless the draft has the bytes that were read from the source before it was made. */
PVG_MUST_USE bool pvg_draft_check_early_reads(const struct pvg_blob *blob, const char *path,
					      pvg_error **err);
/** Whether the home has a file that should have the digest that is expected of @blob. */
bool pvg_blob_is_in_home(const struct pvg_blob *blob);
/** A new path among the pool's private copies. */
PVG_MUST_USE bool pvg_pool_name_file(char **path, struct pvg_pool *pool, pvg_error **err);
/** Keeps the download @file, which has @digest, in case the run is cut short. */
void pvg_pool_keep_download(struct pvg_pool *pool, const char *file, const pvg_digest *digest);

/** Reads a part of a large file that is yet to be copied straight from its source, and notes what
 *  was read. Sets *@done to false if the read must come from the copy. */
PVG_MUST_USE bool pvg_blob_read_early(bool *done, struct pvg_blob *blob, void *buffer,
				      size_t length, uint64_t offset, pvg_error **err);
/** Reads from the source, whether or not there is a copy. */
PVG_MUST_USE bool pvg_blob_read_original(const struct pvg_blob *blob, void *buffer, size_t length,
					 uint64_t offset, pvg_error **err);

/** Removes the copies and their directory. */
void pvg_pool_remove_copies(struct pvg_pool *pool);
