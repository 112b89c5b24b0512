/* Choosing what a pruning deletes. */
#include "prune-plan.h"

#include <string.h>

void plan_clear(plan *self)
{
	g_clear_pointer(&self->releases, g_ptr_array_unref);
	for (size_t i = 0; i < G_N_ELEMENTS(self->stages); i++)
		g_clear_pointer(&self->stages[i], g_ptr_array_unref);
	inventory_free(self->inventory);
	*self = (plan){ 0 };
}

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

/* A policy may hold each release against a stored one, such as its base model. */
static bool keep_named_by(const inventory *all, json_object *policy, pvg_error **err)
{
	json_object *with = pvg_json_get(policy, "with");
	if (!json_object_is_type(with, json_type_object))
		return true;
	for (struct lh_entry *each = lh_table_head(json_object_get_object(with)); each;
	     each = lh_entry_next(each)) {
		const char *target = pvg_json_string(lh_entry_v(each), "") ?: "";
		PVG_AUTO(pvg_error) error = NULL;
		struct object *named = NULL;
		pvg_digest digest;
		if (pvg_store_resolve(&digest, all->store, target, &error))
			named = g_hash_table_lookup(all->objects, &digest);
		else if (error->code == PVG_EIO)
			return pvg_forward(err, &error);
		if (named)
			object_mark(named, KEPT);
	}
	return true;
}

/* The checks and rollbacks of the releases that stay will apply these again. */
static bool keep_for_stored_policies(const inventory *all, pvg_error **err)
{
	g_autoptr(GHashTable) policies = pvg_digest_table_new();
	for (guint i = 0; i < all->documents->len; i++) {
		const struct object *object = all->documents->pdata[i];
		const GArray *tenures = object->document->tenures;
		for (guint j = 0; (object->marks & KEPT) && j < tenures->len; j++)
			if (g_array_index(tenures, struct tenure, j).has_policy)
				pvg_digest_table_add(
					policies, &g_array_index(tenures, struct tenure, j).policy);
	}
	GHashTableIter each;
	g_hash_table_iter_init(&each, policies);
	for (void *digest = NULL; g_hash_table_iter_next(&each, &digest, NULL);) {
		PVG_AUTO(json_object) policy = NULL;
		if (!pvg_store_json(&policy, all->store, digest, err)) {
			pvg_error_prefix(err, "nothing is pruned, since the policy of a release "
					      "that stays cannot be read: ");
			return (*err)->code != PVG_EIO && pvg_named(err, "store_damaged");
		}
		if (!keep_named_by(all, policy, err))
			return false;
	}
	return true;
}

static bool keep_for_configured_policies(const inventory *all, pvg_error **err)
{
	PVG_AUTO(json_object) slots = pvg_config_sections(all->context, "slot");
	for (size_t i = 0; i <= pvg_json_count(slots); i++) {
		const char *slot = pvg_json_string(pvg_json_at(slots, i), "");
		PVG_AUTO(pvg_policy) policy = NULL;
		if (slot ? !pvg_policy_load_for_slot(&policy, all->context, slot, err)
			 : !pvg_policy_load(&policy, all->context, NULL, err))
			return false;
		if (!keep_named_by(all, pvg_policy_document(policy), err))
			return false;
	}
	return true;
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

bool plan_make(plan *self, pvg_context *context, const struct rules *rules, GHashTable *allowed,
	       pvg_error **err)
{
	plan_clear(self);
	if (!inventory_take(&self->inventory, context, err))
		return false;
	if (self->inventory->broken_log)
		return pvg_forward(err, &self->inventory->broken_log);
	mark_kept(self->inventory, rules, allowed);
	if (!keep_for_stored_policies(self->inventory, err) ||
	    !keep_for_configured_policies(self->inventory, err) ||
	    !check_readable(self->inventory, err) || !mark_unfinished(self->inventory, rules, err))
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
