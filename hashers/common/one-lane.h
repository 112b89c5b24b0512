/* SHA-256 of one message on a CPU without instructions for it. Needs the same as wide.h. */
#pragma once

#include "wide.h"

/* One block's rounds in the general registers, from column @lane of a finished schedule. */
TARGET ALWAYS_INLINE void scalar_rounds(struct pvg_sha256_state *state, const vector addends[64],
					size_t lane)
{
	struct pvg_sha256_state v = *state;

	UNROLLED for (int t = 0; t < 64; t++) ROUND(v.words, addends[t][lane], t, "r");
	UNROLLED for (int i = 0; i < 8; i++) state->words[i] += v.words[i];
}

/* The schedule does not depend on the state, so the lanes work it out for several blocks. */
TARGET static void compress_one(struct pvg_sha256_state *const *states, const uint8_t *const *bytes,
				size_t blocks)
{
	for (size_t first = 0; first < blocks; first += LANES) {
		size_t count = blocks - first < LANES ? blocks - first : LANES;
		const uint8_t *rows[LANES];
		vector w[16], addends[64];

		for (size_t i = 0; i < LANES; i++) {
			rows[i] = bytes[0] + (first + (i < count ? i : 0)) * PVG_SHA256_BLOCK;
			__builtin_prefetch(rows[i] + 2 * LANES * PVG_SHA256_BLOCK);
		}
		load_blocks(w, rows, 0);
		UNROLLED for (int t = 0; t < 64; t++) addends[t] =
			schedule(w, t) + round_constants[t];
		for (size_t i = 0; i < count; i++)
			scalar_rounds(states[0], addends, i);
	}
}
