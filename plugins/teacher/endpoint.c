/* The URL rules and credential handles. URLs are parsed by libcurl, which also connects to them,
 * so the host that is judged is the host that is reached. */
#include "endpoint.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <glib.h>
#include <provgate/json.h>
#include <stdlib.h>
#include <string.h>

#include "adapter/directory/settings.h"
#include <provgate/formats/kiln.h>
#include <provgate/text.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

void endpoint_free(endpoint *self)
{
	if (!self)
		return;
	g_free(self->url);
	g_free(self->origin);
	g_free(self->secret);
	g_free(self->ca_file);
	g_free(self);
}

/* NULL if the URL has no such part. A default port counts as none. */
static char *url_part(CURLU *url, CURLUPart part)
{
	char *text = NULL;
	curl_url_get(url, part, &text, CURLU_NO_DEFAULT_PORT);
	char *copy = g_strdup(text);
	curl_free(text);
	return copy;
}

static bool is_loopback(const char *host)
{
	struct in_addr address;
	return !g_ascii_strcasecmp(host, "localhost") ||
	       (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

static char *completions_url(const char *origin, char *path)
{
	for (size_t length = strlen(path); length && path[length - 1] == '/';)
		path[--length] = '\0';
	const char *rest = g_str_has_suffix(path, "/v1/completions") ? ""
			   : g_str_has_suffix(path, "/v1")	     ? "/completions"
								     : "/v1/completions";
	return g_strconcat(origin, path, rest, NULL);
}

/* Fills in @self. Returns what is wrong with the URL, or NULL. */
static const char *parse_url(endpoint *self, const char *given)
{
	g_autofree char *text = pvg_kiln_trimmed(given);
	g_autoptr(CURLU) url = curl_url();
	if (strpbrk(text, "?#"))
		return "must have no query or fragment";
	if (strchr(text, '\\') || curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
		return "must be an http or https URL with a host";
	g_autofree char *scheme = url_part(url, CURLUPART_SCHEME);
	g_autofree char *user = url_part(url, CURLUPART_USER);
	g_autofree char *password = url_part(url, CURLUPART_PASSWORD);
	g_autofree char *host = url_part(url, CURLUPART_HOST);
	g_autofree char *port = url_part(url, CURLUPART_PORT);
	g_autofree char *path = url_part(url, CURLUPART_PATH);
	if (!host || !path || (g_strcmp0(scheme, "http") && g_strcmp0(scheme, "https")))
		return "must be an http or https URL with a host";
	if (user || password)
		return "must have no user or password";
	self->loopback = is_loopback(host);
	if (!self->loopback && !strcmp(scheme, "http"))
		return "must be https, unless its host is `localhost` or in 127.0.0.0/8";
	g_autofree char *lower = g_ascii_strdown(host, -1);
	self->origin = g_strconcat(scheme, "://", lower, port ? ":" : NULL, port, NULL);
	self->url = completions_url(self->origin, path);
	return NULL;
}

static bool is_word(const char *text, size_t limit, const char *punctuation)
{
	for (const char *at = text; *at; at++)
		if (!g_ascii_isalnum(*at) && !strchr(punctuation, *at))
			return false;
	return *text && strlen(text) <= limit;
}

static bool check_origin(const char *origin, pvg_error **err)
{
	PVG_AUTO(endpoint) parsed = g_new0(endpoint, 1);
	const char *fault = parse_url(parsed, origin);
	if (fault)
		return pvg_fail(err, PVG_EUSAGE, "`origin` %s", fault);
	return !strcmp(parsed->origin, origin) ||
	       pvg_fail(err, PVG_EUSAGE, "`origin` must be written exactly as %s", parsed->origin);
}

static bool read_secret(char **out, const char *variable, pvg_error **err)
{
	if (!is_word(variable, 128, "_") || g_ascii_isdigit(*variable))
		return pvg_fail(err, PVG_EUSAGE,
				"`api_key_env` must be the name of an environment variable");
	const char *value = getenv(variable);
	if (!value || pvg_kiln_is_blank(value, strlen(value)))
		return pvg_fail(err, PVG_EUSAGE,
				"the variable that `api_key_env` names is unset or blank");
	return pvg_secret_parse(out, value, strlen(value), err);
}

/* Fills in the origin, secret and CA file of the credential @handle. */
static bool read_credential(endpoint *out, const pvg_context *context, const char *handle,
			    pvg_error **err)
{
	if (!is_word(handle, 64, "_-"))
		return pvg_fail(err, PVG_EUSAGE,
				"a credential's handle is 1 to 64 letters, digits, `_` or `-`");
	g_autofree char *section = g_strconcat(TEACHER_SECTION " ", handle, NULL);
	if (!pvg_config_check(context, section, PVG_WORDS("origin", "api_key_env", "ca_file"), err))
		return false;
	const char *variable = pvg_config_get(context, section, "api_key_env");
	out->origin = g_strdup(pvg_config_get(context, section, "origin"));
	out->ca_file = pvg_config_path(context, section, "ca_file");
	if (!out->origin || !variable) {
		pvg_error_set(err, PVG_EUSAGE, "the credential `%s` is not configured", handle);
		return pvg_hint(err, "set `origin` and `api_key_env` in the configuration's [%s]",
				section);
	}
	return (check_origin(out->origin, err) && read_secret(&out->secret, variable, err)) ||
	       pvg_prefix(err, "[%s]: ", section);
}

bool endpoint_check_credentials(const pvg_context *context, pvg_error **err)
{
	PVG_AUTO(json_object) handles = pvg_config_sections(context, TEACHER_SECTION);
	for (size_t i = 0; i < pvg_json_count(handles); i++) {
		PVG_AUTO(endpoint) credential = g_new0(endpoint, 1);
		if (!read_credential(credential, context,
				     pvg_json_string(pvg_json_at(handles, i), ""), err))
			return false;
	}
	return true;
}

static bool add_credential(endpoint *self, const pvg_context *context, const char *handle,
			   pvg_error **err)
{
	PVG_AUTO(endpoint) credential = g_new0(endpoint, 1);
	if (!read_credential(credential, context, handle, err))
		return false;
	if (strcmp(credential->origin, self->origin) != 0)
		return pvg_fail(err, PVG_EUSAGE, "the credential `%s` is not for the origin %s",
				handle, self->origin);
	self->secret = pvg_steal(&credential->secret);
	self->ca_file = pvg_steal(&credential->ca_file);
	return true;
}

static bool server_is_loopback(const pvg_context *context)
{
	const char *address = server_text(context, "listen");
	const char *colon = address ? strrchr(address, ':') : NULL;
	g_autofree char *host = colon ? g_strndup(address, colon - address) : NULL;
	return host && (is_loopback(host) || !strcmp(host, "[::1]"));
}

/* Otherwise a server that others can reach would make requests for them to its own machine. */
static bool check_anonymous(const endpoint *self, const struct pvg_call *call, pvg_error **err)
{
	if (self->loopback && (!call->remote || server_is_loopback(call->context)))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "`credential_id` is required unless %s on loopback",
		      call->remote ? "both the teacher and this server are" : "the teacher is");
	return pvg_hint(err, "add a [teacher HANDLE] section with `origin = %s` and `api_key_env`",
			self->origin);
}

bool endpoint_new(endpoint **out, const struct pvg_call *call, const char *url, const char *handle,
		  pvg_error **err)
{
	PVG_AUTO(endpoint) self = g_new0(endpoint, 1);
	const char *fault = parse_url(self, url);
	if (fault)
		return pvg_fail(err, PVG_EUSAGE, "`url` %s", fault);
	if (handle ? !add_credential(self, call->context, handle, err)
		   : !check_anonymous(self, call, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}
