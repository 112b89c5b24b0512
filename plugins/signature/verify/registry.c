/* Signatures of the image that the files came from. They name the digest of its manifest, and the
 * registry's plugin says which files that manifest fixes. */
#include "verify.h"

#include <provgate/store.h>
#include <string.h>

#define NAME "registry"
#define EARLY_COSIGN_TYPE "cosign container image signature"
#define EARLY_COSIGN_ANNOTATION "dev.cosignproject.cosign/signature"

typedef struct image {
	json_object *origin;
	GHashTable *manifests; /* the set of their digests, as `sha256:HEX` */
	bool compared;
	pvg_error *mismatch; /* why its manifests do not fix the target's files */
} image;

static void image_free(void *data)
{
	image *self = data;
	json_object_put(self->origin);
	g_hash_table_unref(self->manifests);
	pvg_error_free(self->mismatch);
	g_free(self);
}

static image *image_new(pvg_context *context, json_object *origin)
{
	image *self = g_new0(image, 1);
	self->origin = json_object_get(origin);
	self->manifests = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	json_object *manifests = pvg_json_get(origin, "manifests");
	for (size_t i = 0; i < pvg_json_count(manifests); i++) {
		g_autoptr(GBytes) text = base64_member(pvg_json_at(manifests, i), "");
		const pvg_digest digest =
			pvg_sha256(context, g_bytes_get_data(text, NULL), g_bytes_get_size(text));
		g_hash_table_add(self->manifests, g_strdup(PVG_DIGEST_TEXT(&digest)));
	}
	return self;
}

static bool load_images(evidence *all, pvg_error **err)
{
	PVG_AUTO(json_object) origins = NULL;
	if (all->images)
		return true;
	if (!pvg_target_origins(&origins, all->target, err))
		return false;
	all->images = g_ptr_array_new_with_free_func(image_free);
	for (size_t i = 0; i < pvg_json_count(origins); i++)
		g_ptr_array_add(all->images, image_new(pvg_target_context(all->target),
						       pvg_json_at(origins, i)));
	return true;
}

static bool is_among(const image *self, const GPtrArray *subjects)
{
	for (size_t i = 0; i < subjects->len; i++)
		if (g_hash_table_contains(self->manifests, subjects->pdata[i]))
			return true;
	return false;
}

static bool check_files(const image *self, const evidence *all, pvg_check *check, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(json_object) output = NULL;
	pvg_json_set(input, "origin", json_object_get(self->origin));
	if (!pvg_operation_call(&output, pvg_check_context(check), "oci.files", input, err))
		return false;
	return evidence_check_listing(all, check, pvg_json_get(output, "files"), "an image", err);
}

bool registry_compare(candidate *self, const GPtrArray *subjects, evidence *all, pvg_check *check,
		      pvg_error **err)
{
	if (!load_images(all, err))
		return false;
	const pvg_error *mismatch = NULL;
	for (size_t i = 0; i < all->images->len; i++) {
		image *one = all->images->pdata[i];
		if (!is_among(one, subjects))
			continue;
		self->of_image = true;
		if (!one->compared && !check_files(one, all, check, &one->mismatch) &&
		    pvg_error_status(one->mismatch) != PVG_REFUSED)
			return pvg_forward(err, &one->mismatch);
		one->compared = true;
		mismatch = one->mismatch;
		if (!mismatch) {
			candidate_cover_all(self, all->target);
			break;
		}
	}
	if (!mismatch)
		return true;
	pvg_error_set(err, PVG_EINVALID, "%s", mismatch->message);
	if (mismatch->hint)
		pvg_error_hint(err, "%s", mismatch->hint);
	return false;
}

/* Anyone who may push can attach anything, so what cannot be read is passed over. */
static bool add_attached(evidence *all, const char *text, size_t length)
{
	GPtrArray *signatures = NULL;
	if (length == 0 || !signatures_read(&signatures, NULL, pvg_target_context(all->target),
					    &(const pvg_view){ text, length }, false, NULL))
		return false;
	evidence_add(all, SOURCE_REGISTRY, NAME, signatures);
	return true;
}

/* Before version 3, cosign signed a small document that names the manifest, as it signs a file. */
static bool add_early(evidence *all, pvg_check *check, json_object *layer, pvg_error **err)
{
	g_autoptr(GBytes) payload = base64_member(layer, "payload");
	size_t length;
	const char *bytes = g_bytes_get_data(payload, &length);
	PVG_AUTO(json_object) document = NULL;
	if (length == 0 || !pvg_json_parse(&document, bytes, length, PVG_JSON_BOUNDED, NULL) ||
	    !pvg_json_is(document, "critical/type", EARLY_COSIGN_TYPE))
		return true;
	const char *manifest = pvg_json_string(document, "critical/image/docker-manifest-digest");
	json_object *encoded = NULL;
	json_object_object_get_ex(pvg_json_get(layer, "annotations"), EARLY_COSIGN_ANNOTATION,
				  &encoded);
	/* Only base64 is taken, since a bundle there would be the signature of something else. */
	const char *text = pvg_json_string(encoded, "");
	if (!manifest || !text || !base64_check(encoded, NULL) ||
	    !add_attached(all, text, strlen(text)))
		return true;

	candidate *one = all->candidates->pdata[all->candidates->len - 1];
	candidate_try_on(one, payload);
	one->covered = g_array_new(false, false, sizeof(guint));
	g_autoptr(GPtrArray) subjects = g_ptr_array_new();
	g_ptr_array_add(subjects, (void *)manifest);
	if (!registry_compare(one, subjects, all, check, &one->error) &&
	    pvg_error_status(one->error) != PVG_REFUSED)
		return pvg_forward(err, &one->error);
	return true;
}

bool registry_add_signatures(evidence *all, pvg_check *check, pvg_error **err)
{
	if (all->has_registry_signatures)
		return true;
	if (!load_images(all, err))
		return false;
	all->has_registry_signatures = true;
	for (size_t i = 0; i < all->images->len; i++) {
		json_object *origin = ((const image *)all->images->pdata[i])->origin;
		json_object *bundles = pvg_json_get(origin, "bundles");
		for (size_t j = 0; j < pvg_json_count(bundles); j++) {
			g_autoptr(GBytes) text = base64_member(pvg_json_at(bundles, j), "");
			add_attached(all, g_bytes_get_data(text, NULL), g_bytes_get_size(text));
		}
		json_object *early = pvg_json_get(origin, "legacy");
		for (size_t j = 0; j < pvg_json_count(early); j++)
			if (!add_early(all, check, pvg_json_at(early, j), err))
				return false;
	}
	return true;
}
