/* The bearer tokens of the configuration, and what each may do. */
#pragma once

#include <glib.h>
#include <provgate/context.h>
#include <provgate/route.h>

enum { TOKEN_DIGEST_SIZE = 32 };

struct token {
	char *name; /* NULL for that of `token_file` or $PROVGATE_TOKEN */
	enum pvg_role role;
	GStrv slots; /* globs; NULL for every slot */
	uint8_t digest[TOKEN_DIGEST_SIZE];
};

/** Reads every [token NAME], and $PROVGATE_TOKEN or else `token_file`, into an array of struct
 *  token. A fault is PVG_EUSAGE, and names its line. */
PVG_MUST_USE bool tokens_load(GPtrArray **out, const pvg_context *context, pvg_error **err);
/** The token whose secret is @shown, or NULL. The time taken tells nothing of any secret. */
const struct token *tokens_find(const GPtrArray *tokens, const char *shown);
bool token_may_change(const struct token *token, const char *slot);

const char *role_name(enum pvg_role role);
