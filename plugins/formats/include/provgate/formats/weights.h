/* Which files are weights, and whether such a file is whole. */
#ifndef PROVGATE_FORMATS_WEIGHTS_H
#define PROVGATE_FORMATS_WEIGHTS_H

#include <provgate/target.h>

/** Whether the name, in any case, is that of a weights file, or is `adapter_config.json`, which
 *  says how weights are applied. A Mac's `._*` file is neither. */
PVG_API bool pvg_weights_is_weights(const char *path);
/** Whether the name is that of a Python pickle, which runs code when it is loaded. */
PVG_API bool pvg_weights_is_pickle(const char *path);
/** Fails with PVG_EINVALID, naming the file, on weights that are a Git LFS pointer and on an
 *  invalid `.safetensors` file. Reads nothing of a file that is not weights. */
PVG_API PVG_MUST_USE bool pvg_weights_check_format(const pvg_file *file, pvg_error **err);
/** The first half of that, for a file of any name. */
PVG_API PVG_MUST_USE bool pvg_weights_check_not_pointer(const pvg_file *file, pvg_error **err);

#endif
