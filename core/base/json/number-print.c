/* Printing floats: with the fewest digits, by Giulietti's Schubfach method, and as `%.17g`. */
#include "number.h"
#include <math.h>

/* mantissa x 2^exponent. */
struct binary {
	uint64_t mantissa;
	int32_t exponent;
	bool negative;
	bool lopsided; /* the float below is nearer than the float above */
};

/* How digits are laid out. With a leading digit worth 10^E, the form is positional for E from
 * @lowest to @highest. */
struct layout {
	int32_t lowest, highest;
	bool point;  /* a whole number ends in `.0` */
	bool padded; /* an exponent has at least two digits */
};

static const struct layout kiln_double = { -5, 15, .point = true },
			   kiln_float = { -6, 12, .point = true },
			   printf_17g = { -4, 16, .padded = true };

HOT struct binary unpack(uint64_t bits, int mantissa_bits, int exponent_bits)
{
	const uint64_t hidden = UINT64_C(1) << mantissa_bits, fraction = bits & (hidden - 1);
	const int32_t biased = bits >> mantissa_bits & ((1 << exponent_bits) - 1);

	return (struct binary){
		.mantissa = biased ? hidden | fraction : fraction,
		.exponent = MAX(biased, 1) - ((1 << (exponent_bits - 1)) - 1) - mantissa_bits,
		.negative = bits >> (mantissa_bits + exponent_bits),
		.lopsided = !fraction && biased > 1,
	};
}

static struct binary unpack_double(double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof bits);
	return unpack(bits, 52, 11);
}

/* floor(log10(2^e)), or with @three_quarters of that power. */
static int32_t log10_of_two_to(int32_t e, bool three_quarters)
{
	return (e * 1262611 - (three_quarters ? 524031 : 0)) >> 22;
}

/* The product's whole part, made odd if there is more: it then compares with even numbers as the
 * exact product does. */
static uint64_t scale_to_odd(uint128 power, uint64_t factor)
{
	const uint128 product = multiply_top(power, factor);

	return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

/* With 10^k just below the width of the interval that rounds to the float, that interval holds at
 * least one multiple of 10^k and at most one of 10^(k+1). All values are in quarters of 10^k. */
static struct decimal shortest(struct binary value)
{
	struct decimal result = { .negative = value.negative };

	if (!value.mantissa)
		return result;
	result.exponent = log10_of_two_to(value.exponent, value.lopsided);

	const uint128 power = powers_of_ten()[-result.exponent] + 1;
	const int shift = value.exponent + log2_of_ten_to(-result.exponent) + 1;
	const uint64_t quarters = 4 * value.mantissa, open = value.mantissa & 1;
	const uint64_t low = scale_to_odd(power, (quarters - 2 + value.lopsided) << shift) + open;
	const uint64_t middle = scale_to_odd(power, quarters << shift);
	const uint64_t high = scale_to_odd(power, (quarters + 2) << shift) - open;
	const uint64_t below = middle / 4, round_below = below / 10 * 10;

	if (below >= 10 && low <= 4 * round_below)
		result.digits = round_below;
	else if (below >= 10 && 4 * (round_below + 10) <= high)
		result.digits = round_below + 10;
	else if (low > 4 * below || 4 * (below + 1) > high)
		result.digits = below + (low > 4 * below);
	else /* both fit: the nearer, or on a tie the even one */
		result.digits = below + (middle % 4 + below % 2 > 2);
	return result;
}

/* Rounds to 17 digits. False if the value is too near a tie to tell. */
static bool seventeen_digits(struct decimal *out, struct binary value)
{
	const int zeros = __builtin_clzll(value.mantissa);
	const int32_t exponent = value.exponent - zeros;
	const uint128 *powers = powers_of_ten();
	const uint64_t half = UINT64_C(1) << 63;

	*out = (struct decimal){ .negative = value.negative };
	/* The first guess at the leading digit's place may be one too low. */
	for (out->exponent = log10_of_two_to(exponent + 63, false) - 16;; out->exponent++) {
		const uint128 product =
			multiply_top(powers[-out->exponent], value.mantissa << zeros) >>
			(-1 - exponent - log2_of_ten_to(-out->exponent));
		const uint64_t part = product;

		out->digits = (uint64_t)(product >> 64) + (part > half);
		if (product >> 64 < pvg_tens[17])
			return half - part > 2;
	}
}

/* The eight digits of @value, split into halves, then pairs, then digits, all lanes at once. */
static void write_eight(char *out, uint64_t value)
{
	uint64_t lanes = value / 10000 | value % 10000 << 32;
	uint64_t tops = lanes * 10486 >> 20 & 0x0000007f0000007f;

	lanes = tops | (lanes - 100 * tops) << 16;
	tops = lanes * 103 >> 10 & 0x000f000f000f000f;
	lanes = GUINT64_TO_LE(tops | (lanes - 10 * tops) << 8 | 0x3030303030303030);
	memcpy(out, &lanes, sizeof lanes);
}

static char *write_exponent(char *out, int32_t exponent, bool padded)
{
	const int32_t size = ABS(exponent);

	*out++ = 'e';
	*out++ = exponent < 0 ? '-' : '+';
	if (size >= 100)
		*out++ = '0' + size / 100;
	if (size >= 10 || padded)
		*out++ = '0' + size / 10 % 10;
	*out++ = '0' + size % 10;
	return out;
}

/* The decimal has at most 18 digits. Copies have fixed sizes, and so run into spare room. */
static size_t lay_out(char out[PVG_NUMBER_SIZE], struct decimal decimal,
		      const struct layout *layout)
{
	char digits[64], text[64], *next = text + decimal.negative;
	int count = ((64 - __builtin_clzll(decimal.digits | 1)) * 1233 >> 12);

	count += (decimal.digits | 1) >= pvg_tens[count];
	memset(digits, '0', sizeof digits);
	write_eight(digits, decimal.digits / pvg_tens[16]);
	write_eight(digits + 8, decimal.digits / 100000000 % 100000000);
	write_eight(digits + 16, decimal.digits % 100000000);

	const char *const first = digits + 24 - count;
	const int32_t lead = decimal.digits ? decimal.exponent + count - 1 : 0;
	const bool positional = lead >= layout->lowest && lead <= layout->highest;
	const uint64_t nonzero = top_bits(load16(first + 1) != '0') << 1 | (first[17] != '0') << 17;

	count = 64 - __builtin_clzll(nonzero | 1);
	text[0] = '-';
	if (positional && lead < 0) {
		memcpy(next, "0.000000", 8);
		next += 1 - lead;
		memcpy(next, first, 24);
		next += count;
	} else {
		const int whole = positional ? lead + 1 : 1;
		const int fraction = MAX(count - whole, positional && layout->point);

		memcpy(next, first, 24);
		next[whole] = '.';
		memcpy(next + whole + 1, first + whole, 24);
		next += whole + (fraction ? 1 + fraction : 0);
		if (!positional)
			next = write_exponent(next, lead, layout->padded);
	}
	memcpy(out, text, PVG_NUMBER_SIZE);
	out[next - text] = '\0';
	return next - text;
}

size_t pvg_format_double(char out[PVG_NUMBER_SIZE], double value)
{
	if (!isfinite(value))
		return g_strlcpy(out, "null", PVG_NUMBER_SIZE);
	return lay_out(out, shortest(unpack_double(value)), &kiln_double);
}

size_t pvg_format_float(char out[PVG_NUMBER_SIZE], float value)
{
	uint32_t bits;

	if (!isfinite(value))
		return g_strlcpy(out, "null", PVG_NUMBER_SIZE);
	memcpy(&bits, &value, sizeof bits);
	return lay_out(out, shortest(unpack(bits, 23, 8)), &kiln_float);
}

size_t pvg_format_decimal(char out[PVG_NUMBER_SIZE], const struct decimal *decimal)
{
	return lay_out(out, *decimal, &kiln_double);
}

size_t pvg_format_17g(char out[PVG_NUMBER_SIZE], double value)
{
	struct decimal decimal = { 0 };

	if (value == 0 || seventeen_digits(&decimal, unpack_double(value)))
		return lay_out(out, decimal, &printf_17g);
	return strlen(g_ascii_formatd(out, PVG_NUMBER_SIZE, "%.17g", value));
}
