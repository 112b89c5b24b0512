/* What the parts of the registry backend share. */
#pragma once

#include "registry.h"

/** Adds the files of the tar layers among @layers to the registry's, with their bytes in its spool.
 *  Nothing of a layer counts unless the whole of it has its digest. */
PVG_MUST_USE bool oci_unpack(registry *self, const GArray *layers, pvg_error **err);

/** Adds what cosign attached to the manifest @digest to `bundles` and `legacy` of the origin. It
 *  checks no signature, and passes over what is malformed. */
PVG_MUST_USE bool oci_find_signatures(registry *self, const pvg_digest *digest, pvg_error **err);
/** @bytes as a JSON string of base64. */
json_object *oci_base64(GBytes *bytes);
