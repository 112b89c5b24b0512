/* Builds a dataset's document, and keeps one dataset for each request. */
#include "dataset.h"
#include "stored.h"

static bool pin_definition(json_object *document, const char *member, packing *job,
			   json_object *mapping, const char *parent, const char *key,
			   pvg_error **err)
{
	struct source *source;
	if (!packing_add(&source, job, mapping, parent, key, PIN_DEFINITION, err) ||
	    !packing_hash(job, source, NULL, err))
		return false;
	set_pin(document, member, source);
	return true;
}

static bool pin_definitions(dataset *self, packing *job, const struct pin *pin, pvg_error **err)
{
	g_autofree char *parent = pointer_below(self->pointer, pin->name);
	json_object *mapping;
	if (!json_object_object_get_ex(self->mapping, pin->name, &mapping))
		return true;
	if (!mapping)
		return packing_refuse_empty(job, parent, err);
	if (!json_object_object_length(mapping))
		return true;
	json_object *pins = pvg_json_set(self->document, pin->member, json_object_new_object());
	json_object_object_foreach(mapping, name, unused) {
		(void)unused;
		if (!pin_definition(pins, name, job, mapping, parent, name, err))
			return false;
	}
	return true;
}

static bool pin_request_member(dataset *self, packing *job, const struct pin *pin, pvg_error **err)
{
	switch (pin->kind) {
	case PIN_VALUE:
		return packing_set_value(self->document, pin->member, job, self->mapping,
					 self->pointer, pin->name, err);
	case PIN_DEFINITION:
		return pin_definition(self->document, pin->member, job, self->mapping,
				      self->pointer, pin->name, err);
	case PIN_DEFINITIONS:
		return pin_definitions(self, job, pin, err);
	default:
		return true;
	}
}

bool dataset_request(dataset *self, packing *job, const char *pointer, pvg_error **err)
{
	*self = (dataset){
		.pointer = pointer,
		.mapping = pvg_json_get(job->recipe.root, pointer + !!*pointer),
		.document = json_object_new_object(),
	};
	pvg_json_set_string(self->document, "type", DATASET_TYPE);
	for (const struct pin *pin = dataset_format.pins; pin->name; pin++)
		if (!pin_request_member(self, job, pin, err))
			return false;
	return pvg_json_canonical(NULL, NULL, &self->request, job->context, self->document, err) ||
	       input_blame(&job->recipe, pointer, err);
}

/* NULL for a request with no cursors: it names no snapshot, so two builds of it may well differ. */
static char *request_key(const dataset *self)
{
	if (!pvg_json_get(self->document, "cursors"))
		return NULL;
	return g_strconcat("requests/", PVG_DIGEST_HEX(&self->request), NULL);
}

bool dataset_look_up(dataset *self, packing *job, pvg_error **err)
{
	g_autofree char *key = request_key(self);
	PVG_AUTO(pvg_error) error = NULL;
	self->existed = key && pvg_store_lookup(&self->fingerprint, job->store, key, &error);
	if (error && error->code == PVG_EINVALID)
		pvg_error_hint(&error, "add the dataset again, with its data, to repair that");
	return !error || error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
}

static bool refuse_other_data(const dataset *self, const packing *job, const pvg_digest *existing,
			      pvg_error **err)
{
	g_autofree char *pointer = pointer_below(self->pointer, "data");
	pvg_error_set(err, PVG_EINVALID,
		      "the build is not reproducible: this request already has the dataset %s, "
		      "with other data",
		      PVG_DIGEST_TEXT(existing));
	pvg_error_hint(err, "use that dataset; or, if the inputs did change, say so in `cursors`");
	pvg_error_name(err, "dataset_not_reproducible");
	return input_blame(&job->recipe, pointer, err);
}

/* A record has no digest to be checked by. It is taken for damaged if it leads to no object, while
 * the dataset that was just built for its request is in the store. */
static bool record_is_damaged(const dataset *self, packing *job, const pvg_digest *built)
{
	g_autofree char *key = request_key(self);
	PVG_AUTO(pvg_error) error = NULL;
	pvg_digest named, found;
	if (!key)
		return false;
	if (pvg_store_lookup(&named, job->store, key, &error)) {
		if (pvg_store_resolve(&found, job->store, PVG_DIGEST_TEXT(&named), &error) ||
		    error->code != PVG_ENOTFOUND)
			return false;
	} else if (error->code != PVG_EINVALID) {
		return false;
	}
	return pvg_store_resolve(&found, job->store, PVG_DIGEST_TEXT(built), NULL);
}

bool dataset_build(dataset *self, packing *job, pvg_error **err)
{
	struct source *data;
	if (!packing_add(&data, job, self->mapping, self->pointer, "data", PIN_TREE, err) ||
	    !packing_hash(job, data, NULL, err))
		return false;
	set_pin(self->document, "data_fingerprint", data);

	pvg_digest built;
	if (!pvg_json_canonical(NULL, NULL, &built, job->context, self->document, err))
		return false;
	self->mends_record = record_is_damaged(self, job, &built);
	if (!self->mends_record && !dataset_look_up(self, job, err))
		return false;
	if (!self->existed || pvg_digest_equal(&built, &self->fingerprint)) {
		self->fingerprint = built;
		return true;
	}
	if (data)
		return refuse_other_data(self, job, &self->fingerprint, err);

	/* The request alone stands for the dataset that was built for it. */
	g_auto(stored) existing = { 0 };
	if (!stored_read(&existing, job->context, &self->fingerprint, PIN_DATASET, err))
		return input_blame(&job->recipe, self->pointer, err);
	json_object_put(self->document);
	self->document = pvg_steal(&existing.document);
	return true;
}

bool dataset_store(dataset *self, packing *job, pvg_error **err)
{
	if (!pvg_store_add_json(&self->fingerprint, job->store, self->document, err) ||
	    !pvg_store_announce(job->store, &self->fingerprint, err))
		return false;
	g_autofree char *key = request_key(self);
	pvg_digest first = self->fingerprint;
	if ((self->mends_record && !pvg_store_forget(job->store, key, err)) ||
	    (key && !pvg_store_name(&first, job->store, key, err)))
		return false;
	/* Another build may have come first since dataset_build() looked. */
	return pvg_digest_equal(&first, &self->fingerprint) ||
	       refuse_other_data(self, job, &first, err);
}

void dataset_clear(dataset *self)
{
	json_object_put(self->document);
}
