/* Writing blobs, manifests and referrers. */
#include "upload.h"

#include <provgate/shape.h>
#include <string.h>

#define MAX_TRIES 5

json_object *oci_descriptor_new(const char *type, const struct oci_blob *blob)
{
	json_object *descriptor = json_object_new_object();
	pvg_json_set_string(descriptor, "mediaType", type);
	pvg_json_set_digest(descriptor, "digest", &blob->digest);
	pvg_json_set_u64(descriptor, "size", blob->size);
	return descriptor;
}

static json_object *document_new(const char *type)
{
	json_object *document = json_object_new_object();
	pvg_json_set_u64(document, "schemaVersion", 2);
	pvg_json_set_string(document, "mediaType", type);
	return document;
}

json_object *oci_manifest_new(const char *artifact_type, json_object *config)
{
	json_object *manifest = document_new(OCI_MANIFEST);
	pvg_json_set_string(manifest, "artifactType", artifact_type);
	pvg_json_set(manifest, "config", config);
	pvg_json_set(manifest, "layers", json_object_new_array());
	return manifest;
}

/* A redirect to where the blob is kept shows that it is there. */
bool registry_has_blob(bool *out, registry *self, const struct oci_blob *blob, pvg_error **err)
{
	g_autofree char *url =
		g_strconcat(self->base, "blobs/", PVG_DIGEST_TEXT(&blob->digest), NULL);
	const struct http_request request = { .url = url,
					      .method = "HEAD",
					      .redirects = HTTP_FOLLOW_IN_ORIGIN };
	PVG_AUTO(http_reply) reply = remote_fetch(&self->remote, request);
	*out = reply->status == 200 || reply->status == 302 || reply->status == 307;
	if (!reply->failure && (*out || reply->status == 404))
		return true;
	return remote_check(&self->remote, reply, err);
}

static bool begin_upload(char **url, registry *self, const struct oci_blob *blob, pvg_error **err)
{
	g_autofree char *start = g_strconcat(self->base, "blobs/uploads/", NULL);
	const struct http_request request = { .url = start,
					      .content = &(struct pvg_span){ "", 0 } };
	PVG_AUTO(http_reply) reply = remote_fetch(&self->remote, request);
	if (!remote_check(&self->remote, reply, err))
		return false;
	const char *location = http_header(reply, "location");
	g_autofree char *place = location ? http_resolve(start, location) : NULL;
	if (!place)
		return pvg_fail(err, PVG_EIO, "the registry names no place to upload to");
	if (g_str_has_prefix(start, "https:") && !g_str_has_prefix(place, "https:"))
		return pvg_fail(err, PVG_EIO, "the registry wants the upload by plain HTTP");
	*url = g_strconcat(place, strchr(place, '?') ? "&" : "?", "digest=sha256%3A",
			   PVG_DIGEST_HEX(&blob->digest), NULL);
	return true;
}

/* An upload that broke off is no longer at its start, so the registry refuses a repeat with a 4xx.
 * It then begins anew. */
bool registry_put_blob(registry *self, const struct oci_blob *blob, const void *bytes,
		       pvg_error **err)
{
	for (int tries = 1;; tries++) {
		g_autofree char *url = NULL;
		if (!begin_upload(&url, self, blob, err))
			return false;
		const struct http_request request = {
			.url = url,
			.method = "PUT",
			.headers = PVG_WORDS("Content-Type: application/octet-stream"),
			.content = &(struct pvg_span){ bytes, blob->size },
			.patient = true,
		};
		PVG_AUTO(http_reply) reply = remote_fetch(&self->remote, request);
		const bool stale =
			reply->status == 400 || reply->status == 404 || reply->status == 416;
		if (!stale || tries == 2)
			return remote_check(&self->remote, reply, err);
	}
}

bool registry_put_bytes(struct oci_blob *out, registry *self, const struct pvg_span *bytes,
			pvg_error **err)
{
	const struct oci_blob blob = {
		pvg_sha256(self->remote.context, bytes->bytes, bytes->length), bytes->length
	};
	bool there;
	if (out)
		*out = blob;
	if (!registry_has_blob(&there, self, &blob, err))
		return false;
	return there || registry_put_blob(self, &blob, bytes->bytes, err);
}

bool registry_put_manifest(bool *indexed, registry *self, const char *name, json_object *manifest,
			   pvg_error **err)
{
	g_autofree char *url = g_strconcat(self->base, "manifests/", name, NULL);
	g_autofree char *type = g_strconcat(
		"Content-Type: ", oci_is_index(manifest) ? OCI_INDEX : OCI_MANIFEST, NULL);
	g_autofree char *text = pvg_json_print(NULL, manifest, 0);
	const struct http_request request = { .url = url,
					      .method = "PUT",
					      .headers = PVG_WORDS(type),
					      .content = &(struct pvg_span){ text, strlen(text) } };
	PVG_AUTO(http_reply) reply = remote_fetch(&self->remote, request);
	if (indexed)
		*indexed = http_header(reply, "oci-subject") != NULL;
	return remote_check(&self->remote, reply, err);
}

static bool lists(json_object *index, json_object *descriptor)
{
	json_object *entries = pvg_json_get(index, "manifests");
	for (size_t i = 0; i < pvg_json_count(entries); i++)
		if (pvg_json_is(pvg_json_at(entries, i), "digest",
				pvg_json_string(descriptor, "digest")))
			return true;
	return false;
}

/* A tag is not write-once, so a racing writer can drop the entry. It is read back until
 * it stays. */
static bool add_to_tagged_index(registry *self, const struct oci_blob *subject,
				json_object *descriptor, pvg_error **err)
{
	g_autofree char *tag = oci_referrers_tag(&subject->digest);
	for (int tries = 0; tries < MAX_TRIES; tries++) {
		g_auto(oci_manifest) index = { 0 };
		PVG_AUTO(pvg_error) error = NULL;
		if (!registry_get_manifest(&index, self, tag, &error)) {
			if (error->code != PVG_ENOTFOUND)
				return pvg_forward(err, &error);
			index.json = document_new(OCI_INDEX);
			pvg_json_set(index.json, "manifests", json_object_new_array());
		}
		json_object *entries = pvg_json_get(index.json, "manifests");
		if (!json_object_is_type(entries, json_type_array))
			return pvg_fail(err, PVG_EIO, "the tag %s is not an index", tag);
		if (lists(index.json, descriptor))
			return true;
		pvg_json_append(entries, json_object_get(descriptor));
		if (!registry_put_manifest(NULL, self, tag, index.json, err))
			return false;
	}
	return pvg_fail(err, PVG_EIO, "other writers keep replacing the tag %s", tag);
}

bool registry_attach(registry *self, const struct oci_blob *subject, const char *type,
		     const struct pvg_span *bytes, pvg_error **err)
{
	struct oci_blob config, layer;
	if (!registry_put_bytes(&config, self, &(struct pvg_span){ "{}", 2 }, err) ||
	    !registry_put_bytes(&layer, self, bytes, err))
		return false;
	PVG_AUTO(json_object) manifest =
		oci_manifest_new(type, oci_descriptor_new(OCI_EMPTY, &config));
	pvg_json_append(pvg_json_get(manifest, "layers"), oci_descriptor_new(type, &layer));
	pvg_json_set(manifest, "subject", oci_descriptor_new(OCI_MANIFEST, subject));

	g_autofree char *text = pvg_json_print(NULL, manifest, 0);
	const struct oci_blob blob = { pvg_sha256(self->remote.context, text, strlen(text)),
				       strlen(text) };
	bool indexed;
	if (!registry_put_manifest(&indexed, self, PVG_DIGEST_TEXT(&blob.digest), manifest, err))
		return false;
	PVG_AUTO(json_object) descriptor = oci_descriptor_new(OCI_MANIFEST, &blob);
	pvg_json_set_string(descriptor, "artifactType", type);
	return indexed || add_to_tagged_index(self, subject, descriptor, err);
}
