/* Who may call the server, and what for. Each check gives NULL, or else the refusal. */
#pragma once

#include "reply.h"
#include "router.h"
#include "setup.h"

/** Who sends a request, and under which setup. */
struct caller {
	setup *setup;
	const struct token *token; /* NULL if the server has none, or the path needs none */
};

/** Whether @path, as it was sent, is answered without a token: it holds no data. */
bool guard_is_public(const char *path);
/** Finds the caller's token. */
reply *guard_identify(struct caller *caller, struct MHD_Connection *connection, const char *path);
/** Holds the route and its @input against the token. Unless the input is @complete, what a body
 *  may still add is left for a second call. */
reply *guard_authorize(const struct caller *caller, const struct endpoint *endpoint,
		       json_object *input, bool complete);
