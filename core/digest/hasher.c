/* Choosing a context's hasher, and the one for each algorithm. */
#include "sha256.h"

#include <glib.h>
#include <unistd.h>

/* Of the descriptors that the process may have, a context takes a few to open files with, and holds
 * a small share. */
#define MAX_OPENING 16
#define MAX_HELD 512
#define HELD_SHARE 8

static const struct pvg_hasher *load_hasher(pvg_context *context, const char *name, pvg_error **err)
{
	const struct pvg_plugin *plugin = pvg_plugin_load(context, PVG_HASHER_PLUGIN, name, err);

	if (plugin && !plugin->hasher)
		pvg_error_set(err, PVG_EUSAGE, "hasher-%s.so holds no hasher", name);
	return plugin ? plugin->hasher : NULL;
}

static const struct pvg_kernel *const *kernels_of(const struct pvg_hasher *hasher)
{
	const struct pvg_kernel *const *kernels = hasher->kernels ? hasher->kernels() : NULL;

	return kernels && kernels[0] && kernels[0]->lanes == 1 ? kernels : NULL;
}

static void *open_hash(const struct pvg_hasher *hasher, const char *algorithm)
{
	bool complete = hasher->open && hasher->update && hasher->finish && hasher->close;

	return complete ? hasher->open(algorithm) : NULL;
}

static bool offers_sha256(const struct pvg_hasher *hasher)
{
	if (kernels_of(hasher))
		return true;
	void *handle = open_hash(hasher, "sha256");
	if (handle)
		hasher->close(handle);
	return handle;
}

static const char *default_hasher(pvg_context *context, pvg_error **err)
{
	if (!g_strv_contains(pvg_plugin_names(context, PVG_HASHER_PLUGIN), "x86"))
		return "gcrypt";
	const struct pvg_hasher *x86 = load_hasher(context, "x86", err);
	if (!x86)
		return NULL;
	return kernels_of(x86) ? "x86" : "gcrypt";
}

bool pvg_engine_new(pvg_engine **out, pvg_context *context, const char *hasher, pvg_error **err)
{
	const char *name = hasher ? hasher : default_hasher(context, err);
	const struct pvg_hasher *loaded = name ? load_hasher(context, name, err) : NULL;

	if (!loaded)
		return false;
	if (!offers_sha256(loaded)) {
		pvg_error_set(err, PVG_EUSAGE, "the hasher %s offers no SHA-256 on this machine",
			      name);
		return pvg_hint(err, "choose another with --hasher");
	}
	pvg_engine *engine = g_new0(pvg_engine, 1);
	engine->hasher = loaded;
	engine->name = g_strdup(name);
	engine->chosen = hasher != NULL;
	engine->kernels = kernels_of(loaded);
	pthread_mutex_init(&engine->tuning, NULL);
	sem_init(&engine->opening_files, 0, MAX_OPENING);
	sem_init(&engine->held_files, 0, CLAMP(sysconf(_SC_OPEN_MAX) / HELD_SHARE, 0, MAX_HELD));
	*out = engine;
	return true;
}

void pvg_engine_free(pvg_engine *engine)
{
	if (!engine)
		return;
	sem_destroy(&engine->opening_files);
	sem_destroy(&engine->held_files);
	pthread_mutex_destroy(&engine->tuning);
	g_free(engine->name);
	g_free(engine);
}

bool pvg_hasher_start(void **handle, const struct pvg_hasher **hasher, pvg_context *context,
		      const char *algorithm, pvg_error **err)
{
	const pvg_engine *engine = pvg_context_engine(context);

	*hasher = engine->chosen ? engine->hasher : load_hasher(context, "gcrypt", err);
	if (!*hasher)
		return false;
	*handle = open_hash(*hasher, algorithm);
	if (*handle)
		return true;
	pvg_error_set(err, PVG_EUSAGE, "the hasher %s has no algorithm `%s`",
		      engine->chosen ? engine->name : "gcrypt", algorithm);
	return pvg_hint(err, "the default hasher has sha256, sha512 and blake2b");
}
