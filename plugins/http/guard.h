/* Who may call the server. */
#pragma once

#include "reply.h"

enum { GUARD_DIGEST_SIZE = 32 };

struct guard {
	bool has_token;
	uint8_t token_digest[GUARD_DIGEST_SIZE];
};

/** Takes the token from $PROVGATE_TOKEN, else from the configured `token_file`, else has none. */
PVG_MUST_USE bool guard_load(struct guard *out, const pvg_context *context, pvg_error **err);
/** NULL if the request may go on, else its refusal. @path is as it was sent. */
reply *guard_check(const struct guard *self, struct MHD_Connection *connection, const char *path);
