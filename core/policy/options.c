/* Verifiers' options: from a policy's file, and from flags on the command line. */
#include <string.h>

#include "policy.h"

#define MAX_OPTION_FILE (1 << 20)

static bool read_file(json_object *list, const char *name, const char *base, pvg_error **err)
{
	g_autofree char *path = g_canonicalize_filename(name, base);
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	g_autofree char *text = NULL;
	if (!pvg_view_open(&view, path, MAX_OPTION_FILE, &error) ||
	    !pvg_text_decode(&text, view->bytes, view->length, &error)) {
		/* The place that counts is the policy's line. */
		return pvg_fail(err, error->code == PVG_EIO ? PVG_EIO : PVG_EUSAGE, "%s: %s", path,
				error->message);
	}
	json_object *file = pvg_json_append(list, json_object_new_object());
	pvg_json_set_string(file, "name", name);
	pvg_json_set_string(file, "text", text);
	return true;
}

static bool resolve_files(json_object *list, json_object *names, const char *base, pvg_error **err)
{
	if (json_object_is_type(names, json_type_string))
		return read_file(list, json_object_get_string(names), base, err);
	for (size_t i = 0; i < pvg_json_count(names); i++)
		if (!read_file(list, json_object_get_string(pvg_json_at(names, i)), base, err))
			return false;
	return true;
}

static bool check_file_names(json_object *value, pvg_error **err)
{
	static const struct pvg_field one = { .type = PVG_STRING, .min = 1 };
	static const struct pvg_field list = { .type = PVG_ARRAY, .min = 1, .each = &one };
	return pvg_shape_check(value, json_object_is_type(value, json_type_string) ? &one : &list,
			       err);
}

/* The members of a rule; or with no @set, those of one set inside it. */
static GArray *fields_of(const struct pvg_option *const *options, const struct pvg_field *set)
{
	const struct pvg_field level = { "level", PVG_STRING, .optional = true,
					 .one_of = pvg_level_names };
	GArray *fields = g_array_new(true, true, sizeof(struct pvg_field));
	if (set)
		g_array_append_val(fields, level);
	for (; options && *options; options++) {
		struct pvg_field field = (*options)->field;
		if ((*options)->files)
			field = (struct pvg_field){ field.name, .check = check_file_names };
		if ((*options)->sets)
			field.each = set;
		field.optional = true;
		if (set || !(*options)->sets)
			g_array_append_val(fields, field);
	}
	return fields;
}

static bool resolve_set(json_object *resolved, const struct pvg_option *const *options,
			json_object *given, const char *base, pvg_error **err)
{
	for (size_t i = 0; options && options[i]; i++) {
		const char *name = options[i]->field.name;
		json_object *value = NULL;
		if (!json_object_object_get_ex(given, name, &value))
			continue;
		if (!value)
			return pvg_fail(err, PVG_EUSAGE, "`%s` has no value", name);
		if (!options[i]->files && !options[i]->sets) {
			pvg_json_set(resolved, name, json_object_get(value));
			continue;
		}
		json_object *list = pvg_json_set(resolved, name, json_object_new_array());
		if (options[i]->files && !resolve_files(list, value, base, err))
			return false;
		for (size_t j = 0; options[i]->sets && j < pvg_json_count(value); j++)
			if (!resolve_set(pvg_json_append(list, json_object_new_object()), options,
					 pvg_json_at(value, j), base, err))
				return false;
	}
	return true;
}

bool pvg_options_resolve(json_object **out, const struct pvg_verifier *verifier, json_object *given,
			 const char *base, pvg_error **err)
{
	const struct pvg_option *const *options = verifier ? verifier->options : NULL;
	g_autoptr(GArray) set_fields = fields_of(options, NULL);
	const struct pvg_field set = { .type = PVG_OBJECT, .fields = (void *)set_fields->data };
	g_autoptr(GArray) rule_fields = fields_of(options, &set);
	const struct pvg_field rule = { .type = PVG_OBJECT, .fields = (void *)rule_fields->data };
	PVG_AUTO(json_object) resolved = json_object_new_object();
	if (!pvg_shape_check(given, &rule, err) ||
	    !resolve_set(resolved, options, given, base, err))
		return false;
	*out = pvg_steal(&resolved);
	return true;
}

bool pvg_options_check(pvg_context *context, const struct pvg_verifier *verifier,
		       json_object *options, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (!verifier || !verifier->check_options || !options ||
	    verifier->check_options(context, options, &error))
		return true;
	pvg_error_set(&error, PVG_EUSAGE, "the options of %s are wrong", verifier->id);
	if (error->code != PVG_EIO)
		error->code = PVG_EUSAGE;
	return pvg_forward(err, &error);
}

static void add_demand(pvg_policy *policy, json_object *demand)
{
	json_object *demands = pvg_json_get(policy->document, "demands");
	for (size_t i = 0; i < pvg_json_count(demands); i++)
		if (json_object_equal(pvg_json_at(demands, i), demand))
			return;
	pvg_json_append(demands, json_object_get(demand));
}

static bool demand_flags_of(pvg_policy *policy, pvg_context *context,
			    const struct pvg_verifier *verifier, json_object *input,
			    pvg_error **err)
{
	PVG_AUTO(json_object) given = json_object_new_object();
	for (const struct pvg_option *const *each = verifier->options; each && *each; each++) {
		json_object *files = (*each)->flag ? pvg_json_get(input, (*each)->flag) : NULL;
		if (files)
			pvg_json_set(given, (*each)->field.name, json_object_get(files));
	}
	if (!json_object_object_length(given) && !verifier->read_flags)
		return true;
	PVG_AUTO(json_object) options = NULL;
	if (!pvg_options_resolve(&options, verifier, given, NULL, err))
		return (*err)->code != PVG_EIO && pvg_recode(err, PVG_EUSAGE);
	if (verifier->read_flags &&
	    !verifier->read_flags(options, context, input, pvg_policy_options(policy, verifier->id),
				  err))
		return false;
	if (!json_object_object_length(options))
		return true;
	PVG_AUTO(json_object) demand = json_object_new_object();
	pvg_json_set_string(demand, "verifier", verifier->id);
	pvg_json_set(demand, "options", json_object_get(options));
	add_demand(policy, demand);
	return pvg_options_check(context, verifier, options, err);
}

bool pvg_policy_demand_flags(pvg_policy *policy, pvg_context *context, json_object *input,
			     pvg_error **err)
{
	const struct pvg_verifier *const *verifiers = pvg_context_verifiers(context, err);
	for (; verifiers && *verifiers; verifiers++)
		if (!demand_flags_of(policy, context, *verifiers, input, err))
			return false;
	return verifiers != NULL;
}

void pvg_policy_demand_like(pvg_policy *policy, json_object *document)
{
	json_object *demands = pvg_json_get(document, "demands");
	for (size_t i = 0; i < pvg_json_count(demands); i++)
		add_demand(policy, pvg_json_at(demands, i));
	pvg_policy_exclude_like(policy, document);
}
