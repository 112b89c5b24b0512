/* The parameters of `activate` that only plugins can give. */
#include "unit.h"

/* Activates a file that has no evidence, overriding @verifier alone. */
static enum pvg_status activate(const char *verifier, bool allow_mismatch)
{
	PVG_AUTO(pvg_scratch) scratch = NULL;
	assert_true(pvg_scratch_new(&scratch, g_get_tmp_dir(), "test-slot-", NULL));
	g_autofree char *home = g_build_filename(scratch->path, "home", NULL);
	g_autofree char *file = g_build_filename(scratch->path, "notes.txt", NULL);
	assert_true(pvg_write_file(file, "x", 1, NULL));

	PVG_AUTO(pvg_context) context = NULL;
	const struct pvg_context_options options = {
		.size = sizeof options, .home = home, .config = "/dev/null", .no_cache = true
	};
	assert_true(pvg_context_new(&context, &options, NULL));

	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_set_string(input, "slot", "prod");
	pvg_json_set_string(input, "target", file);
	pvg_json_set_string(input, "reason", "hotfix");
	pvg_json_set_bool(input, "allow_mismatch", allow_mismatch);
	pvg_json_append(pvg_json_set(input, "override_only", json_object_new_array()),
			json_object_new_string(verifier));
	struct pvg_call call = { .size = sizeof call, .context = context, .input = input };
	assert_true(pvg_operation_run(&call, "activate", NULL));
	json_object_put(call.output);
	return call.status;
}

static void test_override_only__lifts_the_listed_check(void **state)
{
	assert_int_equal(activate("gate.evidence", false), PVG_OK);
}

static void test_override_only__binds_even_beside_allow_mismatch(void **state)
{
	assert_int_equal(activate("files.lock", false), PVG_REFUSED);
	assert_int_equal(activate("files.lock", true), PVG_REFUSED);
}

UNIT_MAIN(cmocka_unit_test(test_override_only__lifts_the_listed_check),
	  cmocka_unit_test(test_override_only__binds_even_beside_allow_mismatch))
