/* What every cmocka program includes. Each takes the name of one test as its argument. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <provgate.h>
#include <string.h>

#define UNIT_MAIN(...)                                             \
	int main(int argc, char **argv)                            \
	{                                                          \
		const struct CMUnitTest tests[] = { __VA_ARGS__ }; \
		if (argc > 1)                                      \
			cmocka_set_test_filter(argv[1]);           \
		return cmocka_run_group_tests(tests, NULL, NULL);  \
	}

#define assert_error(error, expected_code, words)                                 \
	do {                                                                      \
		assert_non_null(error);                                           \
		assert_int_equal((error)->code, expected_code);                   \
		if (!strstr((error)->message, words))                             \
			fail_msg("\"%s\" lacks \"%s\"", (error)->message, words); \
	} while (0)
