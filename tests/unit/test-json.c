/* The scanner, its errors, json-c objects and the canonicaliser's contract with its callers. */
#include "json-unit.h"
#include <math.h>

static json_object *parse(const char *text, uint32_t flags)
{
	json_object *value = NULL;

	assert_true(pvg_json_parse(&value, text, strlen(text), flags, NULL));
	return value;
}

static void assert_printed(json_object *value, uint32_t flags, const char *expected)
{
	g_autofree char *text = pvg_json_print(NULL, value, flags);

	assert_string_equal(text, expected);
}

static void test_json__a_fault_names_its_cause_and_place(void **state)
{
	static const struct {
		const char *text, *words, *remedy;
		uint64_t line;
	} cases[] = {
		{ "{\"a/b\":[1,\n {\"é\":NaN}]}",
		  "NaN is not a JSON number at /a~1b/1/é (column 7)", "null", 2 },
		{ "[-Infinity]", "-Infinity is not a JSON number at /0", "allow_nan", 1 },
		{ "\xef\xbb\xbf{}", "byte-order mark", "without a BOM", 1 },
		{ "\xff\xfe{", "UTF-16", "UTF-8", 1 },
		{ "{\"a\":1,\n}", "trailing comma", "remove", 2 },
		{ "{\n// why\n}", "no comments", "remove", 2 },
		{ "{'a':1}", "single quotes", "double", 1 },
		{ "{\"a\":\"b", "ends inside a string at /a", "cut short", 1 },
		{ "[1,", "ends too early", "cut short", 1 },
		{ "{} {}", "text after", "one value", 1 },
		{ "{\"a\":{\"b\":1,\n\"\\u0062\":[\n2]}}", "repeated key at /a/b", "only one", 2 },
		{ "[\"\\ud800\\u0041\"]", "lone surrogate", "escape", 1 },
		{ "\"a\tb\"", "raw control", "escape", 1 },
		{ "\"C:\\dir\"", "invalid escape", "backslash", 1 },
		{ "[1e309]", "overflows", "string", 1 },
		{ "-01", "leading zero", "zero", 1 },
		{ "{\"a\\u0000\":1}", "U+0000", NULL, 1 },
		{ "{\"a\" 1}", "expected ':'", NULL, 1 },
		{ "[1}", "expected ',' or ']'", NULL, 1 },
		{ "[tru]", "expected a JSON value", NULL, 1 },
		{ "[1.e3]", "expected a digit", NULL, 1 },
		{ " ", "empty text", NULL, 1 },
	};

	for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
		const char *text = cases[i / 2].text, *remedy = cases[i / 2].remedy;
		PVG_AUTO(pvg_error) error = NULL;
		json_object *value;

		assert_false(i % 2 ? pvg_json_parse(&value, text, strlen(text), 0, &error)
				   : canonical(text, PVG_CANONICAL, &error) != NULL);
		assert_error(error, PVG_EINVALID, cases[i / 2].words);
		assert_int_equal(error->line, cases[i / 2].line);
		assert_true(!remedy || strstr(error->hint, remedy));
	}
}

static void test_json__only_127_levels_are_read(void **state)
{
	for (size_t depth = 127; depth <= 128; depth++) {
		g_autoptr(GString) text = g_string_new("0");

		for (size_t i = 0; i < depth; i++)
			g_string_append(g_string_prepend(text, i % 3 ? "[" : "{\"k\":"),
					i % 3 ? "]" : "}");
		assert_canonical(text->str, PVG_KILN, depth == 127 ? text->str : NULL);
	}
}

/* Long strings are read in blocks, and a sequence may lie across two. */
static void test_json__utf8_and_escapes_are_judged_alike_at_every_offset(void **state)
{
	static const char *const cases[][2] = {
		{ "\xc2\x80\xdf\xbf", "\xc2\x80\xdf\xbf" },
		{ "\xe0\xa0\x80\xed\x9f\xbf", "\xe0\xa0\x80\xed\x9f\xbf" },
		{ "\xf0\x90\x80\x80\xf4\x8f\xbf\xbf", "\xf0\x90\x80\x80\xf4\x8f\xbf\xbf" },
		{ "\\\\\\\"\\\\\\\\\\n\\u001f", "\\\\\\\"\\\\\\\\\\n\\u001f" },
		{ "\\ud836\\udc00", "\xf0\x9d\xa0\x80" },
		{ "\\u001F", "\\u001f" },
		{ "\\u000a", "\\n" },
		{ "\\\\\\/", "\\\\/" },
		{ "\xc0\x80" },
		{ "\xc1\xbf" },
		{ "\xe0\x9f\xbf" },
		{ "\xed\xa0\x80" },
		{ "\xf0\x8f\xbf\xbf" },
		{ "\xf4\x90\x80\x80" },
		{ "\xf5\x80\x80\x80" },
		{ "\x80" },
		{ "\xc3" },
		{ "\xe4\xb8" },
		{ "\xf0\x9f\x98" },
		{ "\xc3\xa9\xa9" },
		{ "\xe4\\n" },
		{ "\x1f" },
		{ "\\\\\"" },
		{ "\\\\\\x" },
		{ "\\udc00" },
		{ "\\ud800" },
		{ "\\u12g4" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		for (int before = 0; before < 140; before++)
			for (int after = 0; after <= 70; after += 70) {
				g_autofree char *text =
					g_strdup_printf("[\"\\t%*s%s%*s\"%*s]", before, "",
							cases[i][0], after, "", 70 - after, "");
				g_autofree char *expected =
					cases[i][1] ? g_strdup_printf("[\"\\t%*s%s%*s\"]", before,
								      "", cases[i][1], after, "")
						    : NULL;

				assert_canonical(text, PVG_KILN, expected);
			}
}

static void test_json__values_survive_parsing_and_printing(void **state)
{
	PVG_AUTO(json_object) value =
		parse("\xef\xbb\xbf{\"z\":1,\"z\":[18446744073709551615,-0,1.50,[],{}],"
		      "\"a\":\"\\ud836\\udc00\\u0000/\"}",
		      PVG_JSON_BOM | PVG_JSON_LAST_WINS);
	PVG_AUTO(json_object) small = parse("{\"a\":[1,{}],\"b\":null}", 0);
	PVG_AUTO(json_object) hostile =
		json_object_new_string("\x1b\x7f\xc2\x9b\xe2\x80\xae\xe2\x80\xac\xff");

	assert_printed(
		value, PVG_JSON_SORTED,
		"{\"a\":\"\xf0\x9d\xa0\x80\\u0000/\",\"z\":[18446744073709551615,-0.0,1.5,[],{}]}");
	assert_printed(small, PVG_JSON_PRETTY,
		       "{\n  \"a\": [\n    1,\n    {}\n  ],\n  \"b\": null\n}");
	assert_printed(hostile, PVG_JSON_SAFE, "\"\\u001b\\u007f\\u009b\\u202e\\u202c\ufffd\"");
}

static void test_json__getters_never_coerce(void **state)
{
	PVG_AUTO(json_object) value =
		parse("{\"a\":{\"n\":12,\"s\":\"12\",\"m\":-5,\"f\":1.0,\"z\":\"x\\u0000\"}}", 0);
	uint64_t number = 0;

	assert_true(pvg_json_u64(&number, value, "a/n") && number == 12);
	assert_true(pvg_json_is(value, "a/s", "12"));
	assert_false(pvg_json_u64(&number, value, "a/s") || pvg_json_u64(&number, value, "a/m") ||
		     pvg_json_u64(&number, value, "a/f"));
	assert_false(pvg_json_string(value, "a/n") || pvg_json_string(value, "a/z"));
	assert_false(pvg_json_true(value, "a/s") || pvg_json_get(value, "a/n/deeper") ||
		     pvg_json_at(value, 0));
}

static void test_json__an_object_that_is_not_finite_has_no_canonical_form(void **state)
{
	PVG_AUTO(json_object) value = json_object_new_object();
	PVG_AUTO(pvg_error) error = NULL;

	pvg_json_set(value, "loss", json_object_new_double(NAN));
	assert_false(pvg_json_canonical(NULL, NULL, NULL, NULL, value, &error));
	assert_string_equal(error->pointer, "/loss");
}

static bool expect_in_place(void *data, const void *bytes, size_t length, pvg_error **err)
{
	const char **next = data;

	assert_ptr_equal(bytes, *next);
	*next += length + 1;
	return true;
}

static void test_json__each_canonical_element_reaches_the_sink_uncopied(void **state)
{
	g_autoptr(GString) text = g_string_new("[{\"a\":[0.30000000000000004],\"é\":\"\\n\"}");
	struct pvg_scanner scanner;
	struct pvg_token token;

	for (int i = 0; i < 100; i++)
		g_string_append(text, i < 50 ? ",12" : ",0.5");
	const char *next = g_string_append_c(text, ']')->str + 1;

	pvg_scanner_init(&scanner, text->str, text->len);
	assert_true(pvg_scanner_next(&token, &scanner, NULL));
	for (int i = 0; i < 101; i++)
		assert_true(pvg_scanner_canonicalize(
			&scanner, PVG_KILN, &(struct pvg_sink){ expect_in_place, &next }, NULL));
	assert_ptr_equal(next, text->str + text->len);
}

struct vandal {
	char *text;
	size_t length;
	GRand *random;
};

static bool change_the_text(void *data, const void *bytes, size_t length, pvg_error **err)
{
	static const char marks[] = "\"\\{}[],:-.e0u\xf0\xcc\x81";
	const struct vandal *vandal = data;

	for (int i = 0; i < 4; i++)
		vandal->text[g_rand_int_range(vandal->random, 0, (int)vandal->length)] =
			marks[g_rand_int_range(vandal->random, 0, sizeof marks)];
	return true;
}

/* As a mapped file may. The sanitizer watches the reads. */
static void test_json__text_that_changes_between_the_passes_is_read_safely(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(4);
	g_autoptr(GString) text = g_string_new("{");
	int refused = 0;

	for (int i = 3000; i > 0; i--)
		g_string_append_printf(text,
				       "\"%d\":{\"b\":-0.1234,\"a\":[\"e\\u0301\\r\\n\",1e300]}%c",
				       i, i > 1 ? ',' : '}');
	for (int round = 0; round < 100; round++) {
		g_autofree char *copy = g_memdup2(text->str, text->len);
		struct vandal vandal = { copy, text->len, random };
		PVG_AUTO(pvg_error) error = NULL;
		struct pvg_scanner scanner;

		pvg_scanner_init(&scanner, copy, text->len);
		refused += !pvg_scanner_canonicalize(&scanner, round % 2,
						     &(struct pvg_sink){ change_the_text, &vandal },
						     &error);
	}
	assert_in_range(refused, 10, 100);
}

UNIT_MAIN(cmocka_unit_test(test_json__a_fault_names_its_cause_and_place),
	  cmocka_unit_test(test_json__only_127_levels_are_read),
	  cmocka_unit_test(test_json__utf8_and_escapes_are_judged_alike_at_every_offset),
	  cmocka_unit_test(test_json__values_survive_parsing_and_printing),
	  cmocka_unit_test(test_json__getters_never_coerce),
	  cmocka_unit_test(test_json__an_object_that_is_not_finite_has_no_canonical_form),
	  cmocka_unit_test(test_json__each_canonical_element_reaches_the_sink_uncopied),
	  cmocka_unit_test(test_json__text_that_changes_between_the_passes_is_read_safely))
