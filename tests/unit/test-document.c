/* Shapes, and the lines of a document's values. */
#include "unit.h"

#include <glib/gstdio.h>

static bool check_even(json_object *value, pvg_error **err)
{
	return json_object_get_int64(value) % 2 == 0 || pvg_fail(err, PVG_EINVALID, "is odd");
}

static const struct pvg_field layer_fields[] = {
	{ "width", PVG_U64, .min = 1, .max = 64, .check = check_even },
	{ NULL },
};

static const struct pvg_field layer = { .type = PVG_OBJECT, .open = true, .fields = layer_fields };

static const struct pvg_field fields[] = {
	{ "name", PVG_STRING, .min = 1, .max = 4 },
	{ "level", PVG_STRING, .optional = true, .one_of = PVG_WORDS("required", "off") },
	{ "offset", PVG_I64, .optional = true },
	{ "digest", PVG_DIGEST, .optional = true },
	{ "layers", PVG_ARRAY, .optional = true, .max = 2, .each = &layer },
	{ "flags", PVG_OBJECT, .optional = true,
	  .each = &(const struct pvg_field){ .type = PVG_BOOL } },
	{ NULL },
};

static const struct pvg_field shape = { .type = PVG_OBJECT, .fields = fields };

static json_object *parse(const char *text)
{
	json_object *value = NULL;
	assert_true(pvg_json_parse(&value, text, strlen(text), 0, NULL));
	return value;
}

static pvg_document *load(const char *template, const char *text)
{
	g_autofree char *path = NULL;
	pvg_document *document = NULL;
	PVG_AUTO_FD fd = g_file_open_tmp(template, &path, NULL);
	assert_true(pvg_write_all(fd, text, strlen(text), NULL));
	assert_true(pvg_document_load(&document, path, NULL));
	assert_int_equal(g_unlink(path), 0);
	return document;
}

static void test_shape__a_value_at_its_bounds_fits(void **state)
{
	PVG_AUTO(json_object) value =
		parse("{\"name\":\"abcd\",\"level\":null,\"offset\":-9223372036854775808,"
		      "\"layers\":[{\"width\":64,\"more\":1},{\"width\":2}]}");
	assert_true(pvg_shape_check(value, &shape, NULL));
}

static void test_shape__a_fault_has_its_cause_and_pointer(void **state)
{
	static const struct {
		const char *members, *pointer, *words;
	} cases[] = {
		{ "", "/name", "missing member \"name\"" },
		{ "\"nmae\":\"a\"", "/nmae", "the nearest is \"name\"" },
		{ "\"name\":null", "/name", "name: must be a string, not null" },
		{ "\"name\":\"\"", "/name", "must not be empty" },
		{ "\"name\":\"abcde\"", "/name", "at most 4" },
		{ "\"name\":\"a\\u0000\"", "/name", "U+0000" },
		{ "\"name\":\"a\",\"level\":\"requird\"", "/level", "the nearest is \"required\"" },
		{ "\"name\":\"a\",\"offset\":9223372036854775808", "/offset", "signed 64-bit" },
		{ "\"name\":\"a\",\"digest\":\"sha256:ab\"", "/digest",
		  "64 lower-case hex digits" },
		{ "\"name\":\"a\",\"layers\":[1,2,3]", "/layers", "at most 2" },
		{ "\"name\":\"a\",\"layers\":[{\"width\":-2}]", "/layers/0/width", "not -2" },
		{ "\"name\":\"a\",\"layers\":[{\"width\":2.5}]", "/layers/0/width", "not 2.5" },
		{ "\"name\":\"a\",\"layers\":[{\"width\":0}]", "/layers/0/width", "at least 1" },
		{ "\"name\":\"a\",\"layers\":[{\"width\":2},{\"width\":3}]", "/layers/1/width",
		  "layers/1/width: is odd" },
		{ "\"name\":\"a\",\"flags\":{\"a/~b\":\"true\"}", "/flags/a~1~0b",
		  "true or false" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = g_strdup_printf("{%s}", cases[i].members);
		PVG_AUTO(json_object) value = parse(text);
		PVG_AUTO(pvg_error) error = NULL;
		assert_false(pvg_shape_check(value, &shape, NULL));
		assert_false(pvg_shape_check(value, &shape, &error));
		assert_error(error, PVG_EINVALID, cases[i].words);
		assert_string_equal(error->pointer, cases[i].pointer);
	}
}

static void test_document__json_and_yaml_give_the_line_of_a_pointer(void **state)
{
	static const struct {
		const char *pointer;
		uint64_t line;
	} places[] = {
		{ "", 2 },
		{ "/name", 2 },
		{ "/layers", 4 },
		{ "/layers/1/width", 6 },
		{ "/a~1b", 7 },
		{ "/layers/0", 5 },
		{ "/layers/1/absent", 6 },
		{ "/layers/2", 4 },
		{ "/absent/x", 2 },
		{ "/name/below", 2 },
	};
	PVG_AUTO(pvg_document) yaml =
		load("XXXXXX.yaml", "# note\r\nname: >-\r\n  a\r\nlayers:\r\n"
				    "  - width: 2\r\n  - width: 3\r\na/b: 1\r\n");
	PVG_AUTO(pvg_document) json =
		load("XXXXXX.json", "\xef\xbb\xbf\n{\"name\":\n\"a\",\n\"layers\":[\n"
				    "{\"width\":2},\n{\"width\":3}],\n\"a/b\":1}");
	assert_true(json_object_equal(yaml->root, json->root));
	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		assert_int_equal(pvg_document_line(yaml, places[i].pointer), places[i].line);
		assert_int_equal(pvg_document_line(json, places[i].pointer), places[i].line);
	}
}

static void test_document__a_check_names_the_file_and_the_line(void **state)
{
	PVG_AUTO(pvg_document) document = load("XXXXXX", "name: a\n\nlevl: off\n");
	PVG_AUTO(pvg_error) error = NULL;
	assert_false(pvg_document_check(document, &shape, &error));
	assert_error(error, PVG_EINVALID, "the nearest is \"level\"");
	assert_string_equal(error->path, document->path);
	assert_int_equal(error->line, 3);
}

UNIT_MAIN(cmocka_unit_test(test_shape__a_value_at_its_bounds_fits),
	  cmocka_unit_test(test_shape__a_fault_has_its_cause_and_pointer),
	  cmocka_unit_test(test_document__json_and_yaml_give_the_line_of_a_pointer),
	  cmocka_unit_test(test_document__a_check_names_the_file_and_the_line))
