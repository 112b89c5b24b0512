/* The SHA-256 kernels. Each is compiled for its own instruction set by a `target` attribute, so
 * the plugin loads on any x86-64 CPU. */
#pragma once

#include <provgate/hasher.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 64")

#define KERNEL(title, count, function)                                                \
	{                                                                             \
		.size = sizeof(struct pvg_kernel), .lanes = (count), .name = (title), \
		.compress = (function)                                                \
	}

extern const uint32_t round_constants[64];
extern const struct pvg_kernel sha_ni_x1, sha_ni_x2, sha_ni_x4, avx2_x1, avx2_x8, avx512_x16;
