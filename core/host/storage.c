/* An open storage backend: checks each key, then calls the plugin. */
#include <stdatomic.h>
#include <string.h>

#include "../internal.h"

struct pvg_storage {
	const struct pvg_backend *backend;
	void *self;
	/* See pvg_storage_note_outage(). */
	pvg_error *outage;
	int64_t pause;
	_Atomic int64_t paused_until; /* 0 once it has answered */
};

bool pvg_is_key(const char *key)
{
	for (const char *part = key;; part++) {
		const size_t length = strcspn(part, "/");
		if (length <= 2 && strspn(part, ".") == length)
			return false;
		part += length;
		if (!*part)
			return true;
	}
}

size_t pvg_url_scheme_length(const char *text)
{
	const size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789+-");
	return g_str_has_prefix(text + length, "://") ? length : 0;
}

/* @options may be NULL. */
static bool open_backend(pvg_storage **out, pvg_context *context, const char *scheme,
			 const char *location, const struct pvg_open_options *options,
			 pvg_error **err)
{
	const struct pvg_plugin *plugin = pvg_plugin_load(context, PVG_STORAGE_PLUGIN, scheme, err);
	void *self = NULL;
	if (!plugin)
		return false;
	const struct pvg_backend *backend = plugin->backend;
	if (options && backend->open_target
		    ? !backend->open_target(&self, context, location, options, err)
		    : !backend->open(&self, context, location, err))
		return false;
	*out = g_new(pvg_storage, 1);
	**out = (pvg_storage){ backend, self };
	return true;
}

bool pvg_storage_open_at(pvg_storage **out, pvg_context *context, const char *scheme,
			 const char *location, pvg_error **err)
{
	return open_backend(out, context, scheme, location, NULL, err);
}

/* The build says which backend reads local directories. */
bool pvg_storage_open_directory(pvg_storage **out, pvg_context *context, const char *path,
				pvg_error **err)
{
	return pvg_storage_open_at(out, context, DIRECTORY_BACKEND, path, err);
}

bool pvg_storage_open_target(pvg_storage **out, pvg_context *context, const char *url,
			     const struct pvg_open_options *options, pvg_error **err)
{
	const size_t length = pvg_url_scheme_length(url);
	if (!length)
		return pvg_storage_open_directory(out, context, url, err);
	g_autofree char *scheme = g_strndup(url, length);
	const char *location = url + length + strlen("://");
	if (g_str_equal(scheme, "file"))
		return pvg_storage_open_directory(out, context, location, err);
	return open_backend(out, context, scheme, location, options, err);
}

bool pvg_storage_open(pvg_storage **out, pvg_context *context, const char *url, pvg_error **err)
{
	return pvg_storage_open_target(out, context, url, NULL, err);
}

void pvg_storage_free(pvg_storage *storage)
{
	if (!storage)
		return;
	storage->backend->close(storage->self);
	pvg_error_free(storage->outage);
	g_free(storage);
}

void pvg_storage_note_outage(pvg_storage *storage, pvg_error **error, int64_t waited)
{
	storage->outage = pvg_steal(error);
	storage->pause = 2 * waited;
	storage->paused_until = g_get_monotonic_time() + storage->pause;
}

static bool check_not_paused(const pvg_storage *storage, pvg_error **err)
{
	const pvg_error *outage = storage->outage;
	if (!outage || g_get_monotonic_time() >= storage->paused_until)
		return true;
	return pvg_fail_again(err, outage);
}

/* Passes on how a request ended, and pauses again if the outage goes on. */
static bool note_answer(pvg_storage *storage, pvg_error **error, pvg_error **err)
{
	if (storage->paused_until)
		storage->paused_until = *error && (*error)->code == PVG_EIO
						? g_get_monotonic_time() + storage->pause
						: 0;
	return !*error || pvg_forward(err, error);
}

static bool check_key(const char *key, pvg_error **err)
{
	return pvg_is_key(key) || pvg_fail(err, PVG_EINVALID, "`%s` is not a valid key", key);
}

static bool check_writable(const pvg_storage *storage, pvg_error **err)
{
	return (storage->backend->put && storage->backend->remove) ||
	       pvg_fail(err, PVG_EUSAGE, "this kind of storage is read-only");
}

bool pvg_storage_stat(struct pvg_entry *out, pvg_storage *storage, const char *key, pvg_error **err)
{
	*out = (struct pvg_entry){ 0 };
	PVG_AUTO(pvg_error) error = NULL;
	if (!check_key(key, err) || !check_not_paused(storage, err))
		return false;
	const bool found = storage->backend->stat(out, storage->self, key, &error);
	return note_answer(storage, &error, err) && found;
}

bool pvg_storage_list(pvg_storage *storage, const char *prefix, const char *after, pvg_visit visit,
		      void *data, pvg_error **err)
{
	g_autofree char *some_key = g_strconcat(prefix, "x", NULL);
	PVG_AUTO(pvg_error) error = NULL;
	if (!check_key(some_key, err) || !check_not_paused(storage, err))
		return false;
	const bool listed =
		storage->backend->list(storage->self, prefix, after, visit, data, &error);
	return note_answer(storage, &error, err) && listed;
}

bool pvg_storage_read(pvg_storage *storage, const char *key, void *buffer, size_t length,
		      uint64_t offset, pvg_error **err)
{
	return check_key(key, err) &&
	       (!length || storage->backend->read(storage->self, key, buffer, length, offset, err));
}

bool pvg_storage_put(pvg_storage *storage, const char *key, const struct pvg_content *content,
		     pvg_error **err)
{
	return check_key(key, err) && check_writable(storage, err) &&
	       storage->backend->put(storage->self, key, content, err);
}

bool pvg_storage_remove(pvg_storage *storage, const char *key, pvg_error **err)
{
	return check_key(key, err) && check_writable(storage, err) &&
	       storage->backend->remove(storage->self, key, err);
}

bool pvg_storage_flush(pvg_storage *storage, pvg_error **err)
{
	return !storage->backend->flush || storage->backend->flush(storage->self, err);
}

bool pvg_storage_sweep(size_t *count, pvg_storage *storage, pvg_error **err)
{
	return !storage->backend->sweep || storage->backend->sweep(count, storage->self, err);
}

bool pvg_storage_origin(json_object **out, pvg_storage *storage, pvg_error **err)
{
	return !storage->backend->origin || storage->backend->origin(out, storage->self, err);
}

bool pvg_storage_is_local(const pvg_storage *storage)
{
	return storage->backend->open_local != NULL;
}

bool pvg_storage_open_local(int *fd, uint64_t *offset, struct pvg_entry *entry,
			    pvg_storage *storage, const char *key, pvg_error **err)
{
	*entry = (struct pvg_entry){ 0 };
	*offset = 0;
	return check_key(key, err) &&
	       storage->backend->open_local(fd, offset, entry, storage->self, key, err);
}
