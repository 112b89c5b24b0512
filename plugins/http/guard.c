/* With tokens, every caller must show one. Without any the server is on loopback, where the dangers
 * are the machine's other users, and web pages: those can send requests there, but cannot choose
 * their Host or Origin. */
#include "guard.h"

#include "input.h"
#include "local-user.h"
#include "page.h"
#include "peers.h"

#include "adapter/directory/settings.h"
#include <arpa/inet.h>
#include <provgate/json.h>
#include <string.h>
#include <unistd.h>

static const struct token *shown_token(const setup *present, struct MHD_Connection *connection)
{
	static const char scheme[] = "Bearer ";
	const char *value;

	if (!input_header(&value, connection, "Authorization", NULL) || !value ||
	    g_ascii_strncasecmp(value, scheme, strlen(scheme)) != 0)
		return NULL;
	g_autofree char *secret = g_strdup(value + strlen(scheme));
	return tokens_find(present->tokens, g_strstrip(secret));
}

/* Whether @authority, `HOST[:PORT]`, names this machine without the help of DNS. */
static bool is_loopback(int *port, const char *authority)
{
	g_autofree char *url = g_strconcat("http://", authority, NULL);
	g_autofree char *host = NULL;
	struct in_addr v4;
	struct in6_addr v6;

	if (strpbrk(authority, "@/?#%") ||
	    !g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, port, NULL))
		return false;
	if (inet_pton(AF_INET, host, &v4) == 1)
		return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, host, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return g_ascii_strcasecmp(host, "localhost") == 0;
}

static bool is_own_origin(struct MHD_Connection *connection, const char *origin, int port)
{
	const char *scheme = tls_session(connection) ? "https://" : "http://";
	int origin_port;

	return g_str_has_prefix(origin, scheme) &&
	       is_loopback(&origin_port, origin + strlen(scheme)) && origin_port == port;
}

/* Why a web page may have sent the request, or NULL. */
static const char *suspicion(struct MHD_Connection *connection, const char *path)
{
	const char *host, *origin, *site;
	int port;

	if (!input_header(&host, connection, "Host", NULL) || !host || !is_loopback(&port, host))
		return "the Host header does not name this machine's loopback address";
	/* Any site may link to the page. */
	if (page_has(path))
		return NULL;
	/* A browser sends no Origin with a plain GET, but does tell where that came from. */
	site = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Sec-Fetch-Site");
	if (!input_header(&origin, connection, "Origin", NULL) ||
	    (origin ? !is_own_origin(connection, origin, port)
		    : g_strcmp0(site, "cross-site") == 0))
		return "the request comes from another site's page";
	return NULL;
}

static bool check_local_user(struct MHD_Connection *connection, pvg_error **err)
{
	uid_t user;

	if (!local_user_of(&user, peer_socket(connection), err))
		return pvg_prefix(err, "cannot tell which user is calling: ");
	if (user != 0 && user != geteuid())
		return pvg_fail(err, PVG_EUSAGE,
				"without a token, the server answers only its own user and root");
	return true;
}

static reply *check_without_token(struct MHD_Connection *connection, const char *path)
{
	PVG_AUTO(pvg_error) error = NULL;

	if (!check_local_user(connection, &error))
		return reply_error(403, "forbidden", error->message,
				   "give the server a token, and send it with each request");
	const char *why = suspicion(connection, path);
	if (why)
		return reply_error(403, "forbidden", why,
				   "use 127.0.0.1 or localhost, or give the server a token");
	return NULL;
}

bool guard_is_public(const char *path)
{
	return strcmp(path, "/healthz") == 0 || page_has(path);
}

reply *guard_identify(struct caller *caller, struct MHD_Connection *connection, const char *path)
{
	if (!caller->setup->tokens->len)
		return check_without_token(connection, path);
	if (guard_is_public(path))
		return NULL;
	caller->token = shown_token(caller->setup, connection);
	if (caller->token)
		return NULL;
	reply *refusal = reply_error(401, "unauthorized", "the token is missing or wrong",
				     "send `Authorization: Bearer TOKEN`");
	reply_add_header(refusal, "WWW-Authenticate", "Bearer");
	return refusal;
}

static reply *check_role(const struct token *token, enum pvg_role needed, const char *what)
{
	if (token->role >= needed)
		return NULL;
	g_autofree char *message =
		g_strdup_printf("%s needs the role %s, and the token %s has the role %s", what,
				role_name(needed), token->name, role_name(token->role));
	return reply_error(403, "forbidden", message, "use a token that has that role");
}

static reply *check_slot(const struct token *token, const char *slot)
{
	if (token_may_change(token, slot))
		return NULL;
	g_autofree char *allowed = g_strjoinv(", ", token->slots);
	g_autofree char *message = g_strdup_printf(
		"the token %s may not change the slot %s, only %s", token->name, slot, allowed);
	return reply_error(403, "forbidden", message, "use a token whose `slots` name it");
}

/* A revocation or a pruning, for one, reaches slots that are not the token's. */
static reply *check_unlimited(const struct token *token)
{
	if (!token->slots)
		return NULL;
	g_autofree char *allowed = g_strjoinv(", ", token->slots);
	g_autofree char *message = g_strdup_printf(
		"this route changes what all slots share, and the token %s may change only %s",
		token->name, allowed);
	return reply_error(403, "forbidden", message, "use an admin's token that has no `slots`");
}

static bool asks_for_override(json_object *input)
{
	json_object_object_foreach(input, name, value) {
		const bool is_false = json_object_is_type(value, json_type_boolean) &&
				      !json_object_get_boolean(value);

		if (g_str_has_prefix(name, "allow_") && value && !is_false)
			return true;
	}
	return false;
}

reply *guard_authorize(const struct caller *caller, const struct endpoint *endpoint,
		       json_object *input, bool complete)
{
	const struct token *token = caller->token;
	const char *member = endpoint->route.changes_slot;

	if (!token)
		return NULL;
	reply *refusal = check_role(token, endpoint->route.role, "this route");
	if (!refusal && asks_for_override(input))
		refusal = check_role(token, PVG_ROLE_ADMIN, "an override");
	if (refusal)
		return refusal;
	if (!member)
		return endpoint->route.role == PVG_ROLE_ADMIN ? check_unlimited(token) : NULL;
	const char *slot = pvg_json_string(input, member);
	if (!slot && !complete && parameter_find(endpoint->operation, member))
		return NULL;
	return check_slot(token, slot ?: server_text(caller->setup->context, "slot"));
}
