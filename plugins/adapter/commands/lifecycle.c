/* adapter.load, unload and delete. Each holds the directory's lock throughout, so none can act on
 * an answer that another has since changed. */
#include <provgate/gate.h>
#include <provgate/json.h>
#include <provgate/store.h>
#include <pthread.h>

#include "commands.h"
#include <provgate/formats/kiln.h>

#define CANARY_VERIFIER "adapter.canary"

static pthread_mutex_t errors_lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *load_errors; /* an adapter's path -> text */

__attribute__((destructor)) static void forget_load_errors(void)
{
	g_clear_pointer(&load_errors, g_hash_table_unref);
}

static void note_load_error(const char *path, const pvg_error *error)
{
	pthread_mutex_lock(&errors_lock);
	if (!load_errors)
		load_errors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	if (error)
		g_hash_table_insert(load_errors, g_strdup(path), pvg_error_text(error));
	else
		g_hash_table_remove(load_errors, path);
	pthread_mutex_unlock(&errors_lock);
}

char *last_load_error(const char *path)
{
	pthread_mutex_lock(&errors_lock);
	char *text = load_errors ? g_strdup(g_hash_table_lookup(load_errors, path)) : NULL;
	pthread_mutex_unlock(&errors_lock);
	return text;
}

/* The stored tree lists both files' digests, so no weights are read. */
bool live_revision(pvg_digest *out, pvg_context *context, json_object *state, pvg_error **err)
{
	const struct pvg_tree_entry *weights = NULL, *config = NULL;
	pvg_store *store = pvg_context_store(context, err);
	PVG_AUTO(pvg_tree) tree = NULL;
	pvg_digest active = { 0 };

	pvg_json_digest(&active, state, "active");
	if (!store || !pvg_store_tree(&tree, store, &active, err)) {
		if (store && (*err)->code != PVG_EIO)
			pvg_error_hint(err, "load it with reload, which stores it again");
		return pvg_prefix(err, "the live adapter: ");
	}
	for (size_t i = 0; i < tree->count; i++) {
		if (g_str_equal(tree->entries[i].path, PVG_ADAPTER_WEIGHTS))
			weights = &tree->entries[i];
		if (g_str_equal(tree->entries[i].path, PVG_ADAPTER_CONFIG))
			config = &tree->entries[i];
	}
	if (!weights || !config) {
		pvg_error_set(err, PVG_EINVALID, "what is live, %s, is no adapter",
			      PVG_DIGEST_TEXT(&active));
		return pvg_named(err, "adapter_layout_invalid");
	}
	*out = pvg_lora_content_revision(context, &weights->digest, weights->size, &config->digest);
	return true;
}

/* What the gate is to be run on, under the policy of @slot or else the configured one. */
static bool resolve(json_object *out, const installed *adapter, const char *slot, pvg_error **err)
{
	pvg_context *context = adapter->dir->context;
	PVG_AUTO(json_object) record = NULL;
	PVG_AUTO(pvg_policy) policy = NULL;
	pvg_digest expect;

	if (!adapter_record_read(&record, adapter->dir, adapter->name, err) ||
	    !(slot ? pvg_policy_load_for_slot(&policy, context, slot, err)
		   : pvg_policy_load(&policy, context, NULL, err)))
		return false;
	bool recorded = adapter_record_expect(&expect, record, context, adapter->path, policy);
	pvg_json_set_string(out, "target", adapter->path);
	pvg_json_set_digest(out, "expect", recorded ? &expect : NULL);
	return true;
}

bool run_resolve(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(installed) adapter = NULL;

	call->output = json_object_new_object();
	return installed_open(&adapter, call, false, err) &&
	       resolve(call->output, adapter, pvg_json_string(call->input, "slot"), err);
}

/* Each flag lifts its own refusal only, and one that is not needed records no override. */
static void add_override(json_object *input, json_object *request, bool quarantined)
{
	const char *reason = pvg_json_string(request, "reason");

	pvg_json_set_string(input, "reason", reason);
	if (quarantined && !pvg_json_true(request, "allow_quarantined"))
		return;
	if (pvg_json_true(request, "allow_mismatch") || !quarantined) {
		pvg_json_set_bool(input, "allow_mismatch",
				  pvg_json_true(request, "allow_mismatch"));
		return;
	}
	if (!reason || pvg_kiln_is_blank(reason, strlen(reason)))
		pvg_json_set_string(input, "reason", "allow_quarantined");
	pvg_json_append(pvg_json_set(input, "override_only", json_object_new_array()),
			json_object_new_string(CANARY_VERIFIER));
}

static bool canary_failed(const pvg_result *result)
{
	size_t count = 0;
	const struct pvg_result_check *const *checks = pvg_result_checks(&count, result);

	for (size_t i = 0; i < count; i++)
		if (g_str_equal(checks[i]->verifier, CANARY_VERIFIER))
			return checks[i]->status == PVG_CHECK_FAIL && checks[i]->refuses;
	return false;
}

static bool name_quarantined(pvg_error **err)
{
	pvg_error_hint(err, "train it again, or load it with allow_quarantined");
	return pvg_named(err, "adapter_quarantined");
}

static bool fail_quarantined(const installed *adapter, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "\"%s\" is quarantined", adapter->name);
	return name_quarantined(err);
}

/* A quarantine is left to the gate, which logs its refusal. But the API refuses one even where the
 * slot's policy does not. */
static bool check_gate_holds(const installed *adapter, pvg_error **err)
{
	const struct pvg_gate_options options = { .size = sizeof options,
						  .pinning = true,
						  .part = CANARY_VERIFIER };
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_result) result = NULL;

	if (!pvg_policy_load_for_slot(&policy, adapter->dir->context, adapter->dir->slot, err))
		return false;
	const struct pvg_target_options seen = { sizeof seen, pvg_policy_exclude(policy) };
	if (pvg_target_open(&target, adapter->dir->context, adapter->path, &seen, NULL) &&
	    pvg_gate_check(&result, target, policy, &options, NULL) && canary_failed(result))
		return true;
	return fail_quarantined(adapter, err);
}

static bool refusal(const struct pvg_call *activation, const char *name, bool held, pvg_error **err)
{
	json_object *report = pvg_json_get(activation->output, "report");
	g_autofree char *summary = pvg_report_summary(report);

	if (activation->status != PVG_REFUSED)
		return pvg_fail(err, PVG_EIO, "\"%s\" could not be checked: %s", name, summary);
	pvg_error_set(err, PVG_EINVALID, "\"%s\" was refused: %s", name, summary);
	if (held)
		return name_quarantined(err);
	pvg_error_hint(err,
		       "install it again, or pin a directory that was put there by hand; if the "
		       "policy allows it, allow_mismatch and a reason override this");
	return pvg_named(err, "adapter_policy_refused");
}

static bool activate(pvg_digest *revision, const installed *adapter, json_object *request,
		     bool quarantined, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	struct pvg_call call = { .size = sizeof call,
				 .context = adapter->dir->context,
				 .input = input };

	pvg_json_set_string(input, "slot", adapter->dir->slot);
	pvg_json_set_string(input, "installed_as", adapter->name);
	add_override(input, request, quarantined);
	if (!resolve(input, adapter, adapter->dir->slot, err) ||
	    !adapter_dir_check_room(adapter->dir, adapter->path, adapter->dir->slot, err) ||
	    !pvg_operation_run(&call, "activate", err))
		return false;
	PVG_AUTO(json_object) output = call.output;
	PVG_AUTO(json_object) record = NULL;
	if (call.status == PVG_OK)
		return live_revision(revision, call.context, pvg_json_get(output, "event"), err);
	refusal(&call, adapter->name, quarantined && !pvg_json_true(request, "allow_quarantined"),
		err);
	return adapter_record_read(&record, adapter->dir, adapter->name, NULL) &&
	       adapter_record_explain(record, err);
}

static bool is_loaded(json_object *slot, const char *name)
{
	/* After a revocation the gate must judge it again. */
	if (pvg_json_get(slot, "revoked") || pvg_json_get(slot, "revoked_signer"))
		return false;
	/* In a shared store, the log may have this name live while this machine serves another. */
	return !g_strcmp0(adapter_slot_name(slot), name) && pvg_json_true(slot, "in_sync");
}

static bool load(pvg_digest *revision, const installed *adapter, json_object *request,
		 pvg_error **err)
{
	PVG_AUTO(json_object) slot = NULL;

	if (!directory_check_layout(adapter->path, adapter->name, err) ||
	    !adapter_dir_slot(&slot, adapter->dir, err))
		return false;
	bool quarantined = directory_is_quarantined(adapter->path);
	bool held = quarantined && !pvg_json_true(request, "allow_quarantined");
	if (is_loaded(slot, adapter->name) && !pvg_json_true(request, "reload") && !held)
		return live_revision(revision, adapter->dir->context, slot, err);
	return (!held || check_gate_holds(adapter, err)) &&
	       activate(revision, adapter, request, quarantined, err);
}

bool run_loadable(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(installed) adapter = NULL;

	if (!installed_open(&adapter, call, false, err) ||
	    !directory_check_layout(adapter->path, adapter->name, err))
		return false;
	if (directory_is_quarantined(adapter->path))
		return fail_quarantined(adapter, err);
	call->output = json_object_new_object();
	return true;
}

static json_object *reply(const char *status, const char *name)
{
	json_object *output = json_object_new_object();

	pvg_json_set_string(output, "status", status);
	if (name)
		pvg_json_set_string(output, "name", name);
	return output;
}

bool run_load(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(installed) adapter = NULL;
	pvg_digest revision;

	if (!installed_open(&adapter, call, true, err))
		return false;
	bool loaded = load(&revision, adapter, call->input, err);
	note_load_error(adapter->path, *err);
	if (!loaded)
		return false;
	call->output = reply("loaded", adapter->name);
	pvg_json_set_string(call->output, "content_revision", PVG_DIGEST_HEX(&revision));
	return true;
}

bool run_unload(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(adapter_dir) dir = NULL;
	PVG_AUTO(json_object) slot = NULL;
	PVG_AUTO_FD lock = -1;

	if (!adapter_dir_open(&dir, call, err) || !adapter_dir_lock(&lock, dir, false, err) ||
	    !adapter_dir_slot(&slot, dir, err))
		return false;
	pvg_json_set_string(input, "slot", dir->slot);
	/* Also with nothing live: the runtime may have refused the last unload. */
	if (slot && !pvg_operation_call(NULL, call->context, "slot.deactivate", input, err))
		return false;
	call->output = reply("unloaded", NULL);
	return true;
}

static bool remove_adapter(const adapter_dir *dir, const char *name, pvg_error **err)
{
	g_autofree char *path = g_build_filename(dir->path, name, NULL);

	note_load_error(path, NULL);
	return adapter_dir_remove(dir, name, err);
}

/* As far as it can: the adapter itself is gone by now. */
static void remove_checkpoints(const installed *adapter, const char *live)
{
	g_autofree char *prefix = g_strconcat(adapter->name, "-checkpoint-", NULL);
	g_autoptr(GPtrArray) names = directory_names(adapter->dir->path, NULL);

	for (size_t i = 0; names && i < names->len; i++)
		if (g_str_has_prefix(names->pdata[i], prefix) && g_strcmp0(names->pdata[i], live))
			remove_adapter(adapter->dir, names->pdata[i], NULL);
}

/* A record outlives a directory that was removed by hand, and only a delete can remove it. */
static void remove_orphan_record(const struct pvg_call *call)
{
	const char *name = pvg_json_string(call->input, "name");
	PVG_AUTO(adapter_dir) dir = NULL;
	PVG_AUTO_FD lock = -1;

	if (adapter_dir_open(&dir, call, NULL) && adapter_dir_lock(&lock, dir, false, NULL) &&
	    adapter_dir_check_free(dir, name, NULL))
		remove_adapter(dir, name, NULL);
}

bool run_delete(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(installed) adapter = NULL;
	g_autofree char *live = NULL;

	if (!installed_open(&adapter, call, true, err)) {
		if ((*err)->code == PVG_ENOTFOUND)
			remove_orphan_record(call);
		return false;
	}
	if (!adapter_dir_live(&live, adapter->dir, err))
		return false;
	if (!g_strcmp0(live, adapter->name)) {
		pvg_error_set(err, PVG_EEXISTS, "the adapter \"%s\" is live", live);
		pvg_error_hint(err, "unload it, or load another, before deleting it");
		return pvg_named(err, "adapter_active");
	}
	if (!remove_adapter(adapter->dir, adapter->name, err))
		return false;
	remove_checkpoints(adapter, live);
	call->output = reply("deleted", adapter->name);
	return true;
}
