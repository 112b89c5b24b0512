/* Which files are weights, and whether such a file is whole. */
#pragma once

#include <provgate/target.h>

/** Whether the name, in any case, is that of a weights file, or is `adapter_config.json`, which
 *  says how weights are applied. A Mac's `._*` file is neither. */
bool weights_is_weights(const char *path);
/** Whether the name is that of a Python pickle, which runs code when it is loaded. */
bool weights_is_pickle(const char *path);
/** Fails with PVG_EINVALID, naming the file, on weights that are a Git LFS pointer and on an
 *  invalid `.safetensors` file. Reads nothing of a file that is not weights. */
PVG_MUST_USE bool weights_check_format(const pvg_file *file, pvg_error **err);
/** The first half of that, for a file of any name. */
PVG_MUST_USE bool weights_check_not_pointer(const pvg_file *file, pvg_error **err);
