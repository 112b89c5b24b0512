/* SHA-256 of 16 messages at once, by AVX-512. */
#include "kernels.h"

#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw")))
#define LANES 16
typedef uint32_t vector __attribute__((vector_size(64)));

/* Any function of three bits is one instruction; @table is its truth table. */
#define LOGIC(x, y, z, table) \
	((vector)_mm512_ternarylogic_epi32((__m512i)(x), (__m512i)(y), (__m512i)(z), table))
#define XOR3(x, y, z) LOGIC(x, y, z, 0x96)
#define CHOOSE(x, y, z) LOGIC(x, y, z, 0xca)
#define MAJORITY(x, y, z) LOGIC(x, y, z, 0xe8)

/* Transposes 16 rows of 16 words: first within each 128 bits, then those quarters themselves. */
TARGET ALWAYS_INLINE void load_blocks(vector w[16], const uint8_t *const *bytes, size_t at)
{
	const __m512i big_endian =
		_mm512_broadcast_i32x4(_mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203));
	__m512i x[16], y[16];

	UNROLLED for (int i = 0; i < 16; i++) x[i] =
		_mm512_shuffle_epi8(_mm512_loadu_si512(bytes[i] + at), big_endian);
	UNROLLED for (int i = 0; i < 16; i += 2)
	{
		y[i] = _mm512_unpacklo_epi32(x[i], x[i + 1]);
		y[i + 1] = _mm512_unpackhi_epi32(x[i], x[i + 1]);
	}
	UNROLLED for (int i = 0; i < 16; i += 4)
	{
		x[i] = _mm512_unpacklo_epi64(y[i], y[i + 2]);
		x[i + 1] = _mm512_unpackhi_epi64(y[i], y[i + 2]);
		x[i + 2] = _mm512_unpacklo_epi64(y[i + 1], y[i + 3]);
		x[i + 3] = _mm512_unpackhi_epi64(y[i + 1], y[i + 3]);
	}
	UNROLLED for (int i = 0; i < 4; i++)
	{
		enum { EVEN = _MM_SHUFFLE(2, 0, 2, 0), ODD = _MM_SHUFFLE(3, 1, 3, 1) };
		__m512i low_even = _mm512_shuffle_i32x4(x[i], x[i + 4], EVEN);
		__m512i low_odd = _mm512_shuffle_i32x4(x[i], x[i + 4], ODD);
		__m512i high_even = _mm512_shuffle_i32x4(x[i + 8], x[i + 12], EVEN);
		__m512i high_odd = _mm512_shuffle_i32x4(x[i + 8], x[i + 12], ODD);

		w[i] = (vector)_mm512_shuffle_i32x4(low_even, high_even, EVEN);
		w[i + 4] = (vector)_mm512_shuffle_i32x4(low_odd, high_odd, EVEN);
		w[i + 8] = (vector)_mm512_shuffle_i32x4(low_even, high_even, ODD);
		w[i + 12] = (vector)_mm512_shuffle_i32x4(low_odd, high_odd, ODD);
	}
}

#include "../common/wide.h"

const struct pvg_kernel avx512_x16 = KERNEL("avx512-x16", LANES, compress_wide);
