/* SHA-256 kernels in plain C, so that hints use every core on any CPU. The compiler turns the
 * vectors into whatever the CPU has: SSE2, NEON, AltiVec, or ordinary registers. */
#include "../common/kernel.h"

#include <endian.h>
#include <provgate/plugin.h>
#include <string.h>

#define TARGET
#define LANES 4
typedef uint32_t vector __attribute__((vector_size(16)));

#define XOR3(x, y, z) ((x) ^ (y) ^ (z))
#define CHOOSE(x, y, z) ((((y) ^ (z)) & (x)) ^ (z))
#define MAJORITY(x, y, z) ((((x) ^ (y)) & ((y) ^ (z))) ^ (y))
/* Each CPU has its own name for its vector registers. */
#define SETTLE(x, registers) (void)(x)

ALWAYS_INLINE uint32_t load_word(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof word);
	return be32toh(word);
}

ALWAYS_INLINE void load_blocks(vector w[16], const uint8_t *const *bytes, size_t at)
{
	for (size_t t = 0; t < 16; t++, at += sizeof(uint32_t))
		w[t] = (vector){ load_word(bytes[0] + at), load_word(bytes[1] + at),
				 load_word(bytes[2] + at), load_word(bytes[3] + at) };
}

#include "../common/one-lane.h"

static const struct pvg_kernel portable_x1 = KERNEL("portable-x1", 1, compress_one);
static const struct pvg_kernel portable_x4 = KERNEL("portable-x4", LANES, compress_wide);

static const struct pvg_kernel *const *list_kernels(void)
{
	static const struct pvg_kernel *const kernels[] = { &portable_x1, &portable_x4, NULL };

	return kernels;
}

static const struct pvg_hasher hasher = { .size = sizeof hasher, .kernels = list_kernels };

PVG_PLUGIN(.description = "SHA-256 on four lanes of any CPU", .hasher = &hasher);
