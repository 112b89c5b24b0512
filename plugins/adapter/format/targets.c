/* The modules that an adapter's config targets. */
#include <provgate/json.h>

#include "records.h"

GTree *config_targets(json_object *config)
{
	json_object *targets = pvg_json_get(config, "target_modules");
	GTree *set = g_tree_new((GCompareFunc)strcmp);

	for (size_t i = 0; i < pvg_json_count(targets); i++) {
		char *name = (char *)pvg_json_string(pvg_json_at(targets, i), "");

		if (name)
			g_tree_insert(set, name, name);
	}
	return set;
}
