/* A plugin is `KIND-NAME.so` and exports one symbol, which PVG_PLUGIN defines. Structs that start
 * with their size only ever gain members at the end, and a member that a plugin's build lacks
 * counts as zero. PVG_ABI changes only on a break. */
#ifndef PROVGATE_PLUGIN_H
#define PROVGATE_PLUGIN_H

#include <provgate/base.h>

#define PVG_ABI 1

/** Every list ends with NULL and may itself be NULL. All that it points to must be static: a plugin
 *  is never unloaded. */
struct pvg_plugin {
	uint32_t size, abi;
	const char *description;
	const struct pvg_verifier *const *verifiers;   /* verifier-NAME.so: loaded for every gate */
	const struct pvg_container *const *containers; /* verifier-NAME.so */
	const struct pvg_operation *const *operations; /* commands-NAME.so */
	const struct pvg_route *const *routes;	       /* commands-NAME.so */
	const struct pvg_hasher *hasher;	       /* hasher-NAME.so */
	const struct pvg_backend *backend;	       /* storage-NAME.so */
};

#define PVG_PLUGIN(...)                                                                         \
	PVG_API const struct pvg_plugin pvg_plugin_entry = { .size = sizeof(struct pvg_plugin), \
							     .abi = PVG_ABI,                    \
							     __VA_ARGS__ }

#define PVG_VERIFIERS(...) ((const struct pvg_verifier *const[]){ __VA_ARGS__, NULL })
#define PVG_OPERATIONS(...) ((const struct pvg_operation *const[]){ __VA_ARGS__, NULL })

enum pvg_plugin_kind {
	PVG_VERIFIER_PLUGIN,
	PVG_COMMANDS_PLUGIN,
	PVG_HASHER_PLUGIN,
	PVG_STORAGE_PLUGIN
};

/** The NAME of every plugin of @kind that is installed, ascending; ends with NULL. Loads none. */
PVG_API const char *const *pvg_plugin_names(const pvg_context *context, enum pvg_plugin_kind kind);
/** Loads a plugin, once. The context owns the result, whose structs all have today's size (but
 *  for routes). Fails with PVG_EUSAGE if it is not installed, will not load or has another ABI. */
PVG_API const struct pvg_plugin *pvg_plugin_load(pvg_context *context, enum pvg_plugin_kind kind,
						 const char *name, pvg_error **err);

#endif
