/* `slot check`: the served bytes against the log. */
#include "slot.h"

/* A switch that overtakes the check may clear the directory that is being read. */
#define MAX_TRIES 8

static bool check_once(bool *moved, struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	g_auto(pvg_event) event = { 0 };
	g_auto(pvg_trial) trial = { 0 };
	if (!pvg_slot_open_served(&slot, &event, call, err) ||
	    !pvg_trial_of_event(&trial, slot, &event, PVG_REPLAY_CHECK, call, err))
		return false;
	call->status = pvg_report_status(trial.report);
	json_object_put(call->output);
	call->output = pvg_steal(&trial.report);
	*moved = call->status != PVG_OK && pvg_slot_has_moved(slot);
	return true;
}

static bool run_check(struct pvg_call *call, pvg_error **err)
{
	bool moved = true;
	for (int tries = 0; moved && tries < MAX_TRIES; tries++)
		if (!check_once(&moved, call, err))
			return false;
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
