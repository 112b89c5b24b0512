/* The inside of a context. */
#pragma once

#include <pthread.h>

#include "../internal.h"

#define PVG_PLUGIN_KINDS 4

struct pvg_context {
	pvg_engine *engine;    /* must come first: see pvg_context_engine() */
	char *config_path;     /* NULL without a configuration file */
	json_object *settings; /* {section: {"line", "keys": {key: {"line", "value"}}}} */
	char *home, *cache, *policies;
	uint32_t jobs;
	struct pvg_context_options options; /* as given, for pvg_context_reload(); no paths */
	char *hasher;			    /* the one that the user named, or NULL */

	GPtrArray *plugin_names[PVG_PLUGIN_KINDS];
	char *built_in_plugins; /* their directory */
	GHashTable *plugins;	/* "KIND-NAME" -> struct pvg_installed */

	pthread_mutex_t lock; /* recursive; guards what is made on first use */
	GPtrArray *verifiers, *verifier_plugins;
	pvg_store *store; /* core/store makes it, and says how to free it */
	void (*free_store)(pvg_store *store);
};

/** Reads the file at @path, or the first of the usual places that has one. */
PVG_MUST_USE bool pvg_config_read(pvg_context *context, const char *path, pvg_error **err);
/** Checks the sections, once the plugins that may own some are known. */
PVG_MUST_USE bool pvg_config_validate(const pvg_context *context, pvg_error **err);
/** Notes a setting, or with a NULL @key a section's heading. @line is 0 if it is not in
 *  the file. */
void pvg_config_add(pvg_context *context, const char *section, const char *key, const char *value,
		    uint64_t line);
/** Adds the place of a setting, or with a NULL @key of a heading, to an error. Returns false. */
bool pvg_config_locate(const pvg_context *context, const char *section, const char *key,
		       pvg_error **err);
/** `provgate/@name` in the XDG directory @variable, which defaults to $HOME/@fallback; or NULL. */
char *pvg_xdg_path(const char *variable, const char *fallback, const char *name);

/** Chooses the hasher, and makes the digest engine. */
PVG_MUST_USE bool pvg_context_start_engine(pvg_context *context,
					   const struct pvg_context_options *options,
					   pvg_error **err);

/** What CPU affinity and the cgroup quota allow. */
uint32_t pvg_available_cpus(void);

/** Lists the plugins in the search path, and last in @builtin. */
PVG_MUST_USE bool pvg_plugins_scan(pvg_context *context, const char *builtin, pvg_error **err);
bool pvg_plugin_exists(const pvg_context *context, enum pvg_plugin_kind kind, const char *name);
void pvg_plugins_clear(pvg_context *context);

/** The library's own operations. Ends with NULL. */
extern const struct pvg_operation *const pvg_core_operations[];
