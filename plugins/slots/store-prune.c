/* `store prune`: deletes the releases that no slot needs any more. See prunings.h for the races. */
#include <inttypes.h>
#include <stdatomic.h>

#include "gc.h"
#include "operations.h"
#include "prune-plan.h"

#define DEFAULT_AGE "1d"

static void add_to_output(json_object *output, const plan *done)
{
	for (guint i = 0; i < done->releases->len; i++)
		pvg_json_append(pvg_json_get(output, "releases"),
				release_describe(done->releases->pdata[i]));
	pvg_json_set_u64(output, "objects",
			 json_object_get_uint64(pvg_json_get(output, "objects")) + done->objects);
	pvg_json_set_u64(output, "bytes",
			 json_object_get_uint64(pvg_json_get(output, "bytes")) + done->bytes);
}

/* One pruning, from its event to the one that ends it. */
struct pruning {
	struct pvg_call *call;
	const struct rules *rules;
	struct event_log log;
	log_event head;

	json_object *intent; /* the members of the event that begins it */
	_Atomic int64_t deadline;
	pthread_mutex_t renewing;
	const GPtrArray *stage; /* that is being deleted */
};

static bool fail_under_way(const char *who, pvg_error **err)
{
	pvg_error_set(err, PVG_EIO, "%s is pruning the store", who);
	pvg_error_hint(err,
		       "try again once that has ended; one that died on another machine counts as "
		       "ended after %d minutes",
		       2 * PRUNING_SECONDS / 60);
	return pvg_named(err, "store_being_pruned");
}

static bool append(struct pruning *self, const char *action, json_object *fields, pvg_error **err)
{
	g_auto(log_event) event = { 0 };
	PVG_AUTO(pvg_error) error = NULL;
	pvg_json_set_string(fields, "action", action);
	if (!event_new(&event, &self->log, &self->head, fields, self->call->actor, err))
		return false;
	if (!log_append(NULL, &self->log, &event, &error))
		return error->code == PVG_EEXISTS ? fail_under_way("another command", err)
						  : pvg_forward(err, &error);
	event_move(&self->head, &event);
	return true;
}

static bool store_text(json_object *fields, const char *key, pvg_store *store, const GString *text,
		       pvg_error **err)
{
	pvg_digest digest;
	if (!text->len)
		return true;
	if (!pvg_store_add_bytes(&digest, store, text->str, text->len, err))
		return false;
	pvg_json_set_digest(fields, key, &digest);
	return true;
}

/* Stores the fingerprints of @lists, one on a line, and names that object in @fields. */
static bool store_list(json_object *fields, const char *key, pvg_store *store,
		       GPtrArray *const *lists, size_t count, pvg_error **err)
{
	g_autoptr(GString) text = g_string_new(NULL);
	for (size_t i = 0; i < count; i++)
		for (guint j = 0; j < lists[i]->len; j++)
			g_string_append_printf(
				text, "%s\n",
				PVG_DIGEST_TEXT((const pvg_digest *)lists[i]->pdata[j]));
	return store_text(fields, key, store, text, err);
}

struct weighing {
	pvg_context *context;
	GPtrArray *documents;
	json_object **weights; /* for each */
};

static bool weigh(void *data, size_t index, pvg_error **err)
{
	const struct weighing *self = data;
	const struct object *document = self->documents->pdata[index];
	self->weights[index] = json_object_new_array_ext(1);
	return release_weights(self->weights[index], self->context, &document->digest, err);
}

/* Once a release is gone, only this tells a revocation which weights it had. */
static bool store_weights(json_object *fields, const plan *intent, pvg_error **err)
{
	const inventory *all = intent->inventory;
	g_autoptr(GPtrArray) documents = g_ptr_array_copy(intent->stages[0], NULL, NULL);
	g_ptr_array_extend(documents, intent->stages[1], NULL, NULL);
	g_autofree json_object **weights = g_new0(json_object *, documents->len + 1);
	const bool weighed = pvg_parallel_try(
		pvg_store_threads(all->store, documents->len), documents->len, weigh,
		&(struct weighing){ all->context, documents, weights }, err);
	g_autoptr(GString) text = g_string_new(NULL);
	for (guint i = 0; i < documents->len; i++) {
		const struct object *document = documents->pdata[i];
		for (size_t j = 0; j < pvg_json_count(weights[i]); j++)
			g_string_append_printf(text, "%s\n%s\n", PVG_DIGEST_TEXT(&document->digest),
					       pvg_json_string(pvg_json_at(weights[i], j), ""));
		json_object_put(weights[i]);
	}
	return weighed && store_text(fields, "weights", all->store, text, err);
}

static bool announce(struct pruning *self, pvg_error **err)
{
	const int64_t deadline = g_get_real_time() + (int64_t)PRUNING_SECONDS * G_USEC_PER_SEC;
	if (!append(self, "prune", self->intent, err))
		return false;
	self->deadline = deadline;
	return true;
}

static bool begin(struct pruning *self, const plan *intent, pvg_error **err)
{
	json_object *fields = self->intent;
	pvg_store *store = self->log.store;
	pvg_json_set_u64(fields, "keep", self->rules->keep);
	pvg_json_set_string(fields, "older_than",
			    pvg_json_string(self->call->input, "older_than") ?: DEFAULT_AGE);
	if (!store_weights(fields, intent, err) ||
	    !store_list(fields, "releases", store, &intent->releases, 1, err) ||
	    !store_list(fields, "objects", store, intent->stages, G_N_ELEMENTS(intent->stages),
			err))
		return false;
	return announce(self, err);
}

/* Logs the same plan again, for more time. Once others have taken this pruning for dead, they may
 * have stored its objects anew, and it must stop. */
static bool renew(struct pruning *self, pvg_error **err)
{
	pthread_mutex_lock(&self->renewing);
	const int64_t last_chance = self->deadline + (int64_t)PRUNING_SECONDS / 2 * G_USEC_PER_SEC;
	bool renewed = g_get_real_time() <= self->deadline;
	if (!renewed && g_get_real_time() < last_chance)
		renewed = announce(self, err);
	if (renewed && g_get_real_time() > last_chance)
		renewed = false;
	if (!renewed)
		pvg_error_set(err, PVG_EIO, "the pruning stood still for too long; run it again");
	pthread_mutex_unlock(&self->renewing);
	return renewed;
}

static bool delete_object(void *data, size_t index, pvg_error **err)
{
	struct pruning *self = data;
	const struct object *object = self->stage->pdata[index];
	pvg_storage *storage = pvg_store_storage(self->log.store);
	g_autofree char *hints = pvg_object_key("hints", &object->digest);
	g_autofree char *key = pvg_object_key("objects", &object->digest);
	if (g_get_real_time() > self->deadline && !renew(self, err))
		return false;
	if (object->size >= PVG_HINTS_MIN_SIZE && !pvg_storage_remove(storage, hints, err))
		return false;
	return pvg_storage_remove(storage, key, err);
}

static bool delete_all(struct pruning *self, const plan *unwanted, pvg_error **err)
{
	pvg_store *store = self->log.store;
	for (size_t i = 0; i < G_N_ELEMENTS(unwanted->stages); i++) {
		self->stage = unwanted->stages[i];
		if (!pvg_parallel_try(pvg_store_threads(store, self->stage->len), self->stage->len,
				      delete_object, self, err))
			return false;
		if (self->stage->len && !pvg_storage_flush(pvg_store_storage(store), err))
			return false;
	}
	return true;
}

/* Logs the plan, makes it again to spare what has been claimed meanwhile, and carries that out. */
static bool carry_out(struct pruning *self, plan *unwanted, pvg_error **err)
{
	g_autoptr(GHashTable) logged = pvg_digest_table_new();
	for (size_t i = 0; i < G_N_ELEMENTS(unwanted->stages); i++)
		for (guint j = 0; j < unwanted->stages[i]->len; j++)
			pvg_digest_table_add(logged, unwanted->stages[i]->pdata[j]);
	if (!begin(self, unwanted, err))
		return false;

	PVG_AUTO(json_object) fields = json_object_new_object();
	if (!plan_make(unwanted, self->call->context, self->rules, logged, err) ||
	    !delete_all(self, unwanted, err)) {
		append(self, "interrupt", fields, NULL);
		return false;
	}
	pvg_json_set_u64(fields, "deleted_objects", unwanted->objects);
	pvg_json_set_u64(fields, "deleted_bytes", unwanted->bytes);
	return append(self, "finish", fields, err);
}

static bool has_its_pins(const struct object *object)
{
	const GPtrArray *pins = object->document->pins;
	for (guint i = 0; i < pins->len; i++)
		if (!((const struct object *)pins->pdata[i])->present)
			return false;
	return object->present;
}

/* Gives a time to the releases that have none, so that they can grow old, and drops stale keys. */
static bool tidy_keys(const inventory *all, pvg_error **err)
{
	pvg_storage *storage = pvg_store_storage(all->store);
	for (guint i = 0; i < all->documents->len; i++) {
		const struct object *object = all->documents->pdata[i];
		if (object_is_release(object) && (object->marks & KEPT) && has_its_pins(object) &&
		    !object_last_used(object) &&
		    !timed_key_put(NULL, all->store, STORED_KEYS, &object->digest, err))
			return false;
	}
	for (guint i = 0; i < all->stale_keys->len; i++)
		if (!pvg_storage_remove(storage, all->stale_keys->pdata[i], err))
			return false;
	return true;
}

/* The lock is taken after the look at the log, where it would make a dead pruning look alive. */
static bool take_turn(struct pruning *self, int *lock, const char *home, pvg_error **err)
{
	g_autofree char *state = g_build_filename(home, HOME_STATE, NULL);
	g_autofree char *path = g_build_filename(state, "_prune.lock", NULL);
	if (!prunings_head(&self->head, &self->log, err))
		return false;
	if (pruning_is_under_way(&self->head))
		return fail_under_way(pvg_json_string(self->head.json, "actor"), err);
	if (!pvg_make_directory(state, err) || !pvg_lock(lock, path, false, err))
		return false;
	pvg_json_set(self->intent, "lock", pruning_lock_describe(*lock, path));
	if (!pvg_json_is(self->head.json, "action", "prune"))
		return true;
	PVG_AUTO(json_object) fields = json_object_new_object();
	return append(self, "interrupt", fields, err);
}

static bool prune_in_turn(struct pruning *self, pvg_error **err)
{
	g_auto(plan) unwanted = { 0 };
	if (!plan_make(&unwanted, self->call->context, self->rules, NULL, err))
		return false;
	if (unwanted.objects && !carry_out(self, &unwanted, err))
		return false;
	add_to_output(self->call->output, &unwanted);
	return tidy_keys(unwanted.inventory, err);
}

static bool prune(struct pvg_call *call, const struct rules *rules, pvg_error **err)
{
	const char *home = pvg_context_home(call->context, err);
	pvg_store *store = home ? pvg_context_store(call->context, err) : NULL;
	if (!store)
		return false;
	PVG_AUTO_FD lock = -1;
	PVG_AUTO(json_object) intent = json_object_new_object();
	struct pruning self = { call, rules, prunings_log(call->context, store), .intent = intent,
				.renewing = PTHREAD_MUTEX_INITIALIZER };
	const bool pruned = take_turn(&self, &lock, home, err) && prune_in_turn(&self, err);
	event_clear(&self.head);
	if (!pruned)
		return false;
	call->committed = true;
	/* This home's checkouts and its mirror hold the same bytes. */
	PVG_AUTO(pvg_error) error = NULL;
	if (!home_collect(&(struct collected){ 0 }, call->context, true, &error))
		output_warn(call->output, "this home's own copies were not cleared", error);
	return true;
}

static bool run_prune(struct pvg_call *call, pvg_error **err)
{
	const char *age = pvg_json_string(call->input, "older_than") ?: DEFAULT_AGE;
	const bool deletes = pvg_json_true(call->input, "yes");
	struct rules rules = { .started = g_get_real_time() };
	int64_t seconds = 0;
	if (!pvg_duration_parse(&seconds, age, err)) {
		pvg_error_prefix(err, "--older-than: ");
		pvg_error_recode(err, PVG_EUSAGE);
		return pvg_named(err, "invalid_request");
	}
	rules.cutoff = rules.started - seconds * G_USEC_PER_SEC;
	pvg_json_u64(&rules.keep, call->input, "keep");

	call->output = json_object_new_object();
	pvg_json_set_bool(call->output, "deleted", deletes);
	pvg_json_set(call->output, "releases", json_object_new_array());
	pvg_json_set_u64(call->output, "objects", 0);
	pvg_json_set_u64(call->output, "bytes", 0);
	if (deletes)
		return prune(call, &rules, err);
	g_auto(plan) unwanted = { 0 };
	if (!plan_make(&unwanted, call->context, &rules, NULL, err))
		return false;
	add_to_output(call->output, &unwanted);
	return true;
}

static void print_prune(const struct pvg_printer *printer, json_object *output)
{
	json_object *releases = pvg_json_get(output, "releases");
	const size_t count = pvg_json_count(releases);
	const uint64_t objects = json_object_get_uint64(pvg_json_get(output, "objects"));
	const bool deleted = pvg_json_true(output, "deleted");
	g_autofree char *size =
		g_format_size(json_object_get_uint64(pvg_json_get(output, "bytes")));
	if (pvg_json_string(output, "warning"))
		pvg_print_line(printer, "warning: %s", pvg_json_string(output, "warning"));
	if (printer->quiet && deleted)
		return;
	for (size_t i = 0; i < count; i++)
		release_print(printer, pvg_json_at(releases, i));
	if (!objects)
		pvg_print_line(printer,
			       "there is nothing to prune: --keep or --older-than (" DEFAULT_AGE
			       " by default) spares every release");
	else
		pvg_print_line(printer, "%s %zu release%s: %" PRIu64 " objects, %s%s",
			       deleted ? "deleted" : "would delete", count, count == 1 ? "" : "s",
			       objects, size, deleted ? "" : "; give --yes to do so");
}

const struct pvg_operation store_prune_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.prune",
	.summary = "Show the old releases that no slot needs, or delete them",
	.example = "provgate store prune --keep 5 --older-than 30d --yes",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("keep", PVG_COUNT, .required = true, .metavar = "N",
			      .help = "keep the last N releases of each slot"),
		PVG_PARAMETER("older_than", PVG_TEXT, .metavar = "DURATION",
			      .help = "keep what was stored or live since then; 1d if left out"),
		PVG_PARAMETER("yes", PVG_FLAG, .help = "delete; without it, only show")),
	.formats = PVG_FORMATS({ "text", print_prune }),
	.run = run_prune,
};
