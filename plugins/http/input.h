/* An operation's input, gathered from a request. */
#pragma once

#include "router.h"

#include <microhttpd.h>

/** The name of the error for a positional parameter that is not UTF-8, or holds U+0000. */
#define INPUT_BAD_TEXT "bad_text"

/** The parameter @name if a remote caller may set it, else NULL. */
const struct pvg_parameter *input_parameter(const struct pvg_operation *operation,
					    const char *name);
/** What the route's body must be declared as; NULL if anything will do. */
const char *input_media_type(const struct pvg_route *route);
/** Sets a string. Fails unless @text is UTF-8 without U+0000. */
PVG_MUST_USE bool input_set_text(json_object *input, const struct pvg_operation *operation,
				 const char *name, const char *text, size_t length,
				 pvg_error **err);
/** The header @name, or NULL. Fails if it is repeated. */
PVG_MUST_USE bool input_header(const char **out, struct MHD_Connection *connection,
			       const char *name, pvg_error **err);

/** Adds the path's parameters, the mapped headers and, of a GET, the query. */
PVG_MUST_USE bool input_add_request(json_object *input, const struct endpoint *endpoint,
				    struct MHD_Connection *connection, char **segments,
				    pvg_error **err);
/** Adds the members of a JSON body. */
PVG_MUST_USE bool input_add_members(json_object *input, const struct endpoint *endpoint,
				    json_object *body, pvg_error **err);
