/* The files of a revision, and the requests that list them. */
#include "remote.h"

#include <provgate/context.h>
#include <provgate/io.h>
#include <stdatomic.h>
#include <string.h>

#define MAX_QUOTED_BYTES 400
#define MAX_PATH_PARTS 64
#define MAX_PATHS_SIZE (32 << 20)

remote_file *remote_file_new(const char *path, uint64_t size, const char *digest)
{
	remote_file *file = g_new(remote_file, 1);
	*file = (remote_file){ .path = g_strdup(path),
			       .size = size,
			       .digest = g_strdup(digest),
			       .lock = PTHREAD_MUTEX_INITIALIZER };
	return file;
}

void remote_file_free(remote_file *file)
{
	if (!file)
		return;
	g_free(file->path);
	g_free(file->digest);
	g_free(file->url);
	g_free(file->local_path);
	g_free(file->signed_url);
	g_free(file);
}

static bool read_setting(uint32_t *out, pvg_context *context, const char *section, const char *key,
			 uint32_t max, pvg_error **err)
{
	g_autofree char *what = g_strdup_printf("`%s` in [%s] of the configuration", key, section);
	return http_read_setting(out, pvg_config_get(context, section, key), what, max, err);
}

void remote_init(struct remote *remote, pvg_context *context)
{
	*remote = (struct remote){
		.context = context,
		.files = g_ptr_array_new_with_free_func((GDestroyNotify)remote_file_free),
		.origin = json_object_new_object(),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.spool = -1,
	};
}

bool remote_make_client(struct remote *remote, const char *section, const char *ca_file,
			pvg_error **err)
{
	pvg_context *context = remote->context;
	struct http_settings settings = HTTP_DEFAULT_SETTINGS;
	settings.ca_file = ca_file ? ca_file : g_getenv("SSL_CERT_FILE");
	if (!read_setting(&settings.timeout, context, section, "timeout", 3600, err) ||
	    !read_setting(&settings.attempts, context, section, "attempts", 100, err))
		return false;
	remote->client = http_client_new(&settings);
	return true;
}

void remote_clear(struct remote *remote)
{
	http_client_free(remote->client);
	g_free(remote->endpoint);
	g_ptr_array_unref(remote->files);
	json_object_put(remote->origin);
	pvg_close(&remote->spool);
}

http_reply *remote_fetch(struct remote *remote, struct http_request request)
{
	/* For the body of an error. */
	if (!request.max_bytes)
		request.max_bytes = 1 << 20;
	if (http_same_origin(request.url, remote->endpoint))
		return remote->fetch(remote, request);
	return http_fetch(remote->client, &request);
}

bool remote_check(struct remote *remote, const http_reply *reply, pvg_error **err)
{
	if (!reply->failure && reply->status / 100 == 2)
		return true;
	g_autofree char *server = http_origin(reply->url);
	if (reply->failure)
		pvg_error_set(err, PVG_EIO, "%s: %s", server, reply->failure);
	else if (http_same_origin(reply->url, remote->endpoint))
		remote->explain(remote, reply, err);
	else
		pvg_error_set(err, PVG_EIO, "%s answered HTTP %d", server, reply->status);
	if (reply->gave_up)
		pvg_error_hint(err, "check the network and %s, then try again", server);
	return false;
}

bool remote_check_length(const http_reply *reply, pvg_error **err)
{
	if (http_header(reply, "content-length") || http_header(reply, "transfer-encoding"))
		return true;
	return pvg_fail(err, PVG_EIO, "the download was cut off");
}

bool remote_get_json(json_object **out, http_reply **reply, struct remote *remote,
		     struct http_request request, pvg_error **err)
{
	request.redirects = HTTP_FOLLOW;
	const http_reply *got = *reply = remote_fetch(remote, request);
	if (!remote_check(remote, got, err))
		return got->cut_status / 100 == 2 ? pvg_recode(err, PVG_EINVALID) : false;
	/* Such as the page of a proxy or a captive portal, which says nothing of the model. */
	const char first = got->body[strspn(got->body, " \t\r\n")];
	if (first != '{' && first != '[')
		return pvg_fail(err, PVG_EIO, "%s answered with something that is not JSON",
				remote->endpoint);
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_json_parse(out, got->body, got->length, PVG_JSON_BOUNDED, &error))
		return true;
	pvg_error_prefix(&error, "the server's JSON is malformed: ");
	return remote_check_length(got, err) && pvg_forward(err, &error);
}

char *remote_quote(const char *text, const char *const *secrets)
{
	g_autoptr(GString) quote = g_string_new(text);
	for (; *secrets; secrets++)
		if (**secrets)
			g_string_replace(quote, *secrets, "[secret]", 0);
	return g_utf8_make_valid(quote->str, MIN(quote->len, MAX_QUOTED_BYTES));
}

static remote_file *file_at(const struct remote *remote, size_t index)
{
	return remote->files->pdata[index];
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp((*(remote_file *const *)a)->path, (*(remote_file *const *)b)->path);
}

/* The index of the first file whose path is not less than @path. */
static size_t lower_bound(const struct remote *remote, const char *path)
{
	size_t low = 0, high = remote->files->len;
	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		if (strcmp(file_at(remote, middle)->path, path) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static size_t count_slashes(const char *text)
{
	size_t count = 0;
	for (; *text; text++)
		count += *text == '/';
	return count;
}

bool remote_count_path(_Atomic uint64_t *total, const char *path, pvg_error **err)
{
	const size_t length = strlen(path);
	if (length > REMOTE_MAX_PATH || count_slashes(path) >= MAX_PATH_PARTS)
		return pvg_fail(err, PVG_EINVALID,
				"the path `%.200s` is past the limit of %d bytes in %d parts", path,
				REMOTE_MAX_PATH, MAX_PATH_PARTS);
	if (atomic_fetch_add(total, length) + length > MAX_PATHS_SIZE)
		return pvg_fail(err, PVG_EINVALID,
				"its paths together are past the limit of %d MiB",
				MAX_PATHS_SIZE >> 20);
	return true;
}

/* In sorted order, a directory is new unless the path before lies in it too. */
static size_t count_new_directories(const char *path, const char *before)
{
	for (; *path && *path == *before; before++)
		path++;
	return count_slashes(path);
}

bool remote_sort_files(struct remote *remote, pvg_error **err)
{
	const size_t count = remote->files->len;
	size_t directories = 0;
	g_ptr_array_sort(remote->files, compare_paths);
	for (size_t i = 0; i < count; i++) {
		const char *path = file_at(remote, i)->path;
		g_autofree char *directory = g_strconcat(path, "/", NULL);
		const size_t below = lower_bound(remote, directory);
		const char *fault = NULL;
		if (!pvg_is_key(path))
			fault = "is absolute, or has an empty, `.` or `..` part";
		else if (i && g_str_equal(path, file_at(remote, i - 1)->path))
			fault = "is listed twice";
		else if (below < count && g_str_has_prefix(file_at(remote, below)->path, directory))
			fault = "is both a file and a directory";
		if (fault)
			return pvg_fail(err, PVG_EINVALID, "the path `%.200s` %s", path, fault);
		directories += count_new_directories(path, i ? file_at(remote, i - 1)->path : "");
	}
	return directories <= REMOTE_MAX_FILES ||
	       pvg_fail(err, PVG_EINVALID, "it has more directories than the limit of %d",
			REMOTE_MAX_FILES);
}

remote_file *remote_find(const struct remote *remote, const char *key, pvg_error **err)
{
	const size_t index = lower_bound(remote, key);
	if (index < remote->files->len && g_str_equal(file_at(remote, index)->path, key))
		return file_at(remote, index);
	pvg_error_set(err, PVG_ENOTFOUND, "%s has no %s", pvg_json_string(remote->origin, "url"),
		      key);
	return NULL;
}

static struct pvg_entry describe(const remote_file *file)
{
	return (struct pvg_entry){ .size = file->size,
				   .problem = file->problem,
				   .digest = file->digest };
}

bool remote_stat(struct pvg_entry *out, void *self, const char *key, pvg_error **err)
{
	const remote_file *file = remote_find(self, key, err);
	if (file)
		*out = describe(file);
	return file != NULL;
}

bool remote_list(void *self, const char *prefix, const char *after, pvg_visit visit, void *data,
		 pvg_error **err)
{
	const struct remote *remote = self;
	for (size_t i = lower_bound(remote, prefix); i < remote->files->len; i++) {
		struct pvg_entry entry = describe(file_at(remote, i));
		entry.key = file_at(remote, i)->path;
		if (!g_str_has_prefix(entry.key, prefix))
			break;
		if (strcmp(entry.key, after) > 0 && visit(data, &entry) == PVG_WALK_STOP)
			break;
	}
	return true;
}

bool remote_read(void *self, const char *key, void *buffer, size_t length, uint64_t offset,
		 pvg_error **err)
{
	remote_file *file = remote_find(self, key, err);
	return file && remote_file_read(self, file, buffer, length, offset, err);
}

bool remote_origin(json_object **out, void *self, pvg_error **err)
{
	const struct remote *remote = self;
	*out = json_object_get(remote->origin);
	return true;
}
