/* Assertions on facts. */
#include <json-c/json_pointer.h>
#include <string.h>

#include "policy.h"

#define MAX_SHOWN 200

struct test {
	pvg_context *context;
	json_object *facts;
	json_object *actual;
};

/* @name is `plugin.name`, then an optional JSON Pointer. */
static bool find_fact(json_object **out, json_object *facts, const char *name)
{
	const char *pointer = strchrnul(name, '/');
	g_autofree char *key = g_strndup(name, (size_t)(pointer - name));
	return json_object_object_get_ex(facts, key, out) &&
	       (!*pointer || (*out && json_pointer_get(*out, pointer, out) == 0));
}

/* By canonical form, in which 32 equals 32.0. */
static bool is_one_of(const struct test *test, json_object *operand)
{
	pvg_digest actual, each;
	if (!pvg_json_canonical(NULL, NULL, &actual, test->context, test->actual, NULL))
		return false;
	for (size_t i = 0; i < pvg_json_count(operand); i++)
		if (pvg_json_canonical(NULL, NULL, &each, test->context, pvg_json_at(operand, i),
				       NULL) &&
		    pvg_digest_equal(&actual, &each))
			return true;
	return false;
}

static bool equals(const struct test *test, json_object *operand)
{
	pvg_digest a, b;
	return pvg_json_canonical(NULL, NULL, &a, test->context, test->actual, NULL) &&
	       pvg_json_canonical(NULL, NULL, &b, test->context, operand, NULL) &&
	       pvg_digest_equal(&a, &b);
}

/* A fact that is null is unknown, and two unknowns do not agree. */
static bool equals_fact(const struct test *test, json_object *operand)
{
	json_object *other = NULL;
	return find_fact(&other, test->facts, json_object_get_string(operand)) && other &&
	       equals(test, other);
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

static const struct {
	const char *key, *words;
	bool (*holds)(const struct test *test, json_object *operand);
} operators[] = {
	{ "equals", "equal to", equals },   { "one_of", "one of", is_one_of },
	{ "matches", "matching", matches }, { "min", "at least", is_at_least },
	{ "max", "at most", is_at_most },   { "equals_fact", "equal to the fact", equals_fact },
};

static bool check_fact_name(json_object *value, pvg_error **err)
{
	const char *name = pvg_json_string(value, "");
	const char *dot = name ? strchr(name, '.') : NULL;
	return (dot && dot < strchrnul(name, '/')) ||
	       pvg_fail(err, PVG_EINVALID,
			"a fact is `plugin.name`, then an optional JSON Pointer");
}

static bool check_operators(json_object *assertion, pvg_error **err)
{
	size_t count = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
		json_object *operand = NULL;
		if (!json_object_object_get_ex(assertion, operators[i].key, &operand))
			continue;
		if (!operand && operators[i].holds != equals)
			return pvg_fail(err, PVG_EINVALID, "`%s` has no value", operators[i].key);
		count++;
	}
	return count ||
	       pvg_fail(err, PVG_EINVALID,
			"the assertion needs equals, one_of, matches, min, max or equals_fact");
}

const struct pvg_field pvg_assertion_shape = {
	.type = PVG_OBJECT,
	.check = check_operators,
	.fields =
		(const struct pvg_field[]){
			{ "fact", PVG_STRING, .check = check_fact_name },
			{ "level", PVG_STRING, .optional = true, .one_of = pvg_level_names },
			{ "equals", PVG_ANY, .optional = true },
			{ "one_of", PVG_ARRAY, .optional = true, .min = 1 },
			{ "matches", PVG_STRING, .optional = true },
			{ "min", PVG_NUMBER, .optional = true },
			{ "max", PVG_NUMBER, .optional = true },
			{ "equals_fact", PVG_STRING, .optional = true, .check = check_fact_name },
			{ NULL },
		},
};

char *pvg_assertion_describe(json_object *assertion)
{
	GString *words = g_string_new(NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
		json_object *operand = NULL;
		if (!json_object_object_get_ex(assertion, operators[i].key, &operand))
			continue;
		g_autofree char *text = pvg_json_print(NULL, operand, PVG_JSON_SORTED);
		g_string_append_printf(words, "%s%s %s", words->len ? " and " : "",
				       operators[i].words, text);
	}
	return g_string_free(words, false);
}

static bool holds(const struct test *test, json_object *assertion)
{
	for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
		json_object *operand = NULL;
		if (json_object_object_get_ex(assertion, operators[i].key, &operand) &&
		    !operators[i].holds(test, operand))
			return false;
	}
	return true;
}

static char *advise_on_missing(json_object *facts, const char *fact)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(16, NULL, true);
	for (struct lh_entry *each = lh_table_head(json_object_get_object(facts)); each;
	     each = lh_entry_next(each))
		g_ptr_array_add(names, lh_entry_k(each));
	const char *nearest = pvg_nearest(fact, (const char *const *)names->pdata);
	return g_strconcat("`provgate verify --format json` lists the facts that there are",
			   nearest ? "; the nearest is " : NULL, nearest, NULL);
}

static char *advise_on_failed(json_object *assertion, json_object *actual)
{
	if (pvg_json_get(assertion, "matches") &&
	    json_object_get_string_len(actual) > PVG_MAX_MATCHED)
		return g_strdup_printf("`matches` takes a fact of at most %d bytes",
				       PVG_MAX_MATCHED);
	return g_strdup("use an artifact that meets the policy, or change the policy");
}

json_object *pvg_assertion_test(pvg_context *context, json_object *assertion, json_object *facts)
{
	const char *fact = pvg_json_string(assertion, "fact");
	struct test test = { context, facts, NULL };
	const bool found = find_fact(&test.actual, facts, fact);
	if (found && holds(&test, assertion))
		return NULL;

	g_autofree char *demand = pvg_assertion_describe(assertion);
	g_autofree char *expected = g_strconcat(fact, " ", demand, NULL);
	g_autofree char *whole = found ? pvg_json_print(NULL, test.actual, PVG_JSON_SORTED) : NULL;
	g_autofree char *actual =
		whole ? g_utf8_make_valid(whole, (gssize)strnlen(whole, MAX_SHOWN)) : NULL;
	g_autofree char *message =
		g_strdup_printf(found ? "%s is not what the policy demands"
				      : "the policy demands the fact %s, which is missing",
				fact);
	g_autofree char *hint =
		found ? advise_on_failed(assertion, test.actual) : advise_on_missing(facts, fact);
	json_object *finding = json_object_new_object();
	pvg_json_set_string(finding, "message", message);
	pvg_json_set_string(finding, "expected", expected);
	pvg_json_set_string(finding, "actual", actual ? actual : "no such fact");
	pvg_json_set_string(finding, "hint", hint);
	return finding;
}
