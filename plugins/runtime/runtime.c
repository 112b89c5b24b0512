/* A slot's `runtime*` settings, and requests made by them. */
#include "runtime.h"

#include <glib.h>
#include <provgate/json.h>
#include <provgate/shape.h>
#include <provgate/text.h>
#include <string.h>

enum {
	DEFAULT_SECONDS = 30,
	MAX_SECONDS = 86400,
	MAX_ANSWER_BYTES = 16 << 20,
};

static const struct driver *const drivers[] = { &vllm_driver, &kiln_driver, &command_driver };

static const char *const keys[] = {
	"policy",
	"runtime",
	"runtime_url",
	"runtime_root",
	"runtime_timeout",
	"runtime_ca_file",
	"runtime_token_file",
	"runtime_command",
	NULL,
};

static const char *setting(const runtime *self, const char *key)
{
	return pvg_config_get(self->context, self->section, key);
}

const struct driver *driver_named(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(drivers); i++)
		if (g_strcmp0(name, drivers[i]->name) == 0)
			return drivers[i];
	return NULL;
}

static bool read_driver(runtime *self, pvg_error **err)
{
	const char *root = setting(self, "runtime_root");

	self->driver = driver_named(setting(self, "runtime"));
	if (!self->driver)
		return pvg_fail(err, PVG_EUSAGE,
				"runtime must be `vllm` or `kiln`, or else `command`");
	if (root && !g_path_is_absolute(root))
		return pvg_fail(err, PVG_EUSAGE, "runtime_root must be an absolute path");
	return true;
}

/* Errors quote the URL, so it may hold no secret, and this one does not quote it. */
static bool read_url(runtime *self, const char *text, pvg_error **err)
{
	g_autoptr(GUri) uri = text ? g_uri_parse(text, G_URI_FLAGS_ENCODED, NULL) : NULL;

	if (!uri || !g_strv_contains(PVG_WORDS("http", "https"), g_uri_get_scheme(uri)) ||
	    !g_uri_get_host(uri) || !*g_uri_get_host(uri) || g_uri_get_userinfo(uri) ||
	    g_uri_get_query(uri) || g_uri_get_fragment(uri)) {
		pvg_error_set(err, PVG_EUSAGE,
			      "runtime_url must be an http or https URL with no user or query");
		return pvg_hint(err, "write it as in `runtime_url = http://127.0.0.1:8000`; a "
				     "token goes in the file that runtime_token_file names");
	}
	/* OpenAI clients are given the base URL with `/v1`, so people copy it that way. */
	size_t length = strlen(text);
	while (text[length - 1] == '/')
		length--;
	self->url = g_strndup(text, length);
	if (*g_uri_get_path(uri) && g_str_has_suffix(self->url, "/v1"))
		self->url[length - strlen("/v1")] = '\0';
	return true;
}

static bool read_command(runtime *self, pvg_error **err)
{
	const char *text = setting(self, "runtime_command");

	if (setting(self, "runtime_url"))
		return pvg_fail(err, PVG_EUSAGE, "`runtime = command` takes no runtime_url");
	if (!text || !g_shell_parse_argv(text, NULL, &self->command, NULL)) {
		pvg_error_set(err, PVG_EUSAGE,
			      "runtime_command must be a program and its arguments, with quotes in "
			      "pairs");
		return pvg_hint(err, "write it as in `runtime_command = ./restart-server {}`");
	}
	if (strchr(self->command[0], '/')) {
		g_autofree char *base =
			pvg_config_base(self->context, self->section, "runtime_command");
		g_autofree char *program = self->command[0];
		self->command[0] = g_canonicalize_filename(program, base);
	}
	return true;
}

static bool read_timeout(runtime *self, pvg_error **err)
{
	const char *text = setting(self, "runtime_timeout");
	guint64 seconds = DEFAULT_SECONDS;

	if (text && !g_ascii_string_to_unsigned(text, 10, 1, MAX_SECONDS, &seconds, NULL))
		return pvg_fail(err, PVG_EUSAGE, "runtime_timeout must be seconds, from 1 to %d",
				MAX_SECONDS);
	self->seconds = seconds;
	return true;
}

static bool read_credentials(runtime *self, pvg_error **err)
{
	g_autofree char *path = pvg_config_path(self->context, self->section, "runtime_token_file");

	self->ca_file = pvg_config_path(self->context, self->section, "runtime_ca_file");
	return !path || pvg_secret_read(&self->token, path, err);
}

static void free_runtime(void *data)
{
	runtime *self = data;

	g_strfreev(self->command);
	g_free(self->url);
	g_free(self->token);
	g_free(self->ca_file);
	g_free(self);
}

static bool read_settings(runtime *self, const char *url, pvg_error **err)
{
	if (!read_driver(self, err) || !read_timeout(self, err))
		return false;
	if (self->driver == &command_driver)
		return read_command(self, err);
	if (setting(self, "runtime_command"))
		return pvg_fail(err, PVG_EUSAGE, "runtime_command is for `runtime = command`");
	return read_url(self, url, err) && read_credentials(self, err);
}

static gboolean same_url(const void *a, const void *b)
{
	return g_strcmp0(((const runtime *)a)->url, ((const runtime *)b)->url) == 0;
}

GPtrArray *runtimes_open(pvg_context *context, const char *slot, pvg_error **err)
{
	const char *section = pvg_config_section(context, "slot", slot, "runtime");

	if (!section) {
		pvg_error_set(err, PVG_EUSAGE, "the slot %s has no runtime", slot);
		return NULL;
	}
	if (!pvg_config_check(context, section, keys, err))
		return NULL;
	const char *list = pvg_config_get(context, section, "runtime_url");
	g_auto(GStrv) urls = g_strsplit_set(list ?: "", ", \t", 0);
	g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(free_runtime);
	/* Without a URL there is still one runtime: a command, or one whose fault is named. */
	for (char **url = urls; *url || !all->len; url += *url != NULL) {
		if (*url && !**url)
			continue;
		runtime *self = g_new(runtime, 1);
		*self = (runtime){ .context = context, .slot = slot, .section = section };
		g_ptr_array_add(all, self);
		if (!read_settings(self, *url, err)) {
			pvg_error_prefix(err, "[%s] ", section);
			return NULL;
		}
		guint first = 0;
		if (g_ptr_array_find_with_equal_func(all, self, same_url, &first) &&
		    first + 1 < all->len)
			g_ptr_array_set_size(all, (int)all->len - 1);
	}
	return pvg_steal(&all);
}

bool runtime_send(int *status, json_object **answer, const runtime *self,
		  struct http_request request, pvg_error **err)
{
	g_autofree char *url = g_strconcat(self->url, request.url, NULL);
	PVG_AUTO(http_reply) reply = NULL;

	request.url = url;
	request.token = self->token;
	request.ca_file = self->ca_file;
	request.seconds += self->seconds;
	request.max_bytes = MAX_ANSWER_BYTES;
	const bool answered = http_send(&reply, &request, err);
	if (status)
		*status = answered ? reply->status : 0;
	if (!answered)
		return pvg_hint(err, "check that %s is running; runtime_timeout sets the wait",
				self->driver->name);
	if (answer && !pvg_json_parse(answer, reply->body, reply->length, 0, NULL))
		*answer = NULL;
	return http_check_status(reply, &request, err);
}
