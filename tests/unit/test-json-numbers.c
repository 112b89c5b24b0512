/* Reading and printing numbers, against slow references built on the C library. */
#include "json-unit.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define ROUNDS 6000

static bool reads_back(long long digits, int exponent, double value, bool single)
{
	char text[40];

	snprintf(text, sizeof text, "%llde%d", digits, exponent);
	return (single ? strtof(text, NULL) : strtod(text, NULL)) == value;
}

/* Tries each length in turn: the nearest decimal, then the one above it. */
static long long fewest_digits(int *lead, double value, bool single)
{
	for (int precision = 0;; precision++) {
		char text[40];

		snprintf(text, sizeof text, "%#.*e", precision, value);
		*lead = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
		text[1] = text[0];
		for (long long nearest = strtoll(text + 1, NULL, 10), digits = nearest;
		     digits <= nearest + 1; digits++)
			if (reads_back(digits, *lead - precision, value, single))
				return digits;
	}
}

static char *as_kiln_prints(double value, bool single)
{
	const char *sign = signbit(value) ? "-" : "", *zeros = "0000000000000000";
	int lead;
	g_autofree char *digits =
		g_strdup_printf("%lld", fewest_digits(&lead, fabs(value), single));
	const int count = (int)strlen(digits);

	if (lead < (single ? -6 : -5) || lead > (single ? 12 : 15))
		return g_strdup_printf("%s%c%s%se%+d", sign, *digits, count > 1 ? "." : "",
				       digits + 1, lead);
	if (lead < 0)
		return g_strdup_printf("%s0.%.*s%s", sign, -lead - 1, zeros, digits);
	if (count <= lead + 1)
		return g_strdup_printf("%s%s%.*s.0", sign, digits, lead + 1 - count, zeros);
	return g_strdup_printf("%s%.*s.%s", sign, lead + 1, digits, digits + lead + 1);
}

/* Any bits; ordinary sizes; widened floats; short fractions, where ties are; and powers of two. */
static double draw(GRand *random)
{
	const uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
	const double plain = -g_rand_double(random) * pow(10, g_rand_int_range(random, -7, 18));
	double any;

	memcpy(&any, &bits, sizeof any);
	const double choices[] = {
		fabs(any) < 1e308 ? any : 0,
		plain,
		(float)plain,
		ldexp((double)(bits >> g_rand_int_range(random, 11, 64)),
		      g_rand_int_range(random, -30, 0)),
		ldexp(1, g_rand_int_range(random, -20, 54)),
	};
	return choices[g_rand_int_range(random, 0, G_N_ELEMENTS(choices))];
}

static void assert_prints(double value, bool single)
{
	g_autofree char *expected = as_kiln_prints(value, single);
	char text[PVG_NUMBER_SIZE];
	const size_t length =
		single ? pvg_format_float(text, (float)value) : pvg_format_double(text, value);

	assert_string_equal(text, expected);
	assert_int_equal(length, strlen(expected));
}

static void test_numbers__random_floats_print_with_the_fewest_digits(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int i = 0; i < ROUNDS; i++) {
		const double value = draw(random);

		assert_prints(value, false);
		if (fabs(value) < 3e38)
			assert_prints((float)value, true);
	}
}

static void test_numbers__every_power_of_two_prints_with_the_fewest_digits(void **state)
{
	for (int exponent = -1074; exponent < 1024; exponent++) {
		assert_prints(ldexp(1, exponent), false);
		assert_prints(nextafter(ldexp(1, exponent), 0), false);
		if (exponent >= -149 && exponent < 128)
			assert_prints(ldexp(1, exponent), true);
	}
}

/* Checks the token alone, and in a run of numbers, where short cuts apply. */
static void assert_respelt(const char *token)
{
	const double value = strtod(token, NULL);
	g_autofree char *kiln = as_kiln_prints(value, false);
	g_autofree char *seventeen = g_strdup_printf("%.17g", value == 0 ? 0 : value);
	const char *const spellings[] = { [PVG_KILN] = kiln, [PVG_CANONICAL] = seventeen };

	for (enum pvg_dialect dialect = PVG_CANONICAL; dialect <= PVG_KILN; dialect++) {
		const char *run = "0.5,0.5,0.5,0.5,0.5,0.5,0.5,0.5,0.5,0.5";
		g_autofree char *text = g_strdup_printf("[%s,%s,%s]", run, token, run);
		g_autofree char *expected =
			g_strdup_printf("[%s,%s,%s]", run, spellings[dialect], run);

		assert_canonical(token, dialect, spellings[dialect]);
		assert_canonical(text, dialect, expected);
	}
}

static void test_numbers__any_spelling_is_rounded_correctly(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int i = 0; i < ROUNDS; i++) {
		const double value = draw(random);
		const long double halfway = ((long double)value + nextafter(value, 0)) / 2;
		const int precision = g_rand_int_range(random, 1, 30);
		g_autofree char *token =
			i % 3 == 0   ? g_strdup_printf("%.*f", precision, value)
			: i % 3 == 1 ? g_strdup_printf("%.*E", precision, value)
				     : g_strdup_printf("%.*Le", i % 2 ? 780 : precision, halfway);
		assert_respelt(token);
	}
}

static void test_numbers__a_token_near_the_shortest_is_not_taken_for_it(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	for (int i = 0; i < ROUNDS; i++) {
		g_autofree char *shortest = as_kiln_prints(draw(random), false);

		if (strchr(shortest, 'e'))
			continue;
		g_autofree char *near = g_strdup_printf("%.*s%d", (int)strlen(shortest) - i % 2,
							shortest, g_rand_int_range(random, 0, 10));
		assert_respelt(shortest);
		assert_respelt(near);
	}
}

static void test_numbers__integers_are_exact_to_64_bits(void **state)
{
	const char *limits = "[18446744073709551615,-9223372036854775808,9007199254740993]";
	PVG_AUTO(pvg_error) error = NULL;

	assert_canonical(limits, PVG_KILN, limits);
	assert_canonical(limits, PVG_CANONICAL, limits);
	assert_canonical("[18446744073709551616,-9223372036854775809,-0]", PVG_KILN,
			 "[1.8446744073709552e+19,-9.223372036854776e+18,-0.0]");
	assert_canonical("[-0,0e99999999999999999999,-1e-400]", PVG_CANONICAL, "[0,0,0]");
	assert_null(canonical("{\"n\":18446744073709551616}", PVG_CANONICAL, &error));
	assert_error(error, PVG_EINVALID, "out of range (-2^63 to 2^64-1) at /n");
}

static void test_numbers__a_fault_inside_a_run_is_found(void **state)
{
	const char *const faults[] = { "",	"01",  "1.",  ".5",   "-",
				       "1.5.5", "--1", "1 1", "00.5", "1e999" };

	for (size_t i = 0; i < 2 * G_N_ELEMENTS(faults); i++)
		for (int place = 0; place < 70; place++) {
			g_autoptr(GString) text = g_string_new("[");

			for (int element = 0; element < 100; element++)
				g_string_append_printf(text, "%s,",
						       element == place ? faults[i / 2]
						       : i % 2		? "17"
									: "0.25");
			g_string_append(text, "1]");
			assert_canonical(text->str, PVG_KILN, NULL);
		}
}

UNIT_MAIN(cmocka_unit_test(test_numbers__random_floats_print_with_the_fewest_digits),
	  cmocka_unit_test(test_numbers__every_power_of_two_prints_with_the_fewest_digits),
	  cmocka_unit_test(test_numbers__any_spelling_is_rounded_correctly),
	  cmocka_unit_test(test_numbers__a_token_near_the_shortest_is_not_taken_for_it),
	  cmocka_unit_test(test_numbers__integers_are_exact_to_64_bits),
	  cmocka_unit_test(test_numbers__a_fault_inside_a_run_is_found))
