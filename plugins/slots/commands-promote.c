/* commands-promote.so: `promote`. */
#include "slot.h"

static bool run_promote(struct pvg_call *call, pvg_error **err)
{
	json_object *input = call->input;
	PVG_AUTO(slot_handle) from = NULL;
	PVG_AUTO(slot_handle) to = NULL;
	g_auto(log_event) live = { 0 };
	g_auto(slot_candidate) candidate = { 0 };
	if (pvg_json_is(input, "from", pvg_json_string(input, "slot"))) {
		pvg_error_set(err, PVG_EUSAGE, "a release cannot be promoted into its own slot");
		return pvg_named(err, "invalid_request");
	}
	if (!change_check_input(input, err) ||
	    !slot_open(&to, call->context, pvg_json_string(input, "slot"), err) ||
	    !slot_check_binding(to, err) ||
	    !slot_open_existing(&from, call->context, pvg_json_string(input, "from"), err) ||
	    !slot_live_event(&live, from, err) ||
	    !candidate_of_event(&candidate, to, from, &live, TO_PROMOTE, call, err))
		return false;
	const struct change_request request = {
		.action = "activate",
		.if_active = pvg_json_string(input, "if_active"),
		.label = pvg_json_string(input, "label")     ?:
			 pvg_json_string(live.json, "label") ?:
							       pvg_json_string(candidate.past_report, "label"),
		.promoted_from = from->name,
	};
	return slot_change(call, to, &candidate, &request, err);
}

static const struct pvg_operation promote = {
	.size = sizeof promote,
	.name = "promote",
	.summary = "Activate in one slot exactly what is live in another",
	.example = "provgate promote staging prod",
	.gated = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("from", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "FROM", .help = "the slot in which the release is live"),
		PVG_PARAMETER("slot", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "TO", .help = "the slot whose policy decides"),
		PVG_POLICY_PARAMETER, PVG_WITH_PARAMETER, &allow_mismatch_parameter,
		&reason_parameter, &if_active_parameter, &label_parameter),
	.formats = PVG_FORMATS({ "text", change_print }),
	.run = run_promote,
};

PVG_PLUGIN(.description = "carries a release from slot to slot",
	   .operations = PVG_OPERATIONS(&promote));
