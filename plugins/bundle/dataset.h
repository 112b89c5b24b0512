/* A dataset on its way from a recipe to the store, where each request has one dataset. */
#pragma once

#include "packing.h"

typedef struct {
	const char *pointer;   /* of its mapping in the recipe */
	json_object *mapping;  /* borrowed */
	json_object *document; /* the request, until dataset_build() adds the data */
	pvg_digest request, fingerprint;
	bool existed;
	bool mends_record; /* the store's record of the request is damaged, and is written again */
} dataset;

/** Reads what makes up the request. It does not touch `data`, which need not exist yet. */
PVG_MUST_USE bool dataset_request(dataset *self, packing *job, const char *pointer,
				  pvg_error **err);
/** Sets `existed`, and then `fingerprint`, if the store has a dataset for the request. */
PVG_MUST_USE bool dataset_look_up(dataset *self, packing *job, pvg_error **err);
/** Reads the data and sets `fingerprint`. Fails if the request was built with other data. */
PVG_MUST_USE bool dataset_build(dataset *self, packing *job, pvg_error **err);
/** After packing_store(): stores the document, and then records it under its request. */
PVG_MUST_USE bool dataset_store(dataset *self, packing *job, pvg_error **err);
void dataset_clear(dataset *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(dataset, dataset_clear)
