/* Finding a registry's credentials as Docker does. No message quotes the file or a helper. */
#include "registry.h"

#include <provgate/document.h>
#include <remote/program.h>
#include <string.h>

#define DOCKER_HUB_KEY "https://index.docker.io/v1/"
#define IDENTITY_USER "<token>"

bool oci_is_docker_hub(const char *host)
{
	return g_strv_contains(PVG_WORDS("docker.io", "index.docker.io", "registry-1.docker.io"),
			       host);
}

void oci_credentials_clear(oci_credentials *credentials)
{
	g_free(credentials->basic);
	g_free(credentials->password);
	g_free(credentials->identity_token);
	*credentials = (oci_credentials){ 0 };
}

/* Older versions of Docker wrote keys as URLs. */
static json_object *member_for_host(json_object *table, const char *host)
{
	json_object *exact = NULL;
	if (!json_object_is_type(table, json_type_object) ||
	    json_object_object_get_ex(table, host, &exact))
		return exact;
	json_object_object_foreach(table, key, value) {
		const char *start = strstr(key, "://") ? strstr(key, "://") + 3 : key;
		g_autofree char *name = g_strndup(start, strcspn(start, "/"));
		if (g_str_equal(name, host) || (oci_is_docker_hub(name) && oci_is_docker_hub(host)))
			return value;
	}
	return NULL;
}

static void set_password(oci_credentials *out, const char *user, const char *password)
{
	if (!user || !password || !*password)
		return;
	g_autofree char *pair = g_strconcat(user, ":", password, NULL);
	out->basic = g_base64_encode((const uint8_t *)pair, strlen(pair));
	out->password = g_strdup(password);
}

static bool ask_helper(oci_credentials *out, const char *name, const char *host, pvg_error **err)
{
	if (strchr(name, '/'))
		return pvg_fail(err, PVG_EUSAGE, "the name of a credential helper holds a `/`");
	g_autofree char *program = g_strconcat("docker-credential-", name, NULL);
	g_autofree char *output = NULL;
	int status;
	if (!program_run(&output, &status, PVG_WORDS(program, "get"),
			 oci_is_docker_hub(host) ? DOCKER_HUB_KEY : host, err))
		return false;
	if (status && strstr(output, "credentials not found"))
		return true;
	if (status)
		return pvg_fail(err, PVG_EIO, "%s failed with the status %d", program, status);

	PVG_AUTO(json_object) found = NULL;
	if (!pvg_json_parse(&found, output, strlen(output), PVG_JSON_BOM, NULL) ||
	    !pvg_json_string(found, "Secret"))
		return pvg_fail(err, PVG_EIO, "%s printed no JSON with a `Secret`", program);
	if (pvg_json_is(found, "Username", IDENTITY_USER))
		out->identity_token = g_strdup(pvg_json_string(found, "Secret"));
	else
		set_password(out, pvg_json_string(found, "Username"),
			     pvg_json_string(found, "Secret"));
	return true;
}

static bool read_entry(oci_credentials *out, json_object *entry, pvg_error **err)
{
	const char *token = pvg_json_string(entry, "identitytoken");
	const char *auth = pvg_json_string(entry, "auth");
	if (token && *token)
		out->identity_token = g_strdup(token);
	if (!auth || !*auth) {
		set_password(out, pvg_json_string(entry, "username"),
			     pvg_json_string(entry, "password"));
		return true;
	}
	size_t length;
	g_autofree uint8_t *bytes = g_base64_decode(auth, &length);
	g_autofree char *pair = g_strndup((char *)bytes, length);
	g_auto(GStrv) parts = g_strsplit(pair, ":", 2);
	if (g_strv_length(parts) != 2)
		return pvg_fail(err, PVG_EUSAGE, "`auth` is not the base64 of `user:password`");
	set_password(out, parts[0], parts[1]);
	return true;
}

static bool read_config(json_object **out, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_text) text = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_text_open(&text, path, NULL, PVG_SETTINGS_LIMIT, &error))
		return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
	if (text->length &&
	    !pvg_json_parse(out, text->bytes, text->length, PVG_JSON_LAST_WINS, &error)) {
		pvg_error_set(err, PVG_EUSAGE, "is not valid JSON");
		return pvg_locate(err, path, error->line);
	}
	return true;
}

bool oci_credentials_find(oci_credentials *out, const char *host, pvg_error **err)
{
	const char *directory = g_getenv("DOCKER_CONFIG");
	g_autofree char *path =
		directory && *directory
			? g_build_filename(directory, "config.json", NULL)
			: g_build_filename(g_get_home_dir(), ".docker", "config.json", NULL);
	PVG_AUTO(json_object) config = NULL;
	if (!read_config(&config, path, err))
		return pvg_recode(err, PVG_EUSAGE);

	const char *helper =
		pvg_json_string(member_for_host(pvg_json_get(config, "credHelpers"), host), "");
	if (!helper)
		helper = pvg_json_string(config, "credsStore");
	const bool found =
		helper && *helper
			? ask_helper(out, helper, host, err)
			: read_entry(out, member_for_host(pvg_json_get(config, "auths"), host),
				     err);
	return found || pvg_locate(err, path, 0);
}
