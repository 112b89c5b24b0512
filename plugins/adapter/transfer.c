/* adapter.upload and adapter.download: an adapter as a .tar.gz. */
#include <errno.h>
#include <fcntl.h>
#include <provgate/json.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "common/kiln.h"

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
	*out = kiln_trimmed(pvg_json_string(call->input, "name"));
	return adapter_name_check(*out, err);
}

static bool extract(json_object **summary, const struct pvg_call *call, const char *directory,
		    pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "archive");
	bool piped = !path || g_str_equal(path, "-");
	PVG_AUTO_FD fd = piped ? -1 : open(path, O_RDONLY | O_CLOEXEC);
	const struct pvg_stream file = pvg_fd_stream(&fd);

	if (!piped && fd < 0)
		return pvg_fail(err, errno == ENOENT ? PVG_EUSAGE : PVG_EIO, "cannot open %s: %m",
				path);
	if (piped ? !call->in || (!call->remote && !path && isatty(STDIN_FILENO))
		  : g_file_test(path, G_FILE_TEST_IS_DIR)) {
		pvg_error_set(err, PVG_EUSAGE, "an upload needs a .tar.gz of the adapter");
		return pvg_hint(err,
				"pipe one in: tar -czf - -C DIR . | provgate adapter upload NAME");
	}
	PVG_AUTO(json_object) input = json_object_new_object();
	struct pvg_call inner = { .size = sizeof inner,
				  .context = call->context,
				  .input = input,
				  .in = piped ? call->in : &file };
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

/* A download holds no lock, since a slow client would then stall every load. It fails instead if
 * the name changed hands meanwhile. */
static bool pack(const installed *adapter, const struct pvg_sink *sink, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO_FD fd = open(adapter->path, O_PATH | O_CLOEXEC);
	struct pvg_call call = {
		.size = sizeof call, .context = adapter->dir->context, .input = input, .out = sink
	};
	struct stat before, after;

	pvg_json_set_string(input, "directory", adapter->path);
	pvg_json_set_string(input, "top", adapter->name);
	if (!pvg_operation_run(&call, "archive.create", err))
		return (*err)->code == PVG_ENOTFOUND && pvg_named(err, "adapter_not_found");
	json_object_put(call.output);
	if (fstat(fd, &before) || stat(adapter->path, &after) || before.st_ino != after.st_ino)
		return pvg_fail(err, PVG_EIO, "the adapter \"%s\" was deleted during the download",
				adapter->name);
	return true;
}

static bool pack_to_file(const installed *adapter, const char *path, pvg_error **err)
{
	g_autofree char *parent = g_path_get_dirname(path);
	bool device =
		g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR);
	PVG_AUTO(pvg_scratch) scratch = NULL;

	if (!device && !pvg_scratch_new(&scratch, parent, ".download-tmp-", err))
		return false;
	g_autofree char *draft =
		device ? g_strdup(path) : g_build_filename(scratch->path, "archive", NULL);
	PVG_AUTO_FD fd = open(draft, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
	const struct pvg_sink sink = pvg_fd_sink(&fd);
	if (fd >= 0 && !pack(adapter, &sink, err))
		return false;
	if (fd < 0 || (!device && (fsync(fd) || rename(draft, path))))
		return pvg_fail(err, PVG_EIO, "cannot write %s: %m", path);
	return true;
}

bool run_download(struct pvg_call *call, pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "output");
	PVG_AUTO(installed) adapter = NULL;

	if (!installed_open(&adapter, call, false, err))
		return false;
	if (path && !g_str_equal(path, "-"))
		return pack_to_file(adapter, path, err);
	if (!call->out || (!call->remote && !path && isatty(STDOUT_FILENO))) {
		pvg_error_set(err, PVG_EUSAGE, "an archive is not written to a terminal");
		return pvg_hint(err, "give --output FILE, or redirect the output");
	}
	return pack(adapter, call->out, err);
}
