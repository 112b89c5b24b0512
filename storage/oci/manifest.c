/* Descriptors, and choosing among the manifests of an index. */
#include "format.h"

#include <string.h>
#include <sys/utsname.h>

/* Far more than any registry takes, and small enough that sizes can be added up. */
#define MAX_BLOB (UINT64_C(1) << 44)

bool oci_descriptor_read(struct oci_blob *out, json_object *descriptor, pvg_error **err)
{
	if (!pvg_json_digest(&out->digest, descriptor, "digest"))
		return pvg_fail(err, PVG_EINVALID, "the manifest lists a blob without a SHA-256");
	if (!pvg_json_u64(&out->size, descriptor, "size") || out->size > MAX_BLOB)
		return pvg_fail(err, PVG_EINVALID, "the manifest gives %s no size up to 16 TiB",
				PVG_DIGEST_TEXT(&out->digest));
	return true;
}

/* An annotation's name may hold `/`, so it is no path for the getters. */
const char *oci_annotation(json_object *descriptor, const char *name)
{
	json_object *value = NULL;
	json_object_object_get_ex(pvg_json_get(descriptor, "annotations"), name, &value);
	return pvg_json_string(value, "");
}

bool oci_is_index(json_object *manifest)
{
	return pvg_json_get(manifest, "manifests") != NULL;
}

static bool is_model(json_object *entry)
{
	return pvg_json_is(entry, "artifactType", "application/vnd.cncf.model.manifest.v1+json") ||
	       pvg_json_is(entry, "artifactType", "application/vnd.cnai.model.manifest.v1+json");
}

static bool is_for_this_machine(json_object *entry)
{
	struct utsname system;
	if (uname(&system) != 0 || !pvg_json_is(entry, "platform/os", "linux"))
		return false;
	const char *architecture = system.machine;
	if (g_str_equal(architecture, "x86_64"))
		architecture = "amd64";
	else if (g_str_equal(architecture, "aarch64"))
		architecture = "arm64";
	return pvg_json_is(entry, "platform/architecture", architecture);
}

/* BuildKit lists its attestations beside each image. */
static bool is_content(json_object *entry)
{
	return !oci_annotation(entry, "vnd.docker.reference.type");
}

bool oci_index_choose(struct oci_blob *out, json_object *index, pvg_error **err)
{
	bool (*const tests[])(json_object *) = { is_model, is_for_this_machine, is_content };
	json_object *entries = pvg_json_get(index, "manifests");
	if (pvg_json_get(index, "layers"))
		return pvg_fail(err, PVG_EINVALID,
				"the manifest has both `manifests` and `layers`");
	for (size_t test = 0; test < G_N_ELEMENTS(tests); test++) {
		json_object *chosen = NULL;
		for (size_t i = 0; i < pvg_json_count(entries); i++) {
			json_object *entry = pvg_json_at(entries, i);
			if (!tests[test](entry))
				continue;
			if (chosen) {
				pvg_error_set(err, PVG_EINVALID,
					      "the index is ambiguous: several of its manifests "
					      "could be the model");
				return pvg_hint(err, "name one of them by its digest");
			}
			chosen = entry;
		}
		if (chosen)
			return oci_descriptor_read(out, chosen, err);
	}
	return pvg_fail(err, PVG_EINVALID, "the index lists no model");
}
