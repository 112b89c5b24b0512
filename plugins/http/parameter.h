/* An operation's parameters, as far as a remote caller may set them. */
#pragma once

#include <provgate/operation.h>

/** The name of the error for a positional parameter that is not UTF-8, or holds U+0000. */
#define PARAMETER_BAD_TEXT "bad_text"

/** The parameter @name if a remote caller may set it, else NULL. */
const struct pvg_parameter *parameter_find(const struct pvg_operation *operation, const char *name);
/** Fails unless @text is UTF-8 without U+0000. */
PVG_MUST_USE bool parameter_check_text(const struct pvg_operation *operation, const char *name,
				       const char *text, size_t length, pvg_error **err);
/** Checks @text likewise, and makes it the member @name of @input. */
PVG_MUST_USE bool parameter_set_text(json_object *input, const struct pvg_operation *operation,
				     const char *name, const char *text, size_t length,
				     pvg_error **err);
