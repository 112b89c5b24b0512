/* From a verdict to an event: storing the release, recording the decision, and trying again if
 * another writer was first. */
#include <inttypes.h>
#include <string.h>

#include "prunings.h"
#include "slot.h"

struct change {
	struct pvg_call *call;
	slot_handle *slot;
	const struct change_request *request;
	slot_candidate *candidate; /* NULL in a deactivation or an unbinding */
	const char *checkout;
	json_object *fields; /* of the event */
	uint64_t landed;     /* the sequence of the event, once it is written */
};

static json_object *new_fields(json_object *input, const char *action, const char *outcome)
{
	json_object *fields = json_object_new_object();
	pvg_json_set_string(fields, "action", action);
	pvg_json_set_string(fields, "outcome", outcome);
	pvg_json_set_bool(fields, "allow_mismatch", override_is_asked(input));
	pvg_json_set_string(fields, "reason", pvg_json_string(input, "reason"));
	for (const char *const *key =
		     PVG_WORDS("subject", "evidence", "active", "policy", "report");
	     *key; key++)
		pvg_json_set(fields, *key, NULL);
	return fields;
}

static const char *live_or_none(const slot_handle *slot)
{
	return event_active(&slot->head) ?: "none";
}

static bool is_live(const slot_handle *slot, const char *wanted)
{
	return !wanted || strcmp(wanted, live_or_none(slot)) == 0;
}

/* Makes the event that follows the head, after which @active is live. */
static bool make_event(log_event *out, const struct change *change, const char *active,
		       pvg_error **err)
{
	const slot_handle *slot = change->slot;
	pvg_json_set_string(change->fields, "active", active);
	slot_set_since(change->fields, slot, change->request->restores);
	if (slot->binding && !pvg_json_is(change->fields, "action", "unbind"))
		pvg_json_set_bool(change->fields, "bound", true);
	return event_new(out, &slot->log, &slot->head, change->fields, change->call->actor, err);
}

static void tell_landed(struct change *change)
{
	const slot_handle *slot = change->slot;
	change->landed = slot->head.sequence;
	change->call->committed = true;
	pvg_json_set(change->call->output, "event", event_describe(&slot->head));
	pvg_json_set_bool(change->call->output, "created", slot->head.sequence == 1);
}

/* Writes an event after which the same is live as before. */
static bool log_only(struct change *change, pvg_error **err)
{
	g_auto(log_event) event = { 0 };
	if (!make_event(&event, change, event_active(&change->slot->head), err) ||
	    !slot_append(change->call->output, change->slot, &event, err))
		return false;
	tell_landed(change);
	return true;
}

/* Writes the event that makes the change's checkout live. The link does not follow it yet. */
static bool log_switch(struct change *change, pvg_error **err)
{
	g_autofree char *subject = checkout_subject(change->checkout);
	g_auto(log_event) event = { 0 };
	if (!make_event(&event, change, subject, err) ||
	    !switch_begin(change->call->output, change->slot, &event, change->checkout, err))
		return false;
	tell_landed(change);
	return true;
}

/* Runs @attempt on the locked slot until no other writer is first. A writer loses a round only
 * because another won it, so the log as a whole always advances. */
static bool record(struct change *change, bool (*attempt)(struct change *change, pvg_error **err),
		   pvg_error **err)
{
	for (uint64_t lost = 0;;) {
		PVG_AUTO(pvg_error) error = NULL;
		if (!slot_lock_head(change->slot, err))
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

/* Activations and rollbacks */

static void set_if_given(json_object *object, const char *key, const char *text)
{
	if (text)
		pvg_json_set_string(object, key, text);
}

static bool publish_report(const struct change *change, pvg_error **err)
{
	const struct change_request *request = change->request;
	json_object *report = NULL;
	if (!candidate_report(&report, change->candidate, err))
		return false;
	pvg_json_set(change->call->output, "report", report);
	pvg_json_set_string(report, "label", request->installed_as);
	pvg_json_set_string(report, "source", request->source);
	if (request->restores)
		pvg_json_set_u64(report, "restores", request->restores);
	change->call->status = candidate_status(change->candidate);
	return true;
}

/* Stores the policy and the report, and names them and the outcome in the event's fields. */
static bool store_verdict(const struct change *change, pvg_error **err)
{
	const slot_candidate *candidate = change->candidate;
	pvg_store *store = change->slot->store;
	pvg_digest policy, report;
	if (!publish_report(change, err))
		return false;
	json_object *json = pvg_json_get(change->call->output, "report");
	if (!pvg_store_add_json(&policy, store, pvg_policy_document(candidate_policy(candidate)),
				err) ||
	    !pvg_store_add_json(&report, store, json, err))
		return false;
	pvg_json_set_digest(change->fields, "policy", &policy);
	pvg_json_set_digest(change->fields, "report", &report);
	if (change->call->status == PVG_OK) {
		pvg_json_set_string(change->fields, "outcome",
				    candidate->overridden ? "overridden" : "activated");
		return true;
	}
	g_autofree char *cause = report_cause(json);
	pvg_json_set_string(change->fields, "outcome", "refused");
	set_if_given(change->fields, "cause", cause);
	return true;
}

/* Returns whether it found something to refuse. */
static bool check_live(const struct change *change)
{
	const char *if_active = change->request->if_active;
	const bool as_asked = is_live(change->slot, if_active);
	if (as_asked && is_live(change->slot, change->candidate->compared_with))
		return false;
	const struct pvg_finding finding = {
		.code = "slot_changed",
		.expected = as_asked ? change->candidate->compared_with : if_active,
		.actual = live_or_none(change->slot),
		.hint = "see `provgate audit log` for who changed it, then decide again"
	};
	candidate_object(change->candidate, &finding,
			 as_asked ? "the release that this was compared with is no longer live"
				  : "the slot does not have live what this change was to replace");
	return true;
}

static bool attempt_activation(struct change *change, pvg_error **err)
{
	if (!slot_check_binding(change->slot, err))
		return false;
	if (change->call->status != PVG_OK)
		return log_only(change, err);

	bool changed = false;
	if (!candidate_recheck(&changed, change->candidate, err))
		return false;
	if (candidate_status(change->candidate) > PVG_REFUSED)
		return publish_report(change, err);
	changed |= check_live(change);
	if (changed && !store_verdict(change, err))
		return false;
	return change->call->status == PVG_OK ? log_switch(change, err) : log_only(change, err);
}

/* Puts back in the log what the change replaced, unless another has followed it. */
static bool attempt_withdrawal(struct change *change, pvg_error **err)
{
	slot_handle *slot = change->slot;
	g_auto(log_event) before = { 0 };
	g_auto(log_event) event = { 0 };
	if (!slot_last_change(&before, slot, slot->head.sequence, err))
		return false;
	if (before.sequence != change->landed)
		return true;
	if (!slot_last_change(&before, slot, change->landed - 1, err))
		return false;

	PVG_AUTO(json_object) fields = new_fields(NULL, "deactivate", "deactivated");
	pvg_json_set_string(fields, "subject", event_active(&slot->head));
	if (event_active(&before)) {
		pvg_json_set_string(fields, "action", "rollback");
		pvg_json_set_u64(fields, "since", before.sequence);
		for (const char *const *key =
			     PVG_WORDS("outcome", "allow_mismatch", "subject", "active", "evidence",
				       "policy", "report", "label");
		     *key; key++)
			pvg_json_set(fields, *key,
				     json_object_get(pvg_json_get(before.json, *key)));
	}
	g_autofree char *reason = g_strdup_printf(
		"a revocation came while event %" PRIu64 " was being written", change->landed);
	pvg_json_set_string(fields, "reason", reason);
	if (pvg_json_true(slot->head.json, "bound"))
		pvg_json_set_bool(fields, "bound", true);
	notice_post(slot, slot->head.sequence + 1);
	return event_new(&event, &slot->log, &slot->head, fields, change->call->actor, err) &&
	       slot_append(change->call->output, slot, &event, err);
}

/* `revoke` writes its event and then looks at the slots, and this has written its event and now
 * looks at the revocations. So one of the two sees the other, on any machines: either `revoke`
 * names the slot, or the release is withdrawn here before it was ever served. */
static bool finish_unless_revoked(struct change *change, pvg_error **err)
{
	slot_handle *slot = change->slot;
	json_object *output = change->call->output;
	PVG_AUTO(pvg_error) error = NULL;
	bool again = false;
	if (!candidate_recheck(&again, change->candidate, &error) && !again)
		output_warn(output, "the revocations could not be read once more", error);
	else if (error)
		return pvg_forward(err, &error);
	if (!again || candidate_status(change->candidate) == PVG_OK) {
		if (!switch_finish(output, slot, change->checkout, err))
			return false;
		slot_keep_for_outage(slot, &slot->head);
		return true;
	}

	g_autofree char *served = slot_checkout(slot);
	runtime_take_back(slot, change->checkout);
	pvg_json_set_bool(output, "withdrawn", true);
	return mark_write(slot, MARK_SERVED, &slot->head, served, err) &&
	       record(change, attempt_withdrawal, err) && publish_report(change, err);
}

bool slot_change(struct pvg_call *call, slot_handle *slot, slot_candidate *candidate,
		 const struct change_request *request, pvg_error **err)
{
	PVG_AUTO(json_object) fields = new_fields(call->input, request->action, "refused");
	struct change change = { call, slot, request, candidate, "", fields };
	call->output = change_output_new(slot);
	if (candidate_status(candidate) > PVG_REFUSED)
		return publish_report(&change, err);
	check_live(&change);

	pvg_json_set_digest(fields, "subject",
			    candidate->target ? pvg_target_fingerprint(candidate->target) : NULL);
	set_if_given(fields, "label", request->label);
	json_object *origin = NULL;
	if (candidate->target && pvg_target_origin(&origin, candidate->target, NULL))
		set_if_given(fields, "origin", pvg_json_string(origin, "url"));
	set_if_given(fields, "promoted_from", request->promoted_from);
	PVG_AUTO_FD lock = -1;
	g_auto(release_claim) claim = { 0 };
	g_autofree char *checkout = NULL;
	if (candidate_status(candidate) == PVG_OK) {
		struct pvg_stored id;
		if (!home_lock(&lock, slot->home, true, err) ||
		    !release_store_claimed(&id, &claim, candidate->target, err) ||
		    !checkout_make(&checkout, slot, candidate->target, err))
			return false;
		pvg_json_set_digest(fields, "evidence", id.has_evidence ? &id.evidence : NULL);
		change.checkout = checkout;
	}
	if (!store_verdict(&change, err) || !record(&change, attempt_activation, err))
		return false;
	return call->status != PVG_OK || finish_unless_revoked(&change, err);
}

/* Changes that need no gate */

static bool attempt_deactivation(struct change *change, pvg_error **err)
{
	slot_handle *slot = change->slot;
	if (!slot_check_binding(slot, err))
		return false;
	if (!is_live(slot, change->request->if_active)) {
		pvg_error_set(err, PVG_EINVALID, "the slot %s has %s live, not %s", slot->name,
			      live_or_none(slot), change->request->if_active);
		return pvg_named(err, "slot_changed");
	}
	/* With nothing to log, this home or its runtime may still have to let go. */
	if (!event_active(&slot->head))
		return switch_begin(change->call->output, slot, &slot->head, "", err);
	pvg_json_set_string(change->fields, "subject", event_active(&slot->head));
	return log_switch(change, err);
}

bool slot_deactivate(struct pvg_call *call, slot_handle *slot, pvg_error **err)
{
	PVG_AUTO(json_object) fields = new_fields(call->input, "deactivate", "deactivated");
	const struct change_request request = { .if_active =
							pvg_json_string(call->input, "if_active") };
	struct change change = { call, slot, &request, NULL, "", fields };
	call->output = change_output_new(slot);
	return record(&change, attempt_deactivation, err) &&
	       switch_finish(call->output, slot, "", err);
}

static bool attempt_unbinding(struct change *change, pvg_error **err)
{
	return !pvg_json_true(change->slot->head.json, "bound") || log_only(change, err);
}

bool slot_unbind(struct pvg_call *call, slot_handle *slot, pvg_error **err)
{
	PVG_AUTO(json_object) fields = new_fields(call->input, "unbind", "unbound");
	struct change change = {
		call, slot, &(const struct change_request){ 0 }, NULL, "", fields
	};
	call->output = change_output_new(slot);
	if (slot->binding)
		pvg_json_set_string(call->output, "warning",
				    "this configuration still binds the slot, and its next event "
				    "will record that");
	return record(&change, attempt_unbinding, err);
}
