/* How each dialect spells a number. */
#include "number.h"
#include <math.h>

/* A float with no exponent, taken apart. */
struct positional {
	const char *first;
	size_t whole, fraction;
};

HOT bool is_positional(struct positional *out, const struct lexeme *number)
{
	const size_t sign = *number->text == '-';

	if ((number->flags & (FRACTION | EXPONENT)) != FRACTION)
		return false;
	*out = (struct positional){ number->text + sign, number->whole,
				    number->length - sign - number->whole - 1 };
	return true;
}

HOT bool surely_canonical(const char *start, const struct lexeme *number, enum pvg_dialect dialect)
{
	struct positional parts;

	return dialect == PVG_KILN && is_positional(&parts, number) &&
	       is_kiln_positional(powers_of_ten(), start, parts.first, parts.whole, parts.fraction);
}

HOT struct decimal read_decimal(const char *start, const struct lexeme *number)
{
	struct positional parts;
	uint64_t digits;

	if (is_positional(&parts, number) &&
	    read_positional(&digits, start, parts.first, parts.whole, parts.fraction))
		return (struct decimal){ digits, -(int32_t)parts.fraction,
					 parts.first > number->text };
	return pvg_decimal_read(number->text, number->length);
}

static bool fits_64_bits(const struct pvg_token *token)
{
	uint64_t natural;
	int64_t integer;

	return token->length <= 20 &&
	       (pvg_token_u64(&natural, token) || pvg_token_i64(&integer, token));
}

size_t pvg_number_respell(char out[PVG_NUMBER_SIZE], const char *start, const struct lexeme *number,
			  enum pvg_dialect dialect)
{
	const struct pvg_token token = lexeme_token(number);

	if (token.integral && fits_64_bits(&token)) {
		memcpy(out, token.text, token.length);
		return token.length;
	}
	const struct decimal decimal = read_decimal(start, number);
	if (dialect == PVG_KILN && decimal.digits % 10 && ABS(decimal.exponent) < 280 &&
	    surely_shortest(powers_of_ten(), decimal.digits, decimal.exponent))
		return pvg_format_decimal(out, &decimal);

	const double value = pvg_decimal_value(&decimal, token.text, token.length);
	if (dialect == PVG_KILN)
		return pvg_format_double(out, value);
	return (token.integral && value != 0) || !isfinite(value) ? 0 : pvg_format_17g(out, value);
}

bool pvg_number_is_canonical(const char *start, const struct lexeme *number,
			     enum pvg_dialect dialect)
{
	char text[PVG_NUMBER_SIZE];

	return surely_canonical(start, number, dialect) ||
	       (pvg_number_respell(text, start, number, dialect) == number->length &&
		memcmp(text, number->text, number->length) == 0);
}
