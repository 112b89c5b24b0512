/* The vLLM probe: two scoring requests that show what identity a server claims. */
#pragma once

#include "endpoint.h"

/** Fails with PVG_EIO if there is no usable reply, and with PVG_EINVALID if a reply is wrong. */
PVG_MUST_USE bool probe_teacher(json_object **identity, pvg_context *context, const endpoint *where,
				const char *model_id, pvg_error **err);
/** Fails with PVG_EINVALID unless a teacher with @identity can be probed as @model_id. */
PVG_MUST_USE bool probe_check_identity(json_object *identity, const char *model_id,
				       pvg_error **err);
