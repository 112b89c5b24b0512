/* `slot check`: the served bytes against the log. */
#include "slot.h"

static bool run_check(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	g_auto(pvg_event) event = { 0 };
	g_auto(pvg_trial) trial = { 0 };
	if (!pvg_slot_open_served(&slot, &event, call, err) ||
	    !pvg_trial_of_event(&trial, slot, &event, PVG_REPLAY_CHECK, call, err))
		return false;
	call->status = pvg_report_status(trial.report);
	call->output = pvg_steal(&trial.report);
	return true;
}

const struct pvg_operation pvg_slot_check_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.check",
	.summary = "Verify again every byte that a slot serves",
	.example = "provgate slot check prod",
	.gated = true,
	.parameters = PVG_PARAMETERS(&pvg_slot_parameter, &pvg_with_parameter),
	.formats = PVG_REPORT_FORMATS,
	.run = run_check,
};
