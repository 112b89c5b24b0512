/* SHA-256 on a context's kernels: what the files of the digest engine share. */
#pragma once

#include "engine.h"

#include <provgate/hasher.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

struct pvg_engine {
	struct pvg_engine_settings settings;

	const struct pvg_kernel *const *kernels; /* NULL if the hasher has none */
	/* Once @tuned: the kernel to start with for each number of full lanes, and the number of
	 * lanes that is worth filling. */
	const struct pvg_kernel *plan[PVG_MAX_LANES + 1];
	uint32_t width;
	atomic_bool tuned;
	pthread_mutex_t tuning;

	uint32_t max_descriptors;
	sem_t descriptors; /* how many more of those the lanes may take */
};

extern const struct pvg_sha256_state pvg_sha256_initial;

/** Advances @state over whole blocks, on one lane. */
void pvg_sha256_blocks(const pvg_engine *engine, struct pvg_sha256_state *state,
		       const uint8_t *bytes, size_t blocks);
/** Writes the last blocks of a message of @length bytes, and returns how many: 1 or 2. @tail
 *  holds the bytes that follow its last whole block. */
size_t pvg_sha256_pad(uint8_t out[2 * PVG_SHA256_BLOCK], const uint8_t *tail, uint64_t length);
/** The digest of such a message, from the @state after its last whole block. */
pvg_digest pvg_sha256_close(const pvg_engine *engine, struct pvg_sha256_state state,
			    const uint8_t *tail, uint64_t length);
/** A state as 32 big-endian bytes: after the padding, that is the digest. */
pvg_digest pvg_sha256_export(const struct pvg_sha256_state *state);
struct pvg_sha256_state pvg_sha256_import(const uint8_t bytes[32]);

/** How many lanes to fill at most. The first call times the kernels. */
uint32_t pvg_lanes_width(pvg_engine *engine);
/** Advances @count lanes by @blocks blocks each. More than one needs pvg_lanes_width() first. */
void pvg_lanes_advance(const pvg_engine *engine, struct pvg_sha256_state *const *states,
		       const uint8_t *const *bytes, size_t count, size_t blocks);
