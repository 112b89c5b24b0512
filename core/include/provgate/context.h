/* A context: the configuration, the home and the loaded plugins. Threads may share one. It must
 * outlive everything made from it. */
#ifndef PROVGATE_CONTEXT_H
#define PROVGATE_CONTEXT_H

#include <provgate/base.h>

/** Zero means the default, as on the command line. Start with `.size = sizeof options`. */
struct pvg_context_options {
	uint32_t size;
	uint32_t jobs;
	const char *home;
	const char *config;
	const char *hasher;
	bool no_cache;
	/** Told, from any thread, how many bytes of the present batch are hashed. */
	void (*progress)(void *data, uint64_t done, uint64_t total);
	void *progress_data;
};

/** Reads the configuration and chooses the hasher. Writes nothing. @options may be NULL. */
PVG_API PVG_MUST_USE bool
pvg_context_new(pvg_context **out, const struct pvg_context_options *options, pvg_error **err);
/** A new context with the same options, for which the configuration is read again. */
PVG_API PVG_MUST_USE bool pvg_context_reload(pvg_context **out, const pvg_context *context,
					     pvg_error **err);
PVG_API void pvg_context_free(pvg_context *context);
PVG_DEFINE_AUTO(pvg_context, pvg_context_free)

/** The home's absolute path, which may not exist yet; NULL, with PVG_EUSAGE, if none is known. */
PVG_API const char *pvg_context_home(const pvg_context *context, pvg_error **err);
/** The directory for hints, which may not exist yet; NULL if there is to be no cache. */
PVG_API const char *pvg_context_cache(const pvg_context *context);
/** How many threads to compute on: --jobs, else what CPU affinity and the cgroup quota allow. */
PVG_API uint32_t pvg_context_jobs(const pvg_context *context);

/** The value of @key in [@section] of the configuration, or NULL. */
PVG_API const char *pvg_config_get(const pvg_context *context, const char *section,
				   const char *key);
/** The same as an absolute path; a relative one starts at the configuration file's directory. */
PVG_API char *pvg_config_path(const pvg_context *context, const char *section, const char *key);
/** That directory, for a setting that holds more than one path; NULL for the working directory. */
PVG_API char *pvg_config_base(const pvg_context *context, const char *section, const char *key);
/** The NAME of every [@kind NAME] section, as a JSON array that the caller puts. */
PVG_API json_object *pvg_config_sections(const pvg_context *context, const char *kind);
/** The section that sets @key for @name: [@kind @name] itself, else the longest [@kind GLOB] that
 *  matches, and of two as long the first. NULL if there is none. */
PVG_API const char *pvg_config_section(const pvg_context *context, const char *kind,
				       const char *name, const char *key);
/** Fails with PVG_EUSAGE, naming file and line, if [@section] has a key outside @keys (which
 *  ends with NULL). A plugin `*-NAME.so` may own [NAME] and [NAME anything]; it calls this
 *  before it reads them. [server] and [token NAME] belong to the plugins that serve. */
PVG_API PVG_MUST_USE bool pvg_config_check(const pvg_context *context, const char *section,
					   const char *const *keys, pvg_error **err);
/** Puts the line of a setting, or with a NULL @key of its heading, before all that an error says,
 *  even if that names another file. Returns false. */
PVG_API bool pvg_config_blame(const pvg_context *context, const char *section, const char *key,
			      pvg_error **err);
/** Overrides a value for this context. Call it before other threads use the context. */
PVG_API void pvg_config_set(pvg_context *context, const char *section, const char *key,
			    const char *value);

/** Calls @work once for each index below @count, on up to @threads threads, this one included.
 *  Indexes start in ascending order. Returns when all are done. */
PVG_API void pvg_parallel(uint32_t threads, size_t count, void (*work)(void *data, size_t index),
			  void *data);
/** The same for work that can fail. Starts no more after a failure, and fails as the lowest index
 *  that did. @work always gets an @err of its own. */
PVG_API PVG_MUST_USE bool pvg_parallel_try(uint32_t threads, size_t count,
					   bool (*work)(void *data, size_t index, pvg_error **err),
					   void *data, pvg_error **err);

#endif
