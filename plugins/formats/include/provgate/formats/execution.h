/* The execution record, `kiln.execution-provenance.v1`: the process that wrote an artifact. */
#ifndef PROVGATE_FORMATS_EXECUTION_H
#define PROVGATE_FORMATS_EXECUTION_H

#include <provgate/shape.h>

/** The members in Kiln's order, for pvg_kiln_ordered(). */
extern __attribute__((visibility("default"))) const struct pvg_field pvg_execution_shape;

/** Checks the shape and both digests. A fault is PVG_EINVALID; the caller adds the file and the
 *  member. */
PVG_API PVG_MUST_USE bool pvg_execution_check(pvg_context *context, json_object *record,
					      pvg_error **err);

/** Completes @parts, which has `backend`, `build`, `model`, `precision`, `configuration`, and
 *  `kernels` with `versions` and `compiled_features`, in any order. *@out is the valid record in
 *  Kiln's order, with its constants and both digests. */
PVG_API PVG_MUST_USE bool pvg_execution_build(json_object **out, pvg_context *context,
					      json_object *parts, pvg_error **err);

#endif
