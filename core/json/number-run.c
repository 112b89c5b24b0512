/* Long arrays of numbers, such as token ids and log-probabilities, checked many at a time. These
 * are short cuts: whatever they do not pass is left to the lexer. */
#include "number.h"

const char *pvg_skip_integers(const char *at, const char *end)
{
	while (end - at >= 64 && *at == ',') {
		uint64_t digits = 0, commas = 0, zeros = 0;

#pragma GCC unroll 4
		for (int i = 0; i < 64; i += 16) {
			const bytes16 bytes = load16(at + i);
			digits |= top_bits(digits16(bytes)) << i;
			commas |= top_bits(bytes == ',') << i;
			zeros |= top_bits(bytes == '0') << i;
		}
		uint64_t long_runs = digits;
		for (int width = 1; width < 16; width *= 2)
			long_runs &= long_runs << width;

		const uint64_t firsts = commas << 1;
		const uint64_t faults = ~(digits | commas) | (firsts & commas) |
					((firsts & zeros) << 1 & digits) | long_runs;
		const uint64_t passed = commas & ~faults & (faults ^ (faults - 1));

		at += 63 - __builtin_clzll(passed | 1);
		if (faults)
			break;
	}
	return at;
}
