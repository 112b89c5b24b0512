/* From a verdict to an event: storing the release, recording the decision, and trying again if
 * another writer was first. */
#include <inttypes.h>
#include <string.h>

#include "prunings.h"
#include "slot.h"

#define MAX_LABEL 255
#define MAX_CAUSE 400

const struct pvg_parameter allow_mismatch_parameter = {
	"allow_mismatch",
	PVG_FLAG,
	.help = "go live despite failed checks; needs --reason",
};
const struct pvg_parameter reason_parameter = {
	"reason",
	PVG_TEXT,
	.metavar = "TEXT",
	.help = "why; it is kept in the audit log",
};
const struct pvg_parameter if_active_parameter = {
	"if_active",
	PVG_TEXT,
	.metavar = "FINGERPRINT",
	.help = "refuse unless this is live now; `none` for nothing",
};
const struct pvg_parameter label_parameter = {
	"label",
	PVG_TEXT,
	.metavar = "TEXT",
	.help = "a name for the release, such as v12",
};

bool change_check_input(json_object *input, pvg_error **err)
{
	const char *if_active = pvg_json_string(input, "if_active"),
		   *label = pvg_json_string(input, "label");
	pvg_digest digest;
	if (!check_reason(input, override_is_asked(input) ? "an override" : NULL, err))
		return false;
	if (label && (!*label || strlen(label) > MAX_LABEL || !g_utf8_validate(label, -1, NULL))) {
		pvg_error_set(err, PVG_EUSAGE, "a label must be UTF-8 text of 1 to %d bytes",
			      MAX_LABEL);
		return pvg_named(err, "invalid_request");
	}
	if (!if_active || strcmp(if_active, "none") == 0)
		return true;
	return pvg_fingerprint_parse(&digest, if_active, "--if-active", err);
}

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

bool check_stands_in_the_way(json_object *check)
{
	if (pvg_json_is(check, "status", "absent"))
		return pvg_json_is(check, "level", "required");
	return pvg_json_is(check, "status", "fail") && !pvg_json_is(check, "level", "advisory");
}

char *report_cause(json_object *report)
{
	json_object *checks =
		pvg_json_get(pvg_json_at(pvg_json_get(report, "targets"), 0), "checks");
	for (size_t i = 0; i < pvg_json_count(checks); i++) {
		json_object *check = pvg_json_at(checks, i),
			    *findings = pvg_json_get(check, "findings");
		json_object *first = pvg_json_at(findings, 0);
		if (!first || !check_stands_in_the_way(check))
			continue;
		for (size_t j = pvg_json_count(findings); j-- > 0;)
			if (!pvg_json_true(pvg_json_at(findings, j), "warning"))
				first = pvg_json_at(findings, j);
		const char *path = pvg_json_string(first, "path");
		g_autofree char *cause = g_strdup_printf(
			"%s: %s%s%s", pvg_json_string(check, "verifier") ?: "", path ?: "",
			path ? ": " : "", pvg_json_string(first, "message") ?: "");
		return g_utf8_make_valid(cause, (gssize)strnlen(cause, MAX_CAUSE));
	}
	return NULL;
}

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

/* Output */

json_object *change_output_new(const slot_handle *slot)
{
	g_autofree char *link = slot_link_path(slot);
	json_object *output = json_object_new_object();
	pvg_json_set_string(output, "slot", slot->name);
	pvg_json_set_string(output, "path", link);
	pvg_json_set_bool(output, "bound", slot->binding != NULL);
	pvg_json_set(output, "event", NULL);
	return output;
}

/* NULL if the slot was switched. */
static const char *unswitched_words(json_object *output)
{
	if (!pvg_json_get(output, "event"))
		return "unchanged";
	if (pvg_json_true(output, "withdrawn"))
		return "unchanged; a revocation overtook the activation";
	if (pvg_json_is(output, "event/outcome", "refused"))
		return "unchanged; the refusal is logged";
	return pvg_json_is(output, "event/outcome", "unbound") ? "unbound" : NULL;
}

void change_print(const struct pvg_printer *printer, json_object *output)
{
	json_object *event = pvg_json_get(output, "event"),
		    *report = pvg_json_get(output, "report");
	const char *slot = pvg_json_string(output, "slot"), *unswitched = unswitched_words(output);
	const bool overridden = pvg_json_is(event, "outcome", "overridden");
	uint64_t sequence = 0;
	if (report)
		pvg_report_print(printer, report);
	if (pvg_json_string(output, "warning"))
		pvg_print_line(printer, "warning: %s", pvg_json_string(output, "warning"));
	if (printer->quiet && !overridden && !(unswitched && report))
		return;

	if (pvg_json_true(output, "created") && !printer->quiet)
		pvg_print_line(printer, "created the slot %s%s", slot,
			       pvg_json_true(output, "bound") ? ""
							      : ", which is bound to no policy");
	pvg_print(printer, PVG_STRONG, "slot %s: ", slot);
	if (unswitched)
		pvg_print(printer, PVG_PLAIN, "%s", unswitched);
	else
		pvg_print(printer, overridden ? PVG_WARNING : PVG_GOOD, "%s %s",
			  overridden ? "overridden and activated"
				     : pvg_json_string(event, "outcome"),
			  pvg_json_string(event, "subject"));
	if (!unswitched && pvg_json_string(event, "label"))
		pvg_print(printer, PVG_PLAIN, " as %s", pvg_json_string(event, "label"));
	if (pvg_json_u64(&sequence, event, "sequence"))
		pvg_print(printer, PVG_PLAIN, " (event %" PRIu64 ")", sequence);
	fputc('\n', printer->file);
	if (!unswitched && pvg_json_string(event, "active"))
		pvg_print_line(printer, "served from %s", pvg_json_string(output, "path"));
}
