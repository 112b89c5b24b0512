/* What the SHA-256 kernels of every CPU share. */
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
