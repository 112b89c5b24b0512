/* What a remote caller of the bundle operations may name: no file of this machine. */
#include "unit.h"

/* Runs @operation on @input, in which FILE stands for a real file and ' for ". */
static bool run(const char *operation, const char *input, bool remote, pvg_error **err)
{
	PVG_AUTO(pvg_scratch) scratch = NULL;
	assert_true(pvg_scratch_new(&scratch, g_get_tmp_dir(), "test-bundle-", NULL));
	g_autofree char *home = g_build_filename(scratch->path, "home", NULL);
	g_autofree char *file = g_build_filename(scratch->path, "file.json", NULL);
	assert_true(pvg_write_file(file, "{}", 2, NULL));

	PVG_AUTO(pvg_context) context = NULL;
	const struct pvg_context_options options = { .size = sizeof options,
						     .home = home,
						     .no_cache = true };
	assert_true(pvg_context_new(&context, &options, NULL));

	g_autoptr(GString) text = g_string_new(input);
	g_string_replace(text, "FILE", file, 0);
	g_strdelimit(text->str, "'", '"');
	PVG_AUTO(json_object) parsed = NULL;
	assert_true(pvg_json_parse(&parsed, text->str, text->len, 0, NULL));

	struct pvg_call call = {
		.size = sizeof call, .context = context, .input = parsed, .remote = remote
	};
	bool done = pvg_operation_run(&call, operation, err);
	json_object_put(call.output);
	return done;
}

static void test_remote__a_path_that_works_locally_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "bundle.pack", "{'inline':{'checkpoint':'FILE','eval_report':{}}}" },
		{ "dataset.add", "{'inline':{'data':'FILE'}}" },
		{ "dataset.add", "{'inline':{'schema_contract':'FILE'}}" },
		{ "dataset.add", "{'inline':{'dataset':{'label_sets':{'churn':'FILE'}}}}" },
		{ "dataset.add", "{'recipe':'FILE'}" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		PVG_AUTO(pvg_error) error = NULL;
		assert_true(run(cases[i][0], cases[i][1], false, NULL));
		assert_false(run(cases[i][0], cases[i][1], true, &error));
		assert_string_equal(error->name, strstr(cases[i][1], "inline") ? "recipe_invalid"
									       : "invalid_request");
	}
}

static void test_remote__inline_documents_are_taken(void **state)
{
	assert_true(run("dataset.add",
			"{'inline':{'cursors':{'a':1},'schema_contract':{'version':3}}}", true,
			NULL));
}

UNIT_MAIN(cmocka_unit_test(test_remote__a_path_that_works_locally_is_refused),
	  cmocka_unit_test(test_remote__inline_documents_are_taken))
