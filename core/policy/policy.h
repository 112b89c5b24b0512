/* The inside of a policy. It is one JSON document, with `extends` resolved and key files read in,
 * so that the document stored with an event decides the same way on any machine. */
#pragma once

#include "../internal.h"

/** In ascending strictness. */
enum pvg_level { PVG_OFF, PVG_ADVISORY, PVG_ENFORCE, PVG_REQUIRED };

/** Indexed by enum pvg_level; ends with NULL. */
extern const char *const pvg_level_names[];
/** An unknown @name counts as the strictest. */
enum pvg_level pvg_level_of(const char *name);

struct pvg_policy {
	char *name;
	/* {"type", "verifiers": {pattern: {"level", "options"?}}, "demands": [{"verifier",
	 * "options"}], "assert": [...], "exclude": [...], "with": {...}, "override", "warnings"} */
	json_object *document;
	GPtrArray *exclude;
};

/** A policy that says nothing yet. */
pvg_policy *pvg_policy_new(const char *name);
/** Reads a stored policy back. Fails if it names a verifier that is not installed. */
PVG_MUST_USE bool pvg_policy_restore(pvg_policy **out, pvg_context *context, const char *name,
				     json_object *document, pvg_error **err);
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
/** Adds the demands of the stored policy @document. */
void pvg_policy_demand_like(pvg_policy *policy, json_object *document);

/** The shape of one assertion. */
extern const struct pvg_field pvg_assertion_shape;
/** The finding of an assertion that does not hold for @facts; NULL if it holds. */
json_object *pvg_assertion_test(pvg_context *context, json_object *assertion, json_object *facts);
/** The assertion in words, such as "at most 64". */
char *pvg_assertion_describe(json_object *assertion);

/** A longer text matches no pattern: the matcher's memory can grow with every byte. */
#define PVG_MAX_MATCHED 4096
/** Refuses a pattern that is costly, or that other dialects read in another way. */
PVG_MUST_USE bool pvg_pattern_check(const char *pattern, pvg_error **err);
/** Whether @pattern compiles, and matches all of @text. */
bool pvg_pattern_matches(const char *pattern, const char *text);
