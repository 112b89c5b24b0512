/* Finding an operation, checking its input and running it. */
#include <string.h>

#include "../host/host.h"

static void add_operations(GPtrArray *all, const struct pvg_operation *const *list,
			   const char *group)
{
	for (; *list; list++) {
		const char *name = (*list)->name;
		if (!group || (g_str_has_prefix(name, group) && strchr(".", name[strlen(group)])))
			g_ptr_array_add(all, (void *)*list);
	}
}

const struct pvg_operation **pvg_operation_list(pvg_context *context, const char *group,
						pvg_error **err)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new_null_terminated(16, NULL, true);
	add_operations(all, pvg_core_operations, group);
	for (const char *const *name = pvg_plugin_names(context, PVG_COMMANDS_PLUGIN); *name;
	     name++) {
		if (group && strcmp(group, *name) != 0)
			continue;
		const struct pvg_plugin *plugin =
			pvg_plugin_load(context, PVG_COMMANDS_PLUGIN, *name, err);
		if (!plugin)
			return NULL;
		add_operations(all, plugin->operations, *name);
	}
	return (const struct pvg_operation **)g_ptr_array_free(pvg_steal(&all), false);
}

const struct pvg_operation *pvg_operation_find(pvg_context *context, const char *name,
					       pvg_error **err)
{
	g_autofree char *group = g_strndup(name, strcspn(name, "."));
	g_autofree const struct pvg_operation **list = pvg_operation_list(context, group, err);
	if (!list)
		return NULL;
	for (size_t i = 0; list[i]; i++)
		if (strcmp(list[i]->name, name) == 0)
			return list[i];
	pvg_error_set(err, PVG_EUSAGE, "no installed plugin has the operation `%s`", name);
	return NULL;
}

static bool add_verifier_flags(GArray *all, pvg_context *context, pvg_error **err)
{
	const struct pvg_verifier *const *verifiers = pvg_context_verifiers(context, err);
	if (!verifiers)
		return false;
	for (; *verifiers; verifiers++) {
		for (const struct pvg_option *const *each = (*verifiers)->options; each && *each;
		     each++) {
			const struct pvg_parameter flag = { .name = (*each)->flag,
							    .kind = PVG_LIST,
							    .local = true,
							    .metavar = "FILE",
							    .help = (*each)->help };
			if (flag.name)
				g_array_append_val(all, flag);
		}
		for (const struct pvg_parameter *const *each = (*verifiers)->flags; each && *each;
		     each++)
			g_array_append_vals(all, *each, 1);
		const struct pvg_parameter evidence = {
			.name = (*verifiers)->evidence_flag,
			.kind = PVG_LIST,
			.local = true,
			.metavar = "FILE",
			.help = "also read this evidence, which is kept apart from the target"
		};
		if (evidence.name)
			g_array_append_val(all, evidence);
	}
	return true;
}

static bool add_verify_parameters(GArray *all, pvg_context *context, pvg_error **err)
{
	const struct pvg_plugin *const *plugins = pvg_context_verifier_plugins(context, err);
	for (; plugins && *plugins; plugins++)
		if ((*plugins)->verify_parameter)
			g_array_append_vals(all, (*plugins)->verify_parameter, 1);
	return plugins != NULL;
}

struct pvg_parameter *pvg_operation_parameters(pvg_context *context,
					       const struct pvg_operation *operation,
					       pvg_error **err)
{
	g_autoptr(GArray) all = g_array_new(true, true, sizeof(struct pvg_parameter));
	for (const struct pvg_parameter *const *each = operation->parameters; each && *each; each++)
		g_array_append_vals(all, *each, 1);
	if (g_str_equal(operation->name, "verify") && !add_verify_parameters(all, context, err))
		return NULL;
	if (operation->gated && !add_verifier_flags(all, context, err))
		return NULL;
	return (void *)g_array_free(pvg_steal(&all), false);
}

static bool check_c_string(json_object *value, pvg_error **err)
{
	return pvg_json_string(value, "") || pvg_fail(err, PVG_EINVALID, "must not hold U+0000");
}

static struct pvg_field field_of(const struct pvg_parameter *parameter)
{
	static const struct pvg_field text = { .type = PVG_STRING, .check = check_c_string };
	const struct pvg_field by_kind[] = {
		[PVG_TEXT] = text,
		[PVG_FLAG] = { .type = PVG_BOOL },
		[PVG_COUNT] = { .type = PVG_U64 },
		[PVG_LIST] = { .type = PVG_ARRAY, .each = &text, .min = parameter->required },
		[PVG_VALUE] = { .type = PVG_ANY },
	};
	struct pvg_field field = by_kind[parameter->kind];
	field.name = parameter->name;
	field.optional = !parameter->required;
	return field;
}

static bool check_input(const struct pvg_call *call, const struct pvg_parameter *parameters,
			pvg_error **err)
{
	g_autoptr(GArray) fields = g_array_new(true, true, sizeof(struct pvg_field));
	for (const struct pvg_parameter *each = parameters; each->name; each++) {
		if (call->remote && each->local && pvg_json_get(call->input, each->name))
			return pvg_fail(err, PVG_EUSAGE, "`%s` cannot be given over the network",
					each->name);
		const struct pvg_field field = field_of(each);
		g_array_append_val(fields, field);
	}
	const struct pvg_field shape = { .type = PVG_OBJECT, .fields = (void *)fields->data };
	return pvg_shape_check(call->input, &shape, err) || pvg_recode(err, PVG_EUSAGE);
}

/* The actor is handed on here, so that no plugin can lose it by forgetting to. */
static bool run_as_actor(const struct pvg_operation *operation, struct pvg_call *call,
			 pvg_error **err)
{
	static GPrivate current_actor;
	const char *outer = g_private_get(&current_actor);

	if (!call->actor)
		call->actor = outer;
	g_private_set(&current_actor, (void *)call->actor);
	const bool ran = operation->run(call, err);
	g_private_set(&current_actor, (void *)outer);
	return ran;
}

bool pvg_operation_run(struct pvg_call *given, const char *name, pvg_error **err)
{
	struct pvg_call call;
	pvg_copy_sized(&call, sizeof call, given);
	PVG_AUTO(json_object) no_input = call.input ? NULL : json_object_new_object();
	if (no_input)
		call.input = no_input;

	const struct pvg_operation *operation = pvg_operation_find(call.context, name, err);
	g_autofree struct pvg_parameter *parameters =
		operation ? pvg_operation_parameters(call.context, operation, err) : NULL;
	if (!parameters)
		return false;
	if (!check_input(&call, parameters, err))
		return pvg_named(err, "invalid_request");

	/* Operations look into their own errors, so they always get a place for one. */
	PVG_AUTO(pvg_error) error = NULL;
	if (!run_as_actor(operation, &call, &error)) {
		json_object_put(call.output);
		pvg_error_set(&error, PVG_EIO, "the operation `%s` failed and gave no reason",
			      name);
		return pvg_forward(err, &error);
	}
	given->output = call.output;
	given->status = call.status;
	if (given->size > offsetof(struct pvg_call, committed))
		given->committed = call.committed;
	return true;
}

bool pvg_operation_call(json_object **output, pvg_context *context, const char *name,
			json_object *input, pvg_error **err)
{
	struct pvg_call call = { .size = sizeof call, .context = context, .input = input };
	if (!pvg_operation_run(&call, name, err))
		return false;
	PVG_AUTO(json_object) result = call.output;
	if (call.status != PVG_OK)
		return pvg_fail(err, call.status == PVG_REFUSED ? PVG_EINVALID : PVG_EIO,
				"`%s` did not pass", name);
	if (output)
		*output = pvg_steal(&result);
	return true;
}
