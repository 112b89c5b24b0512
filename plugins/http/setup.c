/* Reads a setup whole, so that a faulty one never replaces a sound one. */
#include "setup.h"

#include "adapter/directory/settings.h"
#include <provgate/gate.h>
#include <provgate/json.h>

setup *setup_hold(setup *self)
{
	self->references++;
	return self;
}

void setup_release(setup *self)
{
	if (!self || --self->references > 0)
		return;
	g_clear_pointer(&self->tokens, g_ptr_array_unref);
	certificate_release(self->certificate);
	if (self->owns_context)
		pvg_context_free(self->context);
	g_free(self);
}

bool setup_load(setup **out, pvg_context *context, pvg_error **err)
{
	PVG_AUTO(setup) self = g_new0(setup, 1);

	self->references = 1;
	self->context = context;
	if (!server_check(context, err) || !tokens_load(&self->tokens, context, err) ||
	    !certificate_load(&self->certificate, context, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}

/* Policies are read at each use, so without this a mistyped name would show only at the next
 * activation. */
static bool check_policies(pvg_context *context, pvg_error **err)
{
	PVG_AUTO(json_object) slots = pvg_config_sections(context, "slot");
	PVG_AUTO(pvg_policy) configured = NULL;

	for (size_t i = 0; i < pvg_json_count(slots); i++) {
		const char *slot = pvg_json_string(pvg_json_at(slots, i), "");
		PVG_AUTO(pvg_policy) policy = NULL;

		if (!pvg_policy_load_for_slot(&policy, context, slot, err))
			return false;
	}
	return pvg_policy_load(&configured, context, NULL, err);
}

bool setup_reload(setup **out, const pvg_context *context, pvg_error **err)
{
	PVG_AUTO(pvg_context) fresh = NULL;

	if (!pvg_context_reload(&fresh, context, err) || !check_policies(fresh, err) ||
	    !setup_load(out, fresh, err))
		return false;
	(*out)->owns_context = true;
	(*out)->context = pvg_steal(&fresh);
	return true;
}
