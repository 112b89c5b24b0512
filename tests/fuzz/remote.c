/* The readers of what registries send, of `hf://` and `oci://` URLs, and of AWS's profiles. */
#include "fuzz.h"

#include <hf/hf.h>
#include <oci/backend.h>
#include <s3/credentials.h>

static void check_clean(const char *path)
{
	g_assert_true(!*path || pvg_is_key(path));
}

/* Whatever a manifest holds, no path leads out of the model. A Kitfile may follow, after a NUL. */
void fuzz_manifest(const char *path, const char *bytes, size_t length)
{
	const size_t first = strnlen(bytes, length);
	PVG_AUTO(json_object) manifest = NULL;
	PVG_AUTO(json_object) config = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	g_autoptr(GArray) layers = NULL;
	struct oci_blob chosen;
	if (!pvg_json_parse(&manifest, bytes, first, 0, NULL))
		return;
	if (first < length &&
	    !pvg_json_parse(&config, bytes + first + 1, length - first - 1, 0, NULL))
		return;
	const bool read = oci_is_index(manifest)
				  ? oci_index_choose(&chosen, manifest, &error)
				  : oci_layers_read(&layers, manifest, config, &error);
	g_assert_true(read || error->code == PVG_EINVALID);
	for (guint i = 0; layers && i < layers->len; i++)
		check_clean(g_array_index(layers, struct oci_layer, i).path);
}

/* One text, as each kind of text. */
void fuzz_words(const char *path, const char *bytes, size_t length)
{
	g_autofree char *text = g_strndup(bytes, length);
	g_auto(hf_reference) hub = { 0 };
	g_auto(oci_reference) image = { 0 };
	if (hf_reference_parse(&hub, text, NULL)) {
		g_assert_true(pvg_is_key(hub.repository) && !strpbrk(hub.repository, "?#%@ \n"));
		g_assert_true(pvg_is_key(hub.revision));
		check_clean(hub.path);
	}
	if (oci_reference_parse(&image, text, NULL))
		g_assert_true(pvg_is_key(image.name) && !strpbrk(image.host, "/?#@\\ \n"));
	g_auto(oci_reference) directory = { 0 };
	if (oci_path_reference_parse(&directory, text, NULL))
		g_assert_true(g_str_has_prefix(text, directory.name));
	g_autofree char *realm = oci_challenge_value(text, "realm");
	g_assert_true(!realm || strlen(realm) < length);
	PVG_AUTO(json_object) profile = s3_profile_parse(text, "profile ci");
	const char *key = pvg_json_string(profile, "aws_access_key_id");
	g_assert_true(!key || (*key && !strpbrk(key, "\r\n")));
}

static struct pvg_span served;

static http_reply *serve(struct remote *remote, struct http_request request)
{
	http_reply *reply = g_new(http_reply, 1);
	*reply = (http_reply){ .status = 200,
			       .headers = g_hash_table_new(g_str_hash, g_str_equal),
			       .received = request.length };
	memcpy(request.buffer, served.bytes, request.length);
	return reply;
}

/* A tar, as the only layer of each form, and twice over as those of an image. */
void fuzz_layer(pvg_context *context, const char *bytes, size_t length)
{
	served = (struct pvg_span){ bytes, MIN(length, 1 << 20) };
	for (enum oci_form form = OCI_TAR; form <= OCI_IMAGE; form++) {
		PVG_AUTO(registry) self = registry_new(context);
		const struct oci_layer layer = { { pvg_sha256(context, bytes, served.length),
						   served.length },
						 form,
						 (char[]){ "models" } };
		g_autoptr(GArray) layers = g_array_new(false, false, sizeof layer);
		PVG_AUTO(pvg_error) error = NULL;
		g_array_append_val(layers, layer);
		if (form == OCI_IMAGE)
			g_array_append_val(layers, layer);
		self->base = g_strdup("http://127.0.0.1/");
		self->remote.endpoint = g_strdup(self->base);
		self->remote.fetch = serve;
		g_assert_true(oci_list_layers(self, layers, &error) || error->code == PVG_EINVALID);
		for (guint i = 0; i < self->remote.files->len; i++)
			g_assert_true(
				pvg_is_key(((remote_file *)self->remote.files->pdata[i])->path));
	}
}
