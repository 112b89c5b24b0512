/* The x86 hasher: offers the kernels that this CPU and its operating system can run. */
#include "kernels.h"

#include <provgate/plugin.h>
#include <pthread.h>
#include <sys/platform/x86.h>

static const struct pvg_kernel *usable[7];

/* The C library has asked the CPU already, and asking again is slow in a virtual machine. */
static void find_kernels(void)
{
	const struct pvg_kernel **next = usable;

	if (CPU_FEATURE_ACTIVE(SHA) && CPU_FEATURE_ACTIVE(SSE4_1)) {
		*next++ = &sha_ni_x1;
		*next++ = &sha_ni_x2;
		*next++ = &sha_ni_x4;
	}
	if (CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(BMI1) && CPU_FEATURE_ACTIVE(BMI2)) {
		*next++ = &avx2_x1;
		*next++ = &avx2_x8;
		if (CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512BW))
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
