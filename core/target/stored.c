/* Opening a stored tree or container as a target. */
#include "expansion.h"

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
	return pvg_expansion_own_tree(expansion, view, id->has_evidence ? &id->evidence : NULL,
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

bool pvg_stored_open(pvg_target *target, const struct pvg_stored *id,
		     const struct pvg_stored_options *options, pvg_error **err)
{
	struct pvg_stored_target *stored = target->stored = g_new(struct pvg_stored_target, 1);
	*stored = (struct pvg_stored_target){
		.id = *id,
		.named_by_caller = options->named_by_caller,
		.pins = g_array_new(false, false, sizeof(struct pvg_pin)),
		.parts = g_ptr_array_new_with_free_func((GDestroyNotify)pvg_target_free),
		.faults = g_ptr_array_new_with_free_func((GDestroyNotify)pvg_error_free),
	};
	g_autoptr(GHashTable) objects = pvg_digest_table_new();
	struct pvg_expansion expansion = { target, pvg_context_store(target->context, err), options,
					   objects };
	if (!expansion.store ||
	    (options->checkout && !pvg_storage_open_at(&stored->checkout, target->context, "fs",
						       options->checkout, err)) ||
	    !expand(&expansion, id, err) || (stored->checkout && !find_strays(&expansion, err)))
		return false;
	pvg_target_seal(target);
	return true;
}

bool pvg_pin_holds(const struct pvg_pin *pin)
{
	return pin->blob && pin->blob->hashed && pvg_digest_equal(&pin->blob->digest, &pin->digest);
}

void pvg_stored_free(struct pvg_stored_target *stored)
{
	if (!stored)
		return;
	g_array_unref(stored->pins);
	g_ptr_array_unref(stored->parts);
	g_ptr_array_unref(stored->faults);
	pvg_storage_free(stored->checkout);
	g_free(stored);
}
