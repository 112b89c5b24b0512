/* Powers of ten to 128 bits, worked out on first use by long multiplication and division. */
#include "number.h"
#include <pthread.h>

#define LIMBS 16 /* 5^343 has 797 bits, which leaves 2^1023 / 5^343 more than 128 */

const uint64_t pvg_tens[20] = {
	1,
	10,
	100,
	1000,
	10000,
	100000,
	1000000,
	10000000,
	100000000,
	1000000000,
	10000000000,
	100000000000,
	1000000000000,
	10000000000000,
	100000000000000,
	1000000000000000,
	10000000000000000,
	100000000000000000,
	1000000000000000000,
	10000000000000000000U,
};

static uint128 powers[MAX_POWER - MIN_POWER + 1];
const uint128 *pvg_filled_powers;

/* The number has at least three limbs, the lowest first. */
static uint128 first_bits(const uint64_t limbs[LIMBS])
{
	int top = LIMBS - 1;

	while (!limbs[top])
		top--;
	const int shift = __builtin_clzll(limbs[top]);
	return ((uint128)limbs[top] << 64 | limbs[top - 1]) << shift |
	       (uint128)limbs[top - 2] << shift >> 64;
}

/* 10^k and 5^k differ by a power of two, so they start with the same bits. */
static void fill_powers(void)
{
	uint64_t up[LIMBS] = { [2] = 1 }, down[LIMBS] = { [LIMBS - 1] = UINT64_C(1) << 63 };

	for (int k = 0; k <= MAX_POWER; k++) {
		uint128 carry = 0, remainder = 0;

		powers[k - MIN_POWER] = first_bits(up);
		powers[-k - MIN_POWER] = first_bits(down);
		for (int low = 0, high = LIMBS - 1; low < LIMBS; low++, high--) {
			carry += (uint128)up[low] * 5;
			up[low] = carry;
			carry >>= 64;
			remainder = remainder << 64 | down[high];
			down[high] = remainder / 5;
			remainder %= 5;
		}
	}
}

const uint128 *pvg_fill_powers(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, fill_powers);
	__atomic_store_n(&pvg_filled_powers, powers - MIN_POWER, __ATOMIC_RELEASE);
	return powers - MIN_POWER;
}
