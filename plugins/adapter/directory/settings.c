/* The one table of [server] keys, and their getters. */
#include "adapter/directory/settings.h"

#include <glib.h>
#include <provgate/json.h>

static const struct setting {
	const char *key, *fallback;
} settings[] = {
	{ "adapter_dir", NULL },
	{ "listen", "127.0.0.1:8420" },
	{ "token_file", NULL },
	{ "tls_certificate", NULL },
	{ "tls_key", NULL },
	{ "idle_timeout", "60" },
	{ "max_connections", "256" },
	{ "slot", "default" },
	{ "max_disk_bytes", "100GiB" },
	{ "base_model_dir", NULL },
	{ "served_model_id", NULL },
	{ "kiln_model_config", NULL },
	{ "training_chat_template", NULL },
	{ "train_script", NULL },
	{ "requirements_lock", NULL },
	{ "dataset_dirs", NULL },
};

bool server_check(const pvg_context *context, pvg_error **err)
{
	const char *keys[G_N_ELEMENTS(settings) + 1] = { NULL };

	for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
		keys[i] = settings[i].key;
	return pvg_config_check(context, SERVER_SECTION, keys, err);
}

const char *server_text(const pvg_context *context, const char *key)
{
	const char *value = pvg_config_get(context, SERVER_SECTION, key);

	for (size_t i = 0; !value && i < G_N_ELEMENTS(settings); i++)
		if (g_str_equal(settings[i].key, key))
			return settings[i].fallback;
	return value;
}

char *server_path(const pvg_context *context, const char *key)
{
	return pvg_config_path(context, SERVER_SECTION, key);
}

bool server_number(uint64_t *out, const pvg_context *context, const char *key, pvg_error **err)
{
	static const char *const units[] = { "", "KiB", "MiB", "GiB", "TiB" };
	const char *text = server_text(context, key);

	if (!server_check(context, err))
		return false;
	if (!text)
		return pvg_fail(err, PVG_EUSAGE, "[server] %s is not set", key);
	g_autofree char *digits = g_strndup(text, strspn(text, G_CSET_DIGITS));
	const char *unit = text + strlen(digits);
	unit += strspn(unit, " ");
	for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
		if (g_str_equal(unit, units[i]) &&
		    g_ascii_string_to_unsigned(digits, 10, 0, UINT64_MAX >> 10 * i, out, NULL)) {
			*out <<= 10 * i;
			return true;
		}
	}
	pvg_error_set(err, PVG_EUSAGE, "[server] %s is \"%s\", which is not a number", key, text);
	return pvg_hint(err, "write digits, and for a size perhaps KiB, MiB, GiB or TiB");
}

bool server_adapter_dir(char **out, const struct pvg_call *call, pvg_error **err)
{
	const char *given = pvg_json_string(call->input, "adapter_dir");

	if (!server_check(call->context, err))
		return false;
	if (given && !*given)
		return pvg_fail(err, PVG_EUSAGE, "--adapter-dir is empty");
	*out = given ? g_canonicalize_filename(given, NULL)
		     : server_path(call->context, "adapter_dir");
	if (*out)
		return true;
	const char *home = pvg_context_home(call->context, err);
	if (!home)
		return pvg_hint(err, "give --adapter-dir DIR");
	*out = g_build_filename(home, "adapters", NULL);
	return true;
}
