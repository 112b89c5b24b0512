/* One run of the gate: choose the verifiers, take their claims, hash once, let them check. */
#include <string.h>

#include "gate.h"

typedef struct pvg_run pvg_run;

static void free_outcome(void *data)
{
	struct pvg_outcome *outcome = data;
	json_object_put(outcome->findings);
	g_free(outcome);
}

static void clear_run(pvg_run *run)
{
	g_ptr_array_unref(run->passes);
	g_ptr_array_unref(run->outcomes);
	json_object_put(run->facts);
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

static bool applies(const struct pvg_verifier *verifier, const pvg_target *target)
{
	if (verifier->type || target->type)
		return g_strcmp0(verifier->type, target->type) == 0;
	if (target->is_part && !g_pattern_match_simple(target->verifiers, verifier->id))
		return false;
	for (const char *const *path = verifier->files; path && *path; path++)
		if (pvg_target_find(target, *path))
			return true;
	return !verifier->files;
}

static void add_checks(pvg_run *run, const struct pvg_verifier *verifier, enum pvg_level level,
		       json_object *options)
{
	const char *part = run->options.part;
	if (part && !g_pattern_match_simple(part, verifier->id))
		return;
	struct pvg_outcome *outcome =
		pvg_run_outcome(run, verifier->id, part ? MIN(level, PVG_ENFORCE) : level);
	outcome->verifier = verifier;
	for (guint i = 0; i < run->passes->len; i++) {
		struct pvg_pass *pass = run->passes->pdata[i];
		if (applies(verifier, pass->target))
			pvg_pass_add_check(pass, verifier, outcome, options);
	}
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
				   pvg_json_get(pvg_json_at(demands, i), "options"));
			demanded++;
		}
	}
	if (level != PVG_OFF && (options || !demanded))
		add_checks(run, verifier, level, options);
	return demanded;
}

static bool prepare(pvg_run *run, pvg_error **err)
{
	const struct pvg_verifier *const *verifiers =
		pvg_context_verifiers(run->target->context, err);
	if (!verifiers || !open_with(run, run->options.with, err) ||
	    !open_with(run, pvg_json_get(run->policy->document, "with"), err))
		return false;
	g_ptr_array_add(run->passes, pvg_pass_new(run, run->target));
	for (guint i = 0; run->target->stored && i < run->target->stored->parts->len; i++)
		g_ptr_array_add(run->passes,
				pvg_pass_new(run, run->target->stored->parts->pdata[i]));
	size_t demanded = 0;
	for (; *verifiers; verifiers++)
		demanded += choose_checks(run, *verifiers);
	return demanded == pvg_json_count(pvg_json_get(run->policy->document, "demands")) ||
	       pvg_fail(err, PVG_EUSAGE,
			"the stored policy demands a verifier that is not installed");
}

static void call(pvg_check *check, bool (*phase)(pvg_check *check, pvg_error **err))
{
	PVG_AUTO(pvg_error) error = NULL;
	if (!phase || check->stopped || phase(check, &error))
		return;
	pvg_error_set(&error, PVG_EIO, "the verifier failed and gave no reason");
	pvg_outcome_error(check->outcome, pvg_pass_place(check->pass), error);
	check->stopped = true;
}

static void each_check(const pvg_run *run, void (*step)(pvg_check *check, void *data), void *data)
{
	for (guint i = 0; i < run->passes->len; i++) {
		const struct pvg_pass *pass = run->passes->pdata[i];
		for (guint j = 0; j < pass->checks->len; j++)
			step(pass->checks->pdata[j], data);
	}
}

static void take_claims(pvg_check *check, void *batch)
{
	call(check, check->verifier->claim);
	for (guint i = 0; i < check->claims->len; i++) {
		const pvg_file *file = g_array_index(check->claims, struct pvg_claim, i).file;
		if (file && !file->problem)
			g_ptr_array_add(batch, PVG_LISTED(file)->blob);
	}
	for (guint i = 0; i < check->wanted->len; i++)
		g_ptr_array_add(batch, PVG_LISTED(check->wanted->pdata[i])->blob);
}

static void hash_batch(const pvg_run *run)
{
	const pvg_target *target = run->target;
	g_autoptr(GPtrArray) batch = g_ptr_array_new();
	each_check(run, take_claims, batch);
	for (guint i = 0; target->stored && i < target->stored->pins->len; i++)
		g_ptr_array_add(batch, g_array_index(target->stored->pins, struct pvg_pin, i).blob);
	for (guint i = 0; (target->snapshot || run->options.expect) && i < target->files->len; i++)
		g_ptr_array_add(batch, PVG_LISTED(target->files->pdata[i])->blob);
	pvg_blobs_hash(target->context, (struct pvg_blob *const *)batch->pdata, batch->len);
}

static void settle(pvg_check *check, void *unused)
{
	pvg_check_settle(check);
}

static void finish(pvg_check *check, void *last)
{
	if (check->verifier->last != *(const bool *)last)
		return;
	call(check, check->verifier->check);
	if (!check->absent)
		check->outcome->status = MAX(check->outcome->status, PVG_CHECK_PASS);
}

bool pvg_gate_run_sharing(json_object **result, pvg_target *target, const pvg_policy *policy,
			  const struct pvg_gate_options *options, GHashTable *with, pvg_error **err)
{
	g_auto(pvg_run) run = {
		.target = target,
		.policy = policy,
		.with = with,
		.passes = g_ptr_array_new_with_free_func((GDestroyNotify)pvg_pass_free),
		.outcomes = g_ptr_array_new_with_free_func(free_outcome),
		.facts = json_object_new_object(),
	};
	pvg_copy_sized(&run.options, sizeof run.options, options);
	run.vouched = run.options.pinning;
	if (!prepare(&run, err))
		return false;

	pvg_run_check_listing(&run);
	hash_batch(&run);
	pvg_run_check_objects(&run);
	pvg_run_check_expected(&run);
	each_check(&run, settle, NULL);
	each_check(&run, finish, &(bool){ false });
	each_check(&run, finish, &(bool){ true });
	pvg_run_check_coverage(&run);
	pvg_run_check_with_used(&run);
	if (!run.options.part)
		pvg_run_check_assertions(&run);
	pvg_run_check_unchanged(&run);
	*result = pvg_run_result(&run);
	return true;
}

GHashTable *pvg_with_table_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
				     (GDestroyNotify)pvg_target_free);
}

bool pvg_gate_run(json_object **result, pvg_target *target, const pvg_policy *policy,
		  const struct pvg_gate_options *options, pvg_error **err)
{
	g_autoptr(GHashTable) with = pvg_with_table_new();
	return pvg_gate_run_sharing(result, target, policy, options, with, err);
}
