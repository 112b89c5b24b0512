/* Names every object that a bundle or a dataset pins, and says which of them are served. */
#include "container.h"
#include "format.h"

#define STAMP_MEMBER "bundle_id"

static bool expand_definition(pvg_expansion *expansion, const char *place, const pvg_digest *digest,
			      pvg_error **err)
{
	pvg_store *store = pvg_context_store(pvg_expansion_context(expansion), err);
	if (!store)
		return false;
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_store_view(&view, store, digest, UINT64_MAX, &error) && error->code == PVG_EIO)
		return pvg_forward(err, &error);
	/* The gate reports an object that is missing or damaged. */
	if (view && is_tree_text(view->bytes, view->length))
		return pvg_expansion_tree(expansion, place, digest, NULL, err);
	return pvg_expansion_pin(expansion, place, digest, false, err);
}

static bool expand_pins(pvg_expansion *expansion, const char *parent, json_object *document,
			const struct format *format, pvg_error **err);

static bool expand_pin(pvg_expansion *expansion, const char *place, json_object *value,
		       enum pin_kind kind, pvg_error **err)
{
	pvg_digest digest;
	if (kind == PIN_DEFINITIONS) {
		json_object_object_foreach(value, name, definition) {
			g_autofree char *below = place_below(place, name);
			if (!expand_pin(expansion, below, definition, PIN_DEFINITION, err))
				return false;
		}
	}
	if (kind == PIN_VALUE || !pvg_json_digest(&digest, value, ""))
		return true;
	if (kind == PIN_TREE)
		return pvg_expansion_tree(expansion, place, &digest, NULL, err);
	if (kind == PIN_DEFINITION)
		return expand_definition(expansion, place, &digest, err);
	if (kind == PIN_DOCUMENT)
		return pvg_expansion_pin(expansion, place, &digest, false, err);

	PVG_AUTO(json_object) dataset = NULL;
	return pvg_expansion_follow(&dataset, expansion, place, &digest, err) &&
	       (!dataset || expand_pins(expansion, place, dataset, &dataset_format, err));
}

/* A bundle's own trees are left to expand_model(). */
static bool expand_pins(pvg_expansion *expansion, const char *parent, json_object *document,
			const struct format *format, pvg_error **err)
{
	if (!pvg_shape_check(document, format->shape, err))
		return pvg_prefix(err, "malformed %s: ", format->noun);
	for (const struct pin *pin = format->pins; pin->name; pin++) {
		json_object *value = pvg_json_get(document, pin->member);
		if (!value || (format == &bundle_format && pin->kind == PIN_TREE))
			continue;
		g_autofree char *place = place_below(parent, pin->name);
		if (!expand_pin(expansion, place, value, pin->kind, err))
			return false;
	}
	return true;
}

static bool expand_model(pvg_expansion *expansion, json_object *bundle, pvg_error **err)
{
	pvg_digest tree, evidence;
	const struct pvg_part checkpoint = {
		.served = true,
		.verifiers = CHECKPOINT_VERIFIERS,
		.evidence = pvg_json_digest(&evidence, bundle, "evidence_fingerprint") ? &evidence
										       : NULL,
	};
	const struct pvg_part encoders = { .served = true, .verifiers = ENCODER_VERIFIERS };

	if (pvg_json_digest(&tree, bundle, "checkpoint_fingerprint") &&
	    !pvg_expansion_tree(expansion, "checkpoint", &tree, &checkpoint, err))
		return false;
	return !pvg_json_digest(&tree, bundle, "encoders_fingerprint") ||
	       pvg_expansion_tree(expansion, "encoders", &tree, &encoders, err);
}

static bool expand_bundle(pvg_expansion *expansion, json_object *bundle, const pvg_digest *id,
			  pvg_error **err)
{
	if (!expand_pins(expansion, "", bundle, &bundle_format, err) ||
	    !expand_model(expansion, bundle, err))
		return false;
	PVG_AUTO(json_object) stamp = json_object_new_object();
	pvg_json_set_digest(stamp, STAMP_MEMBER, id);
	pvg_json_set_string(stamp, "model_fingerprint",
			    pvg_json_string(bundle, "checkpoint_fingerprint"));
	return pvg_expansion_pin(expansion, BUNDLE_FILE, id, true, err) &&
	       pvg_expansion_serve(expansion, "stamp.json", stamp, err);
}

static bool expand_dataset(pvg_expansion *expansion, json_object *dataset,
			   const pvg_digest *fingerprint, pvg_error **err)
{
	return expand_pins(expansion, "", dataset, &dataset_format, err) &&
	       pvg_expansion_pin(expansion, "dataset.json", fingerprint, false, err);
}

const struct pvg_container bundle_container = { sizeof bundle_container, BUNDLE_TYPE, expand_bundle,
						STAMP_MEMBER };
const struct pvg_container dataset_container = { sizeof dataset_container, DATASET_TYPE,
						 expand_dataset, NULL };
