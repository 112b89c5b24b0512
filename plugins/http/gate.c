/* `verify`, `activate` and `store add` for a caller who has no paths: the target is a stored
 * fingerprint or an installed adapter. Nothing here takes a policy, so the configured one holds. */
#include "operations.h"

#include "adapter/directory/directory.h"
#include "adapter/directory/settings.h"
#include <glib.h>
#include <provgate/gate.h>
#include <provgate/json.h>
#include <provgate/result.h>
#include <provgate/store.h>

/* The input of the core's operation. */
typedef struct {
	json_object *input;
	const char *adapter; /* NULL for a fingerprint */
	int lock;	     /* keeps the adapter from being deleted meanwhile */
} subject;

static void subject_clear(subject *self)
{
	json_object_put(self->input);
	pvg_close(&self->lock);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(subject, subject_clear)

static bool misuse(pvg_error **err)
{
	pvg_error_set(err, PVG_EUSAGE,
		      "give either `adapter`, a name, or `target`, a stored fingerprint");
	return pvg_named(err, "invalid_request");
}

static bool not_as_installed(const char *adapter, const char *recorded, const char *other,
			     pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "the adapter \"%s\" was installed as %s, not %s", adapter,
		      recorded, other);
	return pvg_named(err, "fingerprint_mismatch");
}

static bool resolve(subject *self, const struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(adapter_dir) dir = NULL;
	PVG_AUTO(json_object) question = json_object_new_object();
	PVG_AUTO(json_object) answer = NULL;

	pvg_json_set_string(question, "name", self->adapter);
	pvg_json_set_string(question, "slot", pvg_json_string(call->input, "slot"));
	if (!adapter_dir_open(&dir, call, err) || !adapter_dir_lock(&self->lock, dir, true, err) ||
	    !pvg_operation_call(&answer, call->context, "adapter.resolve", question, err))
		return false;
	/* The caller's own expectation may add to the install record, but never replace it. */
	const char *recorded = pvg_json_string(answer, "expect");
	const char *wanted = pvg_json_string(call->input, "expect");
	if (recorded && wanted && !g_str_equal(recorded, wanted))
		return not_as_installed(self->adapter, recorded, wanted, err);
	pvg_json_set_string(self->input, "target", pvg_json_string(answer, "target"));
	pvg_json_set_string(self->input, "expect", recorded ?: wanted);
	return true;
}

/* `verify` would tell of an unknown fingerprint only inside a report. */
static bool check_stored(const struct pvg_call *call, pvg_error **err)
{
	const char *target = pvg_json_string(call->input, "target");
	pvg_digest found;

	if (!g_str_has_prefix(target, "sha256:"))
		return misuse(err);
	pvg_store *store = pvg_context_store(call->context, err);
	return store && pvg_store_resolve(&found, store, target, err);
}

static bool subject_open(subject *self, const struct pvg_call *call, pvg_error **err)
{
	self->input = json_object_new_object();
	self->adapter = pvg_json_string(call->input, "adapter");
	if (!self->adapter == !pvg_json_string(call->input, "target"))
		return misuse(err);
	json_object_object_foreach(call->input, name, value) {
		if (!g_str_equal(name, "adapter"))
			pvg_json_set(self->input, name, json_object_get(value));
	}
	return self->adapter ? resolve(self, call, err) : check_stored(call, err);
}

static bool check_room(const subject *self, const struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(adapter_dir) dir = NULL;

	if (!self->adapter)
		return true;
	return adapter_dir_open(&dir, call, err) &&
	       adapter_dir_check_room(dir, pvg_json_string(self->input, "target"),
				      pvg_json_string(call->input, "slot"), err);
}

/* An adapter's path is the server's own choice. Any other target stays a remote caller's, and
 * the core then takes nothing but a fingerprint. */
static bool forward(struct pvg_call *call, const char *operation, const subject *self,
		    pvg_error **err)
{
	struct pvg_call inner = { sizeof inner, call->context, self->input,
				  .remote = !self->adapter };

	if (!pvg_operation_run(&inner, operation, err))
		return false;
	call->output = inner.output;
	call->status = inner.status;
	return true;
}

/* A load also refuses some adapters that the slot's policy lets pass. */
static bool check_loadable(const struct pvg_call *call, const char *adapter, pvg_error **err)
{
	PVG_AUTO(json_object) question = json_object_new_object();

	pvg_json_set_string(question, "name", adapter);
	return pvg_operation_call(NULL, call->context, "adapter.loadable", question, err);
}

/* Without a slot, it gives the verdict that the server's own load would. */
static bool run_verify(struct pvg_call *call, pvg_error **err)
{
	const char *own_slot = server_text(call->context, "slot");
	g_auto(subject) self = { .lock = -1 };

	if (!pvg_json_string(call->input, "slot"))
		pvg_json_set_string(call->input, "slot", own_slot);
	if (!subject_open(&self, call, err))
		return false;
	pvg_json_append(pvg_json_set(self.input, "targets", json_object_new_array()),
			json_object_get(pvg_json_get(self.input, "target")));
	json_object_object_del(self.input, "target");
	if (!forward(call, "verify", &self, err))
		return false;
	if (call->status != PVG_OK || !self.adapter || !pvg_json_is(call->input, "slot", own_slot))
		return true;
	return check_loadable(call, self.adapter, err);
}

static bool run_activate(struct pvg_call *call, pvg_error **err)
{
	g_auto(subject) self = { .lock = -1 };

	if (!subject_open(&self, call, err) || !check_room(&self, call, err))
		return false;
	pvg_json_set_string(self.input, "installed_as", self.adapter);
	return forward(call, "activate", &self, err);
}

/* A stored fingerprint counts as evidence, so only an adapter that passes may get one here. The
 * gate judges a copy, and that same copy is stored. */
static bool run_store(struct pvg_call *call, pvg_error **err)
{
	g_auto(subject) self = { .lock = -1 };
	PVG_AUTO(pvg_policy) policy = NULL;
	pvg_store *store = pvg_context_store(call->context, err);

	if (!store || !subject_open(&self, call, err) || !check_room(&self, call, err) ||
	    !pvg_policy_load(&policy, call->context, NULL, err))
		return false;

	pvg_digest expect;
	const bool recorded = pvg_json_digest(&expect, self.input, "expect");
	const struct pvg_gate_options gate = { sizeof gate, .expect = recorded ? &expect : NULL };
	const struct pvg_target_options copy = { sizeof copy, pvg_policy_exclude(policy),
						 .snapshot = true };
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_result) result = NULL;
	if (!pvg_target_open(&target, call->context, pvg_json_string(self.input, "target"), &copy,
			     err) ||
	    !pvg_gate_check(&result, target, policy, &gate, err))
		return false;
	call->status = pvg_result_status(result);
	if (call->status != PVG_OK) {
		if (!pvg_report_create(&call->output, call->context, policy, err))
			return false;
		pvg_report_append(call->output, result);
		return true;
	}

	struct pvg_stored stored;
	if (!pvg_store_add(&stored, store, target, err) ||
	    !pvg_store_announce(store, &stored.fingerprint, err))
		return false;
	call->output = json_object_new_object();
	pvg_json_set_digest(call->output, "fingerprint", &stored.fingerprint);
	pvg_json_set_digest(call->output, "evidence",
			    stored.has_evidence ? &stored.evidence : NULL);
	return true;
}

#define SUBJECT_PARAMETERS                                                                  \
	PVG_PARAMETER("adapter", PVG_TEXT, .help = "an installed adapter's name"),          \
		PVG_PARAMETER("target", PVG_TEXT, .help = "instead, a stored fingerprint"), \
		PVG_PARAMETER("expect", PVG_TEXT, .help = "the fingerprint that it must have")

const struct pvg_operation gate_verify_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "serve.verify",
	.summary = "Verify an installed adapter or a stored fingerprint",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		SUBJECT_PARAMETERS,
		PVG_PARAMETER("slot", PVG_TEXT,
			      .help = "give this slot's verdict; by default, the server's")),
	.run = run_verify,
};

const struct pvg_operation gate_activate_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "serve.activate",
	.summary = "Verify an installed adapter or a stored fingerprint, and switch a slot to it",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("slot", PVG_TEXT, .required = true), SUBJECT_PARAMETERS,
		PVG_PARAMETER("allow_mismatch", PVG_FLAG,
			      .help = "go live despite failed checks; needs a reason"),
		PVG_PARAMETER("label", PVG_TEXT, .help = "a name for the release, such as v12"),
		PVG_PARAMETER("reason", PVG_TEXT, .help = "why; it is kept in the audit log"),
		PVG_PARAMETER("if_active", PVG_TEXT,
			      .help = "refuse unless this is live now; `none` for nothing")),
	.run = run_activate,
};

const struct pvg_operation gate_store_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "serve.store",
	.summary = "Verify an installed adapter and store it, so that a recipe can name it",
	.hidden = true,
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("adapter", PVG_TEXT, .required = true,
						   .help = "an installed adapter's name")),
	.run = run_store,
};
