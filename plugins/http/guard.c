/* With a token, every caller must show it. Without one the server is on loopback, where the dangers
 * are the machine's other users, and web pages: those can send requests there, but cannot choose
 * their Host or Origin. */
#include "guard.h"

#include "input.h"
#include "local-user.h"
#include "peers.h"

#include "adapter/directory/settings.h"
#include <arpa/inet.h>
#include <provgate/text.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void digest_token(uint8_t out[GUARD_DIGEST_SIZE], const char *token)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	gsize length = GUARD_DIGEST_SIZE;

	g_checksum_update(checksum, (const guchar *)token, -1);
	g_checksum_get_digest(checksum, out, &length);
}

bool guard_load(struct guard *out, const pvg_context *context, pvg_error **err)
{
	const char *variable = getenv("PROVGATE_TOKEN");
	g_autofree char *path = variable ? NULL : server_path(context, "token_file");
	g_autofree char *token = NULL;

	if (variable && !pvg_secret_parse(&token, variable, strlen(variable), err))
		return pvg_prefix(err, "PROVGATE_TOKEN: ");
	if (path && !pvg_secret_read(&token, path, err))
		return false;
	out->has_token = token != NULL;
	if (token)
		digest_token(out->token_digest, token);
	return true;
}

/* Digests are compared, so the time taken tells nothing of the token, not even its length. */
static bool shows_token(const struct guard *self, struct MHD_Connection *connection)
{
	static const char scheme[] = "Bearer ";
	const char *value;
	uint8_t shown[GUARD_DIGEST_SIZE];
	volatile uint8_t difference = 0;

	if (!input_header(&value, connection, "Authorization", NULL) || !value ||
	    g_ascii_strncasecmp(value, scheme, strlen(scheme)) != 0)
		return false;
	g_autofree char *token = g_strdup(value + strlen(scheme));
	digest_token(shown, g_strstrip(token));
	for (size_t i = 0; i < sizeof shown; i++)
		difference |= shown[i] ^ self->token_digest[i];
	return difference == 0;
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

static bool is_own_origin(const char *origin, int port)
{
	static const char scheme[] = "http://";
	int origin_port;

	return g_str_has_prefix(origin, scheme) &&
	       is_loopback(&origin_port, origin + strlen(scheme)) && origin_port == port;
}

/* Why a web page may have sent the request, or NULL. */
static const char *suspicion(struct MHD_Connection *connection)
{
	const char *host, *origin, *site;
	int port;

	if (!input_header(&host, connection, "Host", NULL) || !host || !is_loopback(&port, host))
		return "the Host header does not name this machine's loopback address";
	/* A browser sends no Origin with a plain GET, but does tell where that came from. */
	site = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Sec-Fetch-Site");
	if (!input_header(&origin, connection, "Origin", NULL) ||
	    (origin ? !is_own_origin(origin, port) : g_strcmp0(site, "cross-site") == 0))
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

static reply *check_without_token(struct MHD_Connection *connection)
{
	PVG_AUTO(pvg_error) error = NULL;

	if (!check_local_user(connection, &error))
		return reply_error(403, "forbidden", error->message,
				   "give the server a token, and send it with each request");
	const char *why = suspicion(connection);
	if (why)
		return reply_error(403, "forbidden", why,
				   "use 127.0.0.1 or localhost, or give the server a token");
	return NULL;
}

reply *guard_check(const struct guard *self, struct MHD_Connection *connection, const char *path)
{
	if (!self->has_token)
		return check_without_token(connection);
	/* A liveness probe has no secrets, and learns none. */
	if (strcmp(path, "/healthz") == 0 || shows_token(self, connection))
		return NULL;
	reply *refusal = reply_error(401, "unauthorized", "the token is missing or wrong",
				     "send `Authorization: Bearer TOKEN`");
	reply_add_header(refusal, "WWW-Authenticate", "Bearer");
	return refusal;
}
