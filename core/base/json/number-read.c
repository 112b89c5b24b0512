/* Reading numbers. A float is its digits times a 128-bit power of ten (the method of Eisel and
 * Lemire); the rare product that is too close to call goes to the C library. */
#include "number.h"
#include <math.h>

/* Adds the digits at *@at to @decimal, up to 19 in all. Returns how many were taken. */
HOT int64_t take_digits(struct decimal *decimal, const char **at, const char *end)
{
	const char *const first = *at, *const stop = skip_digits(first, end), *next = first;

	for (; stop - next >= 8 && decimal->digits < pvg_tens[11]; next += 8)
		decimal->digits = decimal->digits * pvg_tens[8] + eight_digits(load8(next));
	for (; next < stop && decimal->digits < pvg_tens[18]; next++)
		decimal->digits = decimal->digits * 10 + (*next & 15);
	decimal->inexact |= next < stop;
	*at = stop;
	return next - first;
}

struct decimal pvg_decimal_read(const char *text, size_t length)
{
	struct decimal decimal = { .negative = length && *text == '-' };
	const char *const end = text + length, *const first = text + decimal.negative, *at = first;
	int64_t exponent = -take_digits(&decimal, &at, end), written = 0;

	exponent += at - first;
	if (at < end && *at == '.') {
		at++;
		exponent -= take_digits(&decimal, &at, end);
	}
	if (end - at >= 2) {
		const bool negative = at[1] == '-';
		for (at += 1 + !is_digit(at[1]); at < end && written < INT64_MAX / 100; at++)
			written = written * 10 + (*at & 15);
		exponent += negative ? -written : written;
	}
	decimal.exponent = CLAMP(exponent, -9999, 9999);
	return decimal;
}

/* The bits of the normal double nearest to @digits x 10^@exponent; 0 if in doubt. */
static uint64_t nearest_bits(uint64_t digits, int32_t exponent)
{
	if (exponent < MIN_POWER || exponent > MAX_POWER)
		return 0;

	const int zeros = __builtin_clzll(digits);
	uint128 product = multiply_top(powers_of_ten()[exponent], digits << zeros);
	const int low = !(product >> 127);

	product <<= low;
	/* 53 bits, then the part of a unit in the last place, which is short by less than 2^-63. */
	const uint64_t mantissa = product >> 75, part = product >> 11, half = UINT64_C(1) << 63;
	const int64_t biased = 1023 + 64 + log2_of_ten_to(exponent) - zeros - low;

	if (biased < 1 || biased > 2045 || half - part <= 2)
		return 0;
	return ((uint64_t)(biased - 1) << 52) + mantissa + (part > half);
}

double pvg_decimal_value(const struct decimal *decimal, const char *text, size_t length)
{
	uint64_t bits = decimal->digits ? nearest_bits(decimal->digits, decimal->exponent) : 0;
	double value;

	if (decimal->digits &&
	    (!bits ||
	     (decimal->inexact && bits != nearest_bits(decimal->digits + 1, decimal->exponent)))) {
		g_autofree char *copy = g_strndup(text, length);
		return g_ascii_strtod(copy, NULL);
	}
	bits |= (uint64_t)decimal->negative << 63;
	memcpy(&value, &bits, sizeof value);
	return value;
}

bool pvg_number_overflows(const char *text, size_t length)
{
	const struct decimal decimal = pvg_decimal_read(text, length);

	return decimal.exponent > 308 - 19 && !isfinite(pvg_decimal_value(&decimal, text, length));
}

bool pvg_token_double(double *out, const struct pvg_token *token)
{
	if (token->kind != PVG_TOKEN_NUMBER)
		return false;
	const struct decimal decimal = pvg_decimal_read(token->text, token->length);
	const double value = pvg_decimal_value(&decimal, token->text, token->length);

	if (!isfinite(value))
		return false;
	*out = value;
	return true;
}

static bool read_magnitude(uint64_t *out, const struct pvg_token *token, size_t first)
{
	uint64_t value = 0;

	if (token->kind != PVG_TOKEN_NUMBER || !token->integral)
		return false;
	for (size_t i = first; i < token->length; i++)
		if (!is_digit(token->text[i]) || __builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, token->text[i] & 15, &value))
			return false;
	*out = value;
	return true;
}

bool pvg_token_u64(uint64_t *out, const struct pvg_token *token)
{
	return read_magnitude(out, token, 0);
}

bool pvg_token_i64(int64_t *out, const struct pvg_token *token)
{
	const bool negative = token->length && token->text[0] == '-';
	uint64_t magnitude;

	/* `-0` wraps round, and so is refused. */
	if (!read_magnitude(&magnitude, token, negative) || magnitude - negative > INT64_MAX)
		return false;
	*out = (int64_t)(negative ? -magnitude : magnitude);
	return true;
}
