/* One run of the gate: choose the verifiers, take their claims, hash once, let them check. */
#include <string.h>

#include "gate.h"

typedef struct pvg_run pvg_run;

/* The order in which verifiers check. */
enum stage { FIRST, LAST, AFTER_FACTS };

static void clear_run(pvg_run *run)
{
	g_ptr_array_unref(run->trees);
	/* A subdirectory borrows from its tree, which comes before it. */
	for (guint i = run->scopes->len; i > 0; i--)
		pvg_scope_free(run->scopes->pdata[i - 1]);
	g_ptr_array_unref(run->scopes);
	pvg_result_free(run->result);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pvg_run, clear_run)

static bool open_with(pvg_run *run, json_object *targets, pvg_error **err)
{
	if (!targets)
		return true;
	json_object_object_foreach(targets, name, value) {
		pvg_target *with = NULL;
		if (g_hash_table_contains(run->with, name))
			continue;
		if (!pvg_context_check_with(run->target->context, name, err) ||
		    !pvg_target_open(&with, run->target->context, json_object_get_string(value),
				     NULL, err))
			return pvg_prefix(err, "--with %s: ", name);
		g_hash_table_insert(run->with, g_strdup(name), with);
	}
	return true;
}

static void add_checks(pvg_run *run, const struct pvg_verifier *verifier, enum pvg_level level,
		       json_object *options, bool demanded)
{
	const char *part = run->options.part;
	if (part && !g_pattern_match_simple(part, verifier->id))
		return;
	if (run->options.recording && !verifier->refuses_recording)
		return;
	struct pvg_outcome *outcome = pvg_result_outcome(run->result, verifier->id,
							 part ? MIN(level, PVG_ENFORCE) : level);
	if (!outcome->verifier) {
		for (const char *const *code = verifier->added_codes; code && *code; code++)
			g_ptr_array_add(outcome->added_codes, (void *)*code);
		for (const char *const *fact = verifier->revised_facts; fact && *fact; fact++)
			g_ptr_array_add(outcome->added_codes, (void *)*fact);
		if (verifier->subdirectories)
			g_ptr_array_add(outcome->added_codes, (void *)PVG_SUBDIRECTORY_CODE);
	}
	outcome->verifier = verifier;
	outcome->public.description = verifier->description;
	outcome->warnings_refuse = pvg_json_is(run->policy->document, "warnings", "refuse");
	outcome->demanded |= demanded;
	for (guint i = 0; i < run->trees->len; i++)
		pvg_scope_add_checks(run->trees->pdata[i], verifier, outcome, options);
}

/* What the caller demands comes on top of what the policy does: it can never widen whom the policy
 * trusts. Only a rule without options, which trusts nobody in particular, gives way to it. */
static size_t choose_checks(pvg_run *run, const struct pvg_verifier *verifier)
{
	json_object *demands = pvg_json_get(run->policy->document, "demands");
	json_object *options = pvg_policy_options(run->policy, verifier->id);
	const enum pvg_level level = pvg_policy_level(NULL, run->policy, verifier->id);
	size_t demanded = 0;
	for (size_t i = 0; i < pvg_json_count(demands); i++) {
		if (pvg_json_is(pvg_json_at(demands, i), "verifier", verifier->id)) {
			add_checks(run, verifier, PVG_REQUIRED,
				   pvg_json_get(pvg_json_at(demands, i), "options"), true);
			demanded++;
		}
	}
	if (level != PVG_OFF && (options || !demanded))
		add_checks(run, verifier, level, options, false);
	return demanded;
}

static bool prepare(pvg_run *run, pvg_error **err)
{
	const struct pvg_verifier *const *verifiers =
		pvg_context_verifiers(run->target->context, err);
	if (!verifiers || !open_with(run, run->options.with, err) ||
	    (!run->options.recording &&
	     !open_with(run, pvg_json_get(run->policy->document, "with"), err)))
		return false;
	pvg_run_add_tree(run, run->target);
	for (guint i = 0; run->target->stored && i < run->target->stored->parts->len; i++)
		pvg_run_add_tree(run, run->target->stored->parts->pdata[i]);
	size_t demanded = 0;
	for (; *verifiers; verifiers++)
		demanded += choose_checks(run, *verifiers);
	if (demanded != pvg_json_count(pvg_json_get(run->policy->document, "demands")))
		return pvg_fail(err, PVG_EUSAGE,
				"the stored policy demands a verifier that is not installed");
	return true;
}

static void call(pvg_check *check, bool (*phase)(pvg_check *check, pvg_error **err))
{
	PVG_AUTO(pvg_error) error = NULL;
	if (!phase || check->stopped)
		return;
	const bool finished = phase(check, &error);
	pvg_check_note_parsed(check);
	if (finished)
		return;
	pvg_error_set(&error, PVG_EIO, "the verifier failed and gave no reason");
	pvg_check_record_error(check, error);
	check->stopped = true;
}

static void hash_blobs(const pvg_run *run, const GPtrArray *batch)
{
	if (batch->len)
		pvg_blobs_hash(run->target->context, (struct pvg_blob *const *)batch->pdata,
			       batch->len);
}

static void claim_and_hash(const pvg_run *run, const GPtrArray *checks)
{
	const pvg_target *target = run->target;
	g_autoptr(GPtrArray) batch = g_ptr_array_new();
	for (guint i = 0; i < checks->len; i++) {
		pvg_check *check = checks->pdata[i];
		call(check, check->verifier->claim);
		pvg_check_add_to_batch(check, batch);
	}
	for (guint i = 0; target->stored && i < target->stored->pins->len; i++)
		g_ptr_array_add(batch, g_array_index(target->stored->pins, struct pvg_pin, i).blob);
	for (guint i = 0; pvg_run_needs_fingerprint(run) && i < target->files->len; i++)
		g_ptr_array_add(batch, PVG_LISTED(target->files->pdata[i])->blob);
	hash_blobs(run, batch);
}

static enum stage stage_of(const struct pvg_verifier *verifier)
{
	if (verifier->reads_facts)
		return AFTER_FACTS;
	return verifier->last ? LAST : FIRST;
}

static void finish_check(pvg_check *check)
{
	call(check, check->verifier->check);
	/* It may have claimed more. */
	g_autoptr(GPtrArray) batch = g_ptr_array_new();
	pvg_check_add_to_batch(check, batch);
	hash_blobs(check->scope->run, batch);
	pvg_check_compare_claims(check);
	if (!check->absent)
		check->outcome->found = MAX(check->outcome->found, PVG_CHECK_PASS);
}

static void run_checks(pvg_run *run)
{
	g_autoptr(GPtrArray) checks = g_ptr_array_new();
	for (guint i = 0; i < run->trees->len; i++)
		g_ptr_array_extend(checks, ((struct pvg_scope *)run->trees->pdata[i])->checks, NULL,
				   NULL);
	pvg_run_check_listing(run);
	claim_and_hash(run, checks);
	pvg_run_check_objects(run);
	pvg_run_check_expected(run);
	for (guint i = 0; i < checks->len; i++)
		pvg_check_compare_claims(checks->pdata[i]);
	for (enum stage stage = FIRST; stage <= AFTER_FACTS; stage++)
		for (guint i = 0; i < checks->len; i++)
			if (stage_of(((pvg_check *)checks->pdata[i])->verifier) == stage)
				finish_check(checks->pdata[i]);
	if (run->options.recording)
		return;
	pvg_run_check_coverage(run);
	pvg_run_check_with_used(run);
	if (!run->options.part)
		pvg_run_check_assertions(run);
	pvg_run_check_unchanged(run);
}

static void list_files(pvg_result *result, const pvg_run *run)
{
	for (guint i = 0; i < run->trees->len; i++) {
		const struct pvg_scope *tree = run->trees->pdata[i];
		for (guint j = 0; j < tree->target->files->len; j++) {
			const pvg_file *file = tree->target->files->pdata[j];
			const enum pvg_coverage coverage = pvg_tree_coverage(tree, file);
			if (coverage != PVG_UNCOVERED && coverage != PVG_DISPUTED)
				continue;
			g_autofree char *path = pvg_path_below(tree->place, file->path);
			g_ptr_array_add(result->uncovered, (void *)pvg_result_text(result, path));
		}
	}
	for (guint i = 0; i < run->target->listing->len; i++) {
		const pvg_file *file = run->target->listing->pdata[i];
		if (file->excluded)
			g_ptr_array_add(result->excluded,
					(void *)pvg_result_text(result, file->path));
	}
}

/* A branch or a tag moves, so the report says what it led to. */
static void note_with_origins(const pvg_run *run)
{
	GHashTableIter each;
	void *name, *with;
	g_hash_table_iter_init(&each, run->with);
	while (g_hash_table_iter_next(&each, &name, &with)) {
		const char *url = pvg_json_string(((const pvg_target *)with)->origin, "url");
		if (url)
			pvg_result_note(run->result, "--with %s is from %s", (char *)name, url);
	}
}

static void complete_result(const pvg_run *run)
{
	pvg_result *result = run->result;
	const pvg_target *target = run->target;
	const pvg_digest *fingerprint = pvg_target_fingerprint(target);
	const pvg_digest *expected = run->options.expect;
	if (pvg_run_expects_the_whole(run) ||
	    (!expected && target->stored && target->stored->named_by_caller))
		expected = fingerprint;
	result->has_fingerprint = fingerprint != NULL;
	if (fingerprint)
		result->fingerprint = *fingerprint;
	result->has_expected = expected != NULL;
	if (expected)
		result->expected = *expected;
	result->is_file = target->is_file;
	result->origin = pvg_result_text(result, pvg_json_string(target->origin, "url"));
	result->overrides_allowed = pvg_json_is(run->policy->document, "override", "allowed");
	result->named = g_strdupv((char **)run->policy->named->pdata);
	note_with_origins(run);
	list_files(result, run);
	pvg_result_finish(result);
	for (guint i = 0; i < result->outcomes->len; i++) {
		const struct pvg_outcome *outcome = result->outcomes->pdata[i];
		if (outcome->verifier && outcome->found >= PVG_CHECK_FAIL)
			run->target->evidence_failed = true;
	}
}

bool pvg_gate_check_sharing(pvg_result **out, pvg_target *target, const pvg_policy *policy,
			    const struct pvg_gate_options *options, GHashTable *with,
			    pvg_error **err)
{
	g_auto(pvg_run) run = {
		.target = target,
		.policy = policy,
		.with = with,
		.trees = g_ptr_array_new(),
		.scopes = g_ptr_array_new(),
		.result = pvg_result_new(target->name),
	};
	pvg_copy_sized(&run.options, sizeof run.options, options);
	run.all_covered = run.options.pinning;
	if (!prepare(&run, err))
		return false;
	run_checks(&run);
	complete_result(&run);
	*out = pvg_steal(&run.result);
	return true;
}

GHashTable *pvg_with_table_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
				     (GDestroyNotify)pvg_target_free);
}

bool pvg_gate_check(pvg_result **out, pvg_target *target, const pvg_policy *policy,
		    const struct pvg_gate_options *options, pvg_error **err)
{
	g_autoptr(GHashTable) with = pvg_with_table_new();
	return pvg_gate_check_sharing(out, target, policy, options, with, err);
}

void pvg_plugins_review(struct pvg_result *result, struct pvg_target *target)
{
	/* The gate has loaded them all. */
	for (const struct pvg_plugin *const *each =
		     pvg_context_verifier_plugins(target->context, NULL);
	     *each; each++)
		if ((*each)->review)
			(*each)->review(result, target);
}
