/* The excludes of `pin` and `fingerprint`. */
#include "files.h"

GStrv files_excludes(const struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_policy) policy = NULL;
	if (!pvg_policy_load(&policy, call->context, pvg_json_string(call->input, "policy"), err))
		return NULL;
	g_autofree const char **given = pvg_json_strings(call->input, "exclude");
	g_autoptr(GStrvBuilder) globs = g_strv_builder_new();
	g_strv_builder_addv(globs, given);
	g_strv_builder_addv(globs, (const char **)pvg_policy_exclude(policy));
	return g_strv_builder_end(globs);
}
