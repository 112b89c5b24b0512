/* The inside of a policy. It is one JSON document, with `extends` resolved and key files read in,
 * so that the document stored with an event decides the same way on any machine. */
#pragma once

#include "../internal.h"

/** Indexed by enum pvg_level; ends with NULL. */
extern const char *const pvg_level_names[];
/** An unknown @name counts as the strictest. */
enum pvg_level pvg_level_of(const char *name);

struct pvg_policy {
	char *name;
	/* {"type", "verifiers": {pattern: {"level", "options"?}}, "demands": [{"verifier",
	 * "options"}], "assert": [...], "exclude": [...], "with": {...}, "override", "warnings",
	 * "after"?} */
	json_object *document;
	GPtrArray *exclude;
	GPtrArray *named; /* the patterns but `*` that its owner wrote, and no shipped policy */
	pvg_error *doubt; /* what `policy check` objects to, though the policy can be applied */
};

/** A policy that says nothing yet. */
pvg_policy *pvg_policy_new(const char *name);
void pvg_policy_exclude_also(pvg_policy *policy, json_object *globs);

/** Sets the rule for @pattern, over what the policy extends. @options may be NULL. */
void pvg_policy_set_rule(pvg_policy *policy, const char *pattern, enum pvg_level level,
			 json_object *options);
/** Raises the rules inherited so far that are narrower than @pattern to @level. */
void pvg_policy_tighten(pvg_policy *policy, const char *pattern, enum pvg_level level);
/** The level of the verifier @id, and the pattern that gives it. @out may be NULL. */
enum pvg_level pvg_policy_level(const char **out, const pvg_policy *policy, const char *id);
/** The options for the verifier @id, or NULL. */
json_object *pvg_policy_options(const pvg_policy *policy, const char *id);
/** Fails unless @pattern matches an installed verifier. */
PVG_MUST_USE bool pvg_policy_check_pattern(pvg_context *context, const char *pattern,
					   pvg_error **err);

/** Checks @given against the verifier's options, and reads the files that they name, from @base. */
PVG_MUST_USE bool pvg_options_resolve(json_object **out, const struct pvg_verifier *verifier,
				      json_object *given, const char *base, pvg_error **err);
PVG_MUST_USE bool pvg_options_check(pvg_context *context, const struct pvg_verifier *verifier,
				    json_object *options, pvg_error **err);
/** Adds a demand for each verifier whose flags are in an operation's @input. */
PVG_MUST_USE bool pvg_policy_demand_flags(pvg_policy *policy, pvg_context *context,
					  json_object *input, pvg_error **err);

/** The shape of one assertion; and the members of one `after`, with the check on all of them. */
extern const struct pvg_field pvg_assertion_shape, pvg_after_fields[];
PVG_MUST_USE bool pvg_after_check(json_object *after, pvg_error **err);

/** Which of an assertion's keys: those about the fact alone, or against what is live. */
enum pvg_assertion_keys { PVG_OWN_KEYS = 1, PVG_COMPARISONS = 2 };

/** What an assertion is tested on. */
struct pvg_assertion_values {
	json_object *actual;
	json_object *other; /* for `equals_fact`; NULL if it is missing */
	json_object *live;
};

bool pvg_assertion_has(json_object *assertion, enum pvg_assertion_keys kinds);
bool pvg_assertion_holds(pvg_context *context, json_object *assertion,
			 enum pvg_assertion_keys kinds, const struct pvg_assertion_values *values);
/** Those keys in words, such as "at most 64". */
char *pvg_assertion_describe(json_object *assertion, enum pvg_assertion_keys kinds);
/** What it is about: "adapter.rank", or "/eval_loss of eval_results.json". */
char *pvg_assertion_subject(json_object *assertion);
/** Fails if no installed plugin goes by the name with which a fact of @assertion starts. */
PVG_MUST_USE bool pvg_assertion_check_plugins(pvg_context *context, json_object *assertion,
					      pvg_error **err);
/** The `live_for` of an `after`, in seconds. */
int64_t pvg_after_seconds(json_object *after);
/** An `after` in words. */
char *pvg_after_describe(json_object *after);
