/* SHA-256 by AVX2: of 8 messages at once, and of one message on CPUs without SHA-NI. */
#include "kernels.h"

#include <immintrin.h>

#define TARGET __attribute__((target("avx2,bmi,bmi2")))
#define LANES 8
typedef uint32_t vector __attribute__((vector_size(32)));

#define XOR3(x, y, z) ((x) ^ (y) ^ (z))
#define CHOOSE(x, y, z) ((((y) ^ (z)) & (x)) ^ (z))
/* In this form one round's x ^ y is the next round's y ^ z. */
#define MAJORITY(x, y, z) ((((x) ^ (y)) & ((y) ^ (z))) ^ (y))

/* Transposes four words of each lane at a time. Lanes 4 to 7 go in the upper 128 bits. */
TARGET ALWAYS_INLINE void load_blocks(vector w[16], const uint8_t *const *bytes, size_t at)
{
	const __m256i big_endian =
		_mm256_broadcastsi128_si256(_mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203));

	UNROLLED for (int t = 0; t < 16; t += 4)
	{
		__m256i x[4];

		UNROLLED for (int i = 0; i < 4; i++)
		{
			x[i] = _mm256_loadu2_m128i((const void *)(bytes[i + 4] + at + 4 * t),
						   (const void *)(bytes[i] + at + 4 * t));
			x[i] = _mm256_shuffle_epi8(x[i], big_endian);
		}
		__m256i low01 = _mm256_unpacklo_epi32(x[0], x[1]);
		__m256i high01 = _mm256_unpackhi_epi32(x[0], x[1]);
		__m256i low23 = _mm256_unpacklo_epi32(x[2], x[3]);
		__m256i high23 = _mm256_unpackhi_epi32(x[2], x[3]);

		w[t] = (vector)_mm256_unpacklo_epi64(low01, low23);
		w[t + 1] = (vector)_mm256_unpackhi_epi64(low01, low23);
		w[t + 2] = (vector)_mm256_unpacklo_epi64(high01, high23);
		w[t + 3] = (vector)_mm256_unpackhi_epi64(high01, high23);
	}
}

#include "../common/one-lane.h"

const struct pvg_kernel avx2_x1 = KERNEL("avx2-x1", 1, compress_one);
const struct pvg_kernel avx2_x8 = KERNEL("avx2-x8", LANES, compress_wide);
