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

const char *pvg_skip_kiln_floats(const char *start, const char *at, const char *end)
{
	const uint128 *const powers = powers_of_ten();

	/* Only the search for the next comma lies between one round and the next, so the processor
	 * works on several numbers at once. */
	while (end - at > 33 && *at == ',') {
		const char *const text = at + 1;
		const bytes16 low = load16(text), high = load16(text + 16);
		const uint64_t commas = top_bits(low == ',') | top_bits(high == ',') << 16;
		const uint64_t digits = top_bits(digits16(low)) | top_bits(digits16(high)) << 16;
		const size_t length = __builtin_ctzll(commas | UINT64_C(1) << 32),
			     sign = *text == '-';
		const uint64_t others = ~(digits | sign);
		const size_t point = __builtin_ctzll(others), whole = point - sign;
		const size_t after = __builtin_ctzll(others & (others - 1));

		if (!commas || after != length || text[point] != '.' || !whole ||
		    after == point + 1 || ((text[sign] == '0') & (whole > 1)) ||
		    !is_kiln_positional(powers, start, text + sign, whole, after - point - 1))
			break;
		at = text + length;
	}
	return at;
}
