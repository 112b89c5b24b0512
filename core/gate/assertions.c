/* Holding a run's facts and files to the policy's assertions, and its history to `after`. */
#include <inttypes.h>
#include <json-c/json_pointer.h>
#include <string.h>

#include "gate.h"

#define MAX_SHOWN 200
#define MAX_DOCUMENT (UINT64_C(64) << 20)

/* The first release of provgate tested only the first part, and read unsigned bytes. */
#define FAILS_IN_PART "fails_in_part"
#define UNSIGNED "unsigned_fact"

struct assertions {
	struct pvg_run *run;
	struct pvg_step step;
	json_object *facts;    /* of all parts together */
	GHashTable *documents; /* pvg_file -> struct reading */
	pvg_target *live;      /* opened for the first `file` that is compared */
};

/* A file is read once, however many assertions name it. */
struct reading {
	pvg_document *document;
	pvg_error *fault;
};

/* One assertion, on one place that gives its fact. */
struct test {
	struct assertions *all;
	json_object *assertion;
	struct pvg_outcome *outcome;
	const char *subject;
	const struct pvg_scope *scope;
	const pvg_file *file; /* NULL for a verifier's fact */
	bool is_first;
	struct pvg_assertion_values values;
};

static bool find_pointer(json_object **out, json_object *root, const char *pointer)
{
	*out = root;
	return !*pointer || (root && json_pointer_get(root, pointer, out) == 0);
}

static char *fact_key(const char *name)
{
	return g_strndup(name, strcspn(name, "/"));
}

static bool gives(json_object *facts, const char *name)
{
	g_autofree char *key = fact_key(name);
	return json_object_object_get_ex(facts, key, NULL);
}

/* @name is `plugin.name`, then an optional JSON Pointer. A part's own facts go before
 * the others. */
static bool find_fact(json_object **out, json_object *own, json_object *others, const char *name)
{
	json_object *facts = gives(own, name) ? own : others;
	g_autofree char *key = fact_key(name);
	*out = NULL;
	return gives(facts, name) &&
	       find_pointer(out, json_object_object_get(facts, key), name + strlen(key));
}

bool pvg_check_accepts_facts(const pvg_check *check, json_object *facts)
{
	const struct pvg_run *run = check->scope->run;
	PVG_EACH(assertion, pvg_json_get(run->policy->document, "assert")) {
		const char *name = pvg_json_string(assertion, "fact");
		const char *other = pvg_json_string(assertion, "equals_fact");
		/* Another verifier's fact may not be known yet. */
		if (pvg_json_get(assertion, "file") || !gives(facts, name) ||
		    (other && !gives(facts, other)) ||
		    pvg_level_of(pvg_json_string(assertion, "level")) < PVG_ENFORCE)
			continue;
		struct pvg_assertion_values values = { 0 };
		if (other && !find_fact(&values.other, facts, NULL, other))
			return false;
		if (!find_fact(&values.actual, facts, NULL, name) ||
		    !pvg_assertion_holds(run->target->context, assertion, PVG_OWN_KEYS, &values))
			return false;
	}
	return true;
}

static char *shown(json_object *value)
{
	g_autofree char *whole = pvg_json_print(NULL, value, PVG_JSON_SORTED);
	return g_utf8_make_valid(whole, (gssize)strnlen(whole, MAX_SHOWN));
}

static PVG_PRINTF(4, 5) void report(const struct test *test, enum pvg_assertion_keys keys,
				    struct pvg_finding finding, const char *format, ...)
{
	g_autofree char *message = PVG_FORMATTED(format);
	g_autofree char *demand = pvg_assertion_describe(test->assertion, keys);
	g_autofree char *expected = g_strconcat(test->subject, *demand ? " " : "", demand, NULL);
	finding.expected = expected;
	finding.path = test->file ? test->file->path : NULL;
	const bool is_placed = test->file || (test->scope && !test->is_first);
	struct pvg_recorded *recorded = pvg_outcome_report(
		test->outcome, is_placed ? test->scope->place : "", &finding, "%s", message);
	g_autofree char *text = NULL;
	if (recorded && pvg_json_canonical(&text, NULL, NULL, NULL, test->assertion, NULL))
		recorded->assertion =
			g_string_chunk_insert_const(test->all->run->result->texts, text);
}

/* The finding's path already names the file. */
static const char *name_of(const struct test *test)
{
	const char *fact = pvg_json_string(test->assertion, "fact");
	return test->file && *fact ? fact : test->subject;
}

static enum pvg_assertion_keys keys_to_name(const struct test *test)
{
	return pvg_assertion_has(test->assertion, PVG_OWN_KEYS) ? PVG_OWN_KEYS : PVG_COMPARISONS;
}

static const char *code_of(const struct test *test, const char *code)
{
	return test->is_first || test->file ? code : FAILS_IN_PART;
}

static char *advise_on_missing(const struct test *test)
{
	if (pvg_json_get(test->assertion, "file"))
		return g_strdup(
			test->file ? "write it into that file, or correct the pointer in the policy"
				   : "the release has no such file: add it, see that it is not "
				     "excluded, or correct the policy");
	g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(16, NULL, true);
	for (struct lh_entry *each = lh_table_head(json_object_get_object(test->all->facts)); each;
	     each = lh_entry_next(each))
		g_ptr_array_add(names, lh_entry_k(each));
	const char *nearest = pvg_meant(test->subject, (const char *const *)names->pdata);
	return g_strconcat("`provgate verify --format json` lists the facts that there are",
			   nearest ? "; the nearest is " : NULL, nearest, NULL);
}

static void report_missing(const struct test *test)
{
	g_autofree char *hint = advise_on_missing(test);
	const struct pvg_finding finding = { .actual = "no such fact",
					     .hint = hint,
					     .code = code_of(test, "missing_fact") };
	report(test, keys_to_name(test), finding,
	       "the policy demands the fact %s, which is missing", name_of(test));
}

static void test_own_keys(const struct test *test)
{
	if (pvg_assertion_holds(test->all->run->target->context, test->assertion, PVG_OWN_KEYS,
				&test->values))
		return;
	const bool too_long = pvg_json_get(test->assertion, "matches") &&
			      json_object_get_string_len(test->values.actual) > PVG_MAX_MATCHED;
	g_autofree char *actual = shown(test->values.actual);
	const struct pvg_finding finding = {
		.actual = actual,
		.hint = too_long ? "`matches` takes a fact of at most " G_STRINGIFY(
					   PVG_MAX_MATCHED) " bytes"
				 : "use an artifact that meets the policy, or change the policy",
		.code = code_of(test, "assertion_failed"),
	};
	report(test, PVG_OWN_KEYS, finding, "%s is not what the policy demands", name_of(test));
}

/* Parsing and hashing are separate reads, so the bytes that were parsed are hashed here too. */
static bool parse_document(pvg_document **out, pvg_context *context, const pvg_file *file,
			   const pvg_digest *digest, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	if (!pvg_file_view(&view, file, MAX_DOCUMENT, err))
		return false;
	g_autofree char *bytes = g_memdup2(view->bytes, view->length);
	const pvg_digest actual = pvg_sha256(context, bytes, view->length);
	g_autofree char *decoded = NULL;
	if (digest && !pvg_digest_equal(digest, &actual)) {
		pvg_error_set(err, PVG_EINVALID, "its bytes are not the recorded ones");
		return pvg_locate(err, file->path, 0);
	}
	if (!pvg_text_decode(&decoded, bytes ? bytes : "", view->length, err))
		return pvg_locate(err, file->path, 0);
	const pvg_text text = { file->path, decoded, strlen(decoded) };
	return pvg_document_read_results(out, &text, err);
}

static void free_reading(void *data)
{
	struct reading *reading = data;
	pvg_document_free(reading->document);
	pvg_error_free(reading->fault);
	g_free(reading);
}

static bool read_document(json_object **out, struct assertions *all, const pvg_file *file,
			  const pvg_digest *digest, pvg_error **err)
{
	struct reading *reading = g_hash_table_lookup(all->documents, file);
	if (!reading) {
		reading = g_new0(struct reading, 1);
		g_hash_table_insert(all->documents, (void *)file, reading);
		parse_document(&reading->document, all->run->target->context, file, digest,
			       &reading->fault);
	}
	if (reading->fault)
		return pvg_fail_again(err, reading->fault);
	*out = reading->document->root;
	return true;
}

static const struct pvg_pin *find_pin(const pvg_target *target, const char *place)
{
	for (guint i = 0; place && i < target->stored->pins->len; i++) {
		const struct pvg_pin *pin = &g_array_index(target->stored->pins, struct pvg_pin, i);
		if (g_str_equal(pin->place, place))
			return pin;
	}
	return NULL;
}

/* The live release may be a tree where the new one is a container, or the other way round. */
static const struct pvg_pin *find_live_file(const struct test *test)
{
	const pvg_target *live = test->all->live;
	g_autofree char *same_place = pvg_path_below(test->scope->place, test->file->path);
	if (!live->type)
		return pvg_target_find(live, test->file->path) ? find_pin(live, test->file->path)
							       : NULL;
	const struct pvg_pin *pin = find_pin(live, same_place);
	for (guint i = 0; !pin && i < live->stored->parts->len; i++) {
		g_autofree char *place = pvg_path_below(
			pvg_target_name(live->stored->parts->pdata[i]), test->file->path);
		pin = find_pin(live, place);
	}
	return pin;
}

static bool read_live_file(json_object **out, const struct test *test, pvg_error **err)
{
	struct assertions *all = test->all;
	if (!all->live && !pvg_target_open(&all->live, all->run->target->context,
					   PVG_DIGEST_TEXT(all->step.live), NULL, err))
		return false;
	const struct pvg_pin *pin = find_live_file(test);
	const pvg_file *file = pin ? pvg_target_find(all->live, pin->place) : NULL;
	json_object *root = NULL;
	if (file && !read_document(&root, all, file, &pin->digest, err))
		return false;
	if (!find_pointer(out, root, pvg_json_string(test->assertion, "fact")))
		*out = NULL;
	return true;
}

static json_object *live_fact(const struct test *test)
{
	json_object *result = pvg_json_at(pvg_json_get(test->all->step.live_report, "targets"), 0);
	json_object *own = NULL, *value = NULL;
	PVG_EACH(part, pvg_json_get(result, "parts"))
		if (pvg_json_is(part, "place", test->scope->place))
			own = pvg_json_get(part, "facts");
	return find_fact(&value, own, pvg_json_get(result, "facts"), test->subject) ? value : NULL;
}

static void compare_with_live(struct test *test)
{
	struct pvg_run *run = test->all->run;
	PVG_AUTO(pvg_error) error = NULL;
	if (!test->all->step.live) {
		pvg_result_note(run->result, "nothing is live, so %s was compared with nothing",
				test->subject);
		/* Else this release would go live, and every later one fail against it. */
		if (json_object_is_type(test->values.actual, json_type_int) ||
		    json_object_is_type(test->values.actual, json_type_double))
			return;
		g_autofree char *actual = shown(test->values.actual);
		report(test, PVG_COMPARISONS,
		       (struct pvg_finding){ .actual = actual, .code = "not_a_number" },
		       "%s is not a number", name_of(test));
		return;
	}
	if (!test->file) {
		test->values.live = live_fact(test);
	} else if (!read_live_file(&test->values.live, test, &error)) {
		pvg_error_prefix(&error, "in the live release: ");
		pvg_outcome_error(test->outcome, "", error);
		return;
	}
	if (pvg_assertion_holds(run->target->context, test->assertion, PVG_COMPARISONS,
				&test->values))
		return;
	g_autofree char *now = shown(test->values.actual), *live = shown(test->values.live);
	g_autofree char *actual = g_strconcat(now, ", where the live release has ",
					      test->values.live ? live : "no such fact", NULL);
	struct pvg_finding finding = { .actual = actual };
	if (test->values.live) {
		finding.code = "worse_than_live";
		finding.hint =
			"use a release that is as good as the live one, or change the policy";
		report(test, PVG_COMPARISONS, finding, "%s is too far from the live release's",
		       name_of(test));
	} else {
		finding.code = "live_lacks_fact";
		finding.hint = "leave the comparison out of the policy until a release with this "
			       "fact is live";
		report(test, PVG_COMPARISONS, finding, "the live release has no %s to compare with",
		       name_of(test));
	}
}

static void report_unsigned(const struct test *test, const char *subject)
{
	g_autofree char *hint = pvg_run_signing_hint(test->all->run);
	report(test, keys_to_name(test), (struct pvg_finding){ .hint = hint, .code = UNSIGNED },
	       "%s comes from bytes that the required signers have not signed", subject);
}

/* A container's facts come from documents that only a signature of the whole covers. */
static void test_signed(const struct test *test, const struct pvg_scope *scope, const char *fact)
{
	if (!gives(scope->facts, fact) || !pvg_run_has_signer(scope->run))
		return;
	const pvg_file *source = pvg_scope_unsigned_source(scope, fact);
	if (source)
		report(test, keys_to_name(test),
		       (struct pvg_finding){ .hint = "have that file signed too, or --exclude it",
					     .code = UNSIGNED },
		       "%s may come from %s, which the required signers have not signed", fact,
		       source->path);
	else if (scope->target->type && !pvg_run_is_signed_whole(scope->run))
		report_unsigned(test, fact);
}

static void test_value(struct test *test)
{
	const char *other = pvg_json_string(test->assertion, "equals_fact");
	const struct pvg_scope *top = test->all->run->trees->pdata[0];
	if (other && !find_fact(&test->values.other, test->scope->facts, test->all->facts, other))
		test->values.other = NULL;
	if (other)
		test_signed(test, gives(test->scope->facts, other) ? test->scope : top, other);
	test_own_keys(test);
	if (test->all->run->options.step && pvg_assertion_has(test->assertion, PVG_COMPARISONS))
		compare_with_live(test);
}

static void test_facts(struct test *test)
{
	const GPtrArray *scopes = test->all->run->scopes;
	for (guint i = 0; i < scopes->len; i++) {
		const struct pvg_scope *scope = scopes->pdata[i];
		if (!gives(scope->facts, test->subject))
			continue;
		test->scope = scope;
		test_signed(test, scope, test->subject);
		if (find_fact(&test->values.actual, scope->facts, NULL, test->subject))
			test_value(test);
		else
			report_missing(test);
		test->is_first = false;
	}
	if (!test->scope)
		report_missing(test);
}

static void test_file(struct test *test)
{
	const pvg_file *file = test->file;
	PVG_AUTO(pvg_error) error = NULL;
	json_object *root = NULL;
	if (!pvg_tree_is_signed(test->scope, file)) {
		report_unsigned(test, name_of(test));
	} else if (pvg_tree_coverage(test->scope, file) != PVG_COVERED) {
		const struct pvg_finding finding = {
			.hint = "run `provgate pin` on a copy that you trust",
			.code = "uncovered_fact",
		};
		report(test, keys_to_name(test), finding,
		       "no digest covers this file, so the policy cannot rely on it");
		return;
	}
	if (!read_document(&root, test->all, file, pvg_file_digest(file), &error))
		pvg_outcome_error(test->outcome, test->scope->place, error);
	else if (find_pointer(&test->values.actual, root, pvg_json_string(test->assertion, "fact")))
		test_value(test);
	else
		report_missing(test);
}

/* In a container, a path starts in each of its parts, or else at its top. */
static void test_files(struct test *test, const char *path)
{
	const GPtrArray *trees = test->all->run->trees;
	for (guint i = 1; i <= trees->len; i++) {
		const struct pvg_scope *tree = trees->pdata[i % trees->len];
		const pvg_file *file = pvg_target_find(tree->target, path);
		if (!file || file->left_out || file->directory || (i == trees->len && test->file))
			continue;
		test->scope = tree;
		test->file = file;
		test_file(test);
	}
	if (!test->file)
		report_missing(test);
}

static struct pvg_outcome *outcome_at(struct pvg_run *run, enum pvg_level level)
{
	struct pvg_outcome *outcome = pvg_run_own_outcome(run, PVG_CHECK_ASSERT, level);
	if (!outcome->added_codes->len) {
		g_ptr_array_add(outcome->added_codes, (void *)FAILS_IN_PART);
		g_ptr_array_add(outcome->added_codes, (void *)UNSIGNED);
	}
	return outcome;
}

static void test_assertion(struct assertions *all, json_object *assertion)
{
	const enum pvg_level level = pvg_level_of(pvg_json_string(assertion, "level"));
	if (level == PVG_OFF)
		return;
	g_autofree char *subject = pvg_assertion_subject(assertion);
	if (!all->run->options.step && pvg_assertion_has(assertion, PVG_COMPARISONS)) {
		if (!all->run->options.activating)
			pvg_result_note(all->run->result,
					"the comparison of %s with what is live was skipped: only "
					"`activate`, `promote` and `verify --slot` make it",
					subject);
		if (!pvg_assertion_has(assertion, PVG_OWN_KEYS))
			return;
	}
	struct test test = { all, assertion, outcome_at(all->run, level), subject,
			     .is_first = true };
	if (pvg_json_string(assertion, "file"))
		test_files(&test, pvg_json_string(assertion, "file"));
	else
		test_facts(&test);
}

static void test_after(struct assertions *all, json_object *after)
{
	struct pvg_run *run = all->run;
	const char *slot = pvg_json_string(after, "slot");
	if (!run->options.step) {
		/* Nobody expects it of a slot's check or rollback. */
		if (!run->options.activating)
			pvg_result_note(
				run->result,
				"`after` %s was skipped: only `activate`, `promote` and `verify "
				"--slot` test it",
				slot);
		return;
	}
	struct pvg_outcome *outcome = outcome_at(run, PVG_REQUIRED);
	const pvg_digest *release = pvg_target_fingerprint(run->target);
	PVG_AUTO(pvg_error) error = NULL;
	int64_t seconds = -1;
	if (release && all->step.time_live &&
	    !all->step.time_live(&seconds, all->step.data, slot, release, &error)) {
		pvg_error_set(&error, PVG_EIO, "cannot tell what has been live");
		pvg_error_prefix(&error, "`after` %s: ", slot);
		pvg_outcome_error(outcome, "", error);
		return;
	}
	if (seconds >= pvg_after_seconds(after))
		return;
	g_autofree char *expected = pvg_after_describe(after);
	g_autofree char *actual = seconds < 0 ? g_strdup("never, or only by an override")
					      : g_strdup_printf("for %" PRId64 "s", seconds);
	g_autofree char *hint =
		g_strdup_printf(seconds < 0 ? "activate it in %s first, without an override"
					    : "leave it live in %s for longer, then try again",
				slot);
	const struct pvg_finding finding = { .expected = expected,
					     .actual = actual,
					     .hint = hint,
					     .code = seconds < 0 ? "never_live"
								 : "live_too_briefly" };
	pvg_outcome_report(outcome, "", &finding, "the release has not been %s", expected);
}

void pvg_run_check_assertions(struct pvg_run *run)
{
	json_object *policy = run->policy->document;
	if (!pvg_json_count(pvg_json_get(policy, "assert")) && !pvg_json_get(policy, "after"))
		return;
	PVG_AUTO(json_object) facts = pvg_result_facts(run->result, NULL);
	g_autoptr(GHashTable) documents = g_hash_table_new_full(NULL, NULL, NULL, free_reading);
	struct assertions all = { .run = run, .facts = facts, .documents = documents };
	pvg_copy_sized(&all.step, sizeof all.step, run->options.step);
	PVG_EACH(assertion, pvg_json_get(policy, "assert"))
		test_assertion(&all, assertion);
	PVG_EACH(after, pvg_json_get(policy, "after"))
		test_after(&all, after);
	pvg_target_free(all.live);
}
