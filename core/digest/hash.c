/* Choosing a context's hasher, and hashing one message with it. */
#include "sha256.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Of the descriptors that the process may have, a context takes a few to open files with, and holds
 * a small share. */
#define MAX_OPENING 16
#define MAX_HELD 512
#define HELD_SHARE 8

/* Either a hasher's own hash, or SHA-256 on the engine's kernels. */
struct pvg_hash {
	const struct pvg_hasher *hasher;
	void *handle;

	const pvg_engine *engine;
	struct pvg_sha256_state state;
	uint64_t length;
	uint8_t tail[PVG_SHA256_BLOCK];
};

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

bool pvg_hash_new(pvg_hash **out, pvg_context *context, const char *algorithm, pvg_error **err)
{
	const pvg_engine *engine = pvg_context_engine(context);
	pvg_hash hash = { .engine = engine, .state = pvg_sha256_initial };

	if (!engine->kernels || strcmp(algorithm, "sha256") != 0) {
		hash.hasher = engine->chosen ? engine->hasher : load_hasher(context, "gcrypt", err);
		if (!hash.hasher)
			return false;
		hash.handle = open_hash(hash.hasher, algorithm);
		if (!hash.handle) {
			pvg_error_set(err, PVG_EUSAGE, "the hasher %s has no algorithm `%s`",
				      engine->chosen ? engine->name : "gcrypt", algorithm);
			return pvg_hint(err, "the default hasher has sha256, sha512 and blake2b");
		}
	}
	*out = g_memdup2(&hash, sizeof hash);
	return true;
}

pvg_hash *pvg_sha256_new(pvg_context *context)
{
	pvg_hash *hash = NULL;

	/* pvg_engine_new() saw it work, so the hasher has run out of memory. */
	if (!pvg_hash_new(&hash, context, "sha256", NULL))
		abort();
	return hash;
}

void pvg_hash_update(pvg_hash *hash, const void *bytes, size_t length)
{
	const uint8_t *next = bytes;
	size_t held = hash->length % PVG_SHA256_BLOCK;

	if (length == 0)
		return;
	if (hash->handle) {
		hash->hasher->update(hash->handle, bytes, length);
		return;
	}
	hash->length += length;
	if (held) {
		size_t taken = MIN(length, PVG_SHA256_BLOCK - held);

		memcpy(hash->tail + held, next, taken);
		pvg_sha256_blocks(hash->engine, &hash->state, hash->tail,
				  (held + taken) / PVG_SHA256_BLOCK);
		next += taken;
		length -= taken;
	}
	size_t rest = length % PVG_SHA256_BLOCK;
	pvg_sha256_blocks(hash->engine, &hash->state, next, length / PVG_SHA256_BLOCK);
	memcpy(hash->tail, next + length - rest, rest);
}

static bool write_to_hash(void *data, const void *bytes, size_t length, pvg_error **err)
{
	(void)err;
	pvg_hash_update(data, bytes, length);
	return true;
}

struct pvg_sink pvg_hash_sink(pvg_hash *hash)
{
	return (struct pvg_sink){ write_to_hash, hash };
}

size_t pvg_hash_finish(uint8_t out[PVG_HASH_MAX], pvg_hash *hash)
{
	if (hash->handle) {
		size_t length = hash->hasher->finish(out, hash->handle);

		if (length == 0)
			abort();
		return length;
	}
	pvg_digest digest = pvg_sha256_close(hash->engine, hash->state, hash->tail, hash->length);
	memcpy(out, digest.bytes, sizeof digest.bytes);
	return sizeof digest.bytes;
}

pvg_digest pvg_sha256_finish(pvg_hash *hash)
{
	uint8_t bytes[PVG_HASH_MAX];
	pvg_digest digest;

	pvg_hash_finish(bytes, hash);
	memcpy(digest.bytes, bytes, sizeof digest.bytes);
	return digest;
}

void pvg_hash_free(pvg_hash *hash)
{
	if (hash && hash->handle)
		hash->hasher->close(hash->handle);
	g_free(hash);
}

pvg_digest pvg_sha256(pvg_context *context, const void *bytes, size_t length)
{
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(context);

	pvg_hash_update(hash, bytes, length);
	return pvg_sha256_finish(hash);
}
