/* The x86 hasher: offers the kernels that this CPU and its operating system can run. */
#include "kernels.h"

#include <cpuid.h>
#include <provgate/plugin.h>
#include <pthread.h>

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
