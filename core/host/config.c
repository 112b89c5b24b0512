/* Looking settings up, and refusing those that nothing would read. */
#include <string.h>

#include "host.h"

#define SETTING(context, i) (&g_array_index((context)->settings, struct pvg_setting, i))

static struct pvg_setting *find(const pvg_context *context, const char *section, const char *key)
{
	for (guint i = 0; i < context->settings->len; i++) {
		struct pvg_setting *setting = SETTING(context, i);
		if (g_strcmp0(setting->key, key) == 0 && strcmp(setting->section, section) == 0)
			return setting;
	}
	return NULL;
}

const char *pvg_config_get(const pvg_context *context, const char *section, const char *key)
{
	const struct pvg_setting *setting = find(context, section, key);
	return setting ? setting->value : NULL;
}

char *pvg_config_path(const pvg_context *context, const char *section, const char *key)
{
	const struct pvg_setting *setting = find(context, section, key);
	if (!setting)
		return NULL;
	g_autofree char *base = setting->line ? g_path_get_dirname(context->config_path) : NULL;
	return g_canonicalize_filename(setting->value, base);
}

void pvg_config_set(pvg_context *context, const char *section, const char *key, const char *value)
{
	const struct pvg_setting setting = { g_strdup(section), g_strdup(key), g_strdup(value), 0 };
	g_array_prepend_val(context->settings, setting);
}

json_object *pvg_config_sections(const pvg_context *context, const char *kind)
{
	json_object *names = json_object_new_array();
	g_autofree char *prefix = g_strconcat(kind, " ", NULL);
	for (guint i = 0; i < context->settings->len; i++) {
		const struct pvg_setting *setting = SETTING(context, i);
		if (g_str_has_prefix(setting->section, prefix) &&
		    find(context, setting->section, NULL) == setting)
			pvg_json_append(names,
					json_object_new_string(setting->section + strlen(prefix)));
	}
	return names;
}

static bool is_listed(const char *key, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (g_pattern_match_simple(*patterns, key))
			return true;
	return false;
}

bool pvg_config_check(const pvg_context *context, const char *section, const char *const *keys,
		      pvg_error **err)
{
	for (guint i = 0; i < context->settings->len; i++) {
		const struct pvg_setting *setting = SETTING(context, i);
		if (!setting->key || strcmp(setting->section, section) != 0 ||
		    is_listed(setting->key, keys))
			continue;
		pvg_fail_unknown(err, "key", setting->key, keys);
		return pvg_locate(err, context->config_path, setting->line);
	}
	return true;
}

static bool is_plugins_section(const pvg_context *context, const char *section)
{
	g_autofree char *owner = g_strndup(section, strcspn(section, " "));
	for (enum pvg_plugin_kind kind = 0; kind < PVG_PLUGIN_KINDS; kind++)
		if (pvg_plugin_exists(context, kind, owner))
			return true;
	return strcmp(section, "server") == 0;
}

static bool check_store(const pvg_context *context, pvg_error **err)
{
	const struct pvg_setting *url = find(context, "store", "url");
	if (!url || pvg_url_scheme_length(url->value) || !strstr(url->value, ":/"))
		return pvg_config_check(context, "store", PVG_WORDS("url"), err);
	pvg_error_set(err, PVG_EUSAGE,
		      "`%s` is neither a directory nor a URL such as s3://bucket/prefix",
		      url->value);
	return pvg_locate(err, context->config_path, url->line);
}

static bool check_slot(const pvg_context *context, const char *section, pvg_error **err)
{
	if (!pvg_slot_check_name(section + strlen("slot "), err) ||
	    !pvg_config_check(context, section, PVG_WORDS("policy", "runtime", "runtime_*"), err))
		return false;
	return find(context, section, "runtime") || !find(context, section, "runtime_url") ||
	       pvg_fail(err, PVG_EUSAGE,
			"[%s] has a `runtime_url`, and no `runtime` to name its kind", section);
}

static bool check_section(const pvg_context *context, const char *section, pvg_error **err)
{
	if (strcmp(section, "store") == 0)
		return check_store(context, err);
	if (g_str_has_prefix(section, "slot "))
		return check_slot(context, section, err);
	if (!*section)
		return true;
	if (!is_plugins_section(context, section))
		return pvg_fail_unknown(err, "section", section,
					PVG_WORDS("store", "slot NAME", "server"));
	/* A line that is appended to the file lands in whatever section is last. */
	const struct pvg_setting *policy = find(context, section, "policy");
	if (!policy)
		return true;
	pvg_error_set(err, PVG_EUSAGE,
		      "`policy` belongs before the first section, or in [slot NAME]");
	return pvg_locate(err, context->config_path, policy->line);
}

bool pvg_config_validate(const pvg_context *context, pvg_error **err)
{
	for (guint i = 0; i < context->settings->len; i++) {
		const struct pvg_setting *setting = SETTING(context, i);
		if (!setting->key && !check_section(context, setting->section, err))
			return pvg_locate(err, context->config_path, setting->line);
	}
	return pvg_config_check(context, "", PVG_WORDS("plugin_path", "policy", "jobs", "hasher"),
				err);
}

void pvg_config_clear(pvg_context *context)
{
	for (guint i = 0; i < context->settings->len; i++) {
		g_free(SETTING(context, i)->section);
		g_free(SETTING(context, i)->key);
		g_free(SETTING(context, i)->value);
	}
	g_array_unref(context->settings);
	g_free(context->config_path);
}
