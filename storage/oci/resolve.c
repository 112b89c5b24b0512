/* From a reference to the model's files. The tag is resolved to a manifest once, and all else is
 * read by its digest. */
#include "backend.h"

static bool get_first_manifest(oci_manifest *out, registry *self, pvg_error **err)
{
	const oci_reference *reference = &self->reference;
	const char *digest = PVG_DIGEST_TEXT(&reference->digest);
	PVG_AUTO(pvg_error) error = NULL;
	if (registry_get_manifest(out, self, reference->pinned ? digest : reference->tag, &error))
		return true;
	if (error->code != PVG_ENOTFOUND)
		return pvg_forward(err, &error);
	pvg_error_set(err, PVG_EUSAGE, "does not exist (%s)", error->message);
	if (self->directory)
		pvg_error_hint(err, "add a :TAG or an @sha256:HEX that its index.json lists");
	else if (g_strcmp0(reference->tag, OCI_DEFAULT_TAG) == 0 && !reference->pinned)
		pvg_error_hint(err, "check the name, or add a :TAG; without one it is `latest`");
	return pvg_named(err, "target_not_found");
}

static void describe_origin(const registry *self, const pvg_digest *digest)
{
	json_object *origin = self->remote.origin;
	g_autofree char *url = g_strconcat(self->repository, "@", PVG_DIGEST_TEXT(digest), NULL);
	pvg_json_set_string(origin, "url", url);
	pvg_json_set_string(origin, "repository", self->repository);
	pvg_json_set_digest(origin, "digest", digest);
	pvg_json_set(origin, "manifests", json_object_new_array());
	pvg_json_set(origin, "bundles", json_object_new_array());
	pvg_json_set(origin, "legacy", json_object_new_array());
}

/* Goes down through any indexes. A signature of any manifest on the way covers the model. */
static bool find_manifest(oci_manifest *manifest, registry *self, pvg_error **err)
{
	if (!get_first_manifest(manifest, self, err))
		return false;
	describe_origin(self, &manifest->digest);
	for (int depth = 0;; depth++) {
		pvg_json_append(pvg_json_get(self->remote.origin, "manifests"),
				oci_base64(manifest->bytes));
		if (!oci_find_signatures(self, &manifest->digest, err))
			return pvg_prefix(err, "cannot list its signatures: ");
		if (!oci_is_index(manifest->json))
			return true;
		if (depth == OCI_MAX_DEPTH)
			return pvg_fail(err, PVG_EINVALID, "its indexes nest over %d deep",
					OCI_MAX_DEPTH);
		struct oci_blob next;
		if (!oci_index_choose(&next, manifest->json, err))
			return false;
		oci_manifest_clear(manifest);
		if (!registry_get_manifest(manifest, self, PVG_DIGEST_TEXT(&next.digest), err))
			return false;
		if (g_bytes_get_size(manifest->bytes) != next.size)
			return pvg_fail(err, PVG_EINVALID, "the index gives %s another size",
					PVG_DIGEST_TEXT(&next.digest));
	}
}

static bool get_config(json_object **out, registry *self, json_object *manifest, pvg_error **err)
{
	g_autoptr(GBytes) bytes = NULL;
	if (!registry_get_blob(&bytes, self, pvg_json_get(manifest, "config"), err) ||
	    !pvg_json_parse(out, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes),
			    PVG_JSON_BOUNDED, err))
		return pvg_prefix(err, "its config: ");
	return true;
}

bool oci_resolve(registry *self, pvg_error **err)
{
	g_auto(oci_manifest) manifest = { 0 };
	PVG_AUTO(json_object) config = NULL;
	g_autoptr(GArray) layers = NULL;
	if (!find_manifest(&manifest, self, err))
		return false;
	if (oci_needs_config(manifest.json) && !get_config(&config, self, manifest.json, err))
		return false;
	if (!oci_layers_read(&layers, manifest.json, config, err) ||
	    !oci_list_layers(self, layers, err))
		return false;
	if (!self->remote.files->len)
		return pvg_fail(err, PVG_EINVALID,
				"it holds no file; an image must have its model in /models");
	return remote_sort_files(&self->remote, err);
}

bool oci_read(void *self, const char *key, void *buffer, size_t length, uint64_t offset,
	      pvg_error **err)
{
	remote_file *file = remote_find(self, key, err);
	return file && oci_fetch_member(&file, self, file, err) &&
	       remote_file_read(self, file, buffer, length, offset, err);
}

void oci_close(void *self)
{
	registry_free(self);
}
