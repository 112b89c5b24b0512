/* JSON as Python's json module reads it, which is how transformers and diffusers read configs. */
#ifndef PROVGATE_FORMATS_PYTHON_JSON_H
#define PROVGATE_FORMATS_PYTHON_JSON_H

#include <provgate/target.h>

#define PVG_PYTHON_JSON_MAX_SIZE (64 << 20)

/** Reads @file as pvg_file_json() does, but `NaN`, `Infinity` and `-Infinity` become 0, a lone
 *  surrogate becomes U+FFFD, and of a repeated key the last counts. With @members, which ends with
 *  NULL, the value must be an object and only those of its members are built. A fault is
 *  PVG_EINVALID and names the file. */
PVG_API PVG_MUST_USE bool pvg_python_json_read(json_object **out, const pvg_file *file,
					       const char *const *members, pvg_error **err);
/** Fails with PVG_EINVALID if @text starts with a byte-order mark, as Python does. */
PVG_API PVG_MUST_USE bool pvg_python_json_check_start(const char *text, size_t length,
						      pvg_error **err);

#endif
