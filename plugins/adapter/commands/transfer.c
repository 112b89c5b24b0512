/* adapter.upload and adapter.download: an adapter as a .tar.gz. */
#include <provgate/json.h>

#include "adapter/directory/transfer.h"
#include "commands.h"
#include <provgate/formats/kiln.h>

static bool import_invalid(pvg_error **err)
{
	if ((*err)->code == PVG_EINVALID && !(*err)->name)
		pvg_error_name(err, "adapter_import_invalid");
	return false;
}

/* *@out stays NULL while a form has not sent the name yet. */
static bool take_name(char **out, const struct pvg_call *call, pvg_error **err)
{
	if (*out || !pvg_json_get(call->input, "name"))
		return true;
	*out = pvg_kiln_trimmed(pvg_json_string(call->input, "name"));
	return adapter_name_check(*out, err);
}

static bool extract(json_object **summary, const struct pvg_call *call, const char *directory,
		    pvg_error **err)
{
	struct pvg_stream stream;
	PVG_AUTO_FD fd = -1;

	if (!transfer_open(&stream, &fd, call, "archive", "a .tar.gz of the adapter", err))
		return pvg_hint(err,
				"pipe one in: tar -czf - -C DIR . | provgate adapter upload NAME");
	PVG_AUTO(json_object) input = json_object_new_object();
	struct pvg_call inner = {
		.size = sizeof inner, .context = call->context, .input = input, .in = &stream
	};
	pvg_json_set_string(input, "directory", directory);
	if (!pvg_operation_run(&inner, "archive.extract", err))
		return import_invalid(err);
	*summary = inner.output;
	return true;
}

static bool check_layout(const char *directory, pvg_error **err)
{
	const char *lacking = directory_lacks(directory);

	if (!lacking)
		return true;
	pvg_error_set(err, PVG_EINVALID, "the archive lacks %s", lacking);
	pvg_error_hint(err,
		       "put the adapter's files at the top of the archive, or in one directory");
	return import_invalid(err);
}

bool run_upload(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(adapter_dir) dir = NULL;
	PVG_AUTO(adapter_staging) staging = NULL;
	PVG_AUTO(json_object) summary = NULL;
	PVG_AUTO(json_object) origin = json_object_new_object();
	g_autofree char *name = NULL;

	if (!take_name(&name, call, err) || !adapter_dir_open(&dir, call, err))
		return false;
	/* Only in a form can the name follow the archive. */
	if ((name || call->remote) &&
	    (!adapter_dir_stage(&staging, dir, ".upload-tmp-", err) ||
	     !extract(&summary, call, staging->path, err) || !take_name(&name, call, err)))
		return false;
	if (!name) {
		pvg_error_set(err, PVG_EUSAGE, "an upload needs a name for the adapter");
		return pvg_named(err, "adapter_import_invalid");
	}
	pvg_json_set_string(origin, "kind", "upload");
	if (!check_layout(staging->path, err) ||
	    !adapter_dir_publish(dir, staging, name, origin, err))
		return import_invalid(err);
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "name", name);
	pvg_json_set(call->output, "size_bytes",
		     json_object_get(pvg_json_get(summary, "size_bytes")));
	pvg_json_set(call->output, "files", json_object_get(pvg_json_get(summary, "files")));
	return true;
}

/* An archive leaves links out, and without these files it would be no adapter. */
static bool check_packable(const char *directory, pvg_error **err)
{
	for (const char *const *name = PVG_WORDS(PVG_ADAPTER_CONFIG, PVG_ADAPTER_WEIGHTS); *name;
	     name++) {
		g_autofree char *path = g_build_filename(directory, *name, NULL);

		if (!g_file_test(path, G_FILE_TEST_IS_SYMLINK))
			continue;
		pvg_error_set(err, PVG_EINVALID,
			      "%s is a symbolic link, which a download would leave out", *name);
		pvg_error_hint(err, "replace the link by a copy of what it means");
		return pvg_named(err, "adapter_export_failed");
	}
	return true;
}

bool run_download(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(installed) adapter = NULL;

	if (!installed_open(&adapter, call, false, err) || !check_packable(adapter->path, err))
		return false;
	return transfer_send(call, adapter->path, adapter->name, err) ||
	       ((*err)->code == PVG_ENOTFOUND && pvg_named(err, "adapter_not_found"));
}
