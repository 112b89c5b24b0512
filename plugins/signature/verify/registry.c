/* Signatures that were attached to the image which the files came from. cosign signs the digest of
 * the image's manifest, and the registry's plugin says which files that manifest fixes. */
#include "verify.h"

#include <provgate/store.h>
#include <string.h>

#define NAME "registry"
#define COSIGN_PREDICATE_TYPE "https://sigstore.dev/cosign/sign/v1"
#define EARLY_COSIGN_TYPE "cosign container image signature"
#define EARLY_COSIGN_ANNOTATION "dev.cosignproject.cosign/signature"

typedef struct image {
	pvg_check *check;
	evidence *all;
	json_object *origin;
	GPtrArray *manifests; /* their digests, as `sha256:HEX` */
	bool compared;
	pvg_error *mismatch; /* why its manifests do not fix the target's files */
} image;

static void image_clear(image *self)
{
	g_ptr_array_unref(self->manifests);
	pvg_error_free(self->mismatch);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(image, image_clear)

static bool is_manifest(const image *self, const char *digest)
{
	return digest &&
	       g_ptr_array_find_with_equal_func(self->manifests, digest, g_str_equal, NULL);
}

static bool check_files(const image *self, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(json_object) output = NULL;
	pvg_json_set(input, "origin", json_object_get(self->origin));
	if (!pvg_operation_call(&output, pvg_check_context(self->check), "oci.files", input, err))
		return false;

	g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);
	json_object_object_foreach(pvg_json_get(output, "files"), path, value) {
		const pvg_file *file = pvg_target_find(self->all->target, path);
		if (!file && pvg_check_excludes(self->check, path))
			continue;
		const pvg_digest *actual = file && !file->left_out ? pvg_file_digest(file) : NULL;
		if (actual && pvg_json_is(value, "", PVG_DIGEST_TEXT(actual))) {
			g_hash_table_add(found, (void *)file);
			continue;
		}
		pvg_error_set(err, PVG_EINVALID,
			      "signs an image whose \"%s\" is changed or missing here", path);
		if (!file)
			pvg_error_hint(err, "if it was left out when the release was stored, "
					    "--exclude it here too");
		return false;
	}
	size_t count;
	pvg_target_files(&count, self->all->target);
	if (g_hash_table_size(found) != count)
		return pvg_fail(err, PVG_EINVALID, "signs an image that lacks some of these files");
	return true;
}

/* @one is a signature of the image: it covers all files, or none. */
static bool compare_with_image(candidate *one, image *self, pvg_error **err)
{
	one->covered = g_array_new(false, false, sizeof(guint));
	if (!self->compared && !check_files(self, &self->mismatch) &&
	    pvg_error_status(self->mismatch) != PVG_REFUSED)
		return pvg_forward(err, &self->mismatch);
	self->compared = true;
	if (!self->mismatch) {
		candidate_cover_all(one, self->all->target);
		return true;
	}
	pvg_error_set(&one->error, PVG_EINVALID, "%s", self->mismatch->message);
	if (self->mismatch->hint)
		pvg_error_hint(&one->error, "%s", self->mismatch->hint);
	return true;
}

/* Anyone who may push can attach anything, so what cannot be read is passed over. */
static GPtrArray *read_attached(const image *self, const char *text, size_t length)
{
	GPtrArray *signatures = NULL;
	if (length == 0 || !signatures_read(&signatures, pvg_check_context(self->check),
					    &(const pvg_view){ text, length }, false, NULL))
		return NULL;
	return signatures;
}

static bool signs_manifest(const image *self, const struct signature *read)
{
	if (g_strcmp0(read->predicate_type, COSIGN_PREDICATE_TYPE) != 0)
		return false;
	for (size_t i = 0; i < read->subjects->len; i++)
		if (is_manifest(self, read->subjects->pdata[i]))
			return true;
	return false;
}

/* A bundle that is not cosign's signature of the image is compared like a stored one: `provgate
 * push` attaches those of a release. */
static bool add_bundle(image *self, json_object *encoded, pvg_error **err)
{
	g_autoptr(GBytes) text = base64_member(encoded, "");
	GPtrArray *signatures =
		read_attached(self, g_bytes_get_data(text, NULL), g_bytes_get_size(text));
	size_t first = self->all->candidates->len;
	if (signatures)
		evidence_add(self->all, SOURCE_REGISTRY, NAME, signatures);
	for (size_t i = first; i < self->all->candidates->len; i++) {
		candidate *one = self->all->candidates->pdata[i];
		if (signs_manifest(self, one->signature) && !compare_with_image(one, self, err))
			return false;
	}
	return true;
}

/* Before version 3, cosign signed a small document that names the manifest, as it signs a file. */
static bool add_early(image *self, json_object *layer, pvg_error **err)
{
	g_autoptr(GBytes) payload = base64_member(layer, "payload");
	size_t length;
	const char *bytes = g_bytes_get_data(payload, &length);
	PVG_AUTO(json_object) document = NULL;
	json_object *annotations = pvg_json_get(layer, "annotations"), *encoded = NULL;
	if (length == 0 || !pvg_json_parse(&document, bytes, length, PVG_JSON_BOUNDED, NULL) ||
	    !pvg_json_is(document, "critical/type", EARLY_COSIGN_TYPE) ||
	    !is_manifest(self,
			 pvg_json_string(document, "critical/image/docker-manifest-digest")) ||
	    !json_object_object_get_ex(annotations, EARLY_COSIGN_ANNOTATION, &encoded))
		return true;

	g_autofree char *quoted = pvg_json_print(NULL, encoded, 0);
	g_autofree char *text = g_strconcat("{\"mediaType\":\"" BUNDLE_MEDIA_TYPE "\","
					    "\"verificationMaterial\":{\"publicKey\":{}},"
					    "\"messageSignature\":{\"signature\":",
					    quoted, "}}", NULL);
	GPtrArray *signatures = read_attached(self, text, strlen(text));
	if (!signatures)
		return true;
	evidence_add(self->all, SOURCE_REGISTRY, NAME, signatures);
	candidate *one = self->all->candidates->pdata[self->all->candidates->len - 1];
	const pvg_digest digest = pvg_sha256(pvg_check_context(self->check), bytes, length);
	g_autofree char *signed_digest = g_base64_encode(digest.bytes, sizeof digest.bytes);
	one->digests = json_object_new_object();
	pvg_json_set_string(one->digests, "SHA2_256", signed_digest);
	return compare_with_image(one, self, err);
}

static bool add_origin(evidence *all, pvg_check *check, json_object *origin, pvg_error **err)
{
	json_object *bundles = pvg_json_get(origin, "bundles"),
		    *early = pvg_json_get(origin, "legacy");
	json_object *manifests = pvg_json_get(origin, "manifests");
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, all->target);
	if (pvg_json_count(bundles) + pvg_json_count(early) == 0)
		return true;
	if (!pvg_files_hash(files, count, err))
		return false;

	g_auto(image) self = { check, all, origin, g_ptr_array_new_with_free_func(g_free) };
	for (size_t i = 0; i < pvg_json_count(manifests); i++) {
		g_autoptr(GBytes) text = base64_member(pvg_json_at(manifests, i), "");
		const pvg_digest digest =
			pvg_sha256(pvg_check_context(check), g_bytes_get_data(text, NULL),
				   g_bytes_get_size(text));
		g_ptr_array_add(self.manifests, g_strdup(PVG_DIGEST_TEXT(&digest)));
	}
	for (size_t i = 0; i < pvg_json_count(bundles); i++)
		if (!add_bundle(&self, pvg_json_at(bundles, i), err))
			return false;
	for (size_t i = 0; i < pvg_json_count(early); i++)
		if (!add_early(&self, pvg_json_at(early, i), err))
			return false;
	return true;
}

bool registry_add_signatures(evidence *all, pvg_check *check, pvg_error **err)
{
	PVG_AUTO(json_object) origins = NULL;
	if (!pvg_target_origins(&origins, all->target, err))
		return false;
	for (size_t i = 0; i < pvg_json_count(origins); i++)
		if (!add_origin(all, check, pvg_json_at(origins, i), err))
			return false;
	return true;
}
