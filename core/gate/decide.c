/* From findings to a verdict: levels, what a past activation is spared, and overrides. */
#include <string.h>

#include "result.h"

static bool fails(const struct pvg_outcome *outcome, const struct pvg_recorded *finding)
{
	if (finding->public.tolerated)
		return false;
	return !finding->public.details.warning ||
	       (outcome->warnings_refuse && outcome->public.level >= PVG_ENFORCE);
}

bool pvg_finding_refuses(const struct pvg_outcome *outcome, const struct pvg_recorded *finding)
{
	return outcome->public.refuses && fails(outcome, finding);
}

static enum pvg_check_status status_of(const struct pvg_outcome *outcome)
{
	bool failed = false;
	for (guint i = 0; i < outcome->findings->len && !failed; i++)
		failed = fails(outcome, outcome->findings->pdata[i]);
	if (!failed)
		return outcome->findings->len ? PVG_CHECK_PASS : outcome->found;
	return outcome->found == PVG_CHECK_PASS ? PVG_CHECK_FAIL : outcome->found;
}

static bool stands_in_the_way(enum pvg_level level, enum pvg_check_status status)
{
	if (status == PVG_CHECK_ABSENT)
		return level == PVG_REQUIRED;
	if (status == PVG_CHECK_FAIL)
		return level >= PVG_ENFORCE;
	return status == PVG_CHECK_ERROR;
}

bool pvg_check_refuses(json_object *check)
{
	enum pvg_check_status status = PVG_CHECK_ERROR;
	if (pvg_json_is(check, "status", "absent"))
		status = PVG_CHECK_ABSENT;
	else if (pvg_json_is(check, "status", "pass"))
		status = PVG_CHECK_PASS;
	else if (pvg_json_is(check, "status", "fail"))
		status = PVG_CHECK_FAIL;
	return stands_in_the_way(pvg_level_of(pvg_json_string(check, "level")), status);
}

static bool has_final_refusal(const pvg_result *result)
{
	for (guint i = 0; i < result->outcomes->len; i++) {
		const struct pvg_outcome *outcome = result->outcomes->pdata[i];
		for (guint j = 0; outcome->public.refuses && j < outcome->findings->len; j++) {
			const struct pvg_recorded *finding = outcome->findings->pdata[j];
			if (finding->public.final && fails(outcome, finding))
				return true;
		}
	}
	return false;
}

void pvg_result_update(pvg_result *result)
{
	result->status = PVG_OK;
	for (guint i = 0; i < result->outcomes->len; i++) {
		struct pvg_outcome *outcome = result->outcomes->pdata[i];
		struct pvg_result_check *check = &outcome->public;
		check->findings =
			(const struct pvg_result_finding *const *)outcome->findings->pdata;
		check->count = outcome->findings->len;
		check->status = status_of(outcome);
		check->refuses = stands_in_the_way(check->level, check->status);
		if (check->status == PVG_CHECK_ERROR)
			result->status = result->usage_error ? PVG_USAGE : PVG_FAILED;
		else if (check->refuses)
			result->status = MAX(result->status, PVG_REFUSED);
	}
	if (result->status != PVG_REFUSED || has_final_refusal(result)) {
		result->overridden = false;
		result->past_override = NULL;
	}
	if (result->overridden || result->past_override)
		result->status = PVG_OK;
}

enum pvg_status pvg_result_status(const pvg_result *result)
{
	return result->status;
}

static json_object *past_result(const struct pvg_terms *terms)
{
	return pvg_json_at(pvg_json_get(terms->past_report, "targets"), 0);
}

static json_object *past_check(const struct pvg_terms *terms, const char *id)
{
	PVG_EACH(check, pvg_json_get(past_result(terms), "checks"))
		if (pvg_json_is(check, "verifier", id))
			return check;
	return NULL;
}

static json_object *past_rule(const struct pvg_terms *terms, const char *pattern)
{
	return json_object_object_get(pvg_json_get(terms->past_policy, "verifiers"), pattern);
}

/* A report leaves out the verifiers that were off, though they existed. */
static bool was_off(const struct pvg_terms *terms, const char *id)
{
	if (!json_object_is_type(pvg_json_get(terms->past_policy, "verifiers"), json_type_object))
		return false;
	return pvg_policy_level(NULL, &(const pvg_policy){ .document = terms->past_policy }, id) ==
	       PVG_OFF;
}

/* With @since, only by a pattern that was written after that activation. */
static bool is_named(const struct pvg_outcome *outcome, const struct pvg_terms *since)
{
	for (char **pattern = outcome->result->named; pattern && *pattern; pattern++)
		if (g_pattern_match_simple(*pattern, outcome->public.verifier) &&
		    !(since && past_rule(since, *pattern)))
			return true;
	return false;
}

static bool is_listed(json_object *list, const char *text)
{
	PVG_EACH(each, list)
		if (pvg_json_is(each, "", text))
			return true;
	return false;
}

static void find_what_is_newer(struct pvg_outcome *outcome, const struct pvg_terms *terms)
{
	const char *id = outcome->public.verifier;
	if (outcome->demanded)
		return;
	json_object *check = past_check(terms, id);
	if (!check || pvg_json_true(check, "newer")) {
		outcome->is_newer = outcome->verifier && !is_named(outcome, NULL) &&
				    (check || !was_off(terms, id));
		return;
	}
	/* A pattern that stood there before a code existed did not ask for that code. */
	for (guint i = 0; i < outcome->added_codes->len && !is_named(outcome, terms); i++)
		if (!is_listed(pvg_json_get(check, "added_codes"), outcome->added_codes->pdata[i]))
			g_ptr_array_add(outcome->newer_codes, outcome->added_codes->pdata[i]);
}

static bool is_newer_code(const struct pvg_outcome *outcome, const char *code)
{
	return g_ptr_array_find_with_equal_func(outcome->newer_codes, code, g_str_equal, NULL);
}

/* Only a gate that ignored a policy's excludes for stored targets can have made this live. */
static bool went_live_though_excluded(const struct pvg_outcome *outcome,
				      const struct pvg_finding *finding,
				      const struct pvg_terms *terms)
{
	if (!terms->still_live || outcome->verifier ||
	    !g_str_equal(finding->code, PVG_EXCLUDED_CODE))
		return false;
	return is_listed(pvg_json_get(terms->past_policy, "exclude"), finding->figures);
}

static bool is_revised_since(const pvg_result *result, const char *fact)
{
	g_autofree char *name = fact ? g_strndup(fact, strcspn(fact, "/")) : NULL;
	for (guint i = 0; name && i < result->outcomes->len; i++)
		if (is_newer_code(result->outcomes->pdata[i], name))
			return true;
	return false;
}

static json_object *past_assertion(const struct pvg_terms *terms, const char *canonical)
{
	PVG_EACH(assertion, pvg_json_get(terms->past_policy, "assert")) {
		g_autofree char *text = NULL;
		if (pvg_json_canonical(&text, NULL, NULL, NULL, assertion, NULL) &&
		    g_str_equal(text, canonical))
			return assertion;
	}
	return NULL;
}

static bool assertions_refused_then(const struct pvg_terms *terms)
{
	PVG_EACH(check, pvg_json_get(past_result(terms), "checks"))
		if (pvg_json_is(check, "verifier", PVG_CHECK_ASSERT) && pvg_check_refuses(check))
			return true;
	return false;
}

/* The bytes and the assertion are the same as then, so only the upgrade has made the difference. */
static bool fails_on_revised_fact(const pvg_result *result, const struct pvg_recorded *finding,
				  const struct pvg_terms *terms)
{
	json_object *assertion =
		finding->assertion ? past_assertion(terms, finding->assertion) : NULL;
	if (!is_revised_since(result, pvg_json_string(assertion, "fact")) &&
	    !is_revised_since(result, pvg_json_string(assertion, "equals_fact")))
		return false;
	return !assertions_refused_then(terms) ||
	       (terms->past_override && result->overrides_allowed);
}

static bool is_tolerated(const struct pvg_outcome *outcome, const struct pvg_recorded *finding,
			 const struct pvg_terms *terms)
{
	if (finding->of_digest)
		return false;
	if (outcome->is_newer || is_newer_code(outcome, finding->public.details.code))
		return true;
	if (finding->in_subdirectory && is_newer_code(outcome, PVG_SUBDIRECTORY_CODE))
		return true;
	if (fails_on_revised_fact(outcome->result, finding, terms))
		return true;
	return went_live_though_excluded(outcome, &finding->public.details, terms);
}

static void tolerate(struct pvg_outcome *outcome, const struct pvg_terms *terms)
{
	const bool is_past = pvg_json_count(pvg_json_get(past_result(terms), "checks")) > 0;
	outcome->is_newer = false;
	g_ptr_array_set_size(outcome->newer_codes, 0);
	if (is_past)
		find_what_is_newer(outcome, terms);
	for (guint i = 0; i < outcome->findings->len; i++) {
		struct pvg_recorded *finding = outcome->findings->pdata[i];
		finding->public.tolerated = is_past && is_tolerated(outcome, finding, terms);
	}
}

static const char *obstacle_to_override(const pvg_result *result, const char *const *only)
{
	if (!result->overrides_allowed)
		return "the policy forbids overrides";
	if (has_final_refusal(result))
		return "bytes that are missing or unreadable cannot be overridden, nor can an "
		       "excluded file, a revocation, or findings too many to list";
	for (guint i = 0; only && i < result->outcomes->len; i++) {
		const struct pvg_result_check *check = result->outcomes->pdata[i];
		if (check->refuses && !g_strv_contains(only, check->verifier))
			return "the override does not extend to every check that failed";
	}
	return result->has_fingerprint ? NULL : "the target has no fingerprint";
}

struct pvg_decision pvg_result_decide(pvg_result *result, const struct pvg_terms *given)
{
	struct pvg_terms terms;
	pvg_copy_sized(&terms, sizeof terms, given);
	result->overridden = false;
	result->past_override = NULL;
	for (guint i = 0; i < result->outcomes->len; i++)
		tolerate(result->outcomes->pdata[i], &terms);
	pvg_result_update(result);

	const char *obstacle = NULL;
	if (result->status == PVG_REFUSED && terms.override) {
		obstacle = obstacle_to_override(result, terms.override_only);
		result->overridden = !obstacle;
	} else if (result->status == PVG_REFUSED && terms.still_live && terms.past_override) {
		if (result->overrides_allowed &&
		    pvg_result_is_excused_by(result, past_result(&terms)))
			result->past_override = pvg_result_text(result, terms.past_override);
	}
	pvg_result_update(result);
	return (struct pvg_decision){ .status = result->status,
				      .overridden = result->overridden,
				      .obstacle = obstacle };
}
