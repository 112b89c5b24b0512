/* SHA-256 by the SHA-2 extension of 64-bit Arm. Each round instruction waits for the one before it,
 * so interleaving independent messages fills the time between them. */
#include "../common/kernel.h"

#include <arm_neon.h>
#include <provgate/plugin.h>
#include <sys/auxv.h>

/* Only the kernels use the extension, so the plugin loads on a CPU without it. */
#define TARGET __attribute__((target("+crypto")))
#define MAX_INTERLEAVED 4

struct halves {
	uint32x4_t abcd, efgh;
};

/* Rounds 4 * @step and the three after it. @w holds the last 16 words of the schedule. */
TARGET ALWAYS_INLINE void four_rounds(struct halves *state, uint32x4_t w[4], const uint8_t *block,
				      int step)
{
	if (step < 4)
		w[step] = vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(block + 16 * step)));
	else
		w[step % 4] = vsha256su1q_u32(vsha256su0q_u32(w[step % 4], w[(step + 1) % 4]),
					      w[(step + 2) % 4], w[(step + 3) % 4]);
	const uint32x4_t addends = vaddq_u32(w[step % 4], vld1q_u32(round_constants + 4 * step));
	const uint32x4_t abcd = state->abcd;

	state->abcd = vsha256hq_u32(abcd, state->efgh, addends);
	state->efgh = vsha256h2q_u32(state->efgh, abcd, addends);
}

TARGET ALWAYS_INLINE void compress(struct pvg_sha256_state *const *states,
				   const uint8_t *const *bytes, size_t blocks, int lanes)
{
	struct halves now[MAX_INTERLEAVED], before[MAX_INTERLEAVED];
	uint32x4_t w[MAX_INTERLEAVED][4];

	UNROLLED for (int i = 0; i < lanes; i++)
	{
		now[i].abcd = vld1q_u32(states[i]->words);
		now[i].efgh = vld1q_u32(states[i]->words + 4);
	}
	for (size_t at = 0; at < blocks * PVG_SHA256_BLOCK; at += PVG_SHA256_BLOCK) {
		UNROLLED for (int i = 0; i < lanes; i++)
		{
			before[i] = now[i];
			__builtin_prefetch(bytes[i] + at + 1024);
		}
		UNROLLED for (int step = 0; step < 16; step++)
			UNROLLED for (int i = 0; i < lanes; i++)
				four_rounds(&now[i], w[i], bytes[i] + at, step);
		UNROLLED for (int i = 0; i < lanes; i++)
		{
			now[i].abcd = vaddq_u32(now[i].abcd, before[i].abcd);
			now[i].efgh = vaddq_u32(now[i].efgh, before[i].efgh);
		}
	}
	UNROLLED for (int i = 0; i < lanes; i++)
	{
		vst1q_u32(states[i]->words, now[i].abcd);
		vst1q_u32(states[i]->words + 4, now[i].efgh);
	}
}

#define INTERLEAVED(lanes)                                                               \
	TARGET static void compress_x##lanes(struct pvg_sha256_state *const *states,     \
					     const uint8_t *const *bytes, size_t blocks) \
	{                                                                                \
		compress(states, bytes, blocks, lanes);                                  \
	}                                                                                \
	static const struct pvg_kernel sha2_x##lanes =                                   \
		KERNEL("arm-sha2-x" #lanes, lanes, compress_x##lanes)

INTERLEAVED(1);
INTERLEAVED(2);
INTERLEAVED(4);

static const struct pvg_kernel *const *list_kernels(void)
{
	static const struct pvg_kernel *const kernels[] = { &sha2_x1, &sha2_x2, &sha2_x4, NULL };
	static const struct pvg_kernel *const none[] = { NULL };

	return getauxval(AT_HWCAP) & HWCAP_SHA2 ? kernels : none;
}

static const struct pvg_hasher hasher = { .size = sizeof hasher, .kernels = list_kernels };

PVG_PLUGIN(.description = "SHA-256 on several lanes, by Arm's SHA-2 extension", .hasher = &hasher);
