/* storage-hf.so: a model of the Hugging Face Hub. Opening resolves the revision to a commit and
 * lists that; every later request names the commit, since branches and tags move. */
#include "hf.h"

#include <provgate/context.h>
#include <provgate/plugin.h>
#include <provgate/shape.h>
#include <remote/remote.h>
#include <string.h>

/* A page has 1,000 entries, and a model's description may list 100,000 files. */
#define MAX_DOCUMENT (16 << 20)
#define GATED_HINT "accept its terms on the Hub, and set $HF_TOKEN to a token of that account"

typedef struct hub {
	struct remote remote;
	hf_reference reference;
	char *token;
	char *commit;
	size_t entries; /* listed so far, with directories */
	_Atomic uint64_t paths_size;
} hub;

static void hub_free(void *data)
{
	hub *self = data;
	if (!self)
		return;
	remote_clear(&self->remote);
	hf_reference_clear(&self->reference);
	g_free(self->token);
	g_free(self->commit);
	g_free(self);
}
PVG_DEFINE_AUTO(hub, hub_free)

static http_reply *fetch(struct remote *remote, struct http_request request)
{
	request.token = ((hub *)remote)->token;
	return http_fetch(remote->client, &request);
}

static bool has_code(const http_reply *reply, const char *code)
{
	return g_strcmp0(http_header(reply, "x-error-code"), code) == 0;
}

static void explain(struct remote *remote, const http_reply *reply, pvg_error **err)
{
	const hub *self = (hub *)remote;
	const char *message = http_header(reply, "x-error-message");
	g_autofree char *quote = message ? remote_quote(message, PVG_WORDS(self->token)) : NULL;
	g_autofree char *said = g_strdup_printf("HTTP %d%s%s", reply->status, quote ? ": " : "",
						quote ? quote : "");
	if (has_code(reply, "GatedRepo")) {
		pvg_error_set(err, PVG_EIO, "the repository is gated (%s)", said);
		pvg_error_hint(err, GATED_HINT);
	} else if (reply->status == 401 && message && strstr(message, "Invalid credentials")) {
		pvg_error_set(err, PVG_EIO, "the Hub refuses the token (%s)", said);
		pvg_error_hint(err, "check $HF_TOKEN, or run `hf auth login`");
	} else if (has_code(reply, "RevisionNotFound")) {
		pvg_error_set(err, PVG_EUSAGE, "there is no such revision (%s)", said);
		pvg_error_name(err, "target_not_found");
	} else if (has_code(reply, "EntryNotFound")) {
		pvg_error_set(err, PVG_ENOTFOUND, "the Hub has no such file (%s)", said);
	} else if (has_code(reply, "RepoNotFound") || reply->status == 401 ||
		   (reply->status == 404 && !self->commit)) {
		pvg_error_set(err, PVG_EUSAGE, "the repository is missing or private (%s)", said);
		pvg_error_hint(err, "check the name; a private one needs $HF_TOKEN");
		pvg_error_name(err, "target_not_found");
	} else {
		pvg_error_set(err, PVG_EIO, "%s answered %s", remote->endpoint, said);
		if (reply->status == 403)
			pvg_error_hint(err, "check that the token may read this repository");
	}
}

static bool get_json(json_object **out, http_reply **reply, hub *self, const char *url,
		     pvg_error **err)
{
	const struct http_request request = { .url = url, .max_bytes = MAX_DOCUMENT };
	return remote_get_json(out, reply, &self->remote, request, err);
}

static bool resolve(hub *self, pvg_error **err)
{
	const hf_reference *reference = &self->reference;
	if (hf_is_hex(reference->revision, 40)) {
		self->commit = g_strdup(reference->revision);
		return true;
	}
	g_autofree char *revision = g_uri_escape_string(reference->revision, NULL, false);
	g_autofree char *url =
		g_strdup_printf("%s/api/models/%s/revision/%s", self->remote.endpoint,
				reference->repository, revision);
	PVG_AUTO(http_reply) reply = NULL;
	PVG_AUTO(json_object) model = NULL;
	if (!get_json(&model, &reply, self, url, err))
		return false;
	if (!hf_is_hex(pvg_json_string(model, "sha"), 40))
		return pvg_fail(err, PVG_EINVALID, "the Hub names no commit for the revision");
	self->commit = g_strdup(pvg_json_string(model, "sha"));
	return true;
}

static bool is_masked(const char *text)
{
	return text && *text == '*';
}

/* With `lfs`, an entry's `oid` is that of the pointer, not of the content. */
static char *digest_of(json_object *entry)
{
	const char *sha256 = pvg_json_string(entry, "lfs/oid");
	const char *blob = pvg_json_string(entry, "oid");
	if (pvg_json_get(entry, "lfs"))
		return hf_is_hex(sha256, 64) ? g_strconcat("sha256:", sha256, NULL) : NULL;
	return hf_is_hex(blob, 40) ? g_strconcat(PVG_GIT_BLOB, blob, NULL) : NULL;
}

static bool add_entry(hub *self, json_object *entry, const char *prefix, pvg_error **err)
{
	const char *path = pvg_json_string(entry, "path");
	if (++self->entries > REMOTE_MAX_FILES)
		return pvg_fail(err, PVG_EINVALID,
				"the listing goes on past the limit of %d entries",
				REMOTE_MAX_FILES);
	if (!path)
		return pvg_fail(err, PVG_EINVALID, "the listing has an entry without a path");
	if (!pvg_is_key(path))
		return pvg_fail(err, PVG_EINVALID,
				"the path `%.200s` is absolute, or has an empty, `.` or `..` part",
				path);
	if (pvg_json_is(entry, "type", "directory") || !g_str_has_prefix(path, prefix))
		return true;
	if (!remote_count_path(&self->paths_size, path, err))
		return false;
	if (is_masked(pvg_json_string(entry, "lfs/oid")) ||
	    is_masked(pvg_json_string(entry, "xetHash"))) {
		pvg_error_set(err, PVG_EIO,
			      "the repository is gated, so the Hub hides its digests");
		return pvg_hint(err, GATED_HINT);
	}

	uint64_t size;
	g_autofree char *digest = digest_of(entry);
	if (!pvg_json_is(entry, "type", "file") || !digest || !pvg_json_u64(&size, entry, "size") ||
	    size > INT64_MAX / REMOTE_MAX_FILES)
		return pvg_fail(err, PVG_EINVALID,
				"the listing gives `%.200s` no type `file`, size or digest", path);
	remote_file *file = remote_file_new(path + strlen(prefix), size, digest);
	g_autofree char *escaped = g_uri_escape_string(path, "/", false);
	file->url = g_strdup_printf("%s/%s/resolve/%s/%s", self->remote.endpoint,
				    self->reference.repository, self->commit, escaped);
	g_ptr_array_add(self->remote.files, file);
	return true;
}

/* Replaces *@url by that of the next page, or by NULL. */
static bool list_page(char **url, hub *self, pvg_error **err)
{
	const char *path = self->reference.path;
	g_autofree char *prefix = g_strconcat(path, *path ? "/" : "", NULL);
	g_autofree char *present = pvg_steal(url);
	PVG_AUTO(http_reply) reply = NULL;
	PVG_AUTO(json_object) page = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!get_json(&page, &reply, self, present, &error)) {
		/* The path may be a file's, which the core then looks for in its directory. */
		if (*path && !self->entries && has_code(reply, "EntryNotFound"))
			return true;
		return pvg_forward(err, &error);
	}
	if (!json_object_is_type(page, json_type_array))
		return pvg_fail(err, PVG_EINVALID, "the listing is not a JSON array");
	for (size_t i = 0; i < pvg_json_count(page); i++)
		if (!add_entry(self, pvg_json_at(page, i), prefix, err))
			return false;
	return http_next_page(url, reply, err);
}

static bool list(hub *self, pvg_error **err)
{
	g_autofree char *path = g_uri_escape_string(self->reference.path, "/", false);
	g_autofree char *url = g_strdup_printf("%s/api/models/%s/tree/%s%s%s?recursive=true",
					       self->remote.endpoint, self->reference.repository,
					       self->commit, *path ? "/" : "", path);
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	while (url) {
		if (!g_hash_table_add(seen, g_strdup(url)) ||
		    g_hash_table_size(seen) > REMOTE_MAX_PAGES)
			return pvg_fail(
				err, PVG_EINVALID,
				"the listing does not end: it repeats a page, or has over %d",
				REMOTE_MAX_PAGES);
		if (!list_page(&url, self, err))
			return false;
	}
	return remote_sort_files(&self->remote, err);
}

static void describe_origin(const hub *self)
{
	const hf_reference *reference = &self->reference;
	json_object *origin = self->remote.origin;
	g_autofree char *repository = g_strconcat("hf://", reference->repository, NULL);
	g_autofree char *url = g_strconcat(repository, "@", self->commit,
					   *reference->path ? "/" : "", reference->path, NULL);
	pvg_json_set_string(origin, "url", url);
	pvg_json_set_string(origin, "repository", repository);
	pvg_json_set_string(origin, "commit", self->commit);
	if (*reference->path)
		pvg_json_set_bool(origin, "has_parent", true);
}

static bool open_cached(hub *self, pvg_error **err)
{
	g_autofree char *path = NULL;
	if (!hf_find_cached(&path, &self->reference, err))
		return false;
	g_autofree char *repository = g_strconcat("hf://", self->reference.repository, NULL);
	pvg_json_set_string(self->remote.origin, "repository", repository);
	pvg_json_set_string(self->remote.origin, "local_path", path);
	return true;
}

static bool open_online(hub *self, pvg_error **err)
{
	if (!hf_find_endpoint(&self->remote.endpoint, err) || !hf_find_token(&self->token, err) ||
	    !resolve(self, err) || !list(self, err))
		return false;
	describe_origin(self);
	return true;
}

static bool hub_open(void **out, pvg_context *context, const char *location, pvg_error **err)
{
	PVG_AUTO(hub) self = g_new0(hub, 1);
	g_autofree char *ca_file = pvg_config_path(context, "hf", "ca_file");
	remote_init(&self->remote, context);
	if (!remote_make_client(&self->remote, "hf", ca_file, err) ||
	    !pvg_config_check(context, "hf", PVG_WORDS("timeout", "attempts", "ca_file"), err) ||
	    !hf_reference_parse(&self->reference, location, err))
		return false;
	self->remote.fetch = fetch;
	self->remote.explain = explain;
	self->remote.locates_by_head = true;
	if (!(hf_is_offline() ? open_cached(self, err) : open_online(self, err)))
		return pvg_prefix(err, "hf://%s: ", location);
	*out = pvg_steal(&self);
	return true;
}

static const struct pvg_backend backend = {
	.size = sizeof backend,
	.open = hub_open,
	.close = hub_free,
	.stat = remote_stat,
	.list = remote_list,
	.read = remote_read,
	.origin = remote_origin,
};

PVG_PLUGIN(.description = "models on the Hugging Face Hub", .backend = &backend);
