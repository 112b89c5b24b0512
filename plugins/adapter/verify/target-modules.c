/* The fact adapter.target_modules. */
#include <provgate/json.h>

#include "layouts.h"

/* `q_proj`, or `to_out.0`: the name by which people know the module at @path. */
static char *short_name(const char *path)
{
	g_autofree char *name = g_strdup(path);

	/* PEFT wraps a module once for each of its `target_parameters`. */
	while (g_str_has_suffix(name, ".base_layer"))
		*strrchr(name, '.') = '\0';
	const char *dot = strrchr(name, '.');
	if (dot && g_ascii_isdigit(dot[1]))
		dot = memrchr(name, '.', (size_t)(dot - name));
	return g_strdup(dot ? dot + 1 : name);
}

static void add_target(json_object *list, GTree *listed, const char *path)
{
	g_autofree char *name = short_name(path);

	if (g_tree_lookup(listed, name))
		return;
	json_object *added = pvg_json_append(list, json_object_new_string(name));
	g_tree_insert(listed, (void *)json_object_get_string(added), added);
}

/* A policy that bans `k_proj` must see that name, though the config selects the module by its
 * path or by a regular expression. Without @pairs nothing tells what an expression selects. */
void target_modules_publish(pvg_check *check, json_object *config, const pvg_lora_pairs *pairs)
{
	json_object *entries = pvg_json_get(config, "target_modules");

	if (!pairs && !json_object_is_type(entries, json_type_array))
		return;
	g_autoptr(GTree) listed = config_targets(config);
	json_object *list = json_object_new_array();
	for (size_t i = 0; i < pvg_json_count(entries); i++)
		pvg_json_append(list, json_object_get(pvg_json_at(entries, i)));
	for (size_t i = 0; i < pvg_json_count(entries); i++)
		if (pvg_json_string(pvg_json_at(entries, i), ""))
			add_target(list, listed, pvg_json_string(pvg_json_at(entries, i), ""));
	for (size_t i = 0; pairs && i < pairs->count; i++)
		add_target(list, listed, pairs->pairs[i].module);
	pvg_check_fact(check, "adapter.target_modules", list);
}
