/* Looks into an installed adapter's directory, without the gate. */
#include <dirent.h>
#include <errno.h>
#include <provgate/json.h>
#include <sys/stat.h>

#include "commands.h"

bool installed_open(installed **out, const struct pvg_call *call, bool lock, pvg_error **err)
{
	PVG_AUTO(installed) adapter = g_new0(installed, 1);

	adapter->lock = -1;
	adapter->name = pvg_json_string(call->input, "name");
	if (!adapter_name_check(adapter->name, err) ||
	    !adapter_dir_open(&adapter->dir, call, err) ||
	    (lock && !adapter_dir_lock(&adapter->lock, adapter->dir, false, err)) ||
	    !adapter_dir_find(&adapter->path, adapter->dir, adapter->name, err))
		return false;
	*out = pvg_steal(&adapter);
	return true;
}

void installed_free(installed *adapter)
{
	if (!adapter)
		return;
	pvg_close(&adapter->lock);
	adapter_dir_free(adapter->dir);
	g_free(adapter->path);
	g_free(adapter);
}

static int by_name(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

GPtrArray *directory_names(const char *directory, pvg_error **err)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	DIR *stream = opendir(directory);
	const struct dirent *entry;

	while (stream && (errno = 0, entry = readdir(stream)))
		g_ptr_array_add(names, g_strdup(entry->d_name));
	bool failed = !stream || errno;
	if (failed)
		pvg_error_set(err, errno == ENOENT ? PVG_ENOTFOUND : PVG_EIO, "cannot list %s: %m",
			      directory);
	if (stream)
		closedir(stream);
	g_ptr_array_sort(names, by_name);
	return failed ? NULL : pvg_steal(&names);
}

static bool stat_file(struct stat *status, const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	return !stat(path, status) && S_ISREG(status->st_mode);
}

bool contents_read(contents *out, const char *directory, pvg_error **err)
{
	g_autoptr(GPtrArray) names = directory_names(directory, err);
	struct stat status;

	*out = (contents){ .files = json_object_new_array(), .modified = INT64_MIN };
	for (size_t i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];

		if (!stat_file(&status, directory, name))
			continue;
		json_object *file = pvg_json_append(out->files, json_object_new_object());
		pvg_json_set_string(file, "name", name);
		pvg_json_set_u64(file, "size_bytes", (uint64_t)status.st_size);
		out->size += (uint64_t)status.st_size;
		out->modified = MAX(out->modified, status.st_mtime);
		out->has_config |= g_str_equal(name, PVG_ADAPTER_CONFIG);
		out->has_weights |= g_str_equal(name, PVG_ADAPTER_WEIGHTS);
	}
	return names;
}

void contents_clear(contents *self)
{
	json_object_put(self->files);
}

const char *directory_lacks(const char *directory)
{
	struct stat status;
	bool config = stat_file(&status, directory, PVG_ADAPTER_CONFIG);

	if (stat_file(&status, directory, PVG_ADAPTER_WEIGHTS))
		return config ? NULL : PVG_ADAPTER_CONFIG;
	return config ? PVG_ADAPTER_WEIGHTS : PVG_ADAPTER_CONFIG " and " PVG_ADAPTER_WEIGHTS;
}

bool directory_json(json_object **out, const char *directory, const char *name, pvg_error **err)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	PVG_AUTO(pvg_view) view = NULL;

	return (pvg_view_open(&view, path, RECORD_MAX_SIZE, err) &&
		pvg_json_parse(out, view->bytes, view->length, PVG_JSON_BOUNDED, err)) ||
	       pvg_locate(err, path, 0);
}

bool directory_receipt(json_object **out, const char *directory, pvg_error **err)
{
	g_autofree char *path = g_build_filename(directory, ADAPTER_RECEIPT, NULL);
	PVG_AUTO(pvg_view) view = NULL;

	return (pvg_view_open(&view, path, RECEIPT_MAX_SIZE, err) &&
		pvg_ingestion_parse_outline(out, view, RECEIPT_INGESTION, err)) ||
	       pvg_locate(err, path, 0);
}

static bool read_for_canary(json_object **out, void *directory, const char *name, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;

	if (g_str_equal(name, ADAPTER_RECEIPT) ? directory_receipt(out, directory, &error)
					       : directory_json(out, directory, name, &error))
		return true;
	return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
}

void directory_canary(canary *out, const char *directory)
{
	canary_decide(out, read_for_canary, (void *)directory);
	if (out->error)
		pvg_error_locate(&out->error, out->file, 0);
}

bool directory_is_quarantined(const char *directory)
{
	g_auto(canary) verdict = { 0 };

	directory_canary(&verdict, directory);
	return verdict.quarantined;
}

bool directory_check_layout(const char *directory, const char *name, pvg_error **err)
{
	const char *lacking = directory_lacks(directory);

	if (!lacking)
		return true;
	pvg_error_set(err, PVG_EINVALID, "the adapter \"%s\" lacks %s", name, lacking);
	pvg_error_hint(err, "delete it and install it again");
	return pvg_named(err, "adapter_layout_invalid");
}
