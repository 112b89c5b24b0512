/* Reads tokens, and keeps only the digests of their secrets. */
#include "tokens.h"

#include "adapter/directory/settings.h"
#include <provgate/json.h>
#include <stdlib.h>
#include <string.h>

static const char *const role_names[] = { "read", "deploy", "admin", NULL };

const char *role_name(enum pvg_role role)
{
	return role_names[role - PVG_ROLE_READ];
}

static void digest_secret(uint8_t out[TOKEN_DIGEST_SIZE], const char *secret)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	gsize length = TOKEN_DIGEST_SIZE;

	g_checksum_update(checksum, (const guchar *)secret, -1);
	g_checksum_get_digest(checksum, out, &length);
}

const struct token *tokens_find(const GPtrArray *tokens, const char *shown)
{
	const struct token *found = NULL;
	uint8_t digest[TOKEN_DIGEST_SIZE];

	digest_secret(digest, shown);
	for (guint i = 0; i < tokens->len; i++) {
		const struct token *token = tokens->pdata[i];
		volatile uint8_t difference = 0;

		for (size_t at = 0; at < sizeof digest; at++)
			difference |= digest[at] ^ token->digest[at];
		if (difference == 0)
			found = token;
	}
	return found;
}

bool token_may_change(const struct token *token, const char *slot)
{
	for (char **glob = token->slots; glob && *glob; glob++)
		if (g_pattern_match_simple(*glob, slot))
			return true;
	return !token->slots;
}

static void token_free(void *data)
{
	struct token *token = data;

	g_free(token->name);
	g_strfreev(token->slots);
	g_free(token);
}

/* Adds an admin's token. Fails if the secret is another's too, since it must name one actor. */
static struct token *add_token(GPtrArray *tokens, const char *secret, pvg_error **err)
{
	const struct token *twin = tokens_find(tokens, secret);

	if (twin) {
		pvg_error_set(err, PVG_EUSAGE, "the token is the same as %s%s",
			      twin->name ? "that of " : "the server's own", twin->name ?: "");
		pvg_error_hint(err, "give each its own, from `openssl rand -hex 32`");
		return NULL;
	}
	struct token *token = g_new0(struct token, 1);
	token->role = PVG_ROLE_ADMIN;
	digest_secret(token->digest, secret);
	g_ptr_array_add(tokens, token);
	return token;
}

static struct token *add_from_file(GPtrArray *tokens, const pvg_context *context,
				   const char *section, const char *key, pvg_error **err)
{
	g_autofree char *path = pvg_config_path(context, section, key);
	g_autofree char *secret = NULL;
	struct token *token = NULL;

	if (pvg_secret_read(&secret, path, err))
		token = add_token(tokens, secret, err);
	if (!token)
		pvg_config_blame(context, section, key, err);
	return token;
}

static bool parse_role(enum pvg_role *out, const char *text, pvg_error **err)
{
	for (*out = PVG_ROLE_READ; *out <= PVG_ROLE_ADMIN; ++*out)
		if (g_str_equal(text, role_name(*out)))
			return true;
	return pvg_fail_unknown(err, "role", text, role_names);
}

static bool parse_slots(struct token *token, const char *text, pvg_error **err)
{
	g_auto(GStrv) words = g_strsplit_set(text, ", \t", -1);
	g_autoptr(GStrvBuilder) globs = g_strv_builder_new();

	if (token->role == PVG_ROLE_READ)
		return pvg_fail(
			err, PVG_EUSAGE,
			"`slots` limits what a token changes; the role read sees every slot");
	for (char **word = words; *word; word++) {
		if ((*word)[strspn(*word, G_CSET_a_2_z G_CSET_DIGITS "._-*?")])
			return pvg_fail(err, PVG_EUSAGE,
					"`%s` is not a slot's name, or a glob of them", *word);
		if (**word)
			g_strv_builder_add(globs, *word);
	}
	token->slots = g_strv_builder_end(globs);
	if (!token->slots[0])
		return pvg_fail(err, PVG_EUSAGE, "`slots` names no slot");
	return true;
}

static bool add_named(GPtrArray *tokens, const pvg_context *context, const char *name,
		      pvg_error **err)
{
	g_autofree char *section = g_strconcat("token ", name, NULL);
	const char *role = pvg_config_get(context, section, "role");
	const char *slots = pvg_config_get(context, section, "slots");

	if (!pvg_config_check(context, section, PVG_WORDS("file", "role", "slots"), err))
		return false;
	if (!role || !pvg_config_get(context, section, "file")) {
		pvg_error_set(err, PVG_EUSAGE, "[%s] has no %s", section,
			      role ? "`file`" : "`role`: read, deploy or admin");
		return pvg_config_blame(context, section, NULL, err);
	}
	struct token *token = add_from_file(tokens, context, section, "file", err);
	if (!token)
		return false;
	token->name = g_strdup(name);
	if (!parse_role(&token->role, role, err))
		return pvg_config_blame(context, section, "role", err);
	if (slots && !parse_slots(token, slots, err))
		return pvg_config_blame(context, section, "slots", err);
	return true;
}

static bool add_servers_own(GPtrArray *tokens, const pvg_context *context, pvg_error **err)
{
	const char *variable = getenv("PROVGATE_TOKEN");
	g_autofree char *secret = NULL;

	if (variable) {
		if (!pvg_secret_parse(&secret, variable, strlen(variable), err))
			return pvg_prefix(err, "PROVGATE_TOKEN: ");
		return add_token(tokens, secret, err);
	}
	if (server_text(context, "token_file"))
		return add_from_file(tokens, context, SERVER_SECTION, "token_file", err);
	return true;
}

bool tokens_load(GPtrArray **out, const pvg_context *context, pvg_error **err)
{
	g_autoptr(GPtrArray) tokens = g_ptr_array_new_with_free_func(token_free);
	PVG_AUTO(json_object) names = pvg_config_sections(context, "token");

	if (!add_servers_own(tokens, context, err))
		return false;
	for (size_t i = 0; i < pvg_json_count(names); i++)
		if (!add_named(tokens, context, pvg_json_string(pvg_json_at(names, i), ""), err))
			return false;
	*out = pvg_steal(&tokens);
	return true;
}
