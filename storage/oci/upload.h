/* Writing to a registry. */
#pragma once

#include "registry.h"

json_object *oci_descriptor_new(const char *type, const struct oci_blob *blob);
/** A manifest with no layers yet. Takes over @config. */
json_object *oci_manifest_new(const char *artifact_type, json_object *config);

PVG_MUST_USE bool registry_has_blob(bool *out, registry *self, const struct oci_blob *blob,
				    pvg_error **err);
PVG_MUST_USE bool registry_put_blob(registry *self, const struct oci_blob *blob, const void *bytes,
				    pvg_error **err);
/** Those two, for bytes at hand. @out may be NULL. */
PVG_MUST_USE bool registry_put_bytes(struct oci_blob *out, registry *self,
				     const struct pvg_span *bytes, pvg_error **err);
/** @name is a tag or the digest. *@indexed, if given, tells whether the registry itself now lists
 *  the manifest among the referrers of its subject. */
PVG_MUST_USE bool registry_put_manifest(bool *indexed, registry *self, const char *name,
					json_object *manifest, pvg_error **err);
/** Makes @bytes a referrer of the manifest @subject, as cosign does. Doing it again
 *  adds nothing. */
PVG_MUST_USE bool registry_attach(registry *self, const struct oci_blob *subject, const char *type,
				  const struct pvg_span *bytes, pvg_error **err);
