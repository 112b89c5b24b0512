/* Between decimal text and binary floats, exactly and in any locale. */
#pragma once

#include "lexer.h"

__extension__ typedef unsigned __int128 uint128;

/** digits x 10^exponent. */
struct decimal {
	uint64_t digits;
	int32_t exponent;
	bool negative;
	bool inexact; /* digits past the 19th were dropped */
};

#define MIN_POWER (-343)
#define MAX_POWER 343

extern const uint64_t pvg_tens[20];
/* In powers.c. The pointer is NULL until the table is filled. */
extern const uint128 *pvg_filled_powers;
const uint128 *pvg_fill_powers(void);

/** The first 128 bits of 10^k, rounded down, at index k from MIN_POWER to MAX_POWER. */
HOT const uint128 *powers_of_ten(void)
{
	const uint128 *powers = __atomic_load_n(&pvg_filled_powers, __ATOMIC_ACQUIRE);

	return G_LIKELY(powers) ? powers : pvg_fill_powers();
}

/** floor(log2(10^k)), for k in the range of the table. */
HOT int32_t log2_of_ten_to(int32_t k)
{
	return (k * 1741647) >> 19;
}

/** The first 128 bits of the 192-bit product. */
HOT uint128 multiply_top(uint128 power, uint64_t factor)
{
	return (power >> 64) * factor + ((uint128)(uint64_t)power * factor >> 64);
}

struct decimal pvg_decimal_read(const char *text, size_t length);
/** The double nearest to @text, which reads as @decimal. */
double pvg_decimal_value(const struct decimal *decimal, const char *text, size_t length);

/** The value of eight digits, as load8() gives them. */
HOT uint64_t eight_digits(uint64_t word)
{
	word = (word & 0x0f0f0f0f0f0f0f0f) * (10 << 8 | 1) >> 8;
	word = (word & 0x00ff00ff00ff00ff) * (100 << 16 | 1) >> 16;
	return (word & 0x0000ffff0000ffff) * (UINT64_C(10000) << 32 | 1) >> 32;
}

/** The value of sixteen digits, each a byte from 0 to 9. */
HOT uint64_t sixteen_digits(bytes16 digits)
{
#ifdef __SSE2__
	__m128i lanes =
		_mm_srli_epi16(_mm_mullo_epi16((__m128i)digits, _mm_set1_epi16(10 << 8 | 1)), 8);

	lanes = _mm_madd_epi16(lanes, _mm_set1_epi32(1 << 16 | 100));
	lanes = _mm_madd_epi16(_mm_packs_epi32(lanes, lanes), _mm_set1_epi32(1 << 16 | 10000));
	const uint64_t halves = load8((const char *)&lanes);
	return (uint32_t)halves * UINT64_C(100000000) + (halves >> 32);
#else
	const char *at = (const char *)&digits;
	return eight_digits(load8(at)) * 100000000 + eight_digits(load8(at + 8));
#endif
}

/** True only if @digits x 10^@exponent is the shortest form of its nearest double. It may say false
 *  of one that is. The last of the @digits is not 0, and the value is far from 0 and overflow.
 *
 *  Distances are counted in 2^-32 of the gap between doubles. The decimal must be nearer to its
 *  double than its neighbours are, and the two decimals around it that have a digit less must
 *  belong to other doubles. */
HOT bool surely_shortest(const uint128 *powers, uint64_t digits, int32_t exponent)
{
	const int64_t half = INT64_C(1) << 31, margin = 16, last = digits % 10;
	const int zeros = __builtin_clzll(digits | UINT64_C(1) << 49);
	const uint128 product = multiply_top(powers[exponent], digits << zeros);
	const int high = product >> 127;
	const int64_t offset = (int32_t)((uint64_t)(product >> 32) >> (10 + high));
	const int64_t step = (uint64_t)(powers[exponent] >> 64) >> (42 + high - zeros);
	/* At a power of two the gap below is half the gap above. */
	const bool at_edge = ((uint64_t)(product >> 64) << (2 - high)) + 4096 < 8192;

	/* Fifteen digits always survive a double. A branch on that would often be mispredicted. */
	return (digits < 1000000000000000) | ((digits < 100000000000000000) & !at_edge &
					      (2 * ABS(offset) + margin < MIN(step, 2 * half)) &
					      (offset - last * step < -half - margin) &
					      (offset + (10 - last) * step > half + margin));
}

/** Reads, with few branches, the commonest floats: @whole digits at @first, a point and @fraction
 *  digits. It looks 24 bytes back from their end, which @start must allow. False if it cannot. */
HOT bool read_positional(uint64_t *out, const char *start, const char *first, size_t whole,
			 size_t fraction)
{
	static const char window[48] = { [24 ... 47] = 15 };
	const char *const tail = first + whole + 1 + fraction, *mask = window;

	if (whole > 8 || fraction > 24 || tail - start < 24)
		return false;

	mask += fraction;
	const uint64_t top = eight_digits(load8(tail - 24) & load8(mask));
	uint64_t integer = *first & 15;

	for (size_t i = 1; i < whole; i++)
		integer = integer * 10 + (first[i] & 15);
	*out = integer * pvg_tens[MIN(fraction, 19)] + top * 10000000000000000 +
	       sixteen_digits(load16(tail - 16) & load16(mask + 8));
	return (top < 1000) & (!integer | (whole + fraction <= 19));
}

/** True only if Kiln spells such a float in the same way. It may say false of one that it does. */
HOT bool is_kiln_positional(const uint128 *powers, const char *start, const char *first,
			    size_t whole, size_t fraction)
{
	uint64_t digits;

	if (G_UNLIKELY(first[whole + fraction] == '0'))
		return fraction == 1 && whole <= 15;
	return read_positional(&digits, start, first, whole, fraction) &&
	       digits >= pvg_tens[fraction > 5 ? fraction - 5 : 0] && /* at least 0.00001 */
	       surely_shortest(powers, digits, -(int32_t)fraction);
}

/** Writes a number of the text at @start as @dialect spells it. Returns the length, or 0 if the
 *  dialect refuses the number. */
size_t pvg_number_respell(char out[PVG_NUMBER_SIZE], const char *start, const struct lexeme *number,
			  enum pvg_dialect dialect);
/** Whether @dialect would write the number as it is. */
bool pvg_number_is_canonical(const char *start, const struct lexeme *number,
			     enum pvg_dialect dialect);
/** Like pvg_skip_integers(), for floats that are spelt as Kiln spells them. */
const char *pvg_skip_kiln_floats(const char *start, const char *at, const char *end);

/** Like pvg_format_double(), for digits that are already the shortest. */
size_t pvg_format_decimal(char out[PVG_NUMBER_SIZE], const struct decimal *decimal);
/** As `%.17g`, but every zero is `0`. */
size_t pvg_format_17g(char out[PVG_NUMBER_SIZE], double value);

/** Whether the number is an integer that every dialect writes as it is. It may miss long ones. */
HOT bool is_plain_integer(const struct lexeme *number)
{
	return !(number->flags & (FRACTION | EXPONENT)) && number->whole <= 18 &&
	       (number->whole == number->length || number->text[1] != '0');
}
