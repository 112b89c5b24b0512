/* Hints: a large file's SHA-256 state at every stride, from which its segments can be hashed side
 * by side. They need no trust: wrong ones cost time and change no digest. */
#ifndef PROVGATE_HINTS_H
#define PROVGATE_HINTS_H

#include <provgate/base.h>

/** Smaller files get no hints. */
#define PVG_HINTS_MIN_SIZE (UINT64_C(1) << 20)
/** Longer JSON is not worth parsing: it is three times what the largest file's hints take. */
#define PVG_HINTS_MAX_TEXT (UINT64_C(1) << 20)

typedef struct pvg_hints pvg_hints;

/** Reads {"stride", "states"}. Gives NULL for anything else, which is no error. */
PVG_API pvg_hints *pvg_hints_from_json(json_object *value);
PVG_API json_object *pvg_hints_to_json(const pvg_hints *hints);
PVG_API void pvg_hints_free(pvg_hints *hints);
PVG_DEFINE_AUTO(pvg_hints, pvg_hints_free)

#endif
