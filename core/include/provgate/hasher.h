/* Hashing backends: `hasher-NAME.so`. One offers whole hashes, SHA-256 kernels, or both. Only
 * kernels expose the state between blocks, so only they make and use hints. Every member may be
 * called from several threads at once. */
#ifndef PROVGATE_HASHER_H
#define PROVGATE_HASHER_H

#include <provgate/digest.h>

#define PVG_SHA256_BLOCK 64
/** Kernels with more lanes are not used. */
#define PVG_MAX_LANES 16

/** SHA-256's chaining value: the words a to h, in this machine's byte order. */
struct pvg_sha256_state {
	uint32_t words[8];
};

/** SHA-256's compression function, for several messages side by side. */
struct pvg_kernel {
	uint32_t size; /* sizeof(struct pvg_kernel) */
	uint32_t lanes;
	const char *name;
	/** For each lane i, advances *@states[i] over the @blocks blocks at @bytes[i], which need
	 *  not be aligned. @blocks is at least 1. Lanes whose result is not wanted may share a
	 * state. */
	void (*compress)(struct pvg_sha256_state *const *states, const uint8_t *const *bytes,
			 size_t blocks);
};

struct pvg_hasher {
	uint32_t size; /* sizeof(struct pvg_hasher) */

	/* Whole hashes: all four members, or none. */

	/** Starts a hash; NULL if @algorithm ("sha256", "sha512", "blake2b", ...) is
	 *  not offered. */
	void *(*open)(const char *algorithm);
	void (*update)(void *hash, const void *bytes, size_t length);
	/** Returns the digest's length, or 0 if the hash failed, which aborts the process. */
	size_t (*finish)(uint8_t out[PVG_HASH_MAX], void *hash);
	void (*close)(void *hash);

	/** The kernels that this CPU can run; ends with NULL. The first, if there is any, is the
	 *  fastest that has one lane. The engine times them, and uses whichever is best for the
	 *  number of lanes that it can fill. */
	const struct pvg_kernel *const *(*kernels)(void);
};

#endif
