/* commands-store.so: the commands on the store that need to know what the slots use. */
#include "gc.h"
#include "operations.h"
#include "prunings.h"

static bool run_gc(struct pvg_call *call, pvg_error **err)
{
	pvg_store *store = pvg_context_store(call->context, err);
	struct collected collected;
	size_t leftovers = 0;
	if (!store || !home_collect(&collected, call->context, true, err) ||
	    !pvg_store_sweep(&leftovers, store, err))
		return false;
	call->output = json_object_new_object();
	pvg_json_set_u64(call->output, "removed_leftovers", leftovers);
	pvg_json_set_u64(call->output, "removed_checkouts", collected.checkouts);
	if (pvg_store_mirror(store))
		pvg_json_set_u64(call->output, "removed_from_mirror", collected.mirrored);
	return true;
}

static const struct pvg_operation gc_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.gc",
	.summary = "Clear leftovers and unused local copies; keep the store whole",
	.example = "provgate store gc",
	.run = run_gc,
};

static bool run_note(struct pvg_call *call, pvg_error **err)
{
	pvg_digest release;
	return pvg_fingerprint_parse(&release, pvg_json_string(call->input, "fingerprint"),
				     "the fingerprint", err) &&
	       release_note_stored(call->context, &release, err);
}

static const struct pvg_operation note_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.note",
	.summary = "Note that something has just been stored, and check that no pruning got in the "
		   "way",
	.hidden = true,
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("fingerprint", PVG_TEXT, .required = true)),
	.run = run_note,
};

static const struct pvg_route_error errors[] = {
	{ "store_being_pruned", 503, 10 },
	{ "store_damaged", 409 },
	{ "audit_log_broken", 409 },
	{ NULL },
};

#define STORE_ROUTE(method, path, ...) \
	PVG_ROUTE(method, "/v1/gate/store" path, __VA_ARGS__, .errors = errors)

static const struct pvg_route *const routes[] = {
	STORE_ROUTE("GET", "", "store.list"),
	STORE_ROUTE("POST", "/check", "store.check", .role = PVG_ROLE_READ),
	STORE_ROUTE("POST", "/gc", "store.gc", .role = PVG_ROLE_ADMIN),
	STORE_ROUTE("POST", "/prune", "store.prune", .role = PVG_ROLE_ADMIN, .body = PVG_JSON_BODY),
	NULL,
};

PVG_PLUGIN(.description = "lists, checks and prunes the store",
	   .operations = PVG_OPERATIONS(&store_list_operation, &store_check_operation,
					&gc_operation, &store_prune_operation, &note_operation),
	   .routes = routes);
