/* Assertions and `after`: their shapes, their words, and whether a value meets one. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "policy.h"

struct test {
	pvg_context *context;
	json_object *actual, *other, *live;
};

/* By canonical form, in which 32 equals 32.0. */
static bool are_equal(pvg_context *context, json_object *a, json_object *b)
{
	pvg_digest of_a, of_b;
	if (!pvg_json_canonical(NULL, NULL, &of_a, context, a, NULL) ||
	    !pvg_json_canonical(NULL, NULL, &of_b, context, b, NULL))
		return false;
	return pvg_digest_equal(&of_a, &of_b);
}

static bool is_in(pvg_context *context, json_object *value, json_object *list)
{
	for (size_t i = 0; i < pvg_json_count(list); i++)
		if (are_equal(context, value, pvg_json_at(list, i)))
			return true;
	return false;
}

static bool equals(const struct test *test, json_object *operand)
{
	return are_equal(test->context, test->actual, operand);
}

static bool is_one_of(const struct test *test, json_object *operand)
{
	return is_in(test->context, test->actual, operand);
}

/* A licence or a repository is the same in capitals, which must not get it past a ban. */
static bool is_in_ignoring_case(json_object *value, json_object *list)
{
	const char *text = pvg_json_string(value, "");
	for (size_t i = 0; text && i < pvg_json_count(list); i++) {
		const char *listed = pvg_json_string(pvg_json_at(list, i), "");
		if (listed && g_ascii_strcasecmp(text, listed) == 0)
			return true;
	}
	return false;
}

/* Null is unknown, and an object is of the wrong type: neither passes for being on no list. */
static bool is_each_in(const struct test *test, json_object *list, bool wanted)
{
	const bool several = json_object_is_type(test->actual, json_type_array);
	for (size_t i = 0; i < (several ? pvg_json_count(test->actual) : 1); i++) {
		json_object *value = several ? pvg_json_at(test->actual, i) : test->actual;
		if (!wanted && (!value || json_object_is_type(value, json_type_object)))
			return false;
		if (!wanted && is_in_ignoring_case(value, list))
			return false;
		if (is_in(test->context, value, list) != wanted)
			return false;
	}
	return true;
}

static bool is_none_of(const struct test *test, json_object *operand)
{
	return is_each_in(test, operand, false);
}

static bool is_subset_of(const struct test *test, json_object *operand)
{
	return is_each_in(test, operand, true);
}

/* A fact that is null is unknown, and two unknowns do not agree. */
static bool equals_fact(const struct test *test, json_object *operand)
{
	return test->other && equals(test, test->other);
}

static bool matches(const struct test *test, json_object *operand)
{
	const char *text = pvg_json_string(test->actual, "");
	return text && pvg_pattern_matches(json_object_get_string(operand), text);
}

/* A long double holds every 64-bit integer exactly. */
static bool as_number(long double *out, json_object *value)
{
	uint64_t natural = 0;
	if (pvg_json_u64(&natural, value, ""))
		*out = natural;
	else if (json_object_is_type(value, json_type_int))
		*out = json_object_get_int64(value);
	else if (json_object_is_type(value, json_type_double))
		*out = json_object_get_double(value);
	else
		return false;
	return true;
}

static bool is_at_least(const struct test *test, json_object *operand)
{
	long double actual = 0, bound = 0;
	return as_number(&actual, test->actual) && as_number(&bound, operand) && actual >= bound;
}

static bool is_at_most(const struct test *test, json_object *operand)
{
	long double actual = 0, bound = 0;
	return as_number(&actual, test->actual) && as_number(&bound, operand) && actual <= bound;
}

/* Decimal fractions are rounded as they are read, so that 0.8 - 0.7 is a little more than 0.1. */
static bool is_within(json_object *high, json_object *low, json_object *operand)
{
	long double above = 0, below = 0, bound = 0;
	if (!as_number(&above, high) || !as_number(&below, low) || !as_number(&bound, operand))
		return false;
	const bool rounded = bound != 0 && (json_object_is_type(high, json_type_double) ||
					    json_object_is_type(low, json_type_double));
	const long double slack =
		rounded ? DBL_EPSILON * (fabsl(above) + fabsl(below) + fabsl(bound)) : 0;
	return above - below <= bound + slack;
}

static bool rises_at_most(const struct test *test, json_object *operand)
{
	return is_within(test->actual, test->live, operand);
}

static bool drops_at_most(const struct test *test, json_object *operand)
{
	return is_within(test->live, test->actual, operand);
}

static const struct key {
	const char *name;
	enum pvg_assertion_keys kind;
	const char *before, *after; /* the words around its value */
	bool (*holds)(const struct test *test, json_object *operand);
} keys[] = {
	{ "equals", PVG_OWN_KEYS, "equal to", "", equals },
	{ "one_of", PVG_OWN_KEYS, "one of", "", is_one_of },
	{ "none_of", PVG_OWN_KEYS, "none of", "", is_none_of },
	{ "subset_of", PVG_OWN_KEYS, "a subset of", "", is_subset_of },
	{ "matches", PVG_OWN_KEYS, "matching", "", matches },
	{ "min", PVG_OWN_KEYS, "at least", "", is_at_least },
	{ "max", PVG_OWN_KEYS, "at most", "", is_at_most },
	{ "equals_fact", PVG_OWN_KEYS, "equal to the fact", "", equals_fact },
	{ "max_rise", PVG_COMPARISONS, "at most", " above the live release's", rises_at_most },
	{ "max_drop", PVG_COMPARISONS, "at most", " below the live release's", drops_at_most },
	{ NULL },
};

static bool find_operand(json_object **out, json_object *assertion, const struct key *key,
			 enum pvg_assertion_keys kinds)
{
	return (key->kind & kinds) && json_object_object_get_ex(assertion, key->name, out);
}

bool pvg_assertion_has(json_object *assertion, enum pvg_assertion_keys kinds)
{
	for (const struct key *key = keys; key->name; key++)
		if (find_operand(NULL, assertion, key, kinds))
			return true;
	return false;
}

bool pvg_assertion_holds(pvg_context *context, json_object *assertion,
			 enum pvg_assertion_keys kinds, const struct pvg_assertion_values *values)
{
	const struct test test = { context, values->actual, values->other, values->live };
	json_object *operand = NULL;
	for (const struct key *key = keys; key->name; key++)
		if (find_operand(&operand, assertion, key, kinds) && !key->holds(&test, operand))
			return false;
	return true;
}

char *pvg_assertion_describe(json_object *assertion, enum pvg_assertion_keys kinds)
{
	GString *words = g_string_new(NULL);
	for (const struct key *key = keys; key->name; key++) {
		json_object *operand = NULL;
		if (!find_operand(&operand, assertion, key, kinds))
			continue;
		g_autofree char *text = pvg_json_print(NULL, operand, PVG_JSON_SORTED);
		g_string_append_printf(words, "%s%s %s%s", words->len ? " and " : "", key->before,
				       text, key->after);
	}
	return g_string_free(words, false);
}

char *pvg_assertion_subject(json_object *assertion)
{
	const char *fact = pvg_json_string(assertion, "fact");
	const char *file = pvg_json_string(assertion, "file");
	if (!file)
		return g_strdup(fact);
	return g_strconcat(fact, *fact ? " of " : "", file, NULL);
}

static bool check_fact_name(json_object *value, pvg_error **err)
{
	const char *name = pvg_json_string(value, "");
	const char *dot = name ? strchr(name, '.') : NULL;
	if (dot && dot < strchrnul(name, '/'))
		return true;
	return pvg_fail(err, PVG_EINVALID,
			"a fact is `plugin.name`, then an optional JSON Pointer");
}

static bool check_file_name(json_object *value, pvg_error **err)
{
	if (pvg_is_key(json_object_get_string(value)))
		return true;
	return pvg_fail(err, PVG_EINVALID,
			"`file` is a path inside the release, with no empty, `.` or `..` part");
}

static bool check_assertion(json_object *assertion, pvg_error **err)
{
	const char *fact = pvg_json_string(assertion, "fact");
	if (!pvg_json_get(assertion, "file")) {
		if (!check_fact_name(pvg_json_get(assertion, "fact"), err))
			return false;
	} else if (*fact && *fact != '/') {
		return pvg_fail(err, PVG_EINVALID,
				"with `file`, the fact is a JSON Pointer: write /%.80s", fact);
	}
	for (const struct key *key = keys; key->name; key++) {
		json_object *operand = NULL;
		if (json_object_object_get_ex(assertion, key->name, &operand) && !operand &&
		    key->holds != equals)
			return pvg_fail(err, PVG_EINVALID, "`%s` has no value", key->name);
	}
	if (pvg_assertion_has(assertion, PVG_OWN_KEYS | PVG_COMPARISONS))
		return true;
	return pvg_fail(
		err, PVG_EINVALID,
		"the assertion needs equals, one_of, none_of, subset_of, matches, min, max, "
		"max_rise, max_drop or equals_fact");
}

const struct pvg_field pvg_assertion_shape = {
	.type = PVG_OBJECT,
	.check = check_assertion,
	.fields =
		(const struct pvg_field[]){
			{ "fact", PVG_STRING },
			{ "file", PVG_STRING, .optional = true, .check = check_file_name },
			{ "level", PVG_STRING, .optional = true, .one_of = pvg_level_names },
			{ "equals", PVG_ANY, .optional = true },
			{ "one_of", PVG_ARRAY, .optional = true, .min = 1 },
			{ "none_of", PVG_ARRAY, .optional = true, .min = 1 },
			{ "subset_of", PVG_ARRAY, .optional = true },
			{ "matches", PVG_STRING, .optional = true },
			{ "min", PVG_NUMBER, .optional = true },
			{ "max", PVG_NUMBER, .optional = true },
			{ "max_rise", PVG_NUMBER, .optional = true },
			{ "max_drop", PVG_NUMBER, .optional = true },
			{ "equals_fact", PVG_STRING, .optional = true, .check = check_fact_name },
			{ NULL },
		},
};

static bool check_plugin(pvg_context *context, const char *fact, pvg_error **err)
{
	g_autofree char *plugin = g_strndup(fact, strcspn(fact, "."));
	g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(64, g_free, true);
	for (const struct pvg_verifier *const *each = pvg_context_verifiers(context, NULL); *each;
	     each++)
		g_ptr_array_add(names, g_strndup((*each)->id, strcspn((*each)->id, ".")));
	const char *const *known = (const char *const *)names->pdata;
	if (g_strv_contains(known, plugin) ||
	    g_strv_contains(pvg_plugin_names(context, PVG_VERIFIER_PLUGIN), plugin))
		return true;
	pvg_fail_unknown(err, "plugin", plugin, known);
	return pvg_prefix(err, "the fact %s: ", fact);
}

bool pvg_assertion_check_plugins(pvg_context *context, json_object *assertion, pvg_error **err)
{
	const char *other = pvg_json_string(assertion, "equals_fact");
	if (other && !check_plugin(context, other, err))
		return false;
	return pvg_json_get(assertion, "file") ||
	       check_plugin(context, pvg_json_string(assertion, "fact"), err);
}

static bool check_duration(json_object *value, pvg_error **err)
{
	int64_t seconds = 0;
	return pvg_duration_parse(&seconds, pvg_json_string(value, ""), err);
}

/* `live_for:` with its value forgotten must not mean no time at all. */
bool pvg_after_check(json_object *after, pvg_error **err)
{
	json_object *duration = NULL;
	if (json_object_object_get_ex(after, "live_for", &duration) && !duration)
		return pvg_fail(err, PVG_EINVALID, "`live_for` has no value");
	return true;
}

/* No release could ever meet an `after` whose slot cannot exist. */
static bool check_slot_name(json_object *value, pvg_error **err)
{
	if (pvg_is_short_name(json_object_get_string(value)))
		return true;
	return pvg_fail(err, PVG_EINVALID, "a slot's name is " PVG_SHORT_NAME_RULE);
}

const struct pvg_field pvg_after_fields[] = {
	{ "slot", PVG_STRING, .check = check_slot_name },
	{ "live_for", PVG_ANY, .optional = true, .check = check_duration },
	{ NULL },
};

int64_t pvg_after_seconds(json_object *after)
{
	int64_t seconds = 0;
	return pvg_duration_parse(&seconds, pvg_json_string(after, "live_for"), NULL) ? seconds : 0;
}

char *pvg_after_describe(json_object *after)
{
	const char *duration = pvg_after_seconds(after) ? pvg_json_string(after, "live_for") : NULL;
	return g_strconcat("live in ", pvg_json_string(after, "slot"), duration ? " for " : NULL,
			   duration, NULL);
}
