/* Answering a registry's challenges: with a password, or with a token from the realm it names. */
#include "registry.h"

#include <provgate/shape.h>
#include <string.h>

#define MAX_TOKEN_REPLY (1 << 20)

/* One request, over all its attempts. */
struct exchange {
	registry *registry;
	uint64_t renewals; /* when the last attempt was made */
	bool renewed;
	pvg_error *error; /* why a challenge could not be answered */
};

static char *add_password(void *basic, GPtrArray *headers)
{
	if (basic)
		g_ptr_array_add(headers, g_strconcat("Authorization: Basic ", basic, NULL));
	return NULL;
}

/* A password travels in the clear only where the registry's own requests do. */
static bool is_safe_realm(const registry *self, const char *realm)
{
	g_autofree char *origin = http_origin(realm);
	if (!origin)
		return false;
	if (g_str_has_prefix(origin, "https:") || self->plain_http)
		return true;
	return g_str_has_prefix(self->base, "http:") && http_is_loopback(realm);
}

static http_reply *ask_realm(registry *self, const char *realm, const char *service)
{
	const oci_credentials *credentials = &self->credentials;
	g_autoptr(GString) form = g_string_new(NULL);
	http_query_add(form, "service", service);
	http_query_add(form, "scope", self->scope);
	struct http_request request = { .url = realm, .max_bytes = MAX_TOKEN_REPLY };
	if (credentials->identity_token) {
		http_query_add(form, "grant_type", "refresh_token");
		http_query_add(form, "refresh_token", credentials->identity_token);
		http_query_add(form, "client_id", "provgate");
		const struct pvg_span content = { form->str, form->len };
		request.content = &content;
		return http_fetch(self->remote.client, &request);
	}
	g_autofree char *url = g_strconcat(realm, strchr(realm, '?') ? "&" : "?", form->str, NULL);
	const struct http_service password = { add_password, .data = credentials->basic };
	request.url = url;
	request.service = &password;
	request.redirects = HTTP_FOLLOW_IN_ORIGIN;
	return http_fetch(self->remote.client, &request);
}

static bool hint_at_login(const registry *self, pvg_error **err)
{
	const oci_credentials *credentials = &self->credentials;
	const char *host = self->reference.host;
	if (credentials->basic || credentials->identity_token)
		return pvg_hint(err, "check the name, and that the credentials for %s allow this",
				host);
	return pvg_hint(err, "run `docker login %s`, or set $DOCKER_CONFIG", host);
}

static bool get_token(char **out, registry *self, const char *challenge, pvg_error **err)
{
	g_autofree char *realm = oci_challenge_value(challenge, "realm");
	g_autofree char *service = oci_challenge_value(challenge, "service");
	if (!realm || !is_safe_realm(self, realm))
		return pvg_fail(err, PVG_EIO,
				"the registry names no HTTPS realm to get a token from");

	PVG_AUTO(http_reply) reply = ask_realm(self, realm, service);
	g_autofree char *server = http_origin(realm);
	if (reply->failure)
		return pvg_fail(err, PVG_EIO, "cannot get a token from %s: %s", server,
				reply->failure);
	if (reply->status / 100 != 2) {
		pvg_error_set(err, PVG_EIO, "%s gives no token: HTTP %d", server, reply->status);
		return hint_at_login(self, err);
	}
	PVG_AUTO(json_object) answer = NULL;
	const char *token = NULL;
	if (pvg_json_parse(&answer, reply->body, reply->length, 0, NULL))
		token = pvg_json_string(answer, "token");
	if (!token || !*token)
		token = pvg_json_string(answer, "access_token");
	if (!token || !*token)
		return pvg_fail(err, PVG_EIO, "the reply of %s holds no token", server);
	*out = g_strconcat("Bearer ", token, NULL);
	return true;
}

/* With the registry locked. False with no error means that there is nothing new to try. */
static bool renew(registry *self, const char *challenge, pvg_error **err)
{
	/* A helper's password may have expired too, so it is asked each time. */
	oci_credentials_clear(&self->credentials);
	if (!oci_credentials_find(&self->credentials, self->reference.host, err))
		return false;

	g_autofree char *authorization = NULL;
	const char *bearer = strcasestr(challenge, "Bearer ");
	if (bearer && !get_token(&authorization, self, bearer, err))
		return false;
	if (!bearer && self->credentials.basic)
		authorization = g_strconcat("Basic ", self->credentials.basic, NULL);
	if (!authorization || g_strcmp0(authorization, self->authorization) == 0)
		return false;
	g_free(self->authorization);
	self->authorization = pvg_steal(&authorization);
	self->renewals++;
	return true;
}

static char *authorize(void *data, GPtrArray *headers)
{
	struct exchange *exchange = data;
	registry *self = exchange->registry;
	pthread_mutex_lock(&self->lock);
	exchange->renewals = self->renewals;
	if (self->authorization)
		g_ptr_array_add(headers, g_strconcat("Authorization: ", self->authorization, NULL));
	pthread_mutex_unlock(&self->lock);
	return NULL;
}

/* When a token expires many readers are refused at once. The first renews it for all. */
static enum http_verdict judge(void *data, const http_reply *reply)
{
	struct exchange *exchange = data;
	registry *self = exchange->registry;
	const char *challenge = http_header(reply, "www-authenticate");
	if (reply->status != 401 || !challenge)
		return http_may_pass(reply->status) ? HTTP_RETRY : HTTP_FINAL;

	pthread_mutex_lock(&self->lock);
	bool fresh = exchange->renewals != self->renewals;
	if (!fresh && !exchange->renewed) {
		exchange->renewed = true;
		fresh = renew(self, challenge, &exchange->error);
	}
	pthread_mutex_unlock(&self->lock);
	return fresh ? HTTP_RETRY_AT_ONCE : HTTP_FINAL;
}

http_reply *registry_fetch(struct remote *remote, struct http_request request)
{
	struct exchange exchange = { (registry *)remote };
	const struct http_service service = { authorize, judge, .data = &exchange };
	request.service = &service;
	http_reply *reply = http_fetch(remote->client, &request);
	PVG_AUTO(pvg_error) error = exchange.error;
	if (error && !reply->failure) {
		g_autofree char *text = pvg_error_text(error);
		reply->failure = g_strjoin("; ", text, error->hint, NULL);
	}
	return reply;
}

/* With the registry locked. */
static char *quote_error(const registry *self, const http_reply *reply)
{
	PVG_AUTO(json_object) body = NULL;
	if (!pvg_json_parse(&body, reply->body, reply->length, PVG_JSON_BOUNDED, NULL))
		return NULL;
	json_object *first = pvg_json_at(pvg_json_get(body, "errors"), 0);
	if (!pvg_json_string(first, "code"))
		return NULL;
	g_autofree char *said = g_strjoin(": ", "", pvg_json_string(first, "code"),
					  pvg_json_string(first, "message"), NULL);
	const oci_credentials *credentials = &self->credentials;
	const char *token = self->authorization ? strchr(self->authorization, ' ') + 1 : "";
	return remote_quote(said, PVG_WORDS(token, credentials->basic ? credentials->basic : "",
					    credentials->password ? credentials->password : "",
					    credentials->identity_token));
}

void registry_explain(struct remote *remote, const http_reply *reply, pvg_error **err)
{
	registry *self = (registry *)remote;
	pthread_mutex_lock(&self->lock);
	g_autofree char *quote = quote_error(self, reply);
	pvg_error_set(err, reply->status == 404 ? PVG_ENOTFOUND : PVG_EIO,
		      "the registry answered HTTP %d%s", reply->status, quote ? quote : "");
	if (reply->status == 401 || reply->status == 403)
		hint_at_login(self, err);
	pthread_mutex_unlock(&self->lock);
}
