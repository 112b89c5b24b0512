/* Hashing one message as its bytes come. */
#include "hints.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* Either a hasher's own hash, or SHA-256 on the engine's kernels. */
struct pvg_hash {
	const struct pvg_hasher *hasher;
	void *handle;

	const pvg_engine *engine;
	struct pvg_sha256_state state;
	uint64_t length;
	uint8_t tail[PVG_SHA256_BLOCK];
	pvg_hints *hints; /* filled in on the way, or NULL */
};

bool pvg_hash_new(pvg_hash **out, pvg_context *context, const char *algorithm, pvg_error **err)
{
	const pvg_engine *engine = pvg_context_engine(context);
	pvg_hash hash = { .engine = engine, .state = pvg_sha256_initial };

	if (strcmp(algorithm, "sha256") != 0) {
		hash.hasher = engine->settings.find_hasher(context, algorithm, err);
		if (!hash.hasher)
			return false;
	} else if (!engine->kernels) {
		hash.hasher = engine->settings.sha256;
	}
	if (hash.hasher && !(hash.handle = hash.hasher->open(algorithm)))
		return pvg_fail(err, PVG_EIO, "the hasher could not start a %s hash", algorithm);
	*out = g_memdup2(&hash, sizeof hash);
	return true;
}

pvg_hash *pvg_sha256_new(pvg_context *context)
{
	pvg_hash *hash = NULL;

	/* It worked when the context was made, so the hasher has run out of memory. */
	if (!pvg_hash_new(&hash, context, "sha256", NULL))
		abort();
	return hash;
}

pvg_hash *pvg_sha256_new_for_file(pvg_context *context, uint64_t size)
{
	pvg_hash *hash = pvg_sha256_new(context);

	if (!hash->handle && size >= PVG_HINTS_MIN_SIZE)
		hash->hints = pvg_hints_new(size);
	return hash;
}

static void absorb(pvg_hash *hash, const uint8_t *bytes, size_t length)
{
	const uint8_t *next = bytes;
	size_t held = hash->length % PVG_SHA256_BLOCK;

	if (length == 0)
		return;
	hash->length += length;
	if (hash->handle) {
		hash->hasher->update(hash->handle, bytes, length);
		return;
	}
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

void pvg_hash_update(pvg_hash *hash, const void *bytes, size_t length)
{
	pvg_hints *hints = hash->hints;
	const uint8_t *next = bytes;

	while (hints && hash->length / hints->stride < hints->count) {
		uint64_t segment = hash->length / hints->stride;
		uint64_t rest = hints->stride - hash->length % hints->stride;

		if (length < rest)
			break;
		absorb(hash, next, rest);
		hints->states[segment] = hash->state;
		next += rest;
		length -= rest;
	}
	absorb(hash, next, length);
}

bool pvg_job_take_hash(pvg_context *context, struct pvg_job *job, pvg_hash *hash)
{
	if (hash->length != job->size)
		return false;
	job->digest = pvg_sha256_finish(hash);
	job->hints = pvg_steal(&hash->hints);
	if (job->hints)
		pvg_cache_keep(context, job->digest, job->hints);
	if (job->hints && job->place)
		pvg_cache_keep(context, pvg_cache_key(context, job->place), job->hints);
	return true;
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
	if (hash)
		pvg_hints_free(hash->hints);
	g_free(hash);
}

pvg_digest pvg_sha256(pvg_context *context, const void *bytes, size_t length)
{
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(context);

	pvg_hash_update(hash, bytes, length);
	return pvg_sha256_finish(hash);
}
