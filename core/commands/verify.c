/* `verify`: the gate on each target, and nothing recorded. */
#include "../report/report.h"

static pvg_result *verify_target(pvg_context *context, const char *name, const pvg_policy *policy,
				 const pvg_gate_request *request, GHashTable *with)
{
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	pvg_result *result = NULL;
	if (!pvg_target_open(&target, context, name, request->target, &error) ||
	    !pvg_gate_check_sharing(&result, target, policy, request->gate, with, &error))
		return pvg_result_new_failed(name, error);
	pvg_plugins_review(result, target);
	return result;
}

/* The operation of the first plugin whose `verify_parameter` the call gives, or NULL. */
static char *operation_instead(const struct pvg_call *call)
{
	const struct pvg_plugin *const *plugins = pvg_context_verifier_plugins(call->context, NULL);
	for (size_t i = 0; plugins[i]; i++)
		if (plugins[i]->verify_parameter &&
		    pvg_json_get(call->input, plugins[i]->verify_parameter->name))
			return g_strconcat(pvg_plugin_names(call->context, PVG_VERIFIER_PLUGIN)[i],
					   ".verify", NULL);
	return NULL;
}

static bool run_verify(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_gate_request) request = NULL;
	g_autofree char *instead = operation_instead(call);
	if (instead)
		return pvg_operation_run(call, instead, err);
	if (!pvg_policy_load(&policy, call->context, pvg_json_string(call->input, "policy"), err) ||
	    !pvg_gate_request_new(&request, policy, call, err) ||
	    !pvg_report_create(&call->output, call->context, policy, err))
		return false;
	g_autoptr(GHashTable) with = pvg_with_table_new();
	json_object *targets = pvg_json_get(call->input, "targets");
	for (size_t i = 0; i < pvg_json_count(targets); i++) {
		const char *name = json_object_get_string(pvg_json_at(targets, i));
		if (!pvg_call_may_name(call, name, err))
			return false;
		PVG_AUTO(pvg_result) result =
			verify_target(call->context, name, policy, request, with);
		/* Most checks do not apply to a target, and the text says nothing of them. */
		pvg_report_add(call->output, result, !call->text);
		call->status = MAX(call->status, pvg_result_status(result));
	}
	return true;
}

const struct pvg_operation pvg_verify_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "verify",
	.summary = "Check targets against their evidence and a policy",
	.example = "provgate verify ./my-model --policy production",
	.gated = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("targets", PVG_LIST, .positional = true, .required = true,
			      .metavar = "TARGET",
			      .help = "a directory, file, .tar.gz, stored fingerprint or URL"),
		PVG_GATE_PARAMETERS),
	.formats = PVG_REPORT_FORMATS,
	.run = run_verify,
};

bool pvg_verify(json_object **report, pvg_context *context, const char *target, const char *policy,
		pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_append(pvg_json_set(input, "targets", json_object_new_array()),
			json_object_new_string(target));
	pvg_json_set_string(input, "policy", policy);
	struct pvg_call call = { .size = sizeof call, .context = context, .input = input };
	if (!pvg_operation_run(&call, "verify", err))
		return false;
	*report = call.output;
	return true;
}
