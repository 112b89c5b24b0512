/* Reads stored trees, documents, datasets and bundles, and tells one from another. */
#include "stored.h"

static bool take_as(stored *self, const struct format *format, pvg_error **err)
{
	if (!pvg_json_is(self->document, "type", format->type))
		return pvg_fail(err, PVG_EINVALID, "%s is not a %s",
				PVG_DIGEST_TEXT(&self->fingerprint), format->noun);
	self->format = format;
	return pvg_shape_check(self->document, format->shape, err) ||
	       pvg_prefix(err, "malformed %s: ", format->noun);
}

bool stored_read(stored *self, pvg_context *context, const pvg_digest *digest, enum pin_kind kind,
		 pvg_error **err)
{
	*self = (stored){ .fingerprint = *digest };
	pvg_store *store = pvg_context_store(context, err);
	if (!store)
		return false;
	if (kind == PIN_TREE)
		return pvg_store_tree(&self->tree, store, digest, err);

	if (!pvg_store_view(&self->text, store, digest,
			    kind == PIN_DEFINITION ? UINT64_MAX : PARSED_LIMIT, err))
		return false;
	if (kind == PIN_DEFINITION && is_tree_text(self->text->bytes, self->text->length))
		return pvg_store_tree(&self->tree, store, digest, err);
	return kind != PIN_DATASET ||
	       (stored_parse(self, err) && take_as(self, &dataset_format, err));
}

bool stored_parse(stored *self, pvg_error **err)
{
	return pvg_json_parse(&self->document, self->text->bytes, self->text->length,
			      PVG_JSON_EXACT | PVG_JSON_BOUNDED, err) ||
	       pvg_prefix(err, "%s is not a document: ", PVG_DIGEST_TEXT(&self->fingerprint));
}

bool stored_open(stored *self, pvg_context *context, const char *name, pvg_error **err)
{
	pvg_digest digest;
	PVG_AUTO(pvg_error) error = NULL;
	pvg_store *store = pvg_context_store(context, err);
	if (!store)
		return false;
	if (!pvg_store_resolve(&digest, store, name, &error) ||
	    !stored_read(self, context, &digest, PIN_DOCUMENT, &error) ||
	    !stored_parse(self, &error)) {
		if (error->code == PVG_ENOTFOUND)
			pvg_error_name(&error, "bundle_not_found");
		return pvg_forward(err, &error);
	}
	bool dataset = pvg_json_is(self->document, "type", DATASET_TYPE);
	return take_as(self, dataset ? &dataset_format : &bundle_format, err);
}

void stored_clear(stored *self)
{
	pvg_tree_free(self->tree);
	pvg_view_free(self->text);
	json_object_put(self->document);
}
