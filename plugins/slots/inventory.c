/* Taking an inventory of the store. */
#include "inventory.h"

#include <inttypes.h>
#include <string.h>

static void free_object(void *data)
{
	struct object *object = data;
	struct document *document = object->document;
	if (document) {
		g_ptr_array_unref(document->pins);
		g_ptr_array_unref(document->evidence);
		g_ptr_array_unref(document->labels);
		g_array_unref(document->tenures);
		g_free(document);
	}
	g_free(object);
}

void inventory_free(inventory *self)
{
	if (!self)
		return;
	GHashTableIter each;
	g_hash_table_iter_init(&each, self->objects);
	for (void *object = NULL; g_hash_table_iter_next(&each, &object, NULL);) {
		g_hash_table_iter_steal(&each);
		free_object(object);
	}
	g_hash_table_unref(self->objects);
	g_ptr_array_unref(self->documents);
	g_ptr_array_unref(self->stale_keys);
	pvg_error_free(self->broken_log);
	g_free(self);
}

/* An object starts with its digest, so it is its own key. */
static struct object *object_of(const inventory *self, const pvg_digest *digest)
{
	struct object *object = g_hash_table_lookup(self->objects, digest);
	if (!object) {
		object = g_new0(struct object, 1);
		object->digest = *digest;
		g_hash_table_add(self->objects, object);
	}
	return object;
}

static struct document *document_of(const inventory *self, const pvg_digest *digest)
{
	struct object *object = object_of(self, digest);
	if (!object->document) {
		object->document = g_new(struct document, 1);
		*object->document = (struct document){
			.pins = g_ptr_array_new(),
			.evidence = g_ptr_array_new(),
			.tenures = g_array_new(false, false, sizeof(struct tenure)),
			.labels = g_ptr_array_new(),
		};
		g_ptr_array_add(self->documents, object);
	}
	return object->document;
}

static void add_evidence(const inventory *self, struct document *document, const pvg_digest *digest)
{
	struct object *evidence = object_of(self, digest);
	evidence->permanent = true;
	if (!g_ptr_array_find(document->evidence, evidence, NULL))
		g_ptr_array_add(document->evidence, evidence);
}

/* Keys */

static enum pvg_walk note_claim(void *data, const struct pvg_entry *entry)
{
	const inventory *self = data;
	pvg_digest release;
	int64_t time = 0;
	if (!timed_key_parse(&release, &time, entry->key, CLAIM_KEYS))
		return PVG_WALK_ON;
	if ((g_get_real_time() - time) / G_USEC_PER_SEC < CLAIM_SECONDS)
		document_of(self, &release)->claimed = true;
	else
		g_ptr_array_add(self->stale_keys, g_strdup(entry->key));
	return PVG_WALK_ON;
}

static enum pvg_walk note_time(void *data, const struct pvg_entry *entry)
{
	const inventory *self = data;
	pvg_digest release;
	int64_t time = 0;
	if (!timed_key_parse(&release, &time, entry->key, STORED_KEYS))
		return PVG_WALK_ON;
	struct document *document = document_of(self, &release);
	if (document->stored_at)
		g_ptr_array_add(self->stale_keys,
				g_strdup_printf(STORED_KEYS "%s-%" PRId64, PVG_DIGEST_HEX(&release),
						MIN(time, document->stored_at)));
	document->stored_at = MAX(document->stored_at, time);
	return PVG_WALK_ON;
}

static enum pvg_walk note_object(void *data, const struct pvg_entry *entry)
{
	pvg_digest digest;
	if (!pvg_object_parse_key(&digest, entry->key))
		return PVG_WALK_ON;
	struct object *object = object_of(data, &digest);
	object->present = true;
	object->size = entry->size;
	return PVG_WALK_SKIP;
}

/* Logs */

struct history {
	inventory *inventory;
	const char *slot;
	GPtrArray *releases; /* of struct document: all that have been live in it */
	struct document *live;
};

/* Slots are read one after another, so the tenure of this one is a release's last. */
static struct tenure *tenure_of(const struct history *history, struct document *release)
{
	GArray *tenures = release->tenures;
	if (!tenures->len ||
	    g_array_index(tenures, struct tenure, tenures->len - 1).slot != history->slot) {
		g_array_append_val(tenures, (struct tenure){ .slot = history->slot });
		g_ptr_array_add(history->releases, release);
	}
	return &g_array_index(tenures, struct tenure, tenures->len - 1);
}

static void note_records(const struct history *history, const log_event *event)
{
	for (const char *const *key = PVG_WORDS("policy", "report"); *key; key++) {
		pvg_digest digest;
		if (!pvg_json_digest(&digest, event->json, *key))
			continue;
		struct object *record = object_of(history->inventory, &digest);
		record->permanent = true;
		record->logged_by = history->slot;
	}
}

static bool note_event(void *data, const log_event *event, pvg_error **err)
{
	struct history *history = data;
	pvg_digest digest;
	note_records(history, event);
	if (!event_is_change(event))
		return true;
	struct document *before = history->live;
	struct document *live = pvg_json_digest(&digest, event->json, "active")
					? document_of(history->inventory, &digest)
					: NULL;
	history->live = live;
	if (before && before != live)
		tenure_of(history, before)->until = MAX(event_microseconds(event), 1);
	if (!live)
		return true;

	struct tenure *tenure = tenure_of(history, live);
	tenure->sequence = event->sequence;
	tenure->has_policy = pvg_json_digest(&tenure->policy, event->json, "policy");
	if (before != live) {
		tenure->from = event_microseconds(event);
		tenure->until = 0;
	}
	const char *label = g_intern_string(pvg_json_string(event->json, "label"));
	if (label && !g_ptr_array_find(live->labels, label, NULL))
		g_ptr_array_add(live->labels, (void *)label);
	if (pvg_json_digest(&digest, event->json, "evidence")) {
		document_of(history->inventory, &digest);
		add_evidence(history->inventory, live, &digest);
	}
	return true;
}

static int latest_first(const void *a, const void *b, void *history)
{
	const uint64_t first = tenure_of(history, *(struct document *const *)a)->sequence;
	const uint64_t second = tenure_of(history, *(struct document *const *)b)->sequence;
	return (first < second) - (first > second);
}

/* Whether a log that was altered stops the command is for the command to say. */
static bool excuse_broken_log(inventory *self, pvg_error **error, pvg_error **err)
{
	if (pvg_error_status(*error) != PVG_REFUSED)
		return pvg_forward(err, error);
	pvg_error_move(&self->broken_log, error);
	return true;
}

static bool read_slot(inventory *self, const char *name, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	g_autoptr(GPtrArray) releases = g_ptr_array_new();
	struct history history = { self, g_intern_string(name), releases };
	if (!slot_new(&slot, self->context, name, err))
		return false;
	const bool read = slot_walk(slot, note_event, &history, &error);
	g_ptr_array_sort_with_data(releases, latest_first, &history);
	for (guint i = 0; i < releases->len; i++)
		tenure_of(&history, releases->pdata[i])->rank = i;
	return read || excuse_broken_log(self, &error, err);
}

struct pruning_history {
	const inventory *inventory;
	const struct event_log *log;
	int64_t time;
	GArray *unfinished; /* of log_event, since the last that finished */
};

static void note_pruned(void *data, const pvg_digest *release)
{
	const struct pruning_history *history = data;
	document_of(history->inventory, release)->pruned_at = history->time;
}

static void note_leftover(void *self, const pvg_digest *digest)
{
	object_of(self, digest)->leftover = true;
}

static bool note_pruning(void *data, const log_event *event, pvg_error **err)
{
	struct pruning_history *history = data;
	const log_event kept = { event->sequence, event->fingerprint,
				 json_object_get(event->json) };
	g_array_append_val(history->unfinished, kept);
	if (pvg_json_is(event->json, "action", "finish"))
		g_array_set_size(history->unfinished, 0);
	history->time = event_microseconds(event);
	for (const char *const *key = PVG_WORDS("releases", "objects", "weights"); *key; key++) {
		pvg_digest list;
		if (pvg_json_digest(&list, event->json, *key))
			object_of(history->inventory, &list)->permanent = true;
	}
	return pruning_visit(history->log, event, "releases", note_pruned, history, err);
}

static bool read_prunings(inventory *self, pvg_error **err)
{
	const struct event_log log = prunings_log(self->context, self->store);
	g_autoptr(GArray) unfinished = g_array_new(false, false, sizeof(log_event));
	g_array_set_clear_func(unfinished, (GDestroyNotify)event_clear);
	PVG_AUTO(pvg_error) error = NULL;
	bool read = log_walk(&log, NULL, note_pruning,
			     &(struct pruning_history){ self, &log, 0, unfinished }, &error);
	for (guint i = 0; read && i < unfinished->len; i++)
		read = pruning_visit(&log, &g_array_index(unfinished, log_event, i), "objects",
				     note_leftover, self, &error);
	return read || excuse_broken_log(self, &error, err);
}

static void note_listed(void *data, const pvg_digest *digest)
{
	const struct pruning_history *history = data;
	struct object *object = g_hash_table_lookup(history->inventory->objects, digest);
	if (object)
		object->listed_at = history->time;
}

static bool date_pruning(void *data, const log_event *event, pvg_error **err)
{
	struct pruning_history *history = data;
	history->time = event_microseconds(event);
	return pruning_visit(history->log, event, "objects", note_listed, history, err);
}

bool inventory_date_prunings(const inventory *self, pvg_error **err)
{
	const struct event_log log = prunings_log(self->context, self->store);
	return self->broken_log ||
	       log_walk(&log, NULL, date_pruning, &(struct pruning_history){ self, &log }, err);
}

/* Documents. They are read on several threads, which lock the inventory to change it. */

static void add_pin(const inventory *self, struct document *document, const pvg_digest *digest)
{
	struct object *pin = object_of(self, digest);
	pin->pinned = true;
	g_ptr_array_add(document->pins, pin);
}

/* A writer that was killed may have left one that nothing names yet. */
static bool is_evidence_tree(const pvg_tree *tree)
{
	for (size_t i = 0; i < tree->count; i++) {
		const char *path = tree->entries[i].path;
		if (!g_str_has_prefix(path, "self/") && !g_str_has_prefix(path, "beside/") &&
		    !g_str_has_prefix(path, "siblings/") &&
		    !g_str_equal(path, "source/origin.json"))
			return false;
	}
	return true;
}

static void take_tree(inventory *self, struct object *object, const pvg_tree *tree)
{
	pthread_mutex_lock(&self->lock);
	struct document *document = document_of(self, &object->digest);
	document->kind = DOCUMENT_TREE;
	document->serves = true;
	if (!document->tenures->len && !document->stored_at && is_evidence_tree(tree))
		object->permanent = true;
	for (size_t i = 0; i < tree->count; i++) {
		add_pin(self, document, &tree->entries[i].digest);
		document->file_bytes += tree->entries[i].size;
	}
	pthread_mutex_unlock(&self->lock);
}

static void take_container(inventory *self, const pvg_target *target)
{
	const pvg_digest *own = pvg_target_fingerprint(target);
	struct pvg_object pin;
	pthread_mutex_lock(&self->lock);
	struct document *document = document_of(self, own);
	document->kind = DOCUMENT_CONTAINER;
	document->type = pvg_target_type(target);
	for (size_t i = 0; pvg_target_object(&pin, target, i); i++) {
		document->serves |= pin.served;
		if (pin.derived || pvg_digest_equal(&pin.digest, own))
			continue;
		if (pin.pins_others)
			document_of(self, &pin.digest);
		if (pin.evidence)
			add_evidence(self, document, &pin.digest);
		else
			add_pin(self, document, &pin.digest);
	}
	pthread_mutex_unlock(&self->lock);
}

/* Fails with PVG_EUSAGE if it is neither a tree nor a container. */
static bool read_document(inventory *self, struct object *object, pvg_error **err)
{
	const struct pvg_stored_options options = { .size = sizeof options,
						    .documents_only = true };
	PVG_AUTO(pvg_tree) tree = NULL;
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_store_tree(&tree, self->store, &object->digest, &error)) {
		take_tree(self, object, tree);
		return true;
	}
	if (pvg_error_status(error) != PVG_REFUSED)
		return pvg_forward(err, &error);
	if (!pvg_target_open_stored(&target, self->context, &(struct pvg_stored){ object->digest },
				    &options, err))
		return false;
	if (!pvg_target_type(target))
		return pvg_forward(err, &error);
	take_container(self, target);
	return true;
}

struct batch {
	inventory *inventory;
	GPtrArray *objects;
};

struct evidence_visit {
	inventory *inventory;
	struct document *document;
};

static void note_evidence(void *data, const pvg_digest *digest)
{
	const struct evidence_visit *visit = data;
	pthread_mutex_lock(&visit->inventory->lock);
	add_evidence(visit->inventory, visit->document, digest);
	pthread_mutex_unlock(&visit->inventory->lock);
}

static bool read_known(void *data, size_t index, pvg_error **err)
{
	const struct batch *batch = data;
	inventory *self = batch->inventory;
	struct object *object = batch->objects->pdata[index];
	struct document *document = object->document;
	PVG_AUTO(pvg_error) error = NULL;
	/* Even if the listing lacked it: it may have been stored since. */
	if (document->kind == DOCUMENT_UNREAD && !read_document(self, object, &error)) {
		if (error->code == PVG_EIO)
			return pvg_forward(err, &error);
		/* What has been live is no plain object: its plugin is not installed here. */
		const bool plain = error->code == PVG_EUSAGE && !document->tenures->len;
		document->kind = plain ? DOCUMENT_PLAIN : DOCUMENT_UNREADABLE;
	}
	if (document->kind == DOCUMENT_PLAIN)
		return true;
	return pvg_store_visit_evidence(self->store, &object->digest, note_evidence,
					&(struct evidence_visit){ self, document }, err);
}

/* Only the first bytes are read of an object that cannot be a document. */
static bool read_unknown(void *data, size_t index, pvg_error **err)
{
	const struct batch *batch = data;
	struct object *object = batch->objects->pdata[index];
	g_autofree char *key = pvg_object_key("objects", &object->digest);
	PVG_AUTO(pvg_error) error = NULL;
	char start[2] = "";
	if (pvg_storage_read(pvg_store_storage(batch->inventory->store), key, start, sizeof start,
			     0, &error) &&
	    memcmp(start, "{\"", sizeof start) == 0)
		read_document(batch->inventory, object, &error);
	return !error || error->code != PVG_EIO || pvg_forward(err, &error);
}

static bool read_batch(inventory *self, GPtrArray *objects,
		       bool (*read)(void *data, size_t index, pvg_error **err), pvg_error **err)
{
	return pvg_parallel_try(pvg_store_threads(self->store, objects->len), objects->len, read,
				&(struct batch){ self, objects }, err);
}

/* Reads the documents from *@done on, and those that they lead to. */
static bool read_documents(inventory *self, guint *done, pvg_error **err)
{
	while (*done < self->documents->len) {
		g_autoptr(GPtrArray) batch = g_ptr_array_new();
		for (; *done < self->documents->len; ++*done)
			g_ptr_array_add(batch, self->documents->pdata[*done]);
		if (!read_batch(self, batch, read_known, err))
			return false;
	}
	return true;
}

/* Older versions noted nothing about what they stored and never activated. */
static bool find_other_documents(inventory *self, pvg_error **err)
{
	g_autoptr(GPtrArray) unknown = g_ptr_array_new();
	GHashTableIter each;
	g_hash_table_iter_init(&each, self->objects);
	for (void *key = NULL; g_hash_table_iter_next(&each, &key, NULL);) {
		const struct object *object = key;
		if (object->present && !object->document && !object->pinned && !object->permanent &&
		    object->size <= PVG_MAX_DOCUMENT)
			g_ptr_array_add(unknown, key);
	}
	return read_batch(self, unknown, read_unknown, err);
}

bool inventory_take(inventory **out, pvg_context *context, pvg_error **err)
{
	pvg_store *store = pvg_context_store(context, err);
	if (!store)
		return false;
	PVG_AUTO(inventory) self = g_new(inventory, 1);
	*self = (inventory){ .context = context,
			     .store = store,
			     .objects = pvg_digest_table_new(),
			     .documents = g_ptr_array_new(),
			     .stale_keys = g_ptr_array_new_with_free_func(g_free),
			     .lock = PTHREAD_MUTEX_INITIALIZER };
	pvg_storage *storage = pvg_store_storage(store);
	/* A claim goes only after its event is written, so in this order one of the two is seen. */
	if (!pvg_storage_list(storage, CLAIM_KEYS, "", note_claim, self, err) ||
	    !pvg_storage_list(storage, STORED_KEYS, "", note_time, self, err))
		return false;
	g_autoptr(GPtrArray) slots = slot_names(context, NULL, err);
	if (!slots)
		return false;
	for (guint i = 0; i < slots->len; i++)
		if (!read_slot(self, slots->pdata[i], err))
			return false;
	guint done = 0;
	if (!pvg_storage_list(storage, "objects/", "", note_object, self, err) ||
	    !read_prunings(self, err) || !read_documents(self, &done, err) ||
	    !find_other_documents(self, err) || !read_documents(self, &done, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}
