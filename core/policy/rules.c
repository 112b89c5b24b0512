/* A policy's document, and the level that it gives each verifier. */
#include <string.h>

#include "policy.h"

#define POLICY_TYPE "provgate.policy.v1"

const char *const pvg_level_names[] = { "off", "advisory", "enforce", "required", NULL };

enum pvg_level pvg_level_of(const char *name)
{
	enum pvg_level level = PVG_OFF;
	while (level < PVG_REQUIRED && g_strcmp0(name, pvg_level_names[level]) != 0)
		level++;
	return level;
}

pvg_policy *pvg_policy_new(const char *name)
{
	pvg_policy *policy = g_new(pvg_policy, 1);
	json_object *document = json_object_new_object();
	*policy = (pvg_policy){ .name = g_strdup(name),
				.document = document,
				.exclude = g_ptr_array_new_null_terminated(1, g_free, true),
				.named = g_ptr_array_new_null_terminated(1, g_free, true) };
	pvg_json_set_string(document, "type", POLICY_TYPE);
	pvg_json_set(document, "verifiers", json_object_new_object());
	pvg_json_set(document, "demands", json_object_new_array());
	pvg_json_set(document, "assert", json_object_new_array());
	pvg_json_set(document, "exclude", json_object_new_array());
	pvg_json_set(document, "with", json_object_new_object());
	pvg_json_set_string(document, "override", "allowed");
	pvg_json_set_string(document, "warnings", "allow");
	return policy;
}

void pvg_policy_free(pvg_policy *policy)
{
	if (!policy)
		return;
	json_object_put(policy->document);
	g_ptr_array_unref(policy->exclude);
	g_ptr_array_unref(policy->named);
	pvg_error_free(policy->doubt);
	g_free(policy->name);
	g_free(policy);
}

const char *const *pvg_policy_exclude(const pvg_policy *policy)
{
	return (const char *const *)policy->exclude->pdata;
}

json_object *pvg_policy_document(const pvg_policy *policy)
{
	return policy->document;
}

bool pvg_policy_compares(const pvg_policy *policy)
{
	PVG_EACH(assertion, pvg_json_get(policy->document, "assert"))
		if (!pvg_json_is(assertion, "level", "off") &&
		    pvg_assertion_has(assertion, PVG_COMPARISONS))
			return true;
	return false;
}

void pvg_policy_exclude_also(pvg_policy *policy, json_object *globs)
{
	for (size_t i = 0; i < pvg_json_count(globs); i++) {
		const char *glob = json_object_get_string(pvg_json_at(globs, i));
		if (!glob || g_strv_contains(pvg_policy_exclude(policy), glob))
			continue;
		g_ptr_array_add(policy->exclude, g_strdup(glob));
		pvg_json_append(pvg_json_get(policy->document, "exclude"),
				json_object_new_string(glob));
	}
}

void pvg_policy_exclude_like(pvg_policy *policy, json_object *document)
{
	pvg_policy_exclude_also(policy, pvg_json_get(document, "exclude"));
}

static json_object *rules_of(const pvg_policy *policy)
{
	return pvg_json_get(policy->document, "verifiers");
}

void pvg_policy_set_rule(pvg_policy *policy, const char *pattern, enum pvg_level level,
			 json_object *options)
{
	json_object *rule = json_object_object_get(rules_of(policy), pattern);
	if (!rule)
		rule = pvg_json_set(rules_of(policy), pattern, json_object_new_object());
	pvg_json_set_string(rule, "level", pvg_level_names[level]);
	if (!options || !json_object_object_length(options))
		return;
	json_object *merged = pvg_json_get(rule, "options");
	if (!merged)
		merged = pvg_json_set(rule, "options", json_object_new_object());
	json_object_object_foreach(options, name, value)
		pvg_json_set(merged, name, json_object_get(value));
}

void pvg_policy_tighten(pvg_policy *policy, const char *pattern, enum pvg_level level)
{
	json_object_object_foreach(rules_of(policy), narrower, rule) {
		if (g_pattern_match_simple(pattern, narrower) &&
		    pvg_level_of(pvg_json_string(rule, "level")) < level)
			pvg_json_set_string(rule, "level", pvg_level_names[level]);
	}
}

static size_t specificity(const char *pattern)
{
	size_t literal = 0;
	for (const char *at = pattern; *at; at++)
		literal += !strchr("*?", *at);
	return strpbrk(pattern, "*?") ? literal : SIZE_MAX;
}

enum pvg_level pvg_policy_level(const char **out, const pvg_policy *policy, const char *id)
{
	const char *best = NULL;
	enum pvg_level best_level = PVG_ENFORCE;
	json_object_object_foreach(rules_of(policy), pattern, rule) {
		/* Compiling a pattern is slow, and its first letter settles most. */
		if ((*pattern != *id && !strchr("*?", *pattern)) ||
		    !g_pattern_match_simple(pattern, id))
			continue;
		const enum pvg_level level = pvg_level_of(pvg_json_string(rule, "level"));
		if (!best || specificity(pattern) > specificity(best) ||
		    (specificity(pattern) == specificity(best) && level > best_level)) {
			best = pattern;
			best_level = level;
		}
	}
	if (out)
		*out = best;
	return best_level;
}

json_object *pvg_policy_options(const pvg_policy *policy, const char *id)
{
	return pvg_json_get(json_object_object_get(rules_of(policy), id), "options");
}

bool pvg_policy_check_pattern(pvg_context *context, const char *pattern, pvg_error **err)
{
	const struct pvg_verifier *const *verifiers = pvg_context_verifiers(context, err);
	if (!verifiers)
		return false;
	g_autoptr(GPtrArray) ids = g_ptr_array_new_null_terminated(32, NULL, true);
	for (; *verifiers; verifiers++) {
		if (g_pattern_match_simple(pattern, (*verifiers)->id))
			return true;
		g_ptr_array_add(ids, (void *)(*verifiers)->id);
	}
	pvg_fail_unknown(err, "verifier", pattern, (const char *const *)ids->pdata);
	return pvg_hint(err, "see `provgate plugin list`; a team's own verifier is a file named "
			     "verifier-NAME.yaml or verifier-NAME.so, in $PROVGATE_PLUGIN_PATH or "
			     "`plugin_path`");
}

bool pvg_policy_restore(pvg_policy **out, pvg_context *context, const char *name,
			json_object *document, pvg_error **err)
{
	static const struct pvg_field demand[] = {
		{ "verifier", PVG_STRING },
		{ "options", PVG_OBJECT },
		{ NULL },
	};
	const struct pvg_field fields[] = {
		{ "type", PVG_STRING, .one_of = PVG_WORDS(POLICY_TYPE) },
		{ "verifiers", PVG_OBJECT },
		{ "demands", PVG_ARRAY,
		  .each = &(const struct pvg_field){ .type = PVG_OBJECT, .fields = demand } },
		{ "assert", PVG_ARRAY, .each = &pvg_assertion_shape },
		{ "after", PVG_ARRAY, .optional = true,
		  .each = &(const struct pvg_field){ .type = PVG_OBJECT,
						     .fields = pvg_after_fields } },
		{ "exclude", PVG_ARRAY, .each = &(const struct pvg_field){ .type = PVG_STRING } },
		{ "with", PVG_OBJECT },
		{ "override", PVG_STRING },
		{ "warnings", PVG_STRING },
		{ NULL },
	};
	PVG_AUTO(pvg_policy) policy = pvg_policy_new(name);
	if (!pvg_shape_check(document,
			     &(const struct pvg_field){ .type = PVG_OBJECT, .fields = fields },
			     err))
		return pvg_prefix(err, "the stored policy: ");
	json_object_put(policy->document);
	/* A copy, since a caller's excludes and demands are added to it. */
	policy->document = NULL;
	if (json_object_deep_copy(document, &policy->document, NULL) != 0)
		return pvg_fail(err, PVG_EIO, "cannot copy the stored policy");
	PVG_EACH(glob, pvg_json_get(document, "exclude"))
		g_ptr_array_add(policy->exclude, g_strdup(json_object_get_string(glob)));
	json_object_object_foreach(rules_of(policy), pattern, rule) {
		if (!pvg_json_is(rule, "level", "off") &&
		    !pvg_policy_check_pattern(context, pattern, err))
			return pvg_prefix(err, "the stored policy: ");
		if (strcmp(pattern, "*") != 0)
			g_ptr_array_add(policy->named, g_strdup(pattern));
	}
	*out = pvg_steal(&policy);
	return true;
}
