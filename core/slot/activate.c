/* `activate`, `slot rollback` and `slot deactivate`: the operations that write events. */
#include <inttypes.h>
#include <string.h>

#include "slot.h"

#define MAX_REASON 4096

static const struct pvg_parameter allow_mismatch_parameter = {
	"allow_mismatch",
	PVG_FLAG,
	.help = "go live despite failed checks; needs --reason",
};
static const struct pvg_parameter reason_parameter = {
	"reason",
	PVG_TEXT,
	.metavar = "TEXT",
	.help = "why; it is kept in the audit log",
};
static const struct pvg_parameter if_active_parameter = {
	"if_active",
	PVG_TEXT,
	.metavar = "FINGERPRINT",
	.help = "refuse unless this is live now; `none` for nothing",
};

static bool is_blank(const char *text)
{
	for (; text && *text; text = g_utf8_next_char(text))
		if (g_unichar_isgraph(g_utf8_get_char(text)))
			return false;
	return true;
}

static bool check_input(json_object *input, pvg_error **err)
{
	const char *reason = pvg_json_string(input, "reason"),
		   *if_active = pvg_json_string(input, "if_active");
	pvg_digest digest;
	if (reason && (strlen(reason) > MAX_REASON || !g_utf8_validate(reason, -1, NULL)))
		pvg_error_set(err, PVG_EUSAGE, "the reason must be UTF-8 text of at most %d bytes",
			      MAX_REASON);
	else if (pvg_override_is_asked(input) && is_blank(reason))
		pvg_error_set(err, PVG_EUSAGE,
			      "an override needs a reason for the audit log: give --reason TEXT");
	else
		return !if_active || strcmp(if_active, "none") == 0 ||
		       pvg_read_fingerprint(&digest, if_active, "--if-active", err);
	return pvg_named(err, "invalid_request");
}

static void print_change(const struct pvg_printer *printer, json_object *output)
{
	json_object *event = pvg_json_get(output, "event"),
		    *report = pvg_json_get(output, "report");
	const char *slot = pvg_json_string(output, "slot"),
		   *outcome = pvg_json_string(event, "outcome");
	const bool unchanged = !event || pvg_json_is(event, "outcome", "refused");
	const bool overridden = pvg_json_is(event, "outcome", "overridden");
	uint64_t sequence = 0;
	if (report)
		pvg_report_print(printer, report);
	if (pvg_json_string(output, "warning"))
		pvg_print_line(printer, "warning: %s", pvg_json_string(output, "warning"));
	if (printer->quiet && !overridden && (!unchanged || !report))
		return;

	if (pvg_json_true(output, "created") && !printer->quiet)
		pvg_print_line(printer, "created the slot %s%s", slot,
			       pvg_json_true(output, "bound") ? ""
							      : ", which is bound to no policy");
	pvg_print(printer, PVG_STRONG, "slot %s: ", slot);
	if (pvg_json_is(event, "outcome", "unbound"))
		pvg_print(printer, PVG_PLAIN, "unbound");
	else if (unchanged)
		pvg_print(printer, PVG_PLAIN, "%s",
			  event ? "unchanged; the refusal is logged" : "unchanged");
	else
		pvg_print(printer, overridden ? PVG_WARNING : PVG_GOOD, "%s %s",
			  overridden ? "overridden and activated" : outcome,
			  pvg_json_string(event, "subject"));
	if (pvg_json_u64(&sequence, event, "sequence"))
		pvg_print(printer, PVG_PLAIN, " (event %" PRIu64 ")", sequence);
	fputc('\n', printer->file);
	if (!unchanged && pvg_json_string(event, "active") && pvg_json_string(event, "subject"))
		pvg_print_line(printer, "served from %s", pvg_json_string(output, "path"));
}

static bool run_activate(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	g_auto(pvg_trial) trial = { 0 };
	if (!check_input(call->input, err) ||
	    !pvg_slot_open(&slot, call->context, pvg_json_string(call->input, "slot"), err) ||
	    !pvg_slot_check_binding(slot, err) || !pvg_trial_of_target(&trial, slot, call, err))
		return false;
	const char *target = pvg_json_string(call->input, "target");
	const bool is_directory =
		trial.target && !trial.target->stored && g_file_test(target, G_FILE_TEST_IS_DIR);
	g_autofree char *source = is_directory ? g_canonicalize_filename(target, NULL) : NULL;
	/* A report that is stored takes only UTF-8. */
	pvg_json_set_string(trial.report, "source",
			    source && g_utf8_validate(source, -1, NULL) ? source : NULL);
	pvg_json_set_string(trial.report, "label", pvg_json_string(call->input, "label"));
	return pvg_slot_change(call, slot, "activate", &trial,
			       pvg_json_string(call->input, "if_active"), err);
}

const struct pvg_operation pvg_activate_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "activate",
	.summary = "Verify a target, record the decision and switch a slot to it",
	.example = "provgate activate prod ./my-model",
	.gated = true,
	.parameters = PVG_PARAMETERS(
		&pvg_slot_parameter,
		PVG_PARAMETER("target", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "TARGET",
			      .help = "a directory, file, .tar.gz, stored fingerprint or URL"),
		PVG_GATE_PARAMETERS, &allow_mismatch_parameter, &reason_parameter,
		&if_active_parameter,
		PVG_PARAMETER("override_only", PVG_LIST, .hidden = true,
			      .help = "override these verifiers and no others"),
		PVG_PARAMETER("label", PVG_TEXT, .hidden = true, .local = true,
			      .help = "a name that `slot show` gives back")),
	.formats = PVG_FORMATS({ "text", print_change }),
	.run = run_activate,
};

static bool fail_nothing_earlier(const pvg_slot *slot, pvg_error **err)
{
	pvg_error_set(err, PVG_ENOTFOUND,
		      "the slot %s has nothing to roll back to: nothing was live then", slot->name);
	pvg_error_hint(err, "choose an event from `provgate audit log %s` with --to SEQUENCE",
		       slot->name);
	return pvg_named(err, "nothing_to_roll_back");
}

static bool find_destination(pvg_event *event, const pvg_slot *slot, json_object *input,
			     pvg_error **err)
{
	uint64_t to = 0;
	if (!pvg_json_u64(&to, input, "to"))
		return pvg_log_previous(event, slot, err);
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
	if (!check_input(call->input, err) || !pvg_slot_open_existing(&slot, call, err) ||
	    !pvg_slot_check_binding(slot, err))
		return false;
	pvg_home_make_room(slot->home);
	/* The retry of a rollback that died after its event must not go a second step back. */
	if (slot->mended && !pvg_json_get(call->input, "to") &&
	    pvg_json_is(slot->head.json, "action", "rollback") &&
	    pvg_event_is_change(&slot->head)) {
		pvg_slot_tell_done(call, slot, &slot->head);
		return true;
	}
	if (!find_destination(&event, slot, call->input, err))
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
				     &pvg_with_parameter, &allow_mismatch_parameter,
				     &reason_parameter, &if_active_parameter),
	.formats = PVG_FORMATS({ "text", print_change }),
	.run = run_rollback,
};

static bool run_deactivate(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	if (!check_input(call->input, err) || !pvg_slot_open_existing(&slot, call, err))
		return false;
	pvg_home_make_room(slot->home);
	return pvg_slot_deactivate(call, slot, err);
}

const struct pvg_operation pvg_slot_deactivate_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.deactivate",
	.summary = "Serve nothing on a slot",
	.example = "provgate slot deactivate prod --reason retired",
	.parameters = PVG_PARAMETERS(&pvg_slot_parameter, &reason_parameter, &if_active_parameter),
	.formats = PVG_FORMATS({ "text", print_change }),
	.run = run_deactivate,
};

static bool run_unbind(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	if (!check_input(call->input, err))
		return false;
	if (is_blank(pvg_json_string(call->input, "reason"))) {
		pvg_error_set(err, PVG_EUSAGE,
			      "unbinding needs a reason for the audit log: give --reason TEXT");
		return pvg_named(err, "invalid_request");
	}
	return pvg_slot_open_existing(&slot, call, err) && pvg_slot_unbind(call, slot, err);
}

const struct pvg_operation pvg_slot_unbind_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.unbind",
	.summary = "Let a slot that was bound to a policy be changed without one",
	.example = "provgate slot unbind prod --reason 'now a sandbox'",
	.parameters = PVG_PARAMETERS(&pvg_slot_parameter, &reason_parameter),
	.formats = PVG_FORMATS({ "text", print_change }),
	.run = run_unbind,
};
