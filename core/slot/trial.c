/* Putting a slot's candidate through the gate: a caller's target, or what an event made live. */
#include "slot.h"

void pvg_trial_clear(pvg_trial *trial)
{
	json_object_put(trial->report);
	pvg_target_free(trial->target);
	pvg_request_clear(&trial->request);
	pvg_policy_free(trial->policy);
	*trial = (pvg_trial){ 0 };
}

static bool fail_bound(const pvg_slot *slot, const char *what, pvg_error **err)
{
	pvg_error_set(err, PVG_EUSAGE,
		      "the slot %s is bound to the policy %s, which %s cannot replace", slot->name,
		      pvg_config_get(slot->context, slot->binding, "policy"), what);
	return pvg_hint(err, "leave %s out, or change [%s] in the configuration", what,
			slot->binding);
}

static bool load_policy(pvg_policy **out, const pvg_slot *slot, const char *asked, pvg_error **err)
{
	if (!slot->binding)
		return pvg_policy_load(out, slot->context, asked, err);
	PVG_AUTO(pvg_policy) other = NULL;
	return pvg_policy_load_for_slot(out, slot->context, slot->name, err) &&
	       (!asked || (pvg_policy_load(&other, slot->context, asked, err) &&
			   (json_object_equal(other->document, (*out)->document) ||
			    fail_bound(slot, "--policy", err))));
}

static bool read_request(pvg_trial *trial, const pvg_slot *slot, const struct pvg_call *call,
			 pvg_error **err)
{
	if (!pvg_request_read(&trial->request, trial->policy, call, err))
		return false;
	trial->request.gate.activating = true;
	json_object *fixed = slot->binding ? pvg_json_get(trial->policy->document, "with") : NULL;
	json_object_object_foreach(trial->request.gate.with, name, target) {
		if (target && json_object_object_get(fixed, name))
			return fail_bound(slot, "--with", err);
	}
	return true;
}

/* Takes over *@open_error, which is set if the target could not be opened. */
static bool run(pvg_trial *trial, pvg_context *context, const char *name, pvg_error **open_error,
		pvg_error **err)
{
	if (*open_error && pvg_error_status(*open_error) != PVG_REFUSED)
		return pvg_forward(err, open_error);
	if (!pvg_report_new(&trial->report, context, trial->policy, err))
		return false;
	if (*open_error)
		trial->result = pvg_result_of_error(name, *open_error);
	else if (!pvg_gate_run(&trial->result, trial->target, trial->policy, &trial->request.gate,
			       err))
		return false;
	pvg_report_add(trial->report, trial->result);
	return true;
}

bool pvg_trial_of_target(pvg_trial *out, const pvg_slot *slot, const struct pvg_call *call,
			 pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "target");
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_check_reachable(call, name, err) ||
	    !load_policy(&out->policy, slot, pvg_json_string(call->input, "policy"), err) ||
	    !read_request(out, slot, call, err))
		return false;
	out->request.target.snapshot = true;
	if (!pvg_target_open(&out->target, slot->context, name, &out->request.target, &error))
		out->target = NULL;
	else if (out->target->stored && pvg_json_count(pvg_json_get(call->input, "exclude")))
		return pvg_fail(err, PVG_EUSAGE,
				"a stored target is served whole; --exclude is for directories");
	return run(out, slot->context, name, &error, err);
}

static bool restore_policy(pvg_policy **out, const pvg_slot *slot, const pvg_event *event,
			   json_object *earlier, pvg_error **err)
{
	PVG_AUTO(json_object) document = NULL;
	if (!pvg_event_object(&document, slot, event, "policy", err))
		return false;
	if (!slot->binding)
		return pvg_policy_restore(out, slot->context,
					  pvg_json_string(earlier, "policy/name"), document, err);
	if (!pvg_policy_load_for_slot(out, slot->context, slot->name, err))
		return false;
	pvg_policy_demand_like(*out, document);
	return true;
}

static void keep_overridden(pvg_trial *trial, const pvg_event *event, json_object *earlier)
{
	if (!pvg_json_is(event->json, "outcome", "overridden") ||
	    !pvg_json_is(trial->result, "verdict", "refuse") ||
	    !pvg_json_is(trial->policy->document, "override", "allowed") ||
	    !pvg_override_covers(earlier, trial->result))
		return;
	pvg_json_set_string(trial->report, "verdict", "pass");
	pvg_json_set_string(trial->result, "verdict", "pass");
	pvg_json_set_string(trial->result, "overridden", pvg_json_string(event->json, "reason"));
}

bool pvg_trial_of_event(pvg_trial *out, const pvg_slot *slot, const pvg_event *event,
			enum pvg_replay replay, const struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(json_object) earlier = NULL;
	if (!pvg_event_object(&earlier, slot, event, "report", err) ||
	    !restore_policy(&out->policy, slot, event, earlier, err) ||
	    !read_request(out, slot, call, err))
		return false;
	json_object *earlier_result = pvg_json_at(pvg_json_get(earlier, "targets"), 0);
	if (pvg_json_digest(&out->request.expect, earlier_result, "expect"))
		out->request.gate.expect = &out->request.expect;

	struct pvg_stored id = { 0 };
	pvg_json_digest(&id.fingerprint, event->json, "active");
	id.has_evidence = pvg_json_digest(&id.evidence, event->json, "evidence");
	g_autofree char *served = pvg_checkout_path(slot->home, slot->checkout);
	const struct pvg_stored_options options = {
		.size = sizeof options,
		.snapshot = replay != PVG_REPLAY_CHECK,
		.prefer_mirror = replay == PVG_REPLAY_SYNC || replay == PVG_REPLAY_CHECK,
		.checkout = replay == PVG_REPLAY_CHECK ? served : NULL,
	};
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_target_open_stored(&out->target, slot->context, &id, &options, &error))
		out->target = NULL;
	if (!run(out, slot->context, pvg_event_active(event), &error, err))
		return false;
	for (const char *const *key = PVG_WORDS("label", "source"); *key; key++)
		pvg_json_set(out->report, *key, json_object_get(pvg_json_get(earlier, *key)));
	if (replay != PVG_REPLAY_ROLLBACK)
		keep_overridden(out, event, earlier_result);
	return true;
}
