/* `store prune`: deletes the releases that no slot needs any more. See prunings.h for the races. */
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "gc.h"
#include "inventory.h"
#include "operations.h"

#define DEFAULT_AGE "1d"

enum { KEPT = 1 << 0, UNWANTED = 1 << 1, LIVE = 1 << 2 };

struct rules {
	uint64_t keep;
	int64_t started, cutoff; /* what was used after @cutoff stays */
};

/* What is to be deleted. The objects belong to its inventory. */
typedef struct plan {
	inventory *inventory;
	GPtrArray *releases;
	/* A release goes before its parts and those before their files, so that whatever can still
	 * be found is whole, wherever the pruning stops. */
	GPtrArray *stages[3];
	size_t objects;
	uint64_t bytes;
} plan;

static void plan_clear(plan *self)
{
	g_clear_pointer(&self->releases, g_ptr_array_unref);
	for (size_t i = 0; i < G_N_ELEMENTS(self->stages); i++)
		g_clear_pointer(&self->stages[i], g_ptr_array_unref);
	inventory_free(self->inventory);
	*self = (plan){ 0 };
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(plan, plan_clear)

static bool is_wanted(const struct object *object, const struct rules *rules)
{
	const struct document *document = object->document;
	if (object->permanent || document->claimed || object_is_live(object))
		return true;
	/* A dataset, or a document that was stored by itself. */
	if (document->kind == DOCUMENT_PLAIN ||
	    (document->kind == DOCUMENT_CONTAINER && !document->serves))
		return true;
	for (guint i = 0; i < document->tenures->len; i++)
		if (g_array_index(document->tenures, struct tenure, i).rank < rules->keep)
			return true;
	if (object_last_used(object))
		return object_last_used(object) > rules->cutoff;
	/* A release whose age is not known is as old as this command. */
	return object_is_release(object) && !object->leftover && rules->started > rules->cutoff;
}

/* With @allowed, every object outside that set stays, and so does all that it pins. */
static void mark_kept(const inventory *all, const struct rules *rules, GHashTable *allowed)
{
	for (guint i = 0; i < all->documents->len; i++) {
		struct object *object = all->documents->pdata[i];
		if (is_wanted(object, rules) ||
		    (allowed && object->present && !g_hash_table_contains(allowed, object)))
			object_mark(object, KEPT);
		if (object_is_live(object))
			object_mark(object, LIVE);
	}
}

/* Nobody can tell which objects a damaged document pins. */
static bool check_readable(const inventory *all, pvg_error **err)
{
	for (guint i = 0; i < all->documents->len; i++) {
		const struct object *object = all->documents->pdata[i];
		const struct document *document = object->document;
		if (!(object->marks & KEPT) || document->kind != DOCUMENT_UNREADABLE)
			continue;
		/* Of one that is gone, only the slot that serves it can still need the files. */
		if (!object->present && !(object->marks & LIVE))
			continue;
		pvg_error_set(
			err, PVG_EINVALID,
			"%s is to be kept, but it is damaged or missing, or its plugin is not "
			"installed; so what it needs is not known, and nothing is pruned",
			PVG_DIGEST_TEXT(&object->digest));
		pvg_error_hint(err, "run `provgate store check`, and do as it says");
		return pvg_named(err, "store_damaged");
	}
	return true;
}

struct unfinished_visit {
	const inventory *inventory;
	const struct rules *rules;
	pvg_error *error;
};

/* A text that was cut short, as by a loss of power, lists nothing. */
static void mark_listed_files(const inventory *all, const char *text, size_t length)
{
	PVG_AUTO(pvg_tree) tree = NULL;
	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, text, length);
	if (!pvg_tree_read(&tree, all->context, &scanner, NULL))
		return;
	for (size_t i = 0; i < tree->count; i++) {
		struct object *file = g_hash_table_lookup(all->objects, &tree->entries[i].digest);
		if (file)
			file->marks |= UNWANTED;
	}
}

static enum pvg_walk take_unfinished(void *data, const struct pvg_entry *entry)
{
	struct unfinished_visit *visit = data;
	const inventory *all = visit->inventory;
	pvg_digest release;
	int64_t time = 0;
	if (!timed_key_parse(&release, &time, entry->key, PVG_UNFINISHED_KEYS) ||
	    time > visit->rules->cutoff || entry->size > PVG_MAX_DOCUMENT)
		return PVG_WALK_ON;
	g_autofree char *text = g_malloc(entry->size + 1);
	if (pvg_storage_read(pvg_store_storage(all->store), entry->key, text, entry->size, 0,
			     &visit->error))
		mark_listed_files(all, text, entry->size);
	else if (visit->error->code == PVG_EIO)
		return PVG_WALK_STOP;
	g_clear_pointer(&visit->error, pvg_error_free);
	g_ptr_array_add(all->stale_keys, g_strdup(entry->key));
	return PVG_WALK_ON;
}

/* The files of a writer that never stored its tree go like those of a release of the same age. If
 * it is only slow, it finds that out as it would of any pruning. */
static bool mark_unfinished(const inventory *all, const struct rules *rules, pvg_error **err)
{
	struct unfinished_visit visit = { all, rules };
	const bool listed = pvg_storage_list(pvg_store_storage(all->store), PVG_UNFINISHED_KEYS, "",
					     take_unfinished, &visit, err);
	return visit.error ? pvg_forward(err, &visit.error) : listed;
}

static int compare_objects(const void *a, const void *b)
{
	return memcmp(*(const struct object *const *)a, *(const struct object *const *)b,
		      sizeof(pvg_digest));
}

static void gather_unwanted(plan *self, GHashTable *allowed)
{
	GHashTableIter each;
	g_hash_table_iter_init(&each, self->inventory->objects);
	for (void *key = NULL; g_hash_table_iter_next(&each, &key, NULL);) {
		const struct object *object = key;
		if (!object->present || object->permanent || (object->marks & KEPT))
			continue;
		if (allowed ? !g_hash_table_contains(allowed, object)
			    : !(object->marks & UNWANTED) && !object->leftover)
			continue;
		const bool is_container =
			object->document && object->document->kind == DOCUMENT_CONTAINER;
		g_ptr_array_add(self->stages[is_container ? 0 : object->document ? 1 : 2], key);
		self->objects++;
		self->bytes += object->size;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(self->stages); i++)
		g_ptr_array_sort(self->stages[i], compare_objects);
}

static bool plan_make(plan *self, pvg_context *context, const struct rules *rules,
		      GHashTable *allowed, pvg_error **err)
{
	plan_clear(self);
	if (!inventory_take(&self->inventory, context, err))
		return false;
	if (self->inventory->broken_log)
		return pvg_forward(err, &self->inventory->broken_log);
	mark_kept(self->inventory, rules, allowed);
	if (!check_readable(self->inventory, err) || !mark_unfinished(self->inventory, rules, err))
		return false;

	g_autoptr(GPtrArray) releases = inventory_releases(self->inventory);
	self->releases = g_ptr_array_new();
	for (size_t i = 0; i < G_N_ELEMENTS(self->stages); i++)
		self->stages[i] = g_ptr_array_new();
	for (guint i = 0; i < releases->len; i++) {
		struct object *release = releases->pdata[i];
		if (release->present && !(release->marks & KEPT)) {
			g_ptr_array_add(self->releases, release);
			object_mark(release, UNWANTED);
		}
	}
	gather_unwanted(self, allowed);
	return true;
}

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

/* Stores the fingerprints of @lists, one on a line, and names that object in @fields. */
static bool store_list(json_object *fields, const char *key, pvg_store *store,
		       GPtrArray *const *lists, size_t count, pvg_error **err)
{
	g_autoptr(GString) text = g_string_new(NULL);
	pvg_digest digest;
	for (size_t i = 0; i < count; i++)
		for (guint j = 0; j < lists[i]->len; j++)
			g_string_append_printf(
				text, "%s\n",
				PVG_DIGEST_TEXT((const pvg_digest *)lists[i]->pdata[j]));
	if (!text->len)
		return true;
	if (!pvg_store_add_bytes(&digest, store, text->str, text->len, err))
		return false;
	pvg_json_set_digest(fields, key, &digest);
	return true;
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
	if (!store_list(fields, "releases", store, &intent->releases, 1, err) ||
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
