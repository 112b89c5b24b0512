/* Putting a release through the gate of a slot: which policies decide, on which bytes, and on what
 * terms. `verify --slot`, `activate`, `promote`, rollback, sync and check all come through here. */
#include <inttypes.h>
#include <provgate/formats/lora.h>
#include <string.h>

#include "slot.h"

#define SLOT_CHECK "gate.slot"
#define SLOT_RULE "the slot allows this change"

void candidate_clear(slot_candidate *self)
{
	for (size_t i = 0; i < self->count; i++) {
		pvg_result_free(self->rulings[i].result);
		pvg_gate_request_free(self->rulings[i].request);
	}
	pvg_target_free(self->target);
	for (size_t i = 0; i < self->count; i++)
		pvg_policy_free(self->rulings[i].policy);
	pvg_error_free(self->unopened);
	revocations_free(self->revocations);
	event_clear(&self->past);
	json_object_put(self->past_report);
	json_object_put(self->past_policy);
	json_object_put(self->compared_report);
	g_free(self->compared_with);
	g_free(self->name);
	*self = (slot_candidate){ 0 };
}

bool override_is_asked(json_object *input)
{
	return pvg_json_true(input, "allow_mismatch") ||
	       pvg_json_count(pvg_json_get(input, "override_only"));
}

static bool is_step_forward(const slot_candidate *self)
{
	return self->purpose == TO_ACTIVATE || self->purpose == TO_VERIFY ||
	       self->purpose == TO_PROMOTE;
}

static bool is_live_already(const slot_candidate *self)
{
	return self->purpose == TO_SYNC || self->purpose == TO_CHECK;
}

/* Which policies decide */

static bool fail_bound(const slot_handle *slot, const char *what, pvg_error **err)
{
	pvg_error_set(err, PVG_EUSAGE,
		      "the slot %s is bound to the policy %s, which %s cannot replace", slot->name,
		      pvg_config_get(slot->context, slot->binding, "policy"), what);
	return pvg_hint(err, "leave %s out, or change [%s] in the configuration", what,
			slot->binding);
}

/* Takes *@policy over. */
static bool add_ruling(slot_candidate *self, pvg_policy **policy, uint64_t stored_with,
		       pvg_error **err)
{
	struct ruling *ruling = &self->rulings[self->count++];
	*ruling = (struct ruling){ .policy = pvg_steal(policy), .stored_with = stored_with };
	if (!pvg_gate_request_new(&ruling->request, ruling->policy, self->call, err))
		return false;
	if (pvg_json_digest(&self->expect,
			    pvg_json_at(pvg_json_get(self->past_report, "targets"), 0), "expect"))
		ruling->request->gate->expect = &self->expect;

	if (!self->slot->binding || !ruling->request->gate->with)
		return true;
	json_object *fixed = pvg_json_get(pvg_policy_document(ruling->policy), "with");
	json_object_object_foreach(ruling->request->gate->with, name, target) {
		if (target && json_object_object_get(fixed, name))
			return fail_bound(self->slot, "--with", err);
	}
	return true;
}

static bool choose_for_step_forward(slot_candidate *self, pvg_error **err)
{
	const slot_handle *slot = self->slot;
	const char *name = pvg_json_string(self->call->input, "policy");
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_policy) asked = NULL;
	if (name && !pvg_policy_load(&asked, slot->context, name, err))
		return false;
	if (asked && !slot->binding)
		policy = pvg_steal(&asked);
	else if (!pvg_policy_load_for_slot(&policy, slot->context, slot->name, err))
		return false;
	if (asked && !json_object_equal(pvg_policy_document(asked), pvg_policy_document(policy)))
		return fail_bound(slot, "--policy", err);
	/* The evidence of a promoted release may list files that were left out then. */
	if (self->past_policy)
		pvg_policy_exclude_like(policy, self->past_policy);
	return add_ruling(self, &policy, 0, err);
}

static bool choose_for_past_event(slot_candidate *self, pvg_error **err)
{
	const slot_handle *slot = self->slot;
	const char *tried = pvg_json_string(self->call->input, "policy");
	PVG_AUTO(pvg_policy) today = NULL;
	PVG_AUTO(pvg_policy) stored = NULL;
	if (tried && !pvg_policy_load(&today, slot->context, tried, err))
		return false;
	if (!tried && (slot->binding || pvg_config_get(slot->context, "", "policy")) &&
	    !pvg_policy_load_for_slot(&today, slot->context, slot->name, err))
		return false;
	if (today)
		pvg_policy_demand_like(today, self->past_policy);

	const bool today_is_enough =
		tried || slot->binding ||
		(today && json_object_equal(pvg_policy_document(today), self->past_policy));
	if (!today_is_enough) {
		const char *name = pvg_json_string(self->past_report, "policy/name");
		if (!pvg_policy_restore(&stored, slot->context, name ? name : "stored",
					self->past_policy, err) ||
		    !add_ruling(self, &stored, self->past.sequence, err))
			return false;
	}
	return !today || add_ruling(self, &today, 0, err);
}

/* One run of the gate for each */

static bool time_live(int64_t *seconds, void *context, const char *name, const pvg_digest *release,
		      pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	return slot_new(&slot, context, name, err) && slot_find_head(slot, err) &&
	       slot_time_live(seconds, slot, release, err);
}

/* Only once: by the time of a second run, the head may be the candidate's own event. */
static bool note_what_is_live(slot_candidate *self, pvg_error **err)
{
	const slot_handle *slot = self->slot;
	g_auto(log_event) live = { 0 };
	if (self->compared_with)
		return true;
	self->compared_with = g_strdup(event_active(&slot->head) ?: "none");
	if (!event_active(&slot->head))
		return true;
	return slot_live_event(&live, slot, err) &&
	       event_document(&self->compared_report, slot, &live, "report", err);
}

static bool run_gate(struct ruling *ruling, slot_candidate *self, pvg_error **err)
{
	struct pvg_gate_options options = *ruling->request->gate;
	struct pvg_step step = { .size = sizeof step,
				 .time_live = time_live,
				 .data = self->slot->context };
	pvg_digest live;
	options.activating = true;
	if (is_step_forward(self))
		options.step = &step;
	if (options.step && pvg_policy_compares(ruling->policy)) {
		if (!note_what_is_live(self, err))
			return false;
		if (pvg_digest_parse(&live, self->compared_with, strlen(self->compared_with)))
			step.live = &live;
		step.live_report = self->compared_report;
	}
	return pvg_gate_check(&ruling->result, self->target, ruling->policy, &options, err);
}

static void object_to(pvg_result *result, const struct pvg_finding *finding, const char *message)
{
	pvg_result_object(result, SLOT_CHECK, SLOT_RULE, finding, "%s", message);
}

void candidate_object(slot_candidate *self, const struct pvg_finding *finding, const char *message)
{
	object_to(self->rulings[self->count - 1].result, finding, message);
}

static bool serves_a_file(const pvg_target *target)
{
	struct pvg_object object;
	for (size_t i = 0; pvg_target_object(&object, target, i); i++)
		if (object.served)
			return true;
	return false;
}

/* An adapter that the slot's runtime would compute wrongly. A full override says that this runtime
 * knows better, and that is not asked again of what it has live. */
static void check_runtime(const slot_candidate *self, pvg_result *result)
{
	const slot_handle *slot = self->slot;
	const char *runtime = pvg_config_get(slot->context, slot->section, "runtime");
	const pvg_digest *release = pvg_target_fingerprint(self->target);
	if (!runtime || !release || pvg_json_true(self->call->input, "allow_mismatch") ||
	    g_strcmp0(event_active(&slot->head), PVG_DIGEST_TEXT(release)) == 0)
		return;
	const char *path = pvg_target_type(self->target) ? "checkpoint/" PVG_ADAPTER_CONFIG
							 : PVG_ADAPTER_CONFIG;
	const pvg_file *file = pvg_target_find(self->target, path);
	PVG_AUTO(pvg_view) config = NULL;
	if (!file || !pvg_file_view(&config, file, PVG_MAX_DOCUMENT, NULL))
		return;

	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_call call = { sizeof call, slot->context, input, .document = config };
	pvg_json_set_string(input, "runtime", runtime);
	if (pvg_operation_run(&call, "runtime.check", &error))
		return;
	const struct pvg_finding finding = { .path = path,
					     .code = "runtime_misreads",
					     .hint = error->hint };
	object_to(result, &finding, error->message);
}

/* What the slot itself has against the target, under any policy. */
static void add_objections(slot_candidate *self)
{
	pvg_result *result = self->rulings[self->count - 1].result;
	const struct pvg_finding empty = {
		.code = "nothing_to_serve",
		.hint = "activate a model's tree, or a bundle that pins this"
	};
	if (!is_live_already(self) && pvg_target_type(self->target) && !serves_a_file(self->target))
		object_to(result, &empty, "this holds no model: it would leave the slot empty");
	if (is_step_forward(self))
		check_runtime(self, result);
	revocations_judge(self->revocations, result, self->target);
}

/* A report that two policies made has a result for each, in the order of the rulings. */
static json_object *past_report_for(const slot_candidate *self, size_t index)
{
	json_object *results = pvg_json_get(self->past_report, "targets");
	json_object *report = json_object_new_object();
	json_object_object_foreach(self->past_report, key, value)
		pvg_json_set(report, key, json_object_get(value));
	pvg_json_append(pvg_json_set(report, "targets", json_object_new_array()),
			json_object_get(pvg_json_at(results, index) ?: pvg_json_at(results, 0)));
	return report;
}

static void decide(slot_candidate *self, size_t index)
{
	json_object *input = self->call->input;
	g_autofree const char **only = pvg_json_strings(input, "override_only");
	PVG_AUTO(json_object) past = is_step_forward(self) ? NULL : past_report_for(self, index);
	const bool was_overridden = pvg_json_is(self->past.json, "outcome", "overridden");
	const struct pvg_terms terms = {
		.size = sizeof terms,
		.override = override_is_asked(input),
		.override_only = only && *only ? only : NULL,
		.past_report = past,
		.past_policy = past ? self->past_policy : NULL,
		.still_live = is_live_already(self),
		.past_override = is_live_already(self) && was_overridden
					 ? pvg_json_string(self->past.json, "reason") ?: ""
					 : NULL,
	};
	pvg_result *result = self->rulings[index].result;
	const struct pvg_decision decision = pvg_result_decide(result, &terms);
	const struct pvg_finding finding = { .code = "override_refused",
					     .hint = "mend what the other checks report" };
	if (decision.obstacle)
		object_to(result, &finding, decision.obstacle);
	self->overridden |= decision.overridden;
}

static bool judge(slot_candidate *self, pvg_error **err)
{
	if (self->unopened && pvg_error_status(self->unopened) != PVG_REFUSED)
		return pvg_forward(err, &self->unopened);
	self->overridden = false;
	for (size_t i = 0; i < self->count; i++) {
		struct ruling *ruling = &self->rulings[i];
		g_clear_pointer(&ruling->result, pvg_result_free);
		if (self->unopened)
			ruling->result = pvg_result_new_failed(self->name, self->unopened);
		else if (!run_gate(ruling, self, err))
			return false;
		if (ruling->stored_with)
			pvg_result_note(ruling->result,
					"the policy is the copy stored with event %" PRIu64,
					ruling->stored_with);
	}
	if (self->target)
		add_objections(self);
	for (size_t i = 0; i < self->count; i++)
		decide(self, i);
	return true;
}

bool candidate_recheck(bool *again, slot_candidate *self, pvg_error **err)
{
	return revocations_refresh(again, self->revocations, err) && (!*again || judge(self, err));
}

/* Which bytes */

static bool begin(slot_candidate *out, const slot_handle *slot, const char *name,
		  enum purpose purpose, const struct pvg_call *call, pvg_error **err)
{
	*out = (slot_candidate){ slot, call, purpose, g_strdup(name) };
	uint32_t flags = purpose == TO_VERIFY ? REVOCATIONS_READ_ONLY : 0;
	if (slot->outage)
		flags = REVOCATIONS_REMEMBERED;
	return revocations_open(&out->revocations, slot->context, flags, err);
}

bool candidate_of_target(slot_candidate *out, const slot_handle *slot, const char *name,
			 enum purpose purpose, const struct pvg_call *call, pvg_error **err)
{
	if (!pvg_call_may_name(call, name, err) || !slot_check_binding(slot, err) ||
	    !begin(out, slot, name, purpose, call, err) || !choose_for_step_forward(out, err))
		return false;
	struct pvg_target_options *options = out->rulings[0].request->target;
	options->snapshot = purpose == TO_ACTIVATE;
	options->stored_evidence = true;
	if (!pvg_target_open(&out->target, slot->context, name, options, &out->unopened))
		out->target = NULL;
	return judge(out, err);
}

static bool judge_stored(slot_candidate *self, bool prefer_mirror, pvg_error **err)
{
	const slot_handle *slot = self->slot;
	g_autofree char *served =
		self->purpose == TO_CHECK ? checkout_path(slot->home, slot->checkout) : NULL;
	const struct pvg_stored_options options = { .size = sizeof options,
						    .snapshot = self->purpose != TO_CHECK,
						    .prefer_mirror = prefer_mirror,
						    .mirror_only = slot->outage != NULL,
						    .checkout = served };
	struct pvg_stored id = { 0 };
	pvg_json_digest(&id.fingerprint, self->past.json, "active");
	id.has_evidence = pvg_json_digest(&id.evidence, self->past.json, "evidence");
	g_clear_pointer(&self->target, pvg_target_free);
	if (!pvg_target_open_stored(&self->target, slot->context, &id, &options, &self->unopened))
		self->target = NULL;
	return judge(self, err);
}

static bool mirror_is_damaged(const pvg_target *target)
{
	struct pvg_object object;
	for (size_t i = 0; target && pvg_target_object(&object, target, i); i++)
		if (object.mirrored && !object.intact)
			return true;
	return false;
}

bool candidate_of_event(slot_candidate *out, const slot_handle *slot, const slot_handle *from,
			const log_event *event, enum purpose purpose, const struct pvg_call *call,
			pvg_error **err)
{
	if (!begin(out, slot, event_active(event), purpose, call, err))
		return false;
	out->past =
		(log_event){ event->sequence, event->fingerprint, json_object_get(event->json) };
	if (!event_document(&out->past_report, from, event, "report", err) ||
	    !event_document(&out->past_policy, from, event, "policy", err))
		return false;
	if (!(purpose == TO_PROMOTE ? choose_for_step_forward : choose_for_past_event)(out, err))
		return false;
	/* A rollback reads the store's own bytes, which the rest of a fleet will have to fetch. */
	if (!judge_stored(out, purpose != TO_ROLL_BACK, err))
		return false;
	if (purpose != TO_CHECK && mirror_is_damaged(out->target))
		return judge_stored(out, false, err);
	return true;
}

/* What came of it */

enum pvg_status candidate_status(const slot_candidate *self)
{
	enum pvg_status status = self->count ? PVG_OK : PVG_FAILED;
	for (size_t i = 0; i < self->count; i++)
		status = MAX(status, pvg_result_status(self->rulings[i].result));
	return status;
}

/* No PASS is printed beside the refusal of another policy. */
static bool is_shown(const slot_candidate *self, const struct ruling *ruling)
{
	return pvg_result_status(ruling->result) != PVG_OK || candidate_status(self) == PVG_OK;
}

const pvg_policy *candidate_policy(const slot_candidate *self)
{
	return self->rulings[is_shown(self, &self->rulings[0]) ? 0 : 1].policy;
}

bool candidate_report(json_object **out, const slot_candidate *self, pvg_error **err)
{
	PVG_AUTO(json_object) report = NULL;
	for (size_t i = 0; i < self->count; i++) {
		const struct ruling *ruling = &self->rulings[i];
		PVG_AUTO(json_object) own = NULL;
		if (!is_shown(self, ruling))
			continue;
		if (!pvg_report_create(&own, self->slot->context, ruling->policy, err))
			return false;
		json_object *policy = pvg_json_get(own, "policy");
		if (ruling->stored_with)
			pvg_json_set_u64(policy, "stored_with_event", ruling->stored_with);
		if (!report)
			report = json_object_get(own);
		pvg_report_append(report, ruling->result);
		if (report != own)
			pvg_json_set(pvg_json_at(pvg_json_get(report, "targets"), 1), "policy",
				     json_object_get(policy));
	}
	*out = pvg_steal(&report);
	return true;
}
