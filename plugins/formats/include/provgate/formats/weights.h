/* Which files are weights, and which only stand in for a file. */
#ifndef PROVGATE_FORMATS_WEIGHTS_H
#define PROVGATE_FORMATS_WEIGHTS_H

#include <provgate/target.h>

/** Whether the name, in any case, is that of a weights file, or is `adapter_config.json`, which
 *  says how weights are applied. A Mac's `._*` file is neither. */
PVG_API bool pvg_weights_is_weights(const char *path);
/** Whether the name is one that loaders unpickle, and so run code from. Of the many `.bin` files,
 *  only those with the names that torch's users give are. */
PVG_API bool pvg_weights_is_pickle(const char *path);
/** Where the last part of @path has a shard's `-00001-of-00002`, or NULL. *@length, if given, is
 *  then set to the length of that. */
PVG_API const char *pvg_weights_shard_numbers(size_t *length, const char *path);
/** The part of the tensor's @name which shows that the model was saved from within a wrapper of
 *  torch's, such as `_orig_mod.`; or NULL. */
PVG_API const char *pvg_weights_wrapper(const char *name);

#define PVG_WEIGHTS_POINTER_MESSAGE "this is a Git LFS pointer, not the file that it names"
#define PVG_WEIGHTS_POINTER_HINT "run git lfs pull"

/** Whether a file of @size, which starts with the @length @bytes, is a Git LFS pointer. If @oid is
 *  given, *@has_oid says whether it is set to the digest of the file that the pointer names. */
PVG_API bool pvg_weights_is_pointer(pvg_digest *oid, bool *has_oid, const char *bytes,
				    size_t length, uint64_t size);
/** Fails with PVG_EINVALID, naming the file, if it is one. */
PVG_API PVG_MUST_USE bool pvg_weights_check_not_pointer(const pvg_file *file, pvg_error **err);

#endif
