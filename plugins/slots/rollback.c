/* `slot rollback`, `slot deactivate` and `slot unbind`. */
#include <inttypes.h>

#include "operations.h"
#include "prunings.h"

static bool fail_nothing_earlier(const slot_handle *slot, const char *why, pvg_error **err)
{
	pvg_error_set(err, PVG_ENOTFOUND, "the slot %s has nothing to roll back to: %s", slot->name,
		      why);
	pvg_error_hint(err, "choose an event from `provgate audit log %s` with --to SEQUENCE",
		       slot->name);
	return pvg_named(err, "nothing_to_roll_back");
}

/* The release before the present one. If either is revoked, the nearest that is not, even across a
 * time when nothing was live. */
static bool find_previous(log_event *event, const slot_handle *slot, pvg_error **err)
{
	const char *live = event_active(&slot->head);
	const struct revocation *of_live = NULL;
	PVG_AUTO(revocations) revoked = NULL;
	if (!revocations_open(&revoked, slot->context, 0, err) ||
	    !slot_last_change(event, slot, slot->head.sequence, err))
		return false;
	/* That what is live cannot be read is one more reason to go back. */
	if (!revocations_match_stored(&of_live, revoked, live, NULL))
		of_live = NULL;
	bool skipped = false;
	for (;;) {
		const struct revocation *revocation = NULL;
		if (!slot_step_back(event, slot, err) ||
		    !revocations_match_stored(&revocation, revoked, event_active(event), err))
			return false;
		skipped |= revocation != NULL;
		if (!skipped && !of_live)
			return true;
		if (!event->sequence)
			break;
		if (!revocation && event_active(event) && g_strcmp0(event_active(event), live) != 0)
			return true;
	}
	fail_nothing_earlier(
		slot, skipped ? "every earlier release is revoked" : "nothing was live before",
		err);
	if (of_live)
		pvg_error_hint(err,
			       "activate another release, or run `provgate slot deactivate %s`",
			       slot->name);
	return false;
}

static bool find_destination(log_event *event, const slot_handle *slot, json_object *input,
			     pvg_error **err)
{
	uint64_t to = 0;
	if (!pvg_json_u64(&to, input, "to"))
		return find_previous(event, slot, err);
	if (to && to <= slot->head.sequence)
		return slot_last_change(event, slot, to, err);
	return fail_no_event(err, slot, to);
}

/* The retry of a rollback that died after its event must not go a second step back. */
static bool finished_earlier_rollback(struct pvg_call *call, const slot_handle *slot)
{
	if (!slot->mended || pvg_json_get(call->input, "to") || !event_is_change(&slot->head) ||
	    !pvg_json_is(slot->head.json, "action", "rollback"))
		return false;
	call->output = change_output_new(slot);
	call->committed = true;
	pvg_json_set(call->output, "event", event_describe(&slot->head));
	pvg_json_set_string(
		call->output, "warning",
		"an earlier rollback was cut short; it is now complete, and no other was made");
	return true;
}

static bool open_to_change(slot_handle **out, const struct pvg_call *call, pvg_error **err)
{
	const char *home = pvg_context_home(call->context, err);
	if (!home || !change_check_input(call->input, err))
		return false;
	home_make_room(home);
	return slot_open_existing(out, call->context, pvg_json_string(call->input, "slot"), err);
}

static bool run_rollback(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	g_auto(log_event) event = { 0 };
	g_auto(slot_candidate) candidate = { 0 };
	if (!open_to_change(&slot, call, err) || !slot_check_binding(slot, err))
		return false;
	if (finished_earlier_rollback(call, slot))
		return true;
	if (!find_destination(&event, slot, call->input, err))
		return false;
	if (!event_active(&event))
		return fail_nothing_earlier(slot,
					    pvg_json_get(call->input, "to")
						    ? "nothing was live at that event"
						    : "nothing was live before",
					    err);
	if (!release_check_not_pruned(call->context, event_active(&event), err) ||
	    !candidate_of_event(&candidate, slot, slot, &event, TO_ROLL_BACK, call, err))
		return false;

	/* The destination was chosen for what is live now, and holds only while that is. */
	g_autofree char *live = g_strdup(event_active(&slot->head) ?: "none");
	const struct change_request request = {
		.action = "rollback",
		.if_active = pvg_json_string(call->input, "if_active") ?: live,
		.label = pvg_json_string(event.json, "label"),
		.installed_as = pvg_json_string(candidate.past_report, "label"),
		.source = pvg_json_string(candidate.past_report, "source"),
		.restores = event.sequence,
	};
	return slot_change(call, slot, &candidate, &request, err);
}

const struct pvg_operation slot_rollback_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.rollback",
	.summary = "Go back to what was live before, through the same gate",
	.example = "provgate slot rollback prod --reason 'scores dropped'",
	.gated = true,
	.parameters = PVG_PARAMETERS(&slot_parameter,
				     PVG_PARAMETER("to", PVG_COUNT, .metavar = "SEQUENCE",
						   .help = "go to what was live after this event"),
				     PVG_WITH_PARAMETER, &allow_mismatch_parameter,
				     &reason_parameter, &if_active_parameter),
	.formats = PVG_FORMATS({ "text", change_print }),
	.run = run_rollback,
};

static bool run_deactivate(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	return open_to_change(&slot, call, err) && slot_deactivate(call, slot, err);
}

const struct pvg_operation slot_deactivate_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.deactivate",
	.summary = "Serve nothing on a slot",
	.example = "provgate slot deactivate prod --reason retired",
	.parameters = PVG_PARAMETERS(&slot_parameter, &reason_parameter, &if_active_parameter),
	.formats = PVG_FORMATS({ "text", change_print }),
	.run = run_deactivate,
};

static bool run_unbind(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	return check_reason(call->input, "unbinding", err) && open_to_change(&slot, call, err) &&
	       slot_unbind(call, slot, err);
}

const struct pvg_operation slot_unbind_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.unbind",
	.summary = "Let a slot that was bound to a policy be changed without one",
	.example = "provgate slot unbind prod --reason 'now a sandbox'",
	.parameters = PVG_PARAMETERS(&slot_parameter, &reason_parameter),
	.formats = PVG_FORMATS({ "text", change_print }),
	.run = run_unbind,
};
