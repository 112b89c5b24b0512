/* A plugin is `KIND-NAME.so` and exports one symbol, which PVG_PLUGIN defines. Structs that start
 * with their size only ever gain members at the end, and a member that a plugin's build lacks
 * counts as zero. PVG_ABI changes only on a break. */
#ifndef PROVGATE_PLUGIN_H
#define PROVGATE_PLUGIN_H

#include <provgate/digest.h>

#define PVG_ABI 1

struct pvg_parameter;
struct pvg_result;
struct pvg_target;
typedef struct pvg_verifier_list pvg_verifier_list;

/** A target whose name ends in @suffix is read by storage-@backend.so. A verifier plugin says so,
 *  because those are loaded anyway, and a storage plugin may be slow to load. The first row
 *  that fits counts, and one without a backend keeps such a target a plain file. */
struct pvg_archive {
	const char *suffix;
	const char *backend;
};

#define PVG_ARCHIVES(...) ((const struct pvg_archive[]){ __VA_ARGS__, { NULL, NULL } })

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
	/** verifier-NAME.so: adds verifiers that are known only when a context loads the plugin. */
	bool (*make_verifiers)(pvg_verifier_list *list, pvg_context *context, pvg_error **err);
	/** verifier-NAME.so: the files that trees leave out and that are its evidence. They are
	 * stored with a release, and looked for beside a target that is one file. */
	const char *const *evidence;
	/** verifier-NAME.so: the files that are opened as directories. Ends with a row of NULL. */
	const struct pvg_archive *archives;
	/** verifier-NAME.so: checks a section [NAME] or [NAME anything] of the configuration, for
	 *  every command. Such a section may then have a `policy`. */
	bool (*check_section)(const pvg_context *context, const char *section, pvg_error **err);
	/** verifier-NAME.so: has the last word on each target of `verify`, under any policy,
	 * through pvg_result_object(). It is not asked when a target is only pinned, signed or
	 * stored. */
	void (*review)(struct pvg_result *result, struct pvg_target *target);
	/** verifier-NAME.so: one more parameter of `verify`. A call that gives it goes to the
	 * operation `NAME.verify` instead. */
	const struct pvg_parameter *verify_parameter;
	/** verifier-NAME.so: hears of each pvg_store_announce(), and can make it fail. */
	bool (*stored)(pvg_context *context, const pvg_digest *fingerprint, pvg_error **err);
	/** verifier-NAME.so: the keys of its sections that may be repeated. Their values are joined
	 * by `, `. */
	const char *const *list_keys;
};

/** Copies @verifier itself. What it points to must last until the context is freed, which calls
 *  @release, if given, on its `data`. */
PVG_API void pvg_verifier_list_add(pvg_verifier_list *list, const struct pvg_verifier *verifier,
				   void (*release)(void *data));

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

/** The paths of the other files in the plugin directories that are called `verifier-*@suffix`,
 *  ascending. Of two with one name only the first found is given. The list ends with NULL,
 *  and the caller frees it but not the paths. */
PVG_API const char **pvg_plugin_verifier_files(const pvg_context *context, const char *suffix);
/** The NAME of every plugin of @kind that is installed, ascending; ends with NULL. Loads none. */
PVG_API const char *const *pvg_plugin_names(const pvg_context *context, enum pvg_plugin_kind kind);
/** Loads a plugin, once. The context owns the result, whose structs all have today's size (but
 *  for routes). Fails with PVG_EUSAGE if it is not installed, will not load or has another ABI. */
PVG_API const struct pvg_plugin *pvg_plugin_load(pvg_context *context, enum pvg_plugin_kind kind,
						 const char *name, pvg_error **err);
/** Gives each plugin's `review` the last word on what pvg_gate_check() made of @target, as `verify`
 *  and pvg_gate_run() do. */
PVG_API void pvg_plugins_review(struct pvg_result *result, struct pvg_target *target);

#endif
