/* The parameters that every gated operation takes. */
#include <string.h>

#include "gate.h"

struct request {
	pvg_gate_request public;
	struct pvg_target_options target;
	struct pvg_gate_options gate;
	pvg_digest expect;
	json_object *with;
};

bool pvg_fingerprint_parse(pvg_digest *out, const char *text, const char *what, pvg_error **err)
{
	if (pvg_digest_parse(out, text, strlen(text)))
		return true;
	pvg_error_set(
		err, PVG_EUSAGE,
		"%s wants a whole fingerprint, `sha256:` and 64 lower-case hex digits, not `%s`",
		what, text);
	return pvg_named(err, "invalid_request");
}

bool pvg_call_may_name(const struct pvg_call *call, const char *target, pvg_error **err)
{
	if (!call->remote || g_str_has_prefix(target, "sha256:"))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "over the network, a target must be a stored fingerprint");
	return pvg_named(err, "invalid_request");
}

static bool read_with(json_object *with, json_object *pairs, pvg_error **err)
{
	for (size_t i = 0; i < pvg_json_count(pairs); i++) {
		g_auto(GStrv) pair =
			g_strsplit(json_object_get_string(pvg_json_at(pairs, i)), "=", 2);
		if (!pair[0] || !pair[1] || !*pair[0] || !*pair[1])
			return pvg_fail(err, PVG_EUSAGE, "--with wants NAME=TARGET");
		if (json_object_object_get(with, pair[0]))
			return pvg_fail(err, PVG_EUSAGE, "--with %s is given twice", pair[0]);
		pvg_json_set_string(with, pair[0], pair[1]);
	}
	return true;
}

bool pvg_gate_request_new(pvg_gate_request **out, pvg_policy *policy, const struct pvg_call *call,
			  pvg_error **err)
{
	const char *expect = pvg_json_string(call->input, "expect");
	pvg_policy_exclude_also(policy, pvg_json_get(call->input, "exclude"));
	struct request *self = g_new0(struct request, 1);
	PVG_AUTO(pvg_gate_request) request = &self->public;
	self->public = (pvg_gate_request){ &self->target, &self->gate };
	self->with = json_object_new_object();
	self->target = (struct pvg_target_options){ .size = sizeof self->target,
						    .exclude = pvg_policy_exclude(policy),
						    .lock = pvg_json_string(call->input, "lock"),
						    .evidence_flags = call->input };
	self->gate = (struct pvg_gate_options){ .size = sizeof self->gate,
						.expect = expect ? &self->expect : NULL,
						.with = self->with };
	if (expect && !pvg_fingerprint_parse(&self->expect, expect, "--expect", err))
		return false;
	if (!read_with(self->with, pvg_json_get(call->input, "with"), err) ||
	    !pvg_policy_demand_flags(policy, call->context, call->input, err))
		return false;
	*out = pvg_steal(&request);
	return true;
}

void pvg_gate_request_free(pvg_gate_request *request)
{
	if (request)
		json_object_put(((struct request *)request)->with);
	g_free(request);
}
