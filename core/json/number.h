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

/** The first 128 bits of 10^k, rounded down, at index k from MIN_POWER to MAX_POWER. */
const uint128 *pvg_powers_of_ten(void);
extern const uint64_t pvg_tens[20];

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

/** True only if @digits x 10^@exponent is the shortest form of its nearest double. It may say false
 *  of one that is. The last of the @digits is not 0, and the value is far from 0 and overflow.
 *
 *  Distances are counted in 2^-32 of the gap between doubles. The decimal must be nearer to its
 *  double than its neighbours are, and the two decimals around it that have a digit less must
 *  belong to other doubles. */
HOT bool surely_shortest(const uint128 *powers, uint64_t digits, int32_t exponent)
{
	if (digits < 1000000000000000) /* 15 digits always survive a double */
		return true;
	if (digits >= 100000000000000000)
		return false;

	const int64_t half = INT64_C(1) << 31, margin = 16, last = digits % 10;
	const int zeros = __builtin_clzll(digits);
	const uint128 product = multiply_top(powers[exponent], digits << zeros);
	const int high = product >> 127;
	const int64_t offset = (int32_t)((uint64_t)(product >> 32) >> (10 + high));
	const int64_t step = (uint64_t)(powers[exponent] >> 64) >> (42 + high - zeros);
	/* At a power of two the gap below is half the gap above. */
	const bool at_edge = ((uint64_t)(product >> 64) << (2 - high)) + 4096 < 8192;

	return !at_edge & (2 * ABS(offset) + margin < MIN(step, 2 * half)) &
	       (offset - last * step < -half - margin) &
	       (offset + (10 - last) * step > half + margin);
}

/** Writes a number as @dialect spells it, and returns the length: 0 if the dialect refuses it. */
size_t pvg_number_respell(char out[PVG_NUMBER_SIZE], const struct lexeme *number,
			  enum pvg_dialect dialect);
/** Whether @dialect would write the number as it is. */
bool pvg_number_is_canonical(const struct lexeme *number, enum pvg_dialect dialect);

/** Whether the number is an integer that every dialect writes as it is. It may miss long ones. */
HOT bool is_plain_integer(const struct lexeme *number)
{
	return !(number->flags & (FRACTION | EXPONENT)) && number->whole <= 18 &&
	       (number->whole == number->length || number->text[1] != '0');
}
