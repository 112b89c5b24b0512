/* Making a context from the options, the environment and the configuration. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../base/home.h"
#include "host.h"

#define MAX_JOBS 1024

const char *pvg_version(void)
{
	return PACKAGE_VERSION;
}

void pvg_copy_sized(void *to, size_t size, const void *from)
{
	memset(to, 0, size);
	if (from)
		memcpy(to, from, MIN(size, *(const uint32_t *)from));
}

char *pvg_xdg_path(const char *variable, const char *fallback, const char *name)
{
	/* A relative value would let the working directory supply the configuration. */
	const char *base = getenv(variable), *home = getenv("HOME");
	if (base && g_path_is_absolute(base))
		return g_build_filename(base, "provgate", name, NULL);
	/* After `sudo -u` or `docker run --user`, $HOME may be another user's, and closed. */
	if (home && g_path_is_absolute(home) && (access(home, X_OK) == 0 || errno != EACCES))
		return g_build_filename(home, fallback, "provgate", name, NULL);
	return NULL;
}

static bool choose_jobs(pvg_context *context, uint32_t asked, pvg_error **err)
{
	const char *text = pvg_config_get(context, "", "jobs");
	guint64 configured = 0;
	if (text && !g_ascii_string_to_unsigned(text, 10, 1, MAX_JOBS, &configured, NULL)) {
		pvg_error_set(err, PVG_EUSAGE, "jobs must be a number from 1 to %d, not `%s`",
			      MAX_JOBS, text);
		return pvg_config_locate(context, "", "jobs", err);
	}
	context->jobs = asked ? MIN(asked, MAX_JOBS) : (uint32_t)configured;
	if (!context->jobs)
		context->jobs = pvg_available_cpus();
	return true;
}

static char *choose_home(const char *asked)
{
	const char *home = asked ? asked : getenv("PROVGATE_HOME");
	if (home && *home)
		return g_canonicalize_filename(home, NULL);
	return pvg_xdg_path("XDG_STATE_HOME", ".local/state", NULL);
}

static char *library_directory(void)
{
	static const char anchor = 0;
	Dl_info info;
	dladdr(&anchor, &info);
	g_autofree char *real = realpath(info.dli_fname, NULL);
	return g_path_get_dirname(real ? real : info.dli_fname);
}

bool pvg_context_new(pvg_context **out, const struct pvg_context_options *given, pvg_error **err)
{
	struct pvg_context_options options;
	pvg_copy_sized(&options, sizeof options, given);
	/* An unset variable in a script must not choose another store, or unbind a slot. */
	if ((options.config && !*options.config) || (options.home && !*options.home))
		return pvg_fail(err, PVG_EUSAGE, "the path for %s is empty",
				options.config && !*options.config ? "--config" : "--home");
	/* GLib sets this up under a lock that ThreadSanitizer cannot see, so no thread
	 * comes first. */
	g_get_tmp_dir();
	g_autofree char *library = library_directory();
	g_autofree char *plugins = g_canonicalize_filename(PLUGINS_FROM_LIBRARY, library);

	PVG_AUTO(pvg_context) context = g_new0(pvg_context, 1);
	context->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	context->policies = g_canonicalize_filename(POLICIES_FROM_LIBRARY, library);
	context->options = (struct pvg_context_options){ sizeof options, options.jobs,
							 .hasher = g_intern_string(options.hasher),
							 .no_cache = options.no_cache };
	context->home = choose_home(options.home);
	if (context->home)
		pvg_home_declare(context->home);
	context->cache = options.no_cache ? NULL : pvg_xdg_path("XDG_CACHE_HOME", ".cache", NULL);

	if (!pvg_config_read(context, options.config, err) ||
	    !pvg_plugins_scan(context, plugins, err) || !pvg_config_validate(context, err) ||
	    !choose_jobs(context, options.jobs, err) ||
	    !pvg_context_start_engine(context, &options, err))
		return false;
	*out = pvg_steal(&context);
	return true;
}

bool pvg_context_reload(pvg_context **out, const pvg_context *context, pvg_error **err)
{
	struct pvg_context_options options = context->options;
	/* The same file: if it has gone, that is a fault, and does not unbind every slot. */
	options.config = context->config_path;
	options.home = context->home;
	return pvg_context_new(out, &options, err);
}

void pvg_context_free(pvg_context *context)
{
	if (!context)
		return;
	if (context->store)
		context->free_store(context->store);
	pvg_engine_free(context->engine);
	pvg_plugins_clear(context);
	json_object_put(context->settings);
	g_free(context->config_path);
	g_free(context->home);
	g_free(context->cache);
	g_free(context->hasher);
	g_free(context->policies);
	g_free(context);
}

const char *pvg_context_home(const pvg_context *context, pvg_error **err)
{
	if (!context->home) {
		pvg_error_set(
			err, PVG_EUSAGE,
			"there is no home for the store: $HOME is not set, or not this user's");
		pvg_error_hint(err, "give --home DIR, or set $PROVGATE_HOME");
	}
	return context->home;
}

const char *pvg_context_cache(const pvg_context *context)
{
	return context->cache;
}

const char *pvg_context_policies(const pvg_context *context)
{
	return context->policies;
}

uint32_t pvg_context_jobs(const pvg_context *context)
{
	return context->jobs;
}
