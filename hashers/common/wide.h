/* SHA-256 with one message in each 32-bit lane of a vector, for any width of vector. Names follow
 * FIPS 180-4. The including file defines:
 *
 *   TARGET, LANES, `vector`          its instruction set, and a vector of LANES uint32_t
 *   XOR3, CHOOSE, MAJORITY           of three vectors
 *   load_blocks(w, bytes, at)        w[t] gets word t of the block at bytes[lane] + at */
#pragma once

#include "kernel.h"

#define ROTATE(x, n) ((x) >> (n) | (x) << (32 - (n)))

/* Keeps the compiler from reordering the additions around it. They are written so that the value
 * that is ready last is added last, and any other order lengthens every round. */
#ifndef SETTLE
#define SETTLE(x, registers) __asm__("" : "+" registers(x))
#endif

/* Too many streams for the CPU's own prefetcher, which also stops at the end of each page. */
#ifndef PREFETCH_AHEAD
#define PREFETCH_AHEAD (4 * PVG_SHA256_BLOCK)
#endif

/* Word @t of the schedule. @w holds the 16 before it, each at its number modulo 16. */
TARGET ALWAYS_INLINE vector schedule(vector w[16], int t)
{
	if (t >= 16) {
		vector x = w[(t - 15) % 16], y = w[(t - 2) % 16];

		w[t % 16] += XOR3(ROTATE(x, 7), ROTATE(x, 18), x >> 3) + w[(t - 7) % 16] +
			     XOR3(ROTATE(y, 17), ROTATE(y, 19), y >> 10);
	}
	return w[t % 16];
}

/* Round @t, on vectors or on plain words. The variables stay where they are in @v, and their names
 * move instead. @addend is the schedule's word plus the round's constant. */
#define NAMED(v, name, t) (v)[(64 + (name) - 'a' - (t)) % 8]
#define ROUND(v, addend, t, registers)                                                     \
	do {                                                                               \
		__auto_type a = NAMED(v, 'a', t);                                          \
		__auto_type e = NAMED(v, 'e', t);                                          \
		__auto_type sum = NAMED(v, 'h', t) + (addend);                             \
                                                                                           \
		SETTLE(sum, registers);                                                    \
		sum += CHOOSE(e, NAMED(v, 'f', t), NAMED(v, 'g', t));                      \
		SETTLE(sum, registers);                                                    \
		sum += XOR3(ROTATE(e, 6), ROTATE(e, 11), ROTATE(e, 25));                   \
		NAMED(v, 'd', t) += sum;                                                   \
		sum += MAJORITY(a, NAMED(v, 'b', t), NAMED(v, 'c', t));                    \
		SETTLE(sum, registers);                                                    \
		NAMED(v, 'h', t) = sum + XOR3(ROTATE(a, 2), ROTATE(a, 13), ROTATE(a, 22)); \
	} while (0)

TARGET static void compress_wide(struct pvg_sha256_state *const *states,
				 const uint8_t *const *bytes, size_t blocks)
{
	vector state[8], v[8], w[16];

	for (int lane = 0; lane < LANES; lane++)
		UNROLLED for (int i = 0; i < 8; i++) state[i][lane] = states[lane]->words[i];
	for (size_t at = 0; at < blocks * PVG_SHA256_BLOCK; at += PVG_SHA256_BLOCK) {
		load_blocks(w, bytes, at);
		UNROLLED for (int i = 0; i < 8; i++) v[i] = state[i];
		UNROLLED for (int t = 0; t < 64; t++)
		{
			if (t % (64 / LANES) == 0)
				__builtin_prefetch(bytes[t / (64 / LANES)] + at + PREFETCH_AHEAD);
			ROUND(v, schedule(w, t) + round_constants[t], t, "v");
		}
		UNROLLED for (int i = 0; i < 8; i++) state[i] += v[i];
	}
	for (int lane = 0; lane < LANES; lane++)
		UNROLLED for (int i = 0; i < 8; i++) states[lane]->words[i] = state[i][lane];
}
