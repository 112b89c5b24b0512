/* Opening a target by its name, and a stored tree or container as a target. */
#include "contents.h"

/* The `type` member of a stored document; NULL for any other object. */
static char *type_of(const pvg_view *view)
{
	struct pvg_scanner scanner;
	struct pvg_token token;
	pvg_scanner_init(&scanner, view->bytes, view->length);
	if (!pvg_scanner_next(&token, &scanner, NULL) || token.kind != PVG_TOKEN_OBJECT)
		return NULL;
	while (pvg_scanner_next(&token, &scanner, NULL) && token.kind == PVG_TOKEN_KEY) {
		PVG_AUTO(json_object) type = NULL;
		if (pvg_token_is(&token, "type"))
			return pvg_scanner_value(&type, &scanner, 0, NULL)
				       ? g_strdup(pvg_json_string(type, ""))
				       : NULL;
		if (!pvg_scanner_skip(NULL, &scanner, NULL))
			break;
	}
	return NULL;
}

static bool expand_container(struct pvg_expansion *expansion, const pvg_view *view,
			     const char *type, pvg_error **err)
{
	pvg_target *target = expansion->target;
	const struct pvg_container *container = NULL;
	if (type && !pvg_context_container(&container, target->context, type, err))
		return false;
	if (!container) {
		pvg_error_set(
			err, PVG_EUSAGE,
			"%s is neither a tree nor a document that an installed plugin can verify",
			target->name);
		return pvg_hint(err, "`provgate store get` prints any object");
	}
	target->type = container->type;
	PVG_AUTO(json_object) document = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_json_parse(&document, view->bytes, view->length, 0, &error) ||
	    !container->expand(expansion, document, &target->stored->id.fingerprint, &error)) {
		pvg_error_set(&error, PVG_EIO, "the plugin for %s failed and gave no reason", type);
		if (pvg_error_status(error) != PVG_REFUSED)
			return pvg_forward(err, &error);
		pvg_expansion_fault(expansion, "", &error);
	}
	pvg_expansion_list_pins(expansion);
	return true;
}

static bool expand(struct pvg_expansion *expansion, const struct pvg_stored *id, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	if (!pvg_expansion_read(&view, expansion, "", &id->fingerprint, err))
		return false;
	if (!view)
		return true;
	g_autofree char *type = type_of(view);
	if (g_strcmp0(type, PVG_TREE_TYPE) != 0)
		return expand_container(expansion, view, type, err);
	struct pvg_stored *own = &expansion->target->stored->id;
	if (expansion->options->all_evidence &&
	    !pvg_evidence_choose(own, &expansion->target->evidence_tree, expansion->store, err))
		return false;
	return pvg_expansion_own_tree(expansion, view, own->has_evidence ? &own->evidence : NULL,
				      err);
}

struct strays {
	const struct pvg_expansion *expansion;
	GHashTable *served;
};

static enum pvg_walk note_stray(void *data, const struct pvg_entry *entry)
{
	const struct strays *strays = data;
	PVG_AUTO(pvg_error) error = NULL;
	if (entry->link ||
	    (!entry->directory && !g_hash_table_contains(strays->served, entry->key))) {
		pvg_error_set(&error, PVG_EINVALID, "is being served, but it was never activated");
		pvg_error_hint(&error, "run `provgate slot sync`");
		pvg_expansion_fault(strays->expansion, entry->key, &error);
	}
	return PVG_WALK_ON;
}

static bool find_strays(const struct pvg_expansion *expansion, pvg_error **err)
{
	const struct pvg_stored_target *stored = expansion->target->stored;
	g_autoptr(GHashTable) served = g_hash_table_new(g_str_hash, g_str_equal);
	for (guint i = 0; i < stored->pins->len; i++) {
		const struct pvg_pin *pin = &g_array_index(stored->pins, struct pvg_pin, i);
		if (pin->served)
			g_hash_table_add(served, (void *)pin->place);
	}
	struct strays strays = { expansion, served };
	return pvg_storage_list(stored->checkout, "", "", note_stray, &strays, err);
}

static bool open_stored(pvg_target *target, const struct pvg_stored *id,
			const struct pvg_stored_options *options, const char *const *exclude,
			pvg_error **err)
{
	struct pvg_stored_target *stored = target->stored = g_new(struct pvg_stored_target, 1);
	*stored = (struct pvg_stored_target){
		.id = *id,
		.whole = id->fingerprint,
		.named_by_caller = options->named_by_caller,
		.pins = g_array_new(false, false, sizeof(struct pvg_pin)),
		.parts = g_ptr_array_new_with_free_func((GDestroyNotify)pvg_target_free),
		.faults = g_ptr_array_new_with_free_func((GDestroyNotify)pvg_error_free),
	};
	target->offline = options->mirror_only;
	g_autoptr(GHashTable) objects = pvg_digest_table_new();
	struct pvg_expansion expansion = { target, pvg_context_store(target->context, err), options,
					   exclude, objects };
	if (!expansion.store ||
	    (options->checkout &&
	     !pvg_storage_open(&stored->checkout, target->context, options->checkout, err)) ||
	    !expand(&expansion, id, err) || (stored->checkout && !find_strays(&expansion, err)))
		return false;
	pvg_target_index(target);
	return true;
}

bool pvg_target_open_stored(pvg_target **out, pvg_context *context, const struct pvg_stored *id,
			    const struct pvg_stored_options *given, pvg_error **err)
{
	struct pvg_stored_options options;
	pvg_copy_sized(&options, sizeof options, given);
	PVG_AUTO(pvg_target) target =
		pvg_target_new(context, PVG_DIGEST_TEXT(&id->fingerprint), NULL, options.snapshot);
	target->pool->objects = &pvg_stored_objects;
	if (!open_stored(target, id, &options, NULL, err))
		return false;
	*out = pvg_steal(&target);
	return true;
}

static bool open_fingerprint(pvg_target *target, const struct pvg_target_options *options,
			     pvg_error **err)
{
	if (options->lock)
		return pvg_fail(
			err, PVG_EUSAGE,
			"a stored target has its evidence with it; --lock is for directories");
	pvg_store *store = pvg_context_store(target->context, err);
	struct pvg_stored id = { 0 };
	if (!store)
		return false;
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_store_resolve(&id.fingerprint, store, target->name, &error)) {
		if (error->code == PVG_ENOTFOUND)
			error->code = PVG_EUSAGE;
		pvg_error_name(&error, error->code == PVG_EUSAGE ? "target_not_found" : NULL);
		return pvg_forward(err, &error);
	}
	const struct pvg_stored_options how = { .named_by_caller = true, .all_evidence = true };
	return open_stored(target, &id, &how, options->exclude, err);
}

bool pvg_target_open(pvg_target **out, pvg_context *context, const char *name,
		     const struct pvg_target_options *given, pvg_error **err)
{
	struct pvg_target_options options;
	pvg_copy_sized(&options, sizeof options, given);
	PVG_AUTO(pvg_target) target = pvg_target_new(context, name, NULL, options.snapshot);
	target->pool->objects = &pvg_stored_objects;
	target->stored_evidence = options.stored_evidence;
	PVG_AUTO(pvg_error) error = NULL;
	if (!(g_str_has_prefix(name, "sha256:") ? open_fingerprint(target, &options, &error)
						: pvg_location_open(target, &options, &error)))
		return pvg_forward(err, &error);
	if (!pvg_target_attach_files(target, options.evidence_flags, err))
		return false;
	*out = pvg_steal(&target);
	return true;
}

bool pvg_target_object(struct pvg_object *out, const pvg_target *target, size_t index)
{
	if (!target->stored || index >= target->stored->pins->len)
		return false;
	const struct pvg_pin *pin = &g_array_index(target->stored->pins, struct pvg_pin, index);
	const pvg_store *store = pvg_context_store(target->context, NULL);
	*out = (struct pvg_object){
		.place = pin->place,
		.digest = pin->digest,
		.size = pin->blob ? pin->blob->size : 0,
		.derived = pin->derived,
		.served = pin->served,
		.evidence = pin->evidence,
		.missing = !pin->blob && !pin->derived,
		.mirrored = pin->blob && pin->blob->storage == store->mirror,
		.pins_others = pin->essential,
		.intact = pin->read_intact || pvg_pin_holds(pin),
	};
	return true;
}
