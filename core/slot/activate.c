/* `activate`, `slot rollback` and `slot deactivate`: the operations that write events. */
#include <inttypes.h>

#include "slot.h"

static bool run_activate(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	g_auto(pvg_trial) trial = { 0 };
	if (!pvg_change_check_input(call->input, err) ||
	    !pvg_slot_open(&slot, call->context, pvg_json_string(call->input, "slot"), err) ||
	    !pvg_trial_of_target(&trial, slot, call, err))
		return false;
	pvg_json_set_string(trial.report, "label", pvg_json_string(call->input, "label"));
	return pvg_slot_change(call, slot, "activate", &trial,
			       pvg_json_string(call->input, "if_active"), err);
}

const struct pvg_operation pvg_activate_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "activate",
	.summary = "Verify a target, record the decision and switch a slot to it",
	.example = "provgate activate prod ./my-lora",
	.gated = true,
	.parameters = PVG_PARAMETERS(
		&pvg_slot_parameter,
		PVG_PARAMETER("target", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "TARGET",
			      .help = "a directory, file, .tar.gz, stored fingerprint or URL"),
		PVG_GATE_PARAMETERS, &pvg_allow_mismatch_parameter, &pvg_reason_parameter,
		&pvg_if_active_parameter,
		PVG_PARAMETER("override_only", PVG_LIST, .hidden = true,
			      .help = "override these verifiers and no others"),
		PVG_PARAMETER("label", PVG_TEXT, .hidden = true, .local = true,
			      .help = "a name that `slot show` gives back")),
	.formats = PVG_FORMATS({ "text", pvg_change_print }),
	.run = run_activate,
};

/* A rollback's report names, as `restores`, the event whose subject it brought back. This follows
 * those from @event to the activation, so that rollbacks go ever further back. */
static bool trace_to_activation(pvg_event *event, const pvg_slot *slot, pvg_error **err)
{
	while (pvg_json_is(event->json, "action", "rollback")) {
		PVG_AUTO(json_object) report = NULL;
		uint64_t restored = 0;
		if (!pvg_event_object(&report, slot, event, "report", err))
			return false;
		if (!pvg_json_u64(&restored, report, "restores") || restored >= event->sequence)
			return pvg_fail_log(err, slot,
					    "event %" PRIu64 " does not say what it restored",
					    event->sequence);
		if (!pvg_log_read(event, slot, restored, err))
			return false;
	}
	return true;
}

static bool fail_nothing_earlier(const pvg_slot *slot, pvg_error **err)
{
	pvg_error_set(err, PVG_ENOTFOUND,
		      "the slot %s has nothing to roll back to: nothing was live then", slot->name);
	pvg_error_hint(err, "choose an event from `provgate audit log %s` with --to SEQUENCE",
		       slot->name);
	return pvg_named(err, "nothing_to_roll_back");
}

/* The event that made live what was, just before the present subject was first put there. */
static bool find_previous(pvg_event *event, const pvg_slot *slot, pvg_error **err)
{
	if (!pvg_log_last_change(event, slot, slot->head.sequence, err))
		return false;
	while (event->sequence &&
	       g_strcmp0(pvg_event_active(event), pvg_event_active(&slot->head)) == 0)
		if (!trace_to_activation(event, slot, err) ||
		    !pvg_log_last_change(event, slot, event->sequence - 1, err))
			return false;
	return true;
}

static bool find_destination(pvg_event *event, const pvg_slot *slot, json_object *input,
			     pvg_error **err)
{
	uint64_t to = 0;
	if (!pvg_json_u64(&to, input, "to"))
		return find_previous(event, slot, err);
	if (to && to <= slot->head.sequence)
		return pvg_log_last_change(event, slot, to, err);
	pvg_error_set(err, PVG_ENOTFOUND,
		      "the slot %s has events 1 to %" PRIu64 ", and no event %" PRIu64, slot->name,
		      slot->head.sequence, to);
	return pvg_named(err, "event_not_found");
}

static bool run_rollback(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	g_auto(pvg_event) event = { 0 };
	g_auto(pvg_trial) trial = { 0 };
	if (!pvg_change_check_input(call->input, err) ||
	    !pvg_slot_open_existing(&slot, call, err) ||
	    !find_destination(&event, slot, call->input, err))
		return false;
	if (!pvg_event_active(&event))
		return fail_nothing_earlier(slot, err);
	if (!pvg_trial_of_event(&trial, slot, &event, PVG_REPLAY_ROLLBACK, call, err))
		return false;
	pvg_json_set_u64(trial.report, "restores", event.sequence);

	/* The destination was chosen for what is live now, and holds only while that is. */
	const char *asked = pvg_json_string(call->input, "if_active"),
		   *live = pvg_event_active(&slot->head);
	g_autofree char *if_active = g_strdup(asked ? asked : live ? live : "none");
	return pvg_slot_change(call, slot, "rollback", &trial, if_active, err);
}

const struct pvg_operation pvg_slot_rollback_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.rollback",
	.summary = "Go back to what was live before, through the same gate",
	.example = "provgate slot rollback prod --reason 'scores dropped'",
	.gated = true,
	.parameters = PVG_PARAMETERS(&pvg_slot_parameter,
				     PVG_PARAMETER("to", PVG_COUNT, .metavar = "SEQUENCE",
						   .help = "go to what was live after this event"),
				     &pvg_with_parameter, &pvg_allow_mismatch_parameter,
				     &pvg_reason_parameter, &pvg_if_active_parameter),
	.formats = PVG_FORMATS({ "text", pvg_change_print }),
	.run = run_rollback,
};

static bool run_deactivate(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	return pvg_change_check_input(call->input, err) &&
	       pvg_slot_open_existing(&slot, call, err) && pvg_slot_deactivate(call, slot, err);
}

const struct pvg_operation pvg_slot_deactivate_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.deactivate",
	.summary = "Serve nothing on a slot",
	.example = "provgate slot deactivate prod --reason retired",
	.parameters = PVG_PARAMETERS(&pvg_slot_parameter, &pvg_reason_parameter,
				     &pvg_if_active_parameter),
	.formats = PVG_FORMATS({ "text", pvg_change_print }),
	.run = run_deactivate,
};
