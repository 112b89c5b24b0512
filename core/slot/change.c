/* From a request to an event: deciding, storing and recording. */
#include <inttypes.h>
#include <string.h>

#include "slot.h"

struct change {
	struct pvg_call *call;
	pvg_slot *slot;
	pvg_trial *trial; /* NULL in a deactivation */
	const char *if_active;
	const char *checkout;
	json_object *fields; /* of the event */
};

static const char *live_or_none(const pvg_slot *slot)
{
	const char *active = pvg_event_active(&slot->head);
	return active ? active : "none";
}

static bool has_live(const struct change *change)
{
	return !change->if_active || strcmp(change->if_active, live_or_none(change->slot)) == 0;
}

static void refuse(const struct change *change, const struct pvg_finding *finding,
		   const char *message)
{
	pvg_result_refuse(change->trial->result, PVG_CHECK_SLOT, finding, message);
	pvg_json_set_string(change->trial->report, "verdict", "refuse");
	pvg_json_set_string(change->fields, "outcome", "refused");
}

static bool is_refused(const struct change *change)
{
	return pvg_json_is(change->fields, "outcome", "refused");
}

static void check_live(const struct change *change)
{
	const struct pvg_finding finding = {
		.expected = change->if_active,
		.actual = live_or_none(change->slot),
		.hint = "see `provgate audit log` for who changed it, then decide again"
	};
	if (!has_live(change))
		refuse(change, &finding,
		       "the slot does not have live what this change was to replace");
}

static void try_override(const struct change *change)
{
	json_object *only = pvg_json_get(change->call->input, "override_only");
	const char *obstacle = pvg_override_obstacle(change->trial, only);
	const struct pvg_finding finding = { .hint = "mend what the other checks report" };
	if (obstacle)
		refuse(change, &finding, obstacle);
	else
		pvg_json_set_string(change->fields, "outcome", "overridden");
}

static bool serves_a_file(const pvg_target *target)
{
	for (guint i = 0; target->stored && i < target->stored->pins->len; i++)
		if (g_array_index(target->stored->pins, struct pvg_pin, i).served)
			return true;
	return !target->stored;
}

static void decide(const struct change *change)
{
	const struct pvg_finding nothing = {
		.code = "nothing_to_serve",
		.hint = "activate a model's tree, or a bundle that pins this"
	};
	const bool passed = pvg_report_status(change->trial->result) == PVG_OK;
	pvg_json_set_string(change->fields, "outcome", passed ? "activated" : "refused");
	if (!passed && pvg_override_is_asked(change->call->input))
		try_override(change);
	check_live(change);
	if (change->trial->target && !is_refused(change) && !serves_a_file(change->trial->target))
		refuse(change, &nothing, "this holds no model: it would leave the slot empty");
}

static json_object *new_fields(json_object *input, const char *action)
{
	json_object *fields = json_object_new_object();
	pvg_json_set_string(fields, "action", action);
	pvg_json_set_bool(fields, "allow_mismatch", pvg_override_is_asked(input));
	pvg_json_set_string(fields, "reason", pvg_json_string(input, "reason"));
	for (const char *const *key =
		     PVG_WORDS("subject", "evidence", "active", "policy", "report");
	     *key; key++)
		pvg_json_set(fields, *key, NULL);
	return fields;
}

static bool store_decision(const struct change *change, pvg_error **err)
{
	pvg_digest policy, report;
	if (!pvg_store_add_json(&policy, change->slot->store, change->trial->policy->document,
				err) ||
	    !pvg_store_add_json(&report, change->slot->store, change->trial->report, err))
		return false;
	pvg_json_set_digest(change->fields, "policy", &policy);
	pvg_json_set_digest(change->fields, "report", &report);
	return true;
}

static bool lay_out(char **checkout, const struct change *change, pvg_error **err)
{
	struct pvg_stored id;
	if (!pvg_store_add(&id, change->slot->store, change->trial->target, err) ||
	    !pvg_checkout_make(checkout, change->slot, change->trial->target, err))
		return false;
	pvg_json_set_digest(change->fields, "evidence", id.has_evidence ? &id.evidence : NULL);
	return true;
}

/* Writes the event after the head, which has @active live. */
static bool write_event(const struct change *change, const char *active, pvg_error **err)
{
	pvg_slot *slot = change->slot;
	json_object *output = change->call->output;
	g_auto(pvg_event) event = { 0 };
	pvg_json_set_string(change->fields, "active", active);
	uint64_t restores = 0;
	if (change->trial)
		pvg_json_u64(&restores, change->trial->report, "restores");
	pvg_log_set_since(change->fields, slot, restores);
	if (slot->binding && !pvg_json_is(change->fields, "action", "unbind"))
		pvg_json_set_bool(change->fields, "bound", true);
	if (!pvg_event_new(&event, slot, change->fields, change->call->actor, err) ||
	    !(pvg_event_is_change(&event)
		      ? pvg_slot_switch(output, slot, &event, change->checkout, err)
		      : pvg_slot_log_refusal(output, slot, &event, err)))
		return false;
	change->call->committed = true;
	pvg_json_set_bool(output, "created", slot->head.sequence == 1);
	pvg_json_set_bool(output, "bound", slot->binding != NULL);
	pvg_json_set(output, "event", pvg_event_describe(&slot->head));
	return true;
}

static bool attempt_activation(const struct change *change, pvg_error **err)
{
	if (!pvg_slot_check_binding(change->slot, err))
		return false;
	if (!is_refused(change) && !has_live(change)) {
		check_live(change);
		if (!store_decision(change, err))
			return false;
	}
	g_autofree char *subject = pvg_checkout_subject(change->checkout);
	return write_event(
		change, is_refused(change) ? pvg_event_active(&change->slot->head) : subject, err);
}

static bool attempt_deactivation(const struct change *change, pvg_error **err)
{
	pvg_slot *slot = change->slot;
	if (!pvg_slot_check_binding(slot, err))
		return false;
	if (!has_live(change)) {
		pvg_error_set(err, PVG_EINVALID, "the slot %s has %s live, not %s", slot->name,
			      live_or_none(slot), change->if_active);
		return pvg_named(err, "slot_changed");
	}
	/* With nothing to log, this home or its runtime may still have to let go. */
	if (!pvg_event_active(&slot->head))
		return pvg_slot_switch(change->call->output, slot, &slot->head, "", err);
	pvg_json_set_string(change->fields, "subject", pvg_event_active(&slot->head));
	return write_event(change, NULL, err);
}

static bool attempt_unbinding(const struct change *change, pvg_error **err)
{
	const pvg_event *head = &change->slot->head;
	return !pvg_json_true(head->json, "bound") ||
	       write_event(change, pvg_event_active(head), err);
}

/* Runs @attempt on the settled slot until no other writer is first. A writer loses a round only
 * because another won it, so the log as a whole always advances. */
static bool record(const struct change *change,
		   bool (*attempt)(const struct change *change, pvg_error **err), pvg_error **err)
{
	for (uint64_t lost = 0;;) {
		PVG_AUTO(pvg_error) error = NULL;
		if (!pvg_slot_settle(change->slot, err))
			return false;
		if (change->slot->head.sequence < lost)
			return pvg_fail(err, PVG_EIO,
					"the store has event %" PRIu64 " but does not show it",
					lost);
		if (attempt(change, &error))
			return true;
		if (error->code != PVG_EEXISTS)
			return pvg_forward(err, &error);
		lost = change->slot->head.sequence + 1;
	}
}

static void start_output(struct pvg_call *call, const pvg_slot *slot)
{
	g_autofree char *link = pvg_slot_link_path(slot);
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "slot", slot->name);
	pvg_json_set_string(call->output, "path", link);
	pvg_json_set(call->output, "event", NULL);
}

bool pvg_slot_change(struct pvg_call *call, pvg_slot *slot, const char *action, pvg_trial *trial,
		     const char *if_active, pvg_error **err)
{
	start_output(call, slot);
	pvg_json_set(call->output, "report", json_object_get(trial->report));
	call->status = pvg_report_status(trial->result);
	if (call->status > PVG_REFUSED)
		return true;

	PVG_AUTO(json_object) fields = new_fields(call->input, action);
	struct change change = { call, slot, trial, if_active, "", fields };
	pvg_json_set_digest(fields, "subject",
			    trial->target ? pvg_target_fingerprint(trial->target) : NULL);
	decide(&change);
	PVG_AUTO_FD home_lock = -1;
	g_autofree char *checkout = NULL;
	if (!is_refused(&change)) {
		if (!pvg_home_lock(&home_lock, slot->home, true, err) ||
		    !lay_out(&checkout, &change, err))
			return false;
		change.checkout = checkout;
	}
	if (!store_decision(&change, err) || !record(&change, attempt_activation, err))
		return false;
	call->status = is_refused(&change) ? PVG_REFUSED : PVG_OK;
	return true;
}

bool pvg_slot_deactivate(struct pvg_call *call, pvg_slot *slot, pvg_error **err)
{
	PVG_AUTO(json_object) fields = new_fields(call->input, "deactivate");
	pvg_json_set_string(fields, "outcome", "deactivated");
	start_output(call, slot);
	const struct change change = { call, slot,  NULL, pvg_json_string(call->input, "if_active"),
				       "",   fields };
	return record(&change, attempt_deactivation, err);
}

bool pvg_slot_unbind(struct pvg_call *call, pvg_slot *slot, pvg_error **err)
{
	PVG_AUTO(json_object) fields = new_fields(call->input, "unbind");
	pvg_json_set_string(fields, "outcome", "unbound");
	start_output(call, slot);
	if (slot->binding)
		pvg_json_set_string(call->output, "warning",
				    "this configuration still binds the slot, and its next event "
				    "will record that");
	const struct change change = {
		.call = call, .slot = slot, .checkout = "", .fields = fields
	};
	return record(&change, attempt_unbinding, err);
}

void pvg_slot_tell_done(struct pvg_call *call, const pvg_slot *slot, const pvg_event *event)
{
	start_output(call, slot);
	pvg_json_set(call->output, "event", pvg_event_describe(event));
	pvg_json_set_string(
		call->output, "warning",
		"an earlier rollback was cut short; it is now complete, and no other was made");
	call->committed = true;
}
