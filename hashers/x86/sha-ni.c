/* SHA-256 by the SHA extensions of x86. */
#include "kernels.h"

#include <immintrin.h>

#define TARGET __attribute__((target("sha,sse4.1")))
typedef __m128i quad;

/* The state in the order that the round instruction wants, highest word first. */
struct packed {
	__m128i abef, cdgh;
};

TARGET ALWAYS_INLINE __m128i load(const void *bytes)
{
	return _mm_loadu_si128(bytes);
}

TARGET ALWAYS_INLINE struct packed pack(const struct pvg_sha256_state *state)
{
	__m128i abcd = _mm_shuffle_epi32(load(state->words), _MM_SHUFFLE(0, 1, 2, 3));
	__m128i efgh = _mm_shuffle_epi32(load(state->words + 4), _MM_SHUFFLE(0, 1, 2, 3));

	return (struct packed){ _mm_unpackhi_epi64(efgh, abcd), _mm_unpacklo_epi64(efgh, abcd) };
}

TARGET ALWAYS_INLINE void unpack(struct pvg_sha256_state *state, struct packed packed)
{
	__m128i abcd = _mm_unpackhi_epi64(packed.cdgh, packed.abef);
	__m128i efgh = _mm_unpacklo_epi64(packed.cdgh, packed.abef);

	_mm_storeu_si128((void *)state->words, _mm_shuffle_epi32(abcd, _MM_SHUFFLE(0, 1, 2, 3)));
	_mm_storeu_si128((void *)(state->words + 4),
			 _mm_shuffle_epi32(efgh, _MM_SHUFFLE(0, 1, 2, 3)));
}

TARGET ALWAYS_INLINE struct packed add_packed(struct packed a, struct packed b)
{
	return (struct packed){ _mm_add_epi32(a.abef, b.abef), _mm_add_epi32(a.cdgh, b.cdgh) };
}

TARGET ALWAYS_INLINE void four_rounds(struct packed *state, __m128i w[4], const uint8_t *block,
				      int step)
{
	const __m128i big_endian = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
	__m128i words;

	if (step < 4) {
		words = _mm_shuffle_epi8(load(block + 16 * step), big_endian);
	} else {
		__m128i newest = w[(step + 3) % 4];

		words = _mm_sha256msg1_epu32(w[step % 4], w[(step + 1) % 4]);
		words = _mm_add_epi32(words, _mm_alignr_epi8(newest, w[(step + 2) % 4], 4));
		words = _mm_sha256msg2_epu32(words, newest);
	}
	w[step % 4] = words;
	words = _mm_add_epi32(words, load(round_constants + 4 * step));
	state->cdgh = _mm_sha256rnds2_epu32(state->cdgh, state->abef, words);
	words = _mm_unpackhi_epi64(words, words);
	state->abef = _mm_sha256rnds2_epu32(state->abef, state->cdgh, words);
}

#include "../common/interleaved.h"

const struct pvg_kernel sha_ni_x1 = KERNEL("sha-ni-x1", 1, compress_x1);
const struct pvg_kernel sha_ni_x2 = KERNEL("sha-ni-x2", 2, compress_x2);
const struct pvg_kernel sha_ni_x4 = KERNEL("sha-ni-x4", 4, compress_x4);
