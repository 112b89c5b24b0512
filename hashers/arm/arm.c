/* SHA-256 by the SHA-2 extension of 64-bit Arm. */
#include "../common/kernel.h"

#include <arm_neon.h>
#include <provgate/plugin.h>
#include <sys/auxv.h>

/* Only the kernels use the extension, so the plugin loads on a CPU without it. */
#define TARGET __attribute__((target("+crypto")))
typedef uint32x4_t quad;

struct packed {
	quad abcd, efgh;
};

TARGET ALWAYS_INLINE struct packed pack(const struct pvg_sha256_state *state)
{
	return (struct packed){ vld1q_u32(state->words), vld1q_u32(state->words + 4) };
}

TARGET ALWAYS_INLINE void unpack(struct pvg_sha256_state *state, struct packed packed)
{
	vst1q_u32(state->words, packed.abcd);
	vst1q_u32(state->words + 4, packed.efgh);
}

TARGET ALWAYS_INLINE struct packed add_packed(struct packed a, struct packed b)
{
	return (struct packed){ vaddq_u32(a.abcd, b.abcd), vaddq_u32(a.efgh, b.efgh) };
}

TARGET ALWAYS_INLINE void four_rounds(struct packed *state, quad w[4], const uint8_t *block,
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

#include "../common/interleaved.h"

static const struct pvg_kernel sha2_x1 = KERNEL("arm-sha2-x1", 1, compress_x1);
static const struct pvg_kernel sha2_x2 = KERNEL("arm-sha2-x2", 2, compress_x2);
static const struct pvg_kernel sha2_x4 = KERNEL("arm-sha2-x4", 4, compress_x4);

static const struct pvg_kernel *const *list_kernels(void)
{
	static const struct pvg_kernel *const kernels[] = { &sha2_x1, &sha2_x2, &sha2_x4, NULL };
	static const struct pvg_kernel *const none[] = { NULL };

	return getauxval(AT_HWCAP) & HWCAP_SHA2 ? kernels : none;
}

static const struct pvg_hasher hasher = { .size = sizeof hasher, .kernels = list_kernels };

PVG_PLUGIN(.description = "SHA-256 on several lanes, by Arm's SHA-2 extension", .hasher = &hasher);
