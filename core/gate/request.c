/* The parameters that every gated operation takes. */
#include <string.h>

#include "gate.h"

const struct pvg_parameter pvg_policy_parameter = {
	"policy",
	PVG_TEXT,
	.local = true,
	.metavar = "NAME|FILE",
	.help = "default, production, ci, or a policy file",
};
const struct pvg_parameter pvg_expect_parameter = {
	"expect",
	PVG_TEXT,
	.metavar = "FINGERPRINT",
	.help = "refuse unless the target has this fingerprint",
};
const struct pvg_parameter pvg_lock_parameter = {
	"lock",
	PVG_TEXT,
	.local = true,
	.metavar = "FILE",
	.help = "use this lock in place of the target's own",
};
const struct pvg_parameter pvg_with_parameter = {
	"with",
	PVG_LIST,
	.local = true,
	.metavar = "NAME=TARGET",
	.help = "also check against TARGET; `plugin list` shows each NAME",
};
const struct pvg_parameter pvg_exclude_parameter = {
	"exclude",
	PVG_LIST,
	.local = true,
	.metavar = "GLOB",
	.help = "leave these files out of a directory",
};

bool pvg_read_fingerprint(pvg_digest *out, const char *text, const char *what, pvg_error **err)
{
	if (pvg_digest_parse(out, text, strlen(text)))
		return true;
	pvg_error_set(
		err, PVG_EUSAGE,
		"%s wants a whole fingerprint, `sha256:` and 64 lower-case hex digits, not `%s`",
		what, text);
	return pvg_named(err, "invalid_request");
}

bool pvg_check_reachable(const struct pvg_call *call, const char *target, pvg_error **err)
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

bool pvg_request_read(pvg_request *out, pvg_policy *policy, const struct pvg_call *call,
		      pvg_error **err)
{
	const char *expect = pvg_json_string(call->input, "expect");
	pvg_policy_exclude_also(policy, pvg_json_get(call->input, "exclude"));
	*out = (pvg_request){
		.target = { .size = sizeof out->target,
			    .exclude = pvg_policy_exclude(policy),
			    .lock = pvg_json_string(call->input, "lock") },
		.gate = { .size = sizeof out->gate,
			  .expect = expect ? &out->expect : NULL,
			  .with = json_object_new_object() },
	};
	return (!expect || pvg_read_fingerprint(&out->expect, expect, "--expect", err)) &&
	       read_with(out->gate.with, pvg_json_get(call->input, "with"), err) &&
	       pvg_policy_demand_flags(policy, call->context, call->input, err);
}

void pvg_request_clear(pvg_request *request)
{
	json_object_put(request->gate.with);
}
