/* Finds and opens the file of rows that a request names, if its caller may read that. */
#include <stdlib.h>

#include "adapter/directory/settings.h"
#include "hf-trl/format/corpus.h"
#include "jsonl.h"
#include "operations.h"
#include "request.h"
#include <provgate/formats/kiln.h>

static bool is_allowed(const char *real_path, pvg_context *context)
{
	g_autofree char *setting = server_path(context, "dataset_dirs");
	g_auto(GStrv) roots = g_strsplit(setting ? setting : "", ":", -1);

	for (size_t i = 0; roots[i]; i++) {
		g_autofree char *root = *roots[i] == '/' ? realpath(roots[i], NULL) : NULL;

		if (root && g_str_has_prefix(real_path, root) &&
		    (real_path[strlen(root)] == '/' || g_str_equal(root, "/")))
			return true;
	}
	return false;
}

/* A remote caller gets one answer for all that it may not read, and so learns nothing of it. */
static bool resolve(char **out, const request *self, const struct pvg_call *call, pvg_error **err)
{
	const char *path = self->dataset_path;

	*out = call->remote ? realpath(path, NULL) : g_strdup(path);
	if (call->remote && (!*out || !is_allowed(*out, call->context))) {
		pvg_error_set(err, PVG_EUSAGE,
			      "dataset_path is no file under a directory that this server reads");
		return pvg_hint(err, "upload the rows as a dataset, or add their directory to "
				     "dataset_dirs in [server]");
	}
	if (self->sft)
		return true;
	if (g_file_test(path, G_FILE_TEST_IS_SYMLINK))
		return pvg_fail(err, PVG_EUSAGE, "%s is a symbolic link; name the file itself",
				path);
	return (strlen(path) <= 512 && pvg_kiln_is_text(path, strlen(path))) ||
	       pvg_fail(err, PVG_EUSAGE,
			"dataset_path is recorded as the source's name, so it must be at most 512 "
			"bytes of UTF-8, with no control character");
}

static bool find_named(char **path, const request *self, const struct pvg_call *call,
		       pvg_error **err)
{
	if (g_str_equal(self->dataset, "corrections:active"))
		return pvg_fail(err, PVG_EUSAGE, "there is no store of corrections to export");
	if (dataset_find(path, call, self->dataset, err))
		return true;
	return (*err)->code == PVG_EUSAGE && pvg_named(err, INVALID_REQUEST);
}

bool request_open_source(request *self, const struct pvg_call *call, pvg_error **err)
{
	if (!!self->inline_rows + !!self->dataset_path + !!self->dataset != 1)
		return pvg_fail(err, PVG_EUSAGE, "give exactly one source of rows: %s",
				self->sft ? "dataset_path, dataset or examples"
					  : "dataset_path or groups");
	if (self->inline_rows) {
		self->array = request_inline_name(self);
		return true;
	}
	if (!(self->dataset ? find_named : resolve)(&self->path, self, call, err))
		return false;
	if (pvg_view_open(&self->file, self->path, self->sft ? UINT64_MAX : GRPO_MAX_SIZE, err))
		return true;
	return (*err)->code == PVG_ENOTFOUND && pvg_recode(err, PVG_EUSAGE);
}

bool request_convert_source(request *self, const char *scratch, pvg_error **err)
{
	bool array = false;

	if (self->sft && self->file &&
	    !jsonl_convert(&self->file, &array, scratch, "rows.jsonl", false, err))
		return pvg_locate(err, self->path, 0);
	if (array)
		self->array = "";
	return true;
}

const char *request_source_name(const request *self)
{
	if (self->inline_rows)
		return "inline";
	if (self->dataset)
		return "named_dataset";
	return self->sft ? "dataset_path" : self->dataset_path;
}
