/* What the verifier plugins offer, taken together. */
#include <string.h>

#include "host.h"

static int compare_ids(const void *a, const void *b)
{
	return strcmp((*(const struct pvg_verifier *const *)a)->id,
		      (*(const struct pvg_verifier *const *)b)->id);
}

/* If the last one simply won, any plugin could quietly change what a stored document pins. */
static bool check_containers(pvg_context *context, GHashTable *types, const char *name,
			     const struct pvg_plugin *plugin, pvg_error **err)
{
	for (const struct pvg_container *const *each = plugin->containers; *each; each++) {
		const char *path = pvg_plugin_path(context, PVG_VERIFIER_PLUGIN, name);
		if (!(*each)->type || !(*each)->expand)
			return pvg_fail(err, PVG_EUSAGE, "%s: a container lacks `type` or `expand`",
					path);
		if (!g_hash_table_add(types, (void *)(*each)->type))
			return pvg_fail(err, PVG_EUSAGE, "%s: the container type `%s` is taken",
					path, (*each)->type);
	}
	return true;
}

static bool gather(pvg_context *context, pvg_error **err)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new_null_terminated(32, NULL, true);
	g_autoptr(GPtrArray) plugins = g_ptr_array_new_null_terminated(16, NULL, true);
	g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) types = g_hash_table_new(g_str_hash, g_str_equal);
	for (const char *const *name = pvg_plugin_names(context, PVG_VERIFIER_PLUGIN); *name;
	     name++) {
		const struct pvg_plugin *plugin =
			pvg_plugin_load(context, PVG_VERIFIER_PLUGIN, *name, err);
		if (!plugin || !check_containers(context, types, *name, plugin, err))
			return false;
		g_ptr_array_add(plugins, (void *)plugin);
		for (const struct pvg_verifier *const *each = plugin->verifiers; *each; each++) {
			const char *id = (*each)->id;
			if (g_str_has_prefix(id, "gate.") || !g_hash_table_add(ids, (void *)id))
				return pvg_fail(
					err, PVG_EUSAGE, "%s: the verifier id `%s` is taken",
					pvg_plugin_path(context, PVG_VERIFIER_PLUGIN, *name), id);
			g_ptr_array_add(all, (void *)*each);
		}
	}
	g_ptr_array_sort(all, compare_ids);
	context->verifiers = pvg_steal(&all);
	context->verifier_plugins = pvg_steal(&plugins);
	return true;
}

const struct pvg_verifier *const *pvg_context_verifiers(pvg_context *context, pvg_error **err)
{
	pthread_mutex_lock(&context->lock);
	const bool gathered = context->verifiers || gather(context, err);
	pthread_mutex_unlock(&context->lock);
	return gathered ? (const struct pvg_verifier *const *)context->verifiers->pdata : NULL;
}

const struct pvg_plugin *const *pvg_context_verifier_plugins(pvg_context *context, pvg_error **err)
{
	if (!pvg_context_verifiers(context, err))
		return NULL;
	return (const struct pvg_plugin *const *)context->verifier_plugins->pdata;
}

GPtrArray *pvg_context_containers(pvg_context *context, pvg_error **err)
{
	const struct pvg_plugin *const *plugins = pvg_context_verifier_plugins(context, err);
	GPtrArray *all = plugins ? g_ptr_array_new() : NULL;
	for (; plugins && *plugins; plugins++)
		for (const struct pvg_container *const *each = (*plugins)->containers; *each;
		     each++)
			g_ptr_array_add(all, (void *)*each);
	return all;
}

GPtrArray *pvg_context_evidence_names(pvg_context *context, pvg_error **err)
{
	const struct pvg_plugin *const *plugins = pvg_context_verifier_plugins(context, err);
	GPtrArray *all = plugins ? g_ptr_array_new() : NULL;
	for (; plugins && *plugins; plugins++)
		for (const char *const *name = (*plugins)->evidence; name && *name; name++)
			if (!g_ptr_array_find_with_equal_func(all, *name, g_str_equal, NULL))
				g_ptr_array_add(all, (void *)*name);
	return all;
}

bool pvg_context_archive_backend(const char **out, pvg_context *context, const char *name,
				 pvg_error **err)
{
	const struct pvg_plugin *const *plugins = pvg_context_verifier_plugins(context, err);
	*out = NULL;
	for (; plugins && *plugins; plugins++) {
		for (const struct pvg_archive *each = (*plugins)->archives; each && each->suffix;
		     each++) {
			if (g_str_has_suffix(name, each->suffix)) {
				*out = each->backend;
				return true;
			}
		}
	}
	return plugins != NULL;
}

bool pvg_context_container(const struct pvg_container **out, pvg_context *context, const char *type,
			   pvg_error **err)
{
	g_autoptr(GPtrArray) all = pvg_context_containers(context, err);
	*out = NULL;
	for (guint i = 0; all && i < all->len; i++)
		if (g_strcmp0(((const struct pvg_container *)all->pdata[i])->type, type) == 0)
			*out = all->pdata[i];
	return all != NULL;
}

bool pvg_context_check_with(pvg_context *context, const char *name, pvg_error **err)
{
	const struct pvg_verifier *const *verifiers = pvg_context_verifiers(context, err);
	if (!verifiers)
		return false;
	g_autoptr(GPtrArray) known = g_ptr_array_new_null_terminated(8, NULL, true);
	for (; *verifiers; verifiers++)
		for (const char *const *each = (*verifiers)->with; each && *each; each++)
			g_ptr_array_add(known, (void *)*each);
	const char *const *names = (const char *const *)known->pdata;
	return g_strv_contains(names, name) || pvg_fail_unknown(err, "name", name, names);
}
