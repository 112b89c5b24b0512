/* `slot check` and `verify --slot`: a slot's verdict, with nothing changed or recorded. */
#include "operations.h"

/* A switch that overtakes a check may clear the directory that is being read. */
#define MAX_TRIES 8

/* Adds the results of @report to the output, each under the policy that it was made with. */
static void gather(struct pvg_call *call, json_object *report, enum pvg_status status,
		   const char *slot)
{
	json_object *results = pvg_json_get(report, "targets");
	const size_t count = pvg_json_count(results);
	for (size_t i = 0; i < count; i++) {
		json_object *result = pvg_json_at(results, i);
		if (!pvg_json_get(call->input, "slot"))
			pvg_json_set_string(result, "slot", slot);
		if (!call->output)
			continue;
		if (!pvg_json_get(result, "policy"))
			pvg_json_set(result, "policy",
				     json_object_get(pvg_json_get(report, "policy")));
		pvg_json_append(pvg_json_get(call->output, "targets"), json_object_get(result));
	}
	if (!call->output)
		call->output = json_object_get(report);
	else if (status > call->status)
		pvg_json_set_string(call->output, "verdict", pvg_json_string(report, "verdict"));
	call->status = MAX(call->status, status);
}

static bool gather_candidate(struct pvg_call *call, const slot_candidate *candidate,
			     pvg_error **err)
{
	PVG_AUTO(json_object) report = NULL;
	if (!candidate_report(&report, candidate, err))
		return false;
	gather(call, report, candidate_status(candidate), candidate->slot->name);
	return true;
}

/* The store can also fail once the slot is open. */
static bool judge_served(slot_candidate *out, slot_handle *slot, const log_event *event,
			 const struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (candidate_of_event(out, slot, slot, event, TO_CHECK, call, &error))
		return true;
	candidate_clear(out);
	return slot_fall_back(slot, &error, err) &&
	       candidate_of_event(out, slot, slot, &slot->head, TO_CHECK, call, err);
}

/* Trying another policy on what is live says nothing of the slot's health. */
static void note_check(const slot_handle *slot, const log_event *event, const struct pvg_call *call,
		       bool passed)
{
	if (!pvg_json_get(call->input, "policy"))
		last_check_note(slot, event->sequence, passed);
}

bool slot_check(slot_handle **slot, slot_candidate *candidate, const char *name,
		const struct pvg_call *call, pvg_error **err)
{
	g_auto(log_event) event = { 0 };
	for (int tries = 1;; tries++) {
		if (!slot_open_served(slot, &event, call->context, name, err))
			return false;
		if (!judge_served(candidate, *slot, &event, call, err)) {
			note_check(*slot, &event, call, false);
			return false;
		}
		if (candidate_status(candidate) == PVG_OK || tries == MAX_TRIES ||
		    !slot_has_moved(*slot))
			break;
		candidate_clear(candidate);
		slot_free(pvg_steal(slot));
	}
	note_check(*slot, &event, call, candidate_status(candidate) == PVG_OK);
	if (!(*slot)->outage) {
		slot_keep_for_outage(*slot, &event);
		return true;
	}
	g_autofree char *message = g_strconcat(
		"the store cannot be reached, so this was checked against what the home holds, and "
		"a later event or revocation would not be seen: ",
		(*slot)->outage->message, NULL);
	candidate_object(
		candidate,
		&(const struct pvg_finding){ .code = "store_unreachable", .warning = true },
		message);
	return true;
}

static bool check_one(struct pvg_call *call, const char *name, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	g_auto(slot_candidate) candidate = { 0 };
	return slot_check(&slot, &candidate, name, call, err) &&
	       gather_candidate(call, &candidate, err);
}

/* A slot that cannot be checked is one more refusal, and the others are still checked. */
static bool gather_failure(struct pvg_call *call, const char *name, const pvg_error *error,
			   pvg_error **err)
{
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(json_object) report = NULL;
	PVG_AUTO(pvg_result) result = pvg_result_new_failed(name, error);
	if (!pvg_policy_load_for_slot(&policy, call->context, name, NULL) &&
	    !pvg_policy_load(&policy, call->context, "default", err))
		return false;
	if (!pvg_report_create(&report, call->context, policy, err))
		return false;
	pvg_report_append(report, result);
	gather(call, report, pvg_result_status(result), name);
	return true;
}

static bool check_all(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_error) outage = NULL;
	g_autoptr(GPtrArray) names = slot_names(call->context, NULL, &outage);
	if (!names && outage->code == PVG_EIO)
		names = slot_names_served(pvg_context_home(call->context, NULL));
	if (outage && (!names || !names->len))
		return pvg_forward(err, &outage);
	for (guint i = 0; i < names->len; i++) {
		PVG_AUTO(pvg_error) error = NULL;
		if (check_one(call, names->pdata[i], &error) ||
		    g_strcmp0(error->name, "slot_not_active") == 0)
			continue;
		if (!gather_failure(call, names->pdata[i], error, err))
			return false;
	}
	if (call->output)
		return true;
	pvg_error_set(err, PVG_ENOTFOUND, "nothing is live on any slot");
	return pvg_named(err, "slot_not_active");
}

static bool run_check(struct pvg_call *call, pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "slot");
	return name ? check_one(call, name, err) : check_all(call, err);
}

const struct pvg_operation slot_check_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.check",
	.summary = "Verify again every byte that a slot serves",
	.example = "provgate slot check prod",
	.gated = true,
	.parameters = PVG_PARAMETERS(&any_slot_parameter,
				     PVG_PARAMETER("policy", PVG_TEXT, .local = true,
						   .metavar = "NAME|FILE",
						   .help = "try this policy on what is live"),
				     PVG_WITH_PARAMETER),
	.formats = PVG_REPORT_FORMATS,
	.run = run_check,
};

static bool run_verify(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	g_autofree const char **targets = pvg_json_strings(call->input, "targets");
	if (!slot_new(&slot, call->context, pvg_json_string(call->input, "slot"), err) ||
	    !slot_find_head(slot, err))
		return false;
	for (const char **name = targets; *name; name++) {
		g_auto(slot_candidate) candidate = { 0 };
		if (!candidate_of_target(&candidate, slot, *name, TO_VERIFY, call, err) ||
		    !gather_candidate(call, &candidate, err))
			return false;
	}
	return true;
}

const struct pvg_operation slot_verify_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.verify",
	.summary = "Give the verdict that activating each target would",
	.hidden = true,
	.gated = true,
	.parameters = PVG_PARAMETERS(&slot_parameter,
				     PVG_PARAMETER("targets", PVG_LIST, .required = true),
				     PVG_GATE_PARAMETERS),
	.run = run_verify,
};
