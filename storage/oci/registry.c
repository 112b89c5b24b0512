/* Where a registry is, and reading its manifests and small blobs. */
#include "registry.h"

#include <provgate/context.h>
#include <provgate/io.h>
#include <provgate/shape.h>
#include <string.h>

#define ACCEPT                                                     \
	"Accept: " OCI_MANIFEST ", " OCI_INDEX                     \
	", application/vnd.docker.distribution.manifest.v2+json, " \
	"application/vnd.docker.distribution.manifest.list.v2+json"

/* A server that wants TLS answers plain HTTP with 400, or hangs up. It is asked that way round
 * because a plain server may wait for ever on the start of a TLS handshake. */
static bool loopback_wants_tls(const char *host)
{
	g_autofree char *url = g_strdup_printf("http://%s/v2/", host);
	struct http_settings settings = HTTP_DEFAULT_SETTINGS;
	settings.attempts = 1;
	PVG_AUTO(http_client) client = http_client_new(&settings);
	const struct http_request request = { .url = url, .seconds = 2, .max_bytes = 1 << 16 };
	PVG_AUTO(http_reply) reply = http_fetch(client, &request);
	if (reply->status || !reply->sent)
		return reply->status == 400;

	g_autofree char *secure = g_strdup_printf("https://%s/v2/", host);
	PVG_AUTO(http_reply) second =
		http_fetch(client, &(struct http_request){ secure, .seconds = 2,
							   .max_bytes = 1 << 16, .once = true });
	return second->status || second->untrusted;
}

static bool choose_endpoint(registry *self, const char *section, pvg_error **err)
{
	const pvg_context *context = self->remote.context;
	const char *host = self->reference.host;
	const char *plain = pvg_config_get(context, section, "plain_http");
	if (plain && !g_strv_contains(PVG_WORDS("true", "false"), plain))
		return pvg_fail(err, PVG_EUSAGE, "`plain_http` in [%s] must be true or false",
				section);
	self->plain_http = g_strcmp0(plain, "true") == 0;

	const char *server = oci_is_docker_hub(host) ? "registry-1.docker.io" : host;
	g_autofree char *secure = g_strconcat("https://", server, NULL);
	if (!http_is_endpoint(secure))
		return pvg_fail(err, PVG_EUSAGE, "%s is not a host and a port", host);
	bool tls = !self->plain_http;
	if (!plain && !pvg_config_get(context, section, "ca_file") && http_is_loopback(secure))
		tls = loopback_wants_tls(host);
	self->remote.endpoint = tls ? pvg_steal(&secure) : g_strconcat("http://", server, NULL);
	return true;
}

registry *registry_new(pvg_context *context)
{
	registry *self = g_new(registry, 1);
	*self = (registry){ .unpacking = PTHREAD_MUTEX_INITIALIZER,
			    .lock = PTHREAD_MUTEX_INITIALIZER,
			    .unpacked = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
							      (GDestroyNotify)remote_file_free) };
	remote_init(&self->remote, context);
	return self;
}

bool registry_open(registry **out, pvg_context *context, const char *location, const char *actions,
		   pvg_error **err)
{
	PVG_AUTO(registry) self = registry_new(context);
	const oci_reference *reference = &self->reference;
	if (!oci_reference_parse(&self->reference, location, err))
		return false;
	g_autofree char *section = g_strconcat("oci ", reference->host, NULL);
	g_autofree char *ca_file = pvg_config_path(context, section, "ca_file");
	if (!remote_make_client(&self->remote, "oci", ca_file, err) ||
	    !pvg_config_check(context, "oci", PVG_WORDS("timeout", "attempts"), err) ||
	    !pvg_config_check(context, section, PVG_WORDS("plain_http", "ca_file"), err) ||
	    !choose_endpoint(self, section, err))
		return false;

	const bool official = oci_is_docker_hub(reference->host) && !strchr(reference->name, '/');
	g_autofree char *name = g_strconcat(official ? "library/" : "", reference->name, NULL);
	self->remote.fetch = registry_fetch;
	self->remote.explain = registry_explain;
	self->repository = g_strdup_printf("oci://%s/%s", reference->host, reference->name);
	self->base = g_strdup_printf("%s/v2/%s/", self->remote.endpoint, name);
	self->scope = g_strdup_printf("repository:%s:%s", name, actions);
	*out = pvg_steal(&self);
	return true;
}

void registry_free(registry *self)
{
	if (!self)
		return;
	remote_clear(&self->remote);
	oci_reference_clear(&self->reference);
	oci_credentials_clear(&self->credentials);
	g_clear_pointer(&self->layers, g_array_unref);
	g_hash_table_unref(self->unpacked);
	pvg_error_free(self->unpack_error);
	json_object_put(self->index);
	g_free(self->directory);
	g_free(self->repository);
	g_free(self->base);
	g_free(self->scope);
	g_free(self->authorization);
	g_free(self);
}

void oci_manifest_clear(oci_manifest *manifest)
{
	json_object_put(manifest->json);
	g_bytes_unref(manifest->bytes);
	*manifest = (oci_manifest){ 0 };
}

bool oci_check_digest(const char *what, const pvg_digest *actual, const pvg_digest *expected,
		      pvg_error **err)
{
	if (pvg_digest_equal(actual, expected))
		return true;
	pvg_error_set(err, PVG_EINVALID, "the %s %s has other bytes, with the digest %s", what,
		      PVG_DIGEST_TEXT(expected), PVG_DIGEST_TEXT(actual));
	pvg_error_hint(err, "the source's copy is damaged; push or copy it there again");
	return pvg_named(err, "digest_mismatch");
}

static char *blob_path(const registry *self, const pvg_digest *digest)
{
	return g_build_filename(self->directory, "blobs", "sha256", PVG_DIGEST_HEX(digest), NULL);
}

static bool find_tag(pvg_digest *out, json_object *index, const char *tag, pvg_error **err)
{
	json_object *entries = pvg_json_get(index, "manifests");
	struct oci_blob blob;
	for (size_t i = 0; i < pvg_json_count(entries); i++) {
		if (g_strcmp0(oci_annotation(pvg_json_at(entries, i), OCI_TAG), tag) != 0)
			continue;
		if (!oci_descriptor_read(&blob, pvg_json_at(entries, i), err))
			return false;
		*out = blob.digest;
		return true;
	}
	return pvg_fail(err, PVG_ENOTFOUND, "index.json has no tag `%s`", tag);
}

static bool read_manifest_file(oci_manifest *out, registry *self, const char *name, pvg_error **err)
{
	pvg_digest expected;
	if (!pvg_digest_parse(&expected, name, strlen(name)) &&
	    !find_tag(&expected, self->index, name, err))
		return false;
	g_autofree char *path = blob_path(self, &expected);
	PVG_AUTO(pvg_view) view = NULL;
	if (!pvg_view_open(&view, path, OCI_MAX_MANIFEST, err))
		return false;
	out->bytes = g_bytes_new(view->bytes, view->length);
	const char *bytes = g_bytes_get_data(out->bytes, NULL);
	out->digest = pvg_sha256(self->remote.context, bytes, view->length);
	return oci_check_digest("manifest", &out->digest, &expected, err) &&
	       pvg_json_parse(&out->json, bytes, view->length, PVG_JSON_BOUNDED, err);
}

bool registry_get_manifest(oci_manifest *out, registry *self, const char *name, pvg_error **err)
{
	if (self->directory)
		return read_manifest_file(out, self, name, err);
	g_autofree char *url = g_strconcat(self->base, "manifests/", name, NULL);
	const struct http_request request = { .url = url,
					      .headers = PVG_WORDS(ACCEPT),
					      .max_bytes = OCI_MAX_MANIFEST };
	PVG_AUTO(http_reply) reply = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	const bool parsed = remote_get_json(&out->json, &reply, &self->remote, request, &error);
	if (reply->status / 100 != 2 || (!parsed && !remote_check_length(reply, NULL)))
		return pvg_forward(err, &error);

	out->bytes = g_bytes_new(reply->body, reply->length);
	out->digest = pvg_sha256(self->remote.context, reply->body, reply->length);
	const char *stated = strchr(name, ':') ? name : http_header(reply, "docker-content-digest");
	pvg_digest expected;
	if (stated && pvg_digest_parse(&expected, stated, strlen(stated)) &&
	    !oci_check_digest("manifest", &out->digest, &expected, err))
		return false;
	return parsed || pvg_forward(err, &error);
}

remote_file *registry_blob_file(const registry *self, const struct oci_blob *blob, const char *path)
{
	remote_file *file = remote_file_new(path, blob->size, PVG_DIGEST_TEXT(&blob->digest));
	if (self->directory)
		file->local_path = blob_path(self, &blob->digest);
	else
		file->url = g_strconcat(self->base, "blobs/", file->digest, NULL);
	return file;
}

bool registry_get_blob(GBytes **out, registry *self, json_object *descriptor, pvg_error **err)
{
	struct oci_blob blob;
	if (!oci_descriptor_read(&blob, descriptor, err))
		return false;
	if (blob.size > OCI_MAX_MANIFEST)
		return pvg_fail(err, PVG_EINVALID, "the blob %s is past the limit of %d MiB",
				PVG_DIGEST_TEXT(&blob.digest), OCI_MAX_MANIFEST >> 20);
	PVG_AUTO(remote_file) file = registry_blob_file(self, &blob, "");
	g_autofree char *bytes = g_malloc(blob.size + 1);
	if (blob.size && !remote_file_read(&self->remote, file, bytes, blob.size, 0, err))
		return false;
	const pvg_digest actual = pvg_sha256(self->remote.context, bytes, blob.size);
	if (!oci_check_digest("blob", &actual, &blob.digest, err))
		return false;
	*out = g_bytes_new_take(pvg_steal(&bytes), blob.size);
	return true;
}

char *oci_referrers_tag(const pvg_digest *digest)
{
	return g_strconcat("sha256-", PVG_DIGEST_HEX(digest), NULL);
}
