/* The gate's decisions as tables: coverage, levels, targets, overrides and past activations. The
 * verifiers are those of plugins/scripted.c. */
#include <stdlib.h>
#include <unistd.h>

#include "unit.h"

struct row {
	const char *rules;    /* the policy's `verifiers`, without the braces */
	const char *expected; /* see summary() */
	const char *more;     /* further lines of the policy */
	const char *files;    /* "a b" if left out; `x@` is a link that leaves the directory */
	bool activating;
};

struct world {
	pvg_scratch *scratch;
	pvg_context *context;
	uint32_t targets;
};

static int set_up(void **state)
{
	struct world *world = *state = g_new0(struct world, 1);
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *plugins = g_canonicalize_filename("../plugins/.libs", program);
	setenv("PROVGATE_PLUGIN_PATH", plugins, true);
	assert_true(pvg_scratch_new(&world->scratch, g_get_tmp_dir(), "test-gate-", NULL));
	const struct pvg_context_options options = { .size = sizeof options,
						     .home = world->scratch->path,
						     .config = "/dev/null",
						     .no_cache = true };
	assert_true(pvg_context_new(&world->context, &options, NULL));
	return 0;
}

static int tear_down(void **state)
{
	struct world *world = *state;
	pvg_context_free(world->context);
	pvg_scratch_free(world->scratch);
	g_free(world);
	return 0;
}

static char *make_target(struct world *world, const char *files)
{
	char *root = g_strdup_printf("%s/target-%u", world->scratch->path, world->targets++);
	assert_true(pvg_make_directory(root, NULL));
	g_auto(GStrv) names = g_strsplit(files ? files : "a b", " ", -1);
	for (char **each = names; *each; each++) {
		g_autofree char *path = g_build_filename(root, *each, NULL);
		g_autofree char *parent = g_path_get_dirname(path),
				*name = g_path_get_basename(path);
		assert_true(pvg_make_directory(parent, NULL));
		if (g_str_has_suffix(name, "@"))
			assert_int_equal(symlink(world->scratch->path, path), 0);
		else
			assert_true(g_file_set_contents_full(path, name, -1, 0, 0644, NULL));
	}
	return root;
}

static pvg_policy *make_policy(const struct world *world, const struct row *row)
{
	g_autofree char *path = g_build_filename(world->scratch->path, "policy.yaml", NULL);
	g_autofree char *text = g_strdup_printf("version: 1\nverifiers: {%s}\n%s\n", row->rules,
						row->more ? row->more : "");
	assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644,
					     NULL));
	pvg_policy *policy = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_policy_load(&policy, world->context, path, &error))
		fail_msg("%s: %s", text, error->message);
	return policy;
}

static pvg_result *run(struct world *world, const struct row *row, const pvg_policy *policy)
{
	g_autofree char *root = make_target(world, row->files);
	const struct pvg_target_options how = { sizeof how, pvg_policy_exclude(policy) };
	const struct pvg_gate_options options = { sizeof options, .activating = row->activating };
	PVG_AUTO(pvg_target) target = NULL;
	pvg_result *result = NULL;
	assert_true(pvg_target_open(&target, world->context, root, &how, NULL));
	assert_true(pvg_gate_check(&result, target, policy, &options, NULL));
	return result;
}

/* The exit status; each finding of the core and of our verifiers, as `verifier:code@path`, after a
 * `~` if its check does not refuse; and each uncovered file after a `?`. */
static char *summary(const pvg_result *result)
{
	GString *text = g_string_new(NULL);
	g_string_printf(text, "%d", pvg_result_status(result));
	size_t count = 0;
	const struct pvg_result_check *const *checks = pvg_result_checks(&count, result);
	for (size_t i = 0; i < count; i++) {
		const char *id = checks[i]->verifier;
		if (!g_str_has_prefix(id, "test.") && !g_str_has_prefix(id, "gate."))
			continue;
		for (size_t j = 0; j < checks[i]->count; j++) {
			const struct pvg_finding *finding = &checks[i]->findings[j]->details;
			g_string_append_printf(text, " %s%s:%s%s%s", checks[i]->refuses ? "" : "~",
					       id, finding->code, finding->path ? "@" : "",
					       finding->path ? finding->path : "");
		}
	}
	PVG_AUTO(json_object) described = pvg_result_json(result);
	g_autofree const char **uncovered = pvg_json_strings(described, "uncovered");
	for (const char **path = uncovered; *path; path++)
		g_string_append_printf(text, " ?%s", *path);
	return g_string_free(text, false);
}

static void check_rows(struct world *world, const struct row *rows)
{
	for (const struct row *row = rows; row->rules; row++) {
		PVG_AUTO(pvg_policy) policy = make_policy(world, row);
		PVG_AUTO(pvg_result) result = run(world, row, policy);
		g_autofree char *actual = summary(result);
		if (strcmp(actual, row->expected) != 0)
			fail_msg("%s\n%s\nwanted %s\ngot    %s", row->rules,
				 row->more ? row->more : "", row->expected, actual);
	}
}

#define RULE(id, level, options) "test." id ": {level: " level ", " options "}, "
#define A(options) RULE("a", "enforce", options)
#define B(options) RULE("b", "enforce", options)
#define COVERED B("claim: [a, b]")

static void test_coverage__comes_only_from_a_digest_that_matched(void **state)
{
	static const struct row rows[] = {
		{ "", "1 gate.evidence:no_digest ?a ?b" },
		{ A("claim: [a, b]"), "0" },
		{ A("claim: [a]"), "0 ?b" },
		{ A("claim: [a]") B("claim: [b]"), "0" },
		{ A("claim: [a], evidence: b"), "0" },
		{ A("evidence: a"), "1 gate.evidence:no_digest ?b" },
		{ A("claim: [a, '!b']"), "1 test.a:digest_mismatch@b ?b" },
		{ A("claim: ['!b']") COVERED, "1 test.a:digest_mismatch@b" },
		{ A("claim: [a, b, c]"), "1 test.a:missing_file@c" },
		{ RULE("a", "advisory", "claim: ['!a']"),
		  "1 ~test.a:digest_mismatch@a gate.evidence:no_digest ?a ?b" },
		{ A("claim_late: [a, b]"), "0" },
		{ A("claim_late: ['!a']") COVERED, "1 test.a:digest_mismatch@a" },
		{ A("claim_late: [c]") COVERED, "1 test.a:missing_file@c" },
		{ NULL },
	};
	check_rows(*state, rows);
}

static void test_coverage__under_a_signer_is_only_what_every_signer_covers(void **state)
{
	static const struct row rows[] = {
		{ A("signer: true, claim: [a]") COVERED, "0 ?b" },
		{ A("signer: true, claim: [a]") COVERED, "1 gate.signed:unsigned_file@b ?b",
		  .activating = true },
		{ A("signer: true, claim: [a, b]"), "0", .activating = true },
		{ A("signer: true, claim: [a, b]") B("signer: true, claim: [b]"),
		  "1 gate.signed:unsigned_file@a ?a", .activating = true },
		{ RULE("a", "advisory", "signer: true, claim: [a]") COVERED, "0",
		  .activating = true },
		{ A("signer: true, claim: [a]") COVERED, "1 gate.assert:unsigned_fact@b ?b",
		  "assert: [{file: b, fact: '', equals: b}]" },
		{ NULL },
	};
	check_rows(*state, rows);
}

static void test_levels__decide_what_a_finding_or_an_absence_does(void **state)
{
	static const struct row rows[] = {
		{ COVERED "test.a: required", "1 test.a:no_evidence" },
		{ COVERED "test.a: enforce", "0" },
		{ COVERED RULE("a", "required", "say: no"), "1 test.a:invalid" },
		{ COVERED RULE("a", "enforce", "say: no, code: bad"), "1 test.a:bad" },
		{ COVERED RULE("a", "advisory", "say: no"), "0 ~test.a:invalid" },
		{ COVERED RULE("a", "off", "say: no, fail: true"), "0" },
		{ COVERED RULE("a", "advisory", "fail: true"), "3 test.a:could_not_tell" },
		{ COVERED A("say: no, warning: true"), "0 ~test.a:invalid" },
		{ COVERED A("say: no, warning: true"), "1 test.a:invalid", "warnings: refuse" },
		{ COVERED RULE("a", "advisory", "say: no, warning: true"), "0 ~test.a:invalid",
		  "warnings: refuse" },
		{ NULL },
	};
	check_rows(*state, rows);
}

static void test_targets__choose_where_a_verifier_runs(void **state)
{
	static const struct row rows[] = {
		{ COVERED RULE("glob", "enforce", "say: no"), "0" },
		{ COVERED RULE("glob", "enforce", "say: no"), "1 test.glob:invalid ?x/y/w.bin",
		  .files = "a b x/y/w.bin" },
		{ COVERED RULE("top", "enforce", "say: no"), "0 ?x/card", .files = "a b x/card" },
		{ RULE("each", "enforce", "claim: [card]"), "0 ?x.y ?x/other",
		  .files = "card x/card x/other x/y/card x.y" },
		{ COVERED RULE("each", "enforce", "say: no"),
		  "1 test.each:invalid@x test.each:invalid@y ?x/card ?x/w.bin ?y/w.bin",
		  .files = "a b x/card x/w.bin y/w.bin" },
		{ COVERED RULE("each", "enforce", "claim: [a, card]"),
		  "1 test.each:missing_file@x/a", .files = "a b x/card" },
		{ RULE("each", "enforce", "claim: [card]"), "1 gate.assert:fails_in_part@x",
		  "assert: [{fact: test.each_place, equals: ''}]", "card x/card" },
		{ NULL },
	};
	check_rows(*state, rows);
}

static void test_targets__leave_out_what_is_excluded_and_refuse_what_is_no_file(void **state)
{
	static const struct row rows[] = {
		{ A("claim: [a, '!b']"), "0", "exclude: [b]" },
		{ A("claim: [a, b, gone/c]"), "0", "exclude: [gone]" },
		{ A("claim: [a, b, c]"), "1 test.a:missing_file@c", "exclude: [b]" },
		{ COVERED, "1 gate.evidence:no_files", "exclude: ['*']" },
		{ COVERED RULE("each", "enforce", "claim: [card, '!w']"), "0", "exclude: [x/w]",
		  "a b x/card x/w" },
		{ COVERED RULE("each", "enforce", "say: no"), "0", "exclude: [x]", "a b x/card" },
		{ COVERED, "0", .files = "a b .git/config x/.DS_Store" },
		{ COVERED, "1 gate.files:invalid@out@", .files = "a b out@" },
		{ COVERED, "0", "exclude: [out@]", "a b out@" },
		{ NULL },
	};
	check_rows(*state, rows);
}

static void test_override__gets_past_all_but_what_is_final(void **state)
{
	static const struct {
		struct row row;
		const char *only;
		enum pvg_status status;
		const char *obstacle;
	} rows[] = {
		{ { A("say: no") }, NULL, PVG_OK },
		{ { A("claim: ['!a']") }, NULL, PVG_OK },
		{ { COVERED A("say: no") }, "test.a", PVG_OK },
		{ { A("say: no") }, "test.a", PVG_REFUSED, "does not extend" },
		{ { A("say: no"), .more = "override: forbidden" }, NULL, PVG_REFUSED, "forbids" },
		{ { A("claim: [c]") }, NULL, PVG_REFUSED, "missing" },
		{ { A("fail: true") }, NULL, PVG_FAILED },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		struct row row = rows[i].row;
		row.activating = true;
		PVG_AUTO(pvg_policy) policy = make_policy(*state, &row);
		PVG_AUTO(pvg_result) result = run(*state, &row, policy);
		const char *const only[] = { rows[i].only, NULL };
		const struct pvg_terms terms = { sizeof terms, true, *only ? only : NULL };
		const struct pvg_decision decision = pvg_result_decide(result, &terms);
		assert_int_equal(decision.status, rows[i].status);
		assert_int_equal(decision.overridden, rows[i].status == PVG_OK);
		assert_int_equal(decision.obstacle != NULL, rows[i].obstacle != NULL);
		if (decision.obstacle && rows[i].obstacle)
			assert_non_null(strstr(decision.obstacle, rows[i].obstacle));

		pvg_result_object(result, "test.caller", "it objects", NULL, "no");
		assert_int_equal(pvg_result_status(result), MAX(rows[i].status, PVG_REFUSED));
	}
}

/* How the report of the past activation is made to look older. */
enum age { TODAY, BEFORE_CODES, BEFORE_TEST_A, BEFORE_ADDED_CODES };

static json_object *report_of(const struct world *world, const pvg_policy *policy,
			      const pvg_result *result, enum age age)
{
	json_object *report = NULL;
	assert_true(pvg_report_create(&report, world->context, policy, NULL));
	pvg_report_append(report, result);
	json_object *checks =
		pvg_json_get(pvg_json_at(pvg_json_get(report, "targets"), 0), "checks");
	for (size_t i = pvg_json_count(checks); age != TODAY && i--;) {
		json_object *check = pvg_json_at(checks, i);
		json_object *finding = pvg_json_at(pvg_json_get(check, "findings"), 0);
		json_object_object_del(check, "added_codes");
		if (age == BEFORE_CODES && finding) {
			json_object_object_del(finding, "code");
			json_object_object_del(finding, "figures");
		}
		if (age == BEFORE_TEST_A && pvg_json_is(check, "verifier", "test.a"))
			json_object_array_del_idx(checks, i, 1);
	}
	return report;
}

struct later_row {
	const char *then, *now;
	enum age age;
	enum pvg_status status;
	bool by_star; /* the policy gives test.a its options without naming it */
};

/* Rules that only `*` matches, as they are in a stored policy. */
static pvg_policy *without_names(const struct world *world, pvg_policy *named)
{
	json_object *rules = pvg_json_get(pvg_policy_document(named), "verifiers");
	PVG_AUTO(json_object) rule = json_object_get(json_object_object_get(rules, "test.a"));
	json_object_object_del(rules, "test.a");
	pvg_policy *policy = NULL;
	assert_true(
		pvg_policy_restore(&policy, world->context, "p", pvg_policy_document(named), NULL));
	pvg_json_set(pvg_json_get(pvg_policy_document(policy), "verifiers"), "test.a",
		     pvg_steal(&rule));
	pvg_policy_free(named);
	return policy;
}

static void check_later(struct world *world, const struct later_row *row, const char *reason)
{
	const struct row then = { row->then, .activating = true, .files = "a b x/card" };
	const struct row now = { row->now, .activating = true, .files = then.files };
	PVG_AUTO(pvg_policy) past_policy = make_policy(world, &then);
	PVG_AUTO(pvg_result) past = run(world, &then, past_policy);
	PVG_AUTO(json_object) report = report_of(world, past_policy, past, row->age);
	PVG_AUTO(pvg_policy) policy = make_policy(world, &now);
	if (row->by_star)
		policy = without_names(world, policy);
	PVG_AUTO(pvg_result) result = run(world, &now, policy);
	assert_int_not_equal(pvg_result_status(result), PVG_OK);
	struct pvg_terms terms = { sizeof terms, .past_report = report,
				   .past_policy = pvg_policy_document(past_policy),
				   .still_live = true, .past_override = reason };
	if (pvg_result_decide(result, &terms).status != row->status)
		fail_msg("then %s\nnow  %s\nage %d: not %d", row->then, row->now, row->age,
			 row->status);

	/* A rollback keeps no override. It hands on what was tolerated, and no more. */
	terms.still_live = false;
	assert_int_equal(pvg_result_decide(result, &terms).status,
			 reason ? PVG_REFUSED : row->status);
	PVG_AUTO(json_object) rolled_back = report_of(world, policy, result, TODAY);
	terms.past_report = rolled_back;
	assert_int_equal(pvg_result_decide(result, &terms).status,
			 reason ? PVG_REFUSED : row->status);
}

#define SAYS(words) COVERED A("say: " words)

static void test_override__excuses_later_only_the_same_finding(void **state)
{
	static const struct later_row rows[] = {
		{ SAYS("1 of 2, code: few"), SAYS("1 of 2, code: few"), TODAY, PVG_OK },
		{ SAYS("1 of 2, code: few"), SAYS("just 1 in 2, code: few"), TODAY, PVG_OK },
		{ SAYS("1 of 2, code: few"), SAYS("0 of 2, code: few"), TODAY, PVG_REFUSED },
		{ SAYS("1 of 2, code: few"), SAYS("1 of 2, code: other"), TODAY, PVG_REFUSED },
		{ SAYS("at 3, code: c, figures: x"), SAYS("at 4, code: c, figures: x"), TODAY,
		  PVG_OK },
		{ SAYS("no, code: c, figures: x"), SAYS("no, code: c, figures: y"), TODAY,
		  PVG_REFUSED },
		{ SAYS("too old"), SAYS("too old"), TODAY, PVG_OK },
		{ SAYS("too old"), SAYS("forged"), TODAY, PVG_REFUSED },
		{ SAYS("too old"), SAYS("forged, code: forged"), TODAY, PVG_REFUSED },
		{ SAYS("too old"), SAYS("too old, code: old"), TODAY, PVG_OK },
		{ SAYS("1 of 2"), SAYS("just 1 in 2, code: few"), BEFORE_CODES, PVG_OK },
		{ SAYS("1 of 2"), SAYS("0 of 2, code: few"), BEFORE_CODES, PVG_REFUSED },
		{ SAYS("1 of 2"), SAYS("0 of 2"), BEFORE_CODES, PVG_REFUSED },
		{ SAYS("too old"), SAYS("forged"), BEFORE_CODES, PVG_REFUSED },
		{ A("claim: ['!a']"), A("claim: ['!a']"), BEFORE_CODES, PVG_OK },
		{ A("claim: ['!a']"), A("claim: ['!a', '!b']"), BEFORE_CODES, PVG_REFUSED },
		{ SAYS("no"), B("claim: [a, b], say: no"), TODAY, PVG_REFUSED },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
		check_later(*state, &rows[i], "hotfix");
}

static void test_upgrade__spares_a_past_activation_only_what_is_new(void **state)
{
	static const struct later_row rows[] = {
		{ COVERED, SAYS("no"), BEFORE_TEST_A, PVG_OK, true },
		{ COVERED, COVERED A("fail: true"), BEFORE_TEST_A, PVG_OK, true },
		{ COVERED, SAYS("no"), BEFORE_TEST_A, PVG_REFUSED },
		{ COVERED, SAYS("no"), TODAY, PVG_REFUSED, true },
		{ COVERED "test.a: off", SAYS("no"), TODAY, PVG_REFUSED, true },
		{ COVERED, COVERED A("claim: ['!a']"), BEFORE_TEST_A, PVG_REFUSED, true },
		{ COVERED, SAYS("no, code: stricter"), BEFORE_ADDED_CODES, PVG_OK, true },
		{ COVERED, SAYS("no, code: stricter"), TODAY, PVG_REFUSED, true },
		{ COVERED, SAYS("no, code: other"), BEFORE_ADDED_CODES, PVG_REFUSED, true },
		{ COVERED, SAYS("no, code: stricter"), BEFORE_ADDED_CODES, PVG_REFUSED },
		{ COVERED "test.a: enforce", SAYS("no, code: stricter"), BEFORE_ADDED_CODES,
		  PVG_OK },
		{ COVERED "test.each: enforce", COVERED RULE("each", "enforce", "say: no"),
		  BEFORE_ADDED_CODES, PVG_OK },
		{ COVERED "test.each: enforce", COVERED RULE("each", "enforce", "say: no"), TODAY,
		  PVG_REFUSED },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
		check_later(*state, &rows[i], NULL);
}

UNIT_MAIN(cmocka_unit_test_setup_teardown(test_coverage__comes_only_from_a_digest_that_matched,
					  set_up, tear_down),
	  cmocka_unit_test_setup_teardown(
		  test_coverage__under_a_signer_is_only_what_every_signer_covers, set_up,
		  tear_down),
	  cmocka_unit_test_setup_teardown(test_levels__decide_what_a_finding_or_an_absence_does,
					  set_up, tear_down),
	  cmocka_unit_test_setup_teardown(test_targets__choose_where_a_verifier_runs, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(
		  test_targets__leave_out_what_is_excluded_and_refuse_what_is_no_file, set_up,
		  tear_down),
	  cmocka_unit_test_setup_teardown(test_override__gets_past_all_but_what_is_final, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_override__excuses_later_only_the_same_finding,
					  set_up, tear_down),
	  cmocka_unit_test_setup_teardown(test_upgrade__spares_a_past_activation_only_what_is_new,
					  set_up, tear_down))
