/* Reading a policy's file, and the files that it extends. */
#include <string.h>

#include "../host/host.h"
#include "policy.h"

#define MAX_EXTENDS 16
#define MAX_RULES 1000
#define SHIPPED_NAMES PVG_WORDS("default", "production", "trainer", "ci")

struct layer {
	pvg_policy *policy;
	pvg_context *context;
	const pvg_document *document;
	const char *directory;
	bool shipped;
};

static const struct pvg_field text = { .type = PVG_STRING, .min = 1 };

/* Before anything else, a backslash is more likely a separator from Windows than an escape. */
static bool check_glob(json_object *value, pvg_error **err)
{
	for (const char *at = json_object_get_string(value); (at = strchr(at, '\\')); at++)
		if (!at[1] || !strchr("[]? ", at[1]))
			return pvg_fail(err, PVG_EINVALID,
					"write `/` between directories, and `[*]` for a plain `*`");
	return true;
}

static const struct pvg_field glob = { .type = PVG_STRING, .min = 1, .check = check_glob };

static bool check_version(json_object *value, pvg_error **err)
{
	return json_object_get_uint64(value) == 1 ||
	       pvg_fail(err, PVG_EINVALID, "this provgate reads only version 1");
}

/* `override:` with its value forgotten must not pass for the default. */
static bool check_values_given(const pvg_document *document, pvg_error **err)
{
	json_object *policy = document->root;
	for (const char *const *key = PVG_WORDS("extends", "override", "warnings", "after"); *key;
	     key++) {
		if (!json_object_object_get_ex(policy, *key, NULL) || pvg_json_get(policy, *key))
			continue;
		g_autofree char *pointer = g_strconcat("/", *key, NULL);
		pvg_error_set(err, PVG_EUSAGE, "`%s` has no value", *key);
		return pvg_locate(err, document->path, pvg_document_line(document, pointer));
	}
	return true;
}

/* YAML takes a word processor's quotes for part of the text, which then matches nothing. */
static bool check_quotes(const pvg_document *document, json_object *value, const char *pointer,
			 pvg_error **err)
{
	const char *string = pvg_json_string(value, "");
	if (string && (g_str_has_prefix(string, "\u201c") || g_str_has_prefix(string, "\u2018") ||
		       g_str_has_prefix(string, "\u201e"))) {
		pvg_error_set(err, PVG_EUSAGE, "%.80s starts with a curly quote; write \" or '",
			      string);
		return pvg_locate(err, document->path, pvg_document_line(document, pointer));
	}
	for (size_t i = 0; i < pvg_json_count(value); i++) {
		g_autofree char *below = g_strdup_printf("%.256s/%zu", pointer, i);
		if (!check_quotes(document, pvg_json_at(value, i), below, err))
			return false;
	}
	if (!json_object_is_type(value, json_type_object))
		return true;
	json_object_object_foreach(value, key, member) {
		g_autofree char *below = g_strdup_printf("%.256s/%s", pointer, key);
		if (!check_quotes(document, member, below, err))
			return false;
	}
	return true;
}

static const struct pvg_field policy_shape = {
	.type = PVG_OBJECT,
	.fields =
		(const struct pvg_field[]){
			{ "version", PVG_U64, .check = check_version },
			{ "extends", PVG_STRING, .optional = true, .min = 1 },
			{ "verifiers", PVG_OBJECT, .optional = true },
			{ "assert", PVG_ARRAY, .optional = true, .each = &pvg_assertion_shape },
			{ "after", PVG_OBJECT, .optional = true, .fields = pvg_after_fields,
			  .check = pvg_after_check },
			{ "exclude", PVG_ARRAY, .optional = true, .each = &glob },
			{ "with", PVG_OBJECT, .optional = true, .each = &text },
			{ "override", PVG_STRING, .optional = true,
			  .one_of = PVG_WORDS("allowed", "forbidden") },
			{ "warnings", PVG_STRING, .optional = true,
			  .one_of = PVG_WORDS("allow", "refuse") },
			{ NULL },
		},
};

static const struct pvg_verifier *find_verifier(pvg_context *context, const char *id)
{
	const struct pvg_verifier *const *each = pvg_context_verifiers(context, NULL);
	while (*each && strcmp((*each)->id, id) != 0)
		each++;
	return *each;
}

static const char *level_name(json_object *rule)
{
	return pvg_json_string(rule, json_object_is_type(rule, json_type_object) ? "level" : "");
}

static bool apply_rule(const struct layer *layer, const char *pattern, json_object *rule,
		       pvg_error **err)
{
	if (!pvg_policy_check_pattern(layer->context, pattern, err))
		return false;
	const struct pvg_verifier *verifier = find_verifier(layer->context, pattern);
	PVG_AUTO(json_object) options = NULL;
	if (json_object_is_type(rule, json_type_object) &&
	    !pvg_options_resolve(&options, verifier, rule, layer->directory, err))
		return pvg_prefix(err, "%s: ", pattern);

	const char *level = level_name(rule);
	if (!level)
		return pvg_fail(err, PVG_EUSAGE,
				"`%s` needs a level: required, enforce, advisory or off", pattern);
	if (!g_strv_contains(pvg_level_names, level))
		return pvg_fail_unknown(err, "level", level, pvg_level_names);
	pvg_policy_set_rule(layer->policy, pattern, pvg_level_of(level), options);
	if (!layer->shipped && strcmp(pattern, "*") != 0)
		g_ptr_array_add(layer->policy->named, g_strdup(pattern));
	return pvg_options_check(layer->context, verifier,
				 pvg_policy_options(layer->policy, pattern), err);
}

static bool apply_rules(const struct layer *layer, json_object *rules, pvg_error **err)
{
	if (!rules)
		return true;
	json_object *inherited = pvg_json_get(layer->policy->document, "verifiers");
	if (json_object_object_length(rules) + json_object_object_length(inherited) > MAX_RULES) {
		pvg_error_set(
			err, PVG_EUSAGE,
			"`verifiers` has more than %d entries, counting those that it extends",
			MAX_RULES);
		return pvg_locate(err, layer->document->path,
				  pvg_document_line(layer->document, "/verifiers"));
	}
	json_object_object_foreach(rules, broad, broad_rule)
		pvg_policy_tighten(layer->policy, broad, pvg_level_of(level_name(broad_rule)));
	json_object_object_foreach(rules, pattern, rule) {
		if (apply_rule(layer, pattern, rule, err))
			continue;
		g_autofree char *pointer =
			g_strconcat("/verifiers/", pattern, (*err)->pointer, NULL);
		return pvg_locate(err, layer->document->path,
				  pvg_document_line(layer->document, pointer));
	}
	return true;
}

static bool apply_with(const struct layer *layer, json_object *with, pvg_error **err)
{
	if (!with)
		return true;
	json_object_object_foreach(with, name, value) {
		g_autofree char *pointer = g_strconcat("/with/", name, NULL);
		if (!pvg_context_check_with(layer->context, name, err))
			return pvg_locate(err, layer->document->path,
					  pvg_document_line(layer->document, pointer));
		const char *target = json_object_get_string(value);
		const bool is_path =
			!g_str_has_prefix(target, "sha256:") && !pvg_url_scheme_length(target);
		g_autofree char *path =
			is_path ? g_canonicalize_filename(target, layer->directory) : NULL;
		pvg_json_set_string(pvg_json_get(layer->policy->document, "with"), name,
				    path ? path : target);
	}
	return true;
}

/* Not part of the shape, which a stored policy must go on meeting whatever is added here. */
static bool check_patterns(const pvg_document *document, pvg_error **err)
{
	json_object *assertions = pvg_json_get(document->root, "assert");
	for (size_t i = 0; i < pvg_json_count(assertions); i++) {
		const char *pattern = pvg_json_string(pvg_json_at(assertions, i), "matches");
		if (!pattern || pvg_pattern_check(pattern, err))
			continue;
		g_autofree char *pointer = g_strdup_printf("/assert/%zu/matches", i);
		return pvg_locate(err, document->path, pvg_document_line(document, pointer));
	}
	return true;
}

/* A plugin may give its facts any name, so only `policy check` objects to one that
 * looks mistyped. */
static void add_assertions(const struct layer *layer, json_object *assertions)
{
	pvg_policy *policy = layer->policy;
	for (size_t i = 0; i < pvg_json_count(assertions); i++) {
		json_object *assertion = pvg_json_at(assertions, i);
		pvg_json_append(pvg_json_get(policy->document, "assert"),
				json_object_get(assertion));
		if (policy->doubt ||
		    pvg_assertion_check_plugins(layer->context, assertion, &policy->doubt))
			continue;
		g_autofree char *pointer = g_strdup_printf("/assert/%zu/fact", i);
		pvg_error_locate(&policy->doubt, layer->document->path,
				 pvg_document_line(layer->document, pointer));
		pvg_error_name(&policy->doubt, "policy_invalid");
	}
}

/* The member is there only when it is used, so that other policies keep their fingerprints. */
static void add_after(json_object *applied, json_object *after)
{
	if (!after)
		return;
	if (!pvg_json_get(applied, "after"))
		pvg_json_set(applied, "after", json_object_new_array());
	pvg_json_append(pvg_json_get(applied, "after"), json_object_get(after));
}

static bool apply(const struct layer *layer, pvg_error **err)
{
	json_object *root = layer->document->root, *applied = layer->policy->document;
	add_assertions(layer, pvg_json_get(root, "assert"));
	add_after(applied, pvg_json_get(root, "after"));
	pvg_policy_exclude_also(layer->policy, pvg_json_get(root, "exclude"));
	for (const char *const *key = PVG_WORDS("override", "warnings"); *key; key++)
		if (pvg_json_get(root, *key))
			pvg_json_set_string(applied, *key, pvg_json_string(root, *key));
	return apply_with(layer, pvg_json_get(root, "with"), err) &&
	       apply_rules(layer, pvg_json_get(root, "verifiers"), err);
}

/* A shipped name never means a file in @base, so no directory can bring its own `default`. */
static char *locate(pvg_context *context, const char *name, const char *base)
{
	if (g_strv_contains(SHIPPED_NAMES, name))
		return g_strconcat(pvg_context_policies(context), "/", name, ".yaml", NULL);
	return base ? g_canonicalize_filename(name, base) : g_strdup(name);
}

static bool load_layers(pvg_policy *policy, pvg_context *context, const char *name,
			const char *base, uint32_t depth, pvg_error **err)
{
	if (depth > MAX_EXTENDS)
		return pvg_fail(err, PVG_EUSAGE,
				"`extends` goes round in a cycle, or more than %d deep",
				MAX_EXTENDS);
	g_autofree char *path = locate(context, name, base);
	if (!strpbrk(name, "./") && !g_strv_contains(SHIPPED_NAMES, name) &&
	    !g_file_test(path, G_FILE_TEST_EXISTS))
		return pvg_fail_unknown(err, "policy", name, SHIPPED_NAMES);
	PVG_AUTO(pvg_document) document = NULL;
	if (!pvg_document_load(&document, path, err) ||
	    !check_quotes(document, document->root, "", err) ||
	    !pvg_document_check(document, &policy_shape, err) ||
	    !check_values_given(document, err) || !check_patterns(document, err))
		return false;

	g_autofree char *absolute = g_canonicalize_filename(path, NULL);
	g_autofree char *directory = g_path_get_dirname(absolute);
	const char *parent = pvg_json_string(document->root, "extends");
	if (strcmp(name, "default") != 0 &&
	    !load_layers(policy, context, parent ? parent : "default", directory, depth + 1, err))
		return !(*err)->path &&
		       pvg_locate(err, path, pvg_document_line(document, "/extends"));
	const bool shipped = g_strv_contains(SHIPPED_NAMES, name);
	return apply(&(const struct layer){ policy, context, document, directory, shipped }, err);
}

/* @base is where a relative @name starts; NULL for the working directory. */
static bool load(pvg_policy **out, pvg_context *context, const char *name, const char *base,
		 pvg_error **err)
{
	g_autofree char *path = locate(context, name, base);
	PVG_AUTO(pvg_policy) policy =
		pvg_policy_new(g_strv_contains(SHIPPED_NAMES, name) ? name : path);
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_context_verifiers(context, &error) &&
	    load_layers(policy, context, name, base, 0, &error)) {
		*out = pvg_steal(&policy);
		return true;
	}
	if (error->code != PVG_EIO)
		error->code = PVG_EUSAGE;
	pvg_error_name(&error, "policy_invalid");
	return pvg_forward(err, &error);
}

/* The policy that [@section] of the configuration names, or else `default`. */
static bool load_section(pvg_policy **out, pvg_context *context, const char *section,
			 pvg_error **err)
{
	const char *name = pvg_config_get(context, section, "policy");
	if (!name)
		return load(out, context, "default", NULL, err);
	g_autofree char *base = pvg_config_base(context, section, "policy");
	return load(out, context, name, base, err) ||
	       (err && !(*err)->path && pvg_config_locate(context, section, "policy", err));
}

bool pvg_policy_load(pvg_policy **out, pvg_context *context, const char *name, pvg_error **err)
{
	return name ? load(out, context, name, NULL, err) : load_section(out, context, "", err);
}

bool pvg_policy_load_for_slot(pvg_policy **out, pvg_context *context, const char *slot,
			      pvg_error **err)
{
	const char *section = pvg_config_section(context, "slot", slot, "policy");
	return load_section(out, context, section ? section : "", err);
}
