/* Opens what an operation is to read, and sends a directory as a .tar.gz. */
#include "adapter/directory/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <provgate/json.h>
#include <stdio.h>
#include <unistd.h>

#define DRAFTS ".download-tmp-"

bool transfer_open(struct pvg_stream *out, int *fd, const struct pvg_call *call, const char *member,
		   const char *what, pvg_error **err)
{
	const char *path = pvg_json_string(call->input, member);
	bool piped = !path || g_str_equal(path, "-");

	if (piped ? !call->in || (!call->remote && !path && isatty(STDIN_FILENO))
		  : g_file_test(path, G_FILE_TEST_IS_DIR))
		return pvg_fail(err, PVG_EUSAGE, "this needs %s, as a file or on standard input",
				what);
	*fd = piped ? -1 : open(path, O_RDONLY | O_CLOEXEC);
	*out = piped ? *call->in : pvg_fd_stream(fd);
	return piped || *fd >= 0 ||
	       pvg_fail(err, errno == ENOENT ? PVG_EUSAGE : PVG_EIO, "cannot open %s: %m", path);
}

/* A download holds no lock, since a slow client would then stall every writer. `archive.create`
 * fails instead if the directory changes meanwhile. */
static bool pack(pvg_context *context, const char *directory, const char *top,
		 const struct pvg_sink *sink, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	struct pvg_call call = {
		.size = sizeof call, .context = context, .input = input, .out = sink
	};

	pvg_json_set_string(input, "directory", directory);
	pvg_json_set_string(input, "top", top);
	if (!pvg_operation_run(&call, "archive.create", err))
		return false;
	json_object_put(call.output);
	return true;
}

static bool pack_to_file(pvg_context *context, const char *directory, const char *top,
			 const char *path, pvg_error **err)
{
	g_autofree char *parent = g_path_get_dirname(path);
	const bool device = pvg_output_is_stream(path);
	PVG_AUTO(pvg_scratch) scratch = NULL;

	if (!device && !pvg_scratch_stage(&scratch, parent, DRAFTS, err))
		return false;
	PVG_AUTO_FD fd = device ? open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC)
				: pvg_create_file(scratch->draft, O_WRONLY, 0666);
	const struct pvg_sink sink = pvg_fd_sink(&fd);
	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot write %s: %m", path);
	if (!pack(context, directory, top, &sink, err))
		return false;
	return device || pvg_scratch_publish(scratch, path, err);
}

bool transfer_send(const struct pvg_call *call, const char *directory, const char *top,
		   pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "output");

	if (path && !g_str_equal(path, "-"))
		return pack_to_file(call->context, directory, top, path, err);
	if (!call->out || (!call->remote && !path && isatty(STDOUT_FILENO))) {
		pvg_error_set(err, PVG_EUSAGE, "an archive is not written to a terminal");
		return pvg_hint(err, "give --output FILE, or redirect the output");
	}
	return pack(call->context, directory, top, call->out, err);
}
