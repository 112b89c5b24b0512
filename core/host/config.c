/* Looking settings up, and refusing those that nothing would read. */
#include <string.h>

#include "host.h"

static json_object *keys_of(const pvg_context *context, const char *section)
{
	return pvg_json_get(json_object_object_get(context->settings, section), "keys");
}

static json_object *find(const pvg_context *context, const char *section, const char *key)
{
	return key ? json_object_object_get(keys_of(context, section), key)
		   : json_object_object_get(context->settings, section);
}

static uint64_t line_of(json_object *setting)
{
	return json_object_get_uint64(pvg_json_get(setting, "line"));
}

static json_object *add_entry(json_object *parent, const char *name, uint64_t line)
{
	json_object *entry = pvg_json_set(parent, name, json_object_new_object());
	pvg_json_set_u64(entry, "line", line);
	return entry;
}

void pvg_config_add(pvg_context *context, const char *section, const char *key, const char *value,
		    uint64_t line)
{
	if (!find(context, section, NULL))
		pvg_json_set(add_entry(context->settings, section, line), "keys",
			     json_object_new_object());
	if (!key)
		return;
	const bool repeated = line && find(context, section, key);
	json_object *setting = add_entry(keys_of(context, section), key, line);
	pvg_json_set_string(setting, "value", value);
	if (repeated)
		pvg_json_set(setting, "repeated", json_object_new_boolean(true));
}

void pvg_config_set(pvg_context *context, const char *section, const char *key, const char *value)
{
	pvg_config_add(context, section, key, value, 0);
}

const char *pvg_config_get(const pvg_context *context, const char *section, const char *key)
{
	return pvg_json_string(find(context, section, key), "value");
}

char *pvg_config_base(const pvg_context *context, const char *section, const char *key)
{
	return line_of(find(context, section, key)) ? g_path_get_dirname(context->config_path)
						    : NULL;
}

char *pvg_config_path(const pvg_context *context, const char *section, const char *key)
{
	const char *value = pvg_config_get(context, section, key);
	g_autofree char *base = pvg_config_base(context, section, key);
	return value ? g_canonicalize_filename(value, base) : NULL;
}

bool pvg_config_locate(const pvg_context *context, const char *section, const char *key,
		       pvg_error **err)
{
	return pvg_locate(err, context->config_path, line_of(find(context, section, key)));
}

bool pvg_config_blame(const pvg_context *context, const char *section, const char *key,
		      pvg_error **err)
{
	if (!err || !*err || !line_of(find(context, section, key)) ||
	    g_strcmp0((*err)->path, context->config_path) == 0)
		return false;
	char *text = pvg_error_text(*err);
	g_free((*err)->message);
	(*err)->message = text;
	g_clear_pointer(&(*err)->path, g_free);
	(*err)->line = 0;
	return pvg_config_locate(context, section, key, err);
}

json_object *pvg_config_sections(const pvg_context *context, const char *kind)
{
	json_object *names = json_object_new_array();
	g_autofree char *prefix = g_strconcat(kind, " ", NULL);
	json_object_object_foreach(context->settings, section, entry) {
		if (entry && g_str_has_prefix(section, prefix))
			pvg_json_append(names, json_object_new_string(section + strlen(prefix)));
	}
	return names;
}

const char *pvg_config_section(const pvg_context *context, const char *kind, const char *name,
			       const char *key)
{
	g_autofree char *exact = g_strconcat(kind, " ", name, NULL);
	const char *best = NULL;
	json_object_object_foreach(context->settings, section, entry) {
		if (!entry || strncmp(section, exact, strlen(kind) + 1) != 0)
			continue;
		if (strcmp(section, exact) == 0 && find(context, section, key))
			return section;
		if (strpbrk(section, "*?") && (!best || strlen(section) > strlen(best)) &&
		    g_pattern_match_simple(section, exact) && find(context, section, key))
			best = section;
	}
	return best;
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
	json_object *given = keys_of(context, section);
	if (!given)
		return true;
	json_object_object_foreach(given, key, setting) {
		if (is_listed(key, keys))
			continue;
		pvg_fail_unknown(err, "key", key, keys);
		return pvg_locate(err, context->config_path, line_of(setting));
	}
	return true;
}

static bool is_plugins_section(const pvg_context *context, const char *section)
{
	g_autofree char *owner = g_strndup(section, strcspn(section, " "));
	for (enum pvg_plugin_kind kind = 0; kind < PVG_PLUGIN_KINDS; kind++)
		if (pvg_plugin_exists(context, kind, owner))
			return true;
	return strcmp(section, "server") == 0 || g_str_has_prefix(section, "token ");
}

static bool check_store(const pvg_context *context, pvg_error **err)
{
	const char *url = pvg_config_get(context, "store", "url");
	if (!url || pvg_url_scheme_length(url) || !(strstr(url, ":/") || strchr(url, '\\')))
		return pvg_config_check(context, "store", PVG_WORDS("url"), err);
	pvg_error_set(err, PVG_EUSAGE,
		      "`%s` is neither a directory nor a URL such as s3://bucket/prefix", url);
	return pvg_config_locate(context, "store", "url", err);
}

static bool fail_unknown_section(const pvg_context *context, const char *section, pvg_error **err)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_strv_builder_add_many(builder, "store", "server", "token NAME", NULL);
	for (const char *const *name = pvg_plugin_names(context, PVG_VERIFIER_PLUGIN); *name;
	     name++) {
		g_autofree char *heading = g_strconcat(*name, " NAME", NULL);
		g_strv_builder_add(builder, heading);
	}
	g_auto(GStrv) known = g_strv_builder_end(builder);
	return pvg_fail_unknown(err, "section", section, (const char *const *)known);
}

/* @lists may be NULL. */
static bool check_repeats(const pvg_context *context, const char *section, const char *const *lists,
			  pvg_error **err)
{
	json_object_object_foreach(keys_of(context, section), key, setting) {
		if (!pvg_json_true(setting, "repeated") || (lists && is_listed(key, lists)))
			continue;
		pvg_error_set(err, PVG_EUSAGE, "`%s` is set twice", key);
		return pvg_locate(err, context->config_path, line_of(setting));
	}
	return true;
}

static bool check_section(const pvg_context *context, const char *section, pvg_error **err)
{
	g_autofree char *owner = g_strndup(section, strcspn(section, " "));
	const struct pvg_plugin *plugin = NULL;
	if (pvg_plugin_exists(context, PVG_VERIFIER_PLUGIN, owner) &&
	    !(plugin = pvg_plugin_load((pvg_context *)context, PVG_VERIFIER_PLUGIN, owner, err)))
		return false;
	if (!check_repeats(context, section, plugin ? plugin->list_keys : NULL, err))
		return false;
	if (strcmp(section, "store") == 0)
		return check_store(context, err);
	if (!*section)
		return pvg_config_check(context, "",
					PVG_WORDS("plugin_path", "policy", "jobs", "hasher"), err);
	if (!is_plugins_section(context, section))
		return fail_unknown_section(context, section, err);
	if (plugin && plugin->check_section)
		return plugin->check_section(context, section, err);
	/* A line that is appended to the file lands in whatever section is last. */
	for (const char *const *key = PVG_WORDS("policy", "plugin_path"); *key; key++) {
		if (!find(context, section, *key))
			continue;
		pvg_error_set(err, PVG_EUSAGE, "`%s` belongs before the first section, not in [%s]",
			      *key, section);
		return pvg_config_locate(context, section, *key, err);
	}
	return true;
}

bool pvg_config_validate(const pvg_context *context, pvg_error **err)
{
	json_object_object_foreach(context->settings, section, heading) {
		if (!check_section(context, section, err))
			return pvg_locate(err, context->config_path, line_of(heading));
	}
	return true;
}
