/* What the parts of the registry backend share. */
#pragma once

#include "registry.h"

#include <stdatomic.h>
#include <tar/entry.h>

/** Gives a registry that is newly opened its origin and its files. */
PVG_MUST_USE bool oci_resolve(registry *self, pvg_error **err);

/** Adds the files of @layers, an array of struct oci_layer, to the registry's. Fetches the tar
 *  layers that are not excluded and whose members the home does not remember. */
PVG_MUST_USE bool oci_list_layers(registry *self, GArray *layers, pvg_error **err);
/** Where to read @file: from itself or, for the member of a tar layer, from its
 *  unpacked *@bytes. */
PVG_MUST_USE bool oci_fetch_member(remote_file **bytes, registry *self, remote_file *file,
				   pvg_error **err);

/** The members of a tar layer that bear on the model, in order. Each has a clean name, a
 *  tar_kind, and, if it is regular, a size and a digest. */
#define OCI_MEMBERS_TYPE "a(ayyts)"
#define OCI_MEMBER_FORMAT "(^&ayyt&s)"

/** The directory of an image that holds the model, and how a layer deletes what lies below it. */
#define OCI_MODELS "models"
#define OCI_WHITEOUT ".wh."
#define OCI_OPAQUE ".wh..wh..opq"

/** What the layers that are unpacked together may still use up. */
struct oci_allowance {
	_Atomic int64_t bytes; /* beyond what each layer's own size allows */
	_Atomic int64_t members;
	_Atomic uint64_t names_size; /* used so far; see remote_count_path() */
};
#define OCI_FULL_ALLOWANCE                           \
	{                                            \
		INT64_C(256) << 20, REMOTE_MAX_FILES \
	}

/** Takes @amount from one of those. Gives false if there was less. */
static inline bool oci_spend(_Atomic int64_t *left, int64_t amount)
{
	return atomic_fetch_sub(left, amount) >= amount;
}

/** How many ranges are fetched side by side, over all layers. */
#define OCI_RANGES 16

/** Fetches a tar layer on @ranges connections, and adds its files to the registry's @unpacked.
 *  Nothing of it counts unless the whole has its digest. */
PVG_MUST_USE bool oci_unpack(GVariant **members, registry *self, const struct oci_layer *layer,
			     uint32_t ranges, struct oci_allowance *allowance, pvg_error **err);

/** The members that this home has seen in @layer, or NULL. */
GVariant *oci_recall_members(const registry *self, const struct oci_layer *layer);
/** A failure only costs a later run the download. */
void oci_remember_members(pvg_context *context, const struct oci_layer *layer, GVariant *members);

/** Adds what cosign attached to the manifest @digest to `bundles` and `legacy` of the origin. It
 *  checks no signature, and passes over what is malformed. */
PVG_MUST_USE bool oci_find_signatures(registry *self, const pvg_digest *digest, pvg_error **err);
/** @bytes as a JSON string of base64. */
json_object *oci_base64(GBytes *bytes);

/* Members of struct pvg_backend. */
bool oci_read(void *self, const char *key, void *buffer, size_t length, uint64_t offset,
	      pvg_error **err);
void oci_close(void *self);
