/* Collecting the signatures that are attached to a manifest: Sigstore bundles among its referrers,
 * and the layers of the tag that cosign wrote before its version 3. */
#include "backend.h"

#include <string.h>

/* Of each kind. More are left out, which can only refuse. */
#define MAX_SIGNATURES 32
#define MAX_OPENED_REFERRERS 128
#define MAX_REFERRER_PAGES 100
/* Past this many bytes in all, only what is as small as a usual signature is read. */
#define MAX_ATTACHED_BYTES (8 << 20)
#define USUAL_SIGNATURE_BYTES (64 << 10)
#define LEGACY_ANNOTATION "dev.cosignproject.cosign/signature"

json_object *oci_base64(GBytes *bytes)
{
	size_t length;
	const uint8_t *data = g_bytes_get_data(bytes, &length);
	g_autofree char *text = g_base64_encode(data, length);
	return json_object_new_string(text);
}

/* Whoever may push can attach anything, so what is broken or gone is no signature and no fault. */
static bool pass_over(pvg_error **error, pvg_error **err)
{
	return pvg_error_status(*error) == PVG_REFUSED || pvg_forward(err, error);
}

/* *@out stays NULL for a layer that is passed over. */
static bool get_attached(GBytes **out, registry *self, json_object *layer, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	struct oci_blob blob;
	if (!oci_descriptor_read(&blob, layer, NULL))
		return true;
	if (blob.size > USUAL_SIGNATURE_BYTES &&
	    self->attached_bytes + blob.size > MAX_ATTACHED_BYTES)
		return true;
	if (!registry_get_blob(out, self, layer, &error))
		return pass_over(&error, err);
	self->attached_bytes += blob.size;
	return true;
}

static bool is_bundle_type(const char *type)
{
	return type && g_str_has_prefix(type, OCI_SIGSTORE_BUNDLE);
}

static bool add_bundle(registry *self, const pvg_digest *subject, json_object *referrer,
		       pvg_error **err)
{
	json_object *bundles = pvg_json_get(self->remote.origin, "bundles");
	g_auto(oci_manifest) manifest = { 0 };
	g_autoptr(GBytes) bundle = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	struct oci_blob blob;
	if (pvg_json_count(bundles) == MAX_SIGNATURES)
		return true;
	if (!oci_descriptor_read(&blob, referrer, &error) ||
	    !registry_get_manifest(&manifest, self, PVG_DIGEST_TEXT(&blob.digest), &error))
		return pass_over(&error, err);
	json_object *layer = pvg_json_at(pvg_json_get(manifest.json, "layers"), 0);
	if (!is_bundle_type(pvg_json_string(layer, "mediaType")))
		return true;
	/* A layout lists the referrers of all its manifests together. */
	if (self->directory &&
	    !pvg_json_is(manifest.json, "subject/digest", PVG_DIGEST_TEXT(subject)))
		return true;
	if (!get_attached(&bundle, self, layer, err))
		return false;
	if (bundle)
		pvg_json_append(bundles, oci_base64(bundle));
	return true;
}

static bool add_bundles(size_t *opened, registry *self, const pvg_digest *subject,
			json_object *index, pvg_error **err)
{
	json_object *referrers = pvg_json_get(index, "manifests");
	for (size_t i = 0; i < pvg_json_count(referrers) && *opened < MAX_OPENED_REFERRERS; i++) {
		json_object *referrer = pvg_json_at(referrers, i);
		const char *type = pvg_json_string(referrer, "artifactType");
		/* cosign 3.0 lists its own by the type of their empty config. */
		if (type && !is_bundle_type(type) && !g_str_equal(type, OCI_EMPTY))
			continue;
		++*opened;
		if (!add_bundle(self, subject, referrer, err))
			return false;
	}
	return true;
}

/* *@answered stays false if the registry has no referrers API. */
static bool ask_for_referrers(bool *answered, registry *self, const pvg_digest *digest,
			      pvg_error **err)
{
	g_autofree char *url = g_strconcat(self->base, "referrers/", PVG_DIGEST_TEXT(digest), NULL);
	size_t opened = 0;
	for (int pages = 0; url; pages++) {
		if (pages == MAX_REFERRER_PAGES)
			return pvg_fail(err, PVG_EINVALID, "the listing does not end in %d pages",
					MAX_REFERRER_PAGES);
		g_autofree char *present = pvg_steal(&url);
		const struct http_request request = { .url = present,
						      .max_bytes = OCI_MAX_MANIFEST };
		PVG_AUTO(http_reply) reply = NULL;
		PVG_AUTO(json_object) index = NULL;
		PVG_AUTO(pvg_error) error = NULL;
		/* The standard says 404, but registries also say 400, 401, 405 and 501. */
		if (!remote_get_json(&index, &reply, &self->remote, request, &error))
			return (!pages && !reply->failure) || pvg_forward(err, &error);
		*answered = true;
		if (!add_bundles(&opened, self, digest, index, err) ||
		    !http_next_page(&url, reply, err))
			return false;
	}
	return true;
}

static bool add_legacy(registry *self, json_object *layer, pvg_error **err)
{
	json_object *legacy = pvg_json_get(self->remote.origin, "legacy");
	g_autoptr(GBytes) payload = NULL;
	if (pvg_json_count(legacy) == MAX_SIGNATURES || !oci_annotation(layer, LEGACY_ANNOTATION))
		return true;
	if (!get_attached(&payload, self, layer, err))
		return false;
	if (!payload)
		return true;
	json_object *signature = pvg_json_append(legacy, json_object_new_object());
	pvg_json_set(signature, "payload", oci_base64(payload));
	pvg_json_set(signature, "annotations", json_object_get(pvg_json_get(layer, "annotations")));
	return true;
}

static bool get_if_there(oci_manifest *out, registry *self, const char *tag, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (registry_get_manifest(out, self, tag, &error))
		return true;
	oci_manifest_clear(out);
	return pass_over(&error, err);
}

bool oci_find_signatures(registry *self, const pvg_digest *digest, pvg_error **err)
{
	g_autofree char *tag = oci_referrers_tag(digest);
	g_autofree char *legacy_tag = g_strconcat(tag, ".sig", NULL);
	g_auto(oci_manifest) index = { 0 };
	g_auto(oci_manifest) legacy = { 0 };
	bool answered = false;
	if (self->directory ? !add_bundles(&(size_t){ 0 }, self, digest, self->index, err)
			    : !ask_for_referrers(&answered, self, digest, err))
		return false;
	if (!answered && !get_if_there(&index, self, tag, err))
		return false;
	if (!add_bundles(&(size_t){ 0 }, self, digest, index.json, err) ||
	    !get_if_there(&legacy, self, legacy_tag, err))
		return false;
	json_object *layers = pvg_json_get(legacy.json, "layers");
	for (size_t i = 0; i < MIN(pvg_json_count(layers), MAX_SIGNATURES); i++)
		if (!add_legacy(self, pvg_json_at(layers, i), err))
			return false;
	return true;
}
