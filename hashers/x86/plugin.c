/* The x86 hasher: offers the kernels that this CPU and its operating system can run. */
#include "kernels.h"

#include <cpuid.h>
#include <provgate/plugin.h>
#include <pthread.h>

_Alignas(64) const uint32_t round_constants[64] = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
	0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
	0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
	0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
	0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
	0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
	0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
	0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
	0xc67178f2,
};

static const struct pvg_kernel *usable[7];

/* clang's __builtin_cpu_supports() has no name for it. */
static bool has_sha_ni(void)
{
	unsigned eax, ebx, ecx, edx;

	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_SHA);
}

static void find_kernels(void)
{
	const struct pvg_kernel **next = usable;

	if (has_sha_ni() && __builtin_cpu_supports("sse4.1")) {
		*next++ = &sha_ni_x1;
		*next++ = &sha_ni_x2;
		*next++ = &sha_ni_x4;
	}
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
	    __builtin_cpu_supports("bmi2")) {
		*next++ = &avx2_x1;
		*next++ = &avx2_x8;
		if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw"))
			*next++ = &avx512_x16;
	}
}

static const struct pvg_kernel *const *list_kernels(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_kernels);
	return usable;
}

static const struct pvg_hasher hasher = { .size = sizeof hasher, .kernels = list_kernels };

PVG_PLUGIN(.description = "SHA-256 on many lanes, by SHA-NI, AVX2 and AVX-512", .hasher = &hasher);
