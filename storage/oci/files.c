/* commands-oci.so: the operation `oci.files`, which says which files a signature of an origin's
 * manifests covers. Whoever can write to a shared store can write an origin, so one that this
 * home did not read from the registry itself is believed only as far as its manifests go. */
#include "format.h"

#include <provgate.h>

static bool decode(json_object **out, pvg_digest *digest, pvg_context *context, json_object *text,
		   pvg_error **err)
{
	size_t length = 0;
	const char *base64 = pvg_json_string(text, "");
	g_autofree char *bytes = (char *)g_base64_decode(base64 ? base64 : "", &length);
	*digest = pvg_sha256(context, bytes, length);
	return pvg_json_parse(out, bytes, length, PVG_JSON_BOUNDED, err);
}

/* Each must be the one that the index before it leads to. */
static bool last_manifest(json_object **out, pvg_context *context, json_object *manifests,
			  pvg_error **err)
{
	for (size_t i = 0; i < pvg_json_count(manifests); i++) {
		PVG_AUTO(json_object) index = pvg_steal(out);
		struct oci_blob chosen;
		pvg_digest digest;
		if (!decode(out, &digest, context, pvg_json_at(manifests, i), err))
			return false;
		if (i == 0)
			continue;
		if (!oci_index_choose(&chosen, index, err))
			return false;
		if (!pvg_digest_equal(&chosen.digest, &digest))
			return pvg_fail(err, PVG_EINVALID,
					"the index does not lead to the manifest");
	}
	return true;
}

static bool list_raw_layers(json_object *files, pvg_context *context, json_object *origin,
			    pvg_error **err)
{
	PVG_AUTO(json_object) manifest = NULL;
	g_autoptr(GArray) layers = NULL;
	if (!last_manifest(&manifest, context, pvg_json_get(origin, "manifests"), err) ||
	    !oci_layers_read(&layers, manifest, NULL, err))
		return false;
	for (guint i = 0; i < layers->len; i++) {
		const struct oci_layer *layer = &g_array_index(layers, struct oci_layer, i);
		if (layer->form != OCI_RAW) {
			pvg_error_set(err, PVG_EINVALID,
				      "the signed manifest lists tar layers, and another machine "
				      "unpacked them");
			return pvg_hint(err,
					"run `provgate store add` with its oci:// URL here, or "
					"`provgate sign FINGERPRINT`");
		}
		pvg_json_set_digest(files, layer->path, &layer->blob.digest);
	}
	return true;
}

static bool run_files(struct pvg_call *call, pvg_error **err)
{
	json_object *origin = pvg_json_get(call->input, "origin");
	PVG_AUTO(json_object) all = pvg_json_true(origin, "first_hand")
					    ? json_object_get(pvg_json_get(origin, "files"))
					    : NULL;
	if (!all) {
		all = json_object_new_object();
		if (!list_raw_layers(all, call->context, origin, err))
			return false;
	}
	call->output = json_object_new_object();
	json_object *files = pvg_json_set(call->output, "files", json_object_new_object());
	json_object_object_foreach(all, path, digest) {
		if (!pvg_tree_leaves_out(path))
			pvg_json_set(files, path, json_object_get(digest));
	}
	return true;
}

static const struct pvg_operation files = {
	.size = sizeof files,
	.name = "oci.files",
	.summary = "The files that the manifests of an origin fix",
	.hidden = true,
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("origin", PVG_VALUE, .required = true)),
	.run = run_files,
};

PVG_PLUGIN(.description = "the files that a registry's manifest fixes",
	   .operations = PVG_OPERATIONS(&files));
