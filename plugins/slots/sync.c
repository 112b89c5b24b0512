/* `slot sync`: bringing this machine up to the log. */
#include <string.h>

#include "operations.h"

/* Verifies and lays out what @event made live. *@checkout stays NULL after a refusal. */
static bool fetch(char **checkout, slot_candidate *candidate, json_object *output,
		  const slot_handle *slot, const log_event *event, const struct pvg_call *call,
		  pvg_error **err)
{
	json_object *report = NULL;
	if (!candidate_of_event(candidate, slot, slot, event, TO_SYNC, call, err) ||
	    !candidate_report(&report, candidate, err))
		return false;
	pvg_json_set(output, "report", report);
	return candidate_status(candidate) != PVG_OK ||
	       checkout_make(checkout, slot, candidate->target, err);
}

/* Sets *@again if the log or the revocations moved on while the head was being verified. */
static bool sync_to_head(bool *again, enum pvg_status *status, json_object *output,
			 slot_handle *slot, const struct pvg_call *call, pvg_error **err)
{
	g_auto(log_event) event = { 0 };
	g_auto(log_event) latest = { 0 };
	g_auto(slot_candidate) candidate = { 0 };
	g_autofree char *checkout = NULL;
	PVG_AUTO_FD lock = -1;
	*again = false;
	pvg_json_set_string(output, "active", event_active(&slot->head));
	pvg_json_set(output, "report", NULL);
	if (!home_lock(&lock, slot->home, true, err) ||
	    !slot_last_change(&event, slot, slot->head.sequence, err))
		return false;
	if (!event_active(&event))
		checkout = g_strdup("");
	else if (!fetch(&checkout, &candidate, output, slot, &event, call, err))
		return false;
	*status = checkout ? PVG_OK : candidate_status(&candidate);
	if (event_active(&event))
		last_check_note(slot, event.sequence, *status == PVG_OK);
	if (!checkout)
		return true;

	if (!slot_lock_head(slot, err) ||
	    !slot_last_change(&latest, slot, slot->head.sequence, err))
		return false;
	if (*checkout && !revocations_refresh(again, candidate.revocations, err))
		return false;
	*again |= latest.sequence != event.sequence;
	if (*again)
		return true;
	g_autofree char *old = slot_checkout(slot);
	pvg_json_set_bool(output, "switched", strcmp(old, checkout) != 0);
	if (!switch_begin(output, slot, &latest, checkout, err) ||
	    !switch_finish(output, slot, checkout, err))
		return false;
	slot_keep_for_outage(slot, &latest);
	return true;
}

bool slot_sync(enum pvg_status *status, json_object *output, slot_handle *slot,
	       const struct pvg_call *call, pvg_error **err)
{
	pvg_json_set_string(output, "slot", slot->name);
	pvg_json_set_bool(output, "switched", false);
	for (bool again = true; again;) {
		const bool done = sync_to_head(&again, status, output, slot, call, err);
		pvg_close(&slot->lock);
		if (!done)
			return false;
	}
	pvg_json_set_u64(output, "sequence", slot->head.sequence);
	pvg_json_set_bool(output, "verified", *status == PVG_OK);
	return true;
}

const char *sync_outcome(json_object *output)
{
	if (!pvg_json_true(output, "verified"))
		return "unchanged; it could not verify";
	return pvg_json_true(output, "switched") ? "now serves" : "already serves";
}

static void print_sync(const struct pvg_printer *printer, json_object *output)
{
	json_object *slots = pvg_json_get(output, "slots");
	for (size_t i = 0; i < pvg_json_count(slots); i++) {
		json_object *slot = pvg_json_at(slots, i);
		const bool verified = pvg_json_true(slot, "verified");
		if (!verified)
			pvg_report_print(printer, pvg_json_get(slot, "report"));
		if (pvg_json_string(slot, "warning"))
			pvg_print_line(printer, "warning: %s", pvg_json_string(slot, "warning"));
		if (!printer->quiet || !verified)
			pvg_print_line(printer, "slot %s: %s %s", pvg_json_string(slot, "slot"),
				       sync_outcome(slot),
				       pvg_json_string(slot, "active") ?: "nothing");
	}
}

static bool run_sync(struct pvg_call *call, pvg_error **err)
{
	const char *only = pvg_json_string(call->input, "slot");
	if (pvg_json_true(call->input, "watch"))
		return slots_watch(call, err);
	if (pvg_json_get(call->input, "metrics"))
		return pvg_fail(err, PVG_EUSAGE, "--metrics needs --watch");
	g_autoptr(GPtrArray) names = slot_names(call->context, only, err);
	if (!names)
		return false;
	call->output = json_object_new_object();
	json_object *slots = pvg_json_set(call->output, "slots", json_object_new_array());
	bool synced = true;
	/* A slot that fails must not keep the later ones from their rollbacks. */
	for (guint i = 0; i < names->len; i++) {
		PVG_AUTO(slot_handle) slot = NULL;
		PVG_AUTO(pvg_error) error = NULL;
		enum pvg_status status = PVG_OK;
		json_object *output = pvg_json_append(slots, json_object_new_object());
		if (!slot_open_existing(&slot, call->context, names->pdata[i], &error) ||
		    !slot_sync(&status, output, slot, call, &error))
			synced = pvg_forward(err, &error);
		call->status = MAX(call->status, status);
		/* Of all slots, only the refusals are worth their memory. */
		if (!only && status == PVG_OK)
			pvg_json_set(output, "report", NULL);
	}
	return synced;
}

const struct pvg_operation slot_sync_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.sync",
	.summary = "Fetch, verify and serve here what the log has live",
	.example = "provgate slot sync prod --watch",
	.gated = true,
	.parameters = PVG_PARAMETERS(
		&any_slot_parameter, PVG_WITH_PARAMETER,
		PVG_PARAMETER("watch", PVG_FLAG, .local = true, .help = "keep following the log"),
		PVG_PARAMETER("interval", PVG_COUNT, .metavar = "SECONDS",
			      .help = "how often --watch looks; 2 if left out"),
		PVG_PARAMETER("metrics", PVG_TEXT, .local = true, .metavar = "HOST:PORT",
			      .help = "with --watch, answer /metrics there for Prometheus")),
	.formats = PVG_FORMATS({ "text", print_sync }),
	.run = run_sync,
};
