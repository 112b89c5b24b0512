/* The execution record, `kiln.execution-provenance.v1`: the process that wrote an artifact. */
#pragma once

#include <provgate/shape.h>

/** The members in wire order, for kiln_wire(). */
extern const struct pvg_field execution_shape;

/** Checks the shape and both digests. A fault is PVG_EINVALID; the caller adds the file and the
 *  member. */
PVG_MUST_USE bool execution_check(pvg_context *context, json_object *record, pvg_error **err);

/** Completes @parts, which has `backend`, `build`, `model`, `precision`, `configuration`, and
 *  `kernels` with `versions` and `compiled_features`, in any order. *@out is the valid record in
 *  wire order, with its constants and both digests. */
PVG_MUST_USE bool execution_build(json_object **out, pvg_context *context, json_object *parts,
				  pvg_error **err);
