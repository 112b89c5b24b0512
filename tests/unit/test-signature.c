/* What the program cannot reach: base64 by itself, and the public cases that have only a digest. */
#include "signature/format/format.h"
#include "unit.h"

#include <stdlib.h>

static void test_base64__reads_both_alphabets_and_nothing_in_between(void **state)
{
	for (const char *const *text = PVG_WORDS("+/8=", "-_8=", "+/8", "-_8"); *text; text++) {
		g_autoptr(GBytes) bytes = base64_decode(*text);
		assert_true(bytes && bytes_are(bytes, "\xfb\xff", 2));
	}
	for (const char *const *text = PVG_WORDS("QQ", "QQ=="); *text; text++) {
		g_autoptr(GBytes) bytes = base64_decode(*text);
		assert_true(bytes && bytes_are(bytes, "A", 1));
	}
	for (const char *const *text = PVG_WORDS(
		     "+_8=", "-/8=", "Q", "QQ=", "QQ===", "QQ==QQ==", "QQ\n==", "QUJD====", "=");
	     *text; text++)
		assert_null(base64_decode(*text));
}

static char *read_public(const char *name)
{
	g_autofree char *path =
		g_build_filename(getenv("PROVGATE_SHARED"), "public/sigstore", name, NULL);
	char *text = NULL;
	return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

static json_object *input_for(json_object *row, const struct signature *read)
{
	g_autofree char *root_text = read_public(pvg_json_string(row, "trusted_root"));
	PVG_AUTO(json_object) trust = json_object_new_object();
	json_object *roots = pvg_json_set(trust, "trusted_root", json_object_new_array());
	json_object *root = pvg_json_append(roots, json_object_new_object());
	pvg_json_set_string(root, "name", "root");
	pvg_json_set_string(root, "text", root_text);
	json_object *identities = pvg_json_set(trust, "identities", json_object_new_array());
	json_object *identity = pvg_json_append(identities, json_object_new_object());
	pvg_json_set_string(identity, "identity", pvg_json_string(row, "identity"));
	pvg_json_set_string(identity, "issuer", pvg_json_string(row, "issuer"));
	pvg_json_set_string(trust, "logs", pvg_json_string(row, "logs"));

	json_object *input = json_object_new_object();
	g_autofree char *text = pvg_json_print(NULL, trust, 0);
	pvg_json_set_string(input, "trust", text);
	GBytes *payload = read->bundle.payload;
	pvg_json_set(read->bundle.parts, "payload",
		     json_object_new_string_len(g_bytes_get_data(payload, NULL),
						(int)g_bytes_get_size(payload)));
	pvg_json_append(pvg_json_set(input, "bundles", json_object_new_array()),
			json_object_get(read->bundle.parts));
	return input;
}

static void assert_reason(json_object *row, const char *code)
{
	static const char *const reasons[][2] = { { "no_signing_time", "time" },
						  { "bad_sct", "sct" },
						  { "not_logged", "log" },
						  { "wrong_identity", "identity" } };
	g_autofree const char **breaks = pvg_json_strings(row, "breaks");
	for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++)
		if (g_strcmp0(code, reasons[i][0]) == 0 && g_strv_contains(breaks, reasons[i][1]))
			return;
	fail_msg("%s is refused as %s", pvg_json_string(row, "name"), code);
}

static void check_case(pvg_context *context, json_object *row)
{
	g_autofree char *text = read_public(pvg_json_string(row, "bundle"));
	g_autoptr(GPtrArray) signatures = NULL;
	assert_true(signatures_read(&signatures, NULL, context,
				    &(const pvg_view){ text, strlen(text) }, false, NULL));
	bool passes = false;
	for (size_t i = 0; i < signatures->len; i++) {
		const struct signature *read = signatures->pdata[i];
		assert_true(g_ptr_array_find_with_equal_func(
			read->subjects, pvg_json_string(row, "digest"), g_str_equal, NULL));
		PVG_AUTO(json_object) input = input_for(row, read);
		PVG_AUTO(json_object) output = NULL;
		assert_true(pvg_operation_call(&output, context, "sign.signers", input, NULL));
		json_object *answer = pvg_json_at(pvg_json_get(output, "bundles"), 0);
		passes |= pvg_json_count(pvg_json_get(answer, "signers")) == 1;
		if (pvg_json_is(row, "expected", "fail"))
			assert_reason(row, pvg_json_string(
						   pvg_json_at(pvg_json_get(answer, "rejected"), 0),
						   "code"));
	}
	assert_int_equal(passes, pvg_json_is(row, "expected", "pass"));
}

static void test_keyless__public_cases_without_a_file_get_their_verdicts(void **state)
{
	char *text = getenv("PROVGATE_SHARED") ? read_public("cases.jsonl") : NULL;
	if (!text)
		skip();
	g_auto(GStrv) lines = g_strsplit(g_strstrip(text), "\n", -1);
	g_free(text);
	PVG_AUTO(pvg_context) context = NULL;
	assert_true(pvg_context_new(&context, NULL, NULL));
	size_t checked = 0;
	for (char **line = lines; *line; line++) {
		PVG_AUTO(json_object) row = NULL;
		assert_true(pvg_json_parse(&row, *line, strlen(*line), 0, NULL));
		if (pvg_json_get(row, "artifact"))
			continue;
		check_case(context, row);
		checked++;
	}
	assert_true(checked > 0);
}

UNIT_MAIN(cmocka_unit_test(test_base64__reads_both_alphabets_and_nothing_in_between),
	  cmocka_unit_test(test_keyless__public_cases_without_a_file_get_their_verdicts))
