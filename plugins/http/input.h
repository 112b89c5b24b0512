/* An operation's input, gathered from a request. */
#pragma once

#include "parameter.h"
#include "router.h"

#include <microhttpd.h>

/** What the route's body must be declared as; NULL if anything will do. */
const char *input_media_type(const struct pvg_route *route);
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
