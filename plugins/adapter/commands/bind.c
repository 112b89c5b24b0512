/* adapter.bind: what `pin` and `sign` record of `--with base-model=DIR`. */
#include <provgate/formats/base-model.h>
#include <provgate/gate.h>
#include <provgate/json.h>

#include "commands.h"

#define BASE_MODEL "base-model"

/* The result also warns that the adapter is not bound yet, which would only confuse here. */
static bool fail_with_refusal(const char *name, const pvg_result *result, pvg_error **err)
{
	size_t count;
	const struct pvg_result_check *const *checks = pvg_result_checks(&count, result);

	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; checks[i]->refuses && j < checks[i]->count; j++) {
			const struct pvg_result_finding *finding = checks[i]->findings[j];
			const char *path = finding->details.path;

			if (finding->details.warning)
				continue;
			pvg_error_set(err, PVG_EINVALID,
				      "%s cannot be bound to that base model: %s%s%s", name,
				      path ?: "", path ? ": " : "", finding->message);
			if (finding->details.hint)
				pvg_error_hint(err, "%s", finding->details.hint);
			return false;
		}
	}
	return pvg_fail(err, PVG_EINVALID, "%s cannot be bound to that base model", name);
}

/* No lock or signature is looked at, so binding again to another model is the caller's to ask. */
static bool check_fit(const char *name, const pvg_gate_request *request, const pvg_policy *policy,
		      pvg_context *context, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_result) result = NULL;

	request->gate->pinning = true;
	request->gate->part = "adapter.base-model";
	if (!pvg_target_open(&target, context, name, request->target, err) ||
	    !pvg_gate_check(&result, target, policy, request->gate, err))
		return false;
	if (pvg_result_status(result) == PVG_OK)
		return true;
	if (pvg_result_status(result) == PVG_REFUSED)
		return fail_with_refusal(name, result, err);
	g_autofree char *summary = pvg_result_summary(result);
	return pvg_fail(err, PVG_EIO, "%s cannot be bound to that base model: %s", name, summary);
}

static bool run_bind(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_gate_request) request = NULL;
	PVG_AUTO(pvg_target) base = NULL;
	PVG_AUTO(pvg_base_model) model = NULL;

	if (!pvg_policy_load(&policy, call->context, "default", err) ||
	    !pvg_gate_request_new(&request, policy, call, err))
		return false;
	const char *path = pvg_json_string(request->gate->with, BASE_MODEL);
	if (!path || json_object_object_length(request->gate->with) != 1)
		return pvg_fail(err, PVG_EUSAGE, "only --with " BASE_MODEL "=DIR can be recorded");
	if (!check_fit(pvg_json_string(call->input, "target"), request, policy, call->context, err))
		return false;
	return pvg_target_open(&base, call->context, path, NULL, err) &&
	       pvg_base_model_open(&model, base, err) &&
	       pvg_base_model_manifest(&call->output, model, err);
}

/* Output: the base model's shard manifest. */
const struct pvg_operation adapter_bind_operation = {
	.size = sizeof adapter_bind_operation,
	.name = "adapter.bind",
	.summary = "Check that an adapter fits a base model, and describe that model's weights",
	.hidden = true,
	.parameters =
		PVG_PARAMETERS(PVG_PARAMETER("target", PVG_TEXT, .required = true, .local = true),
			       PVG_WITH_PARAMETER, PVG_EXCLUDE_PARAMETER),
	.run = run_bind,
};
