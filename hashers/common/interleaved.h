/* SHA-256 by a CPU's own instructions for it. Each round instruction waits for the one before it,
 * so interleaving independent messages fills the time between them. The including file defines:
 *
 *   TARGET                              its instruction set
 *   `quad`, `struct packed`             four words, and a state as those instructions want it
 *   pack, unpack, add_packed            of states
 *   four_rounds(state, w, block, step)  rounds 4 * step and the three after it; @w holds the last
 *                                       16 words of the schedule */
#pragma once

#include "kernel.h"

#define MAX_INTERLEAVED 4

TARGET ALWAYS_INLINE void compress(struct pvg_sha256_state *const *states,
				   const uint8_t *const *bytes, size_t blocks, int lanes)
{
	struct packed now[MAX_INTERLEAVED], before[MAX_INTERLEAVED];
	quad w[MAX_INTERLEAVED][4];

	UNROLLED for (int i = 0; i < lanes; i++) now[i] = pack(states[i]);
	for (size_t at = 0; at < blocks * PVG_SHA256_BLOCK; at += PVG_SHA256_BLOCK) {
		UNROLLED for (int i = 0; i < lanes; i++)
		{
			before[i] = now[i];
			__builtin_prefetch(bytes[i] + at + 1024);
		}
		UNROLLED for (int step = 0; step < 16; step++)
			UNROLLED for (int i = 0; i < lanes; i++)
				four_rounds(&now[i], w[i], bytes[i] + at, step);
		UNROLLED for (int i = 0; i < lanes; i++) now[i] = add_packed(now[i], before[i]);
	}
	UNROLLED for (int i = 0; i < lanes; i++) unpack(states[i], now[i]);
}

/* Defines compress_x1, compress_x2 and compress_x4. */
#define INTERLEAVED(lanes)                                                               \
	TARGET static void compress_x##lanes(struct pvg_sha256_state *const *states,     \
					     const uint8_t *const *bytes, size_t blocks) \
	{                                                                                \
		compress(states, bytes, blocks, lanes);                                  \
	}

INTERLEAVED(1)
INTERLEAVED(2)
INTERLEAVED(4)
