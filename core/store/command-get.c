/* `store get`. */
#include <fcntl.h>
#include <unistd.h>

#include "store.h"

struct copy {
	pvg_store *store;
	const pvg_tree *tree;
	const char *directory;
};

static bool copy_file(void *data, size_t index, pvg_error **err)
{
	const struct copy *copy = data;
	const struct pvg_tree_entry *entry = &copy->tree->entries[index];
	g_autofree char *path = g_build_filename(copy->directory, entry->path, NULL),
			*parent = g_path_get_dirname(path);
	PVG_AUTO(pvg_view) view = NULL;
	if (!pvg_store_view(&view, copy->store, &entry->digest, UINT64_MAX, err) ||
	    !pvg_make_directory(parent, err))
		return pvg_locate(err, entry->path, 0);
	PVG_AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	return (pvg_write_all(fd, view->bytes, view->length, err) && pvg_view_check(view, err)) ||
	       pvg_locate(err, entry->path, 0);
}

static bool copy_tree(pvg_store *store, const pvg_tree *tree, const char *path, pvg_error **err)
{
	g_autofree char *absolute = g_canonicalize_filename(path, NULL),
			*parent = g_path_get_dirname(absolute);
	PVG_AUTO(pvg_scratch) scratch = NULL;
	if (!pvg_scratch_new(&scratch, parent, "._provgate-", err))
		return false;
	g_autofree char *whole = g_build_filename(scratch->path, "tree", NULL);
	/* Opened before the writes, so that it is told of those that fail. */
	PVG_AUTO_FD disk = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (disk < 0)
		return pvg_fail(err, PVG_EIO, "cannot open %s: %m", scratch->path);
	return pvg_parallel_try(pvg_store_threads(store, tree->count), tree->count, copy_file,
				&(struct copy){ store, tree, whole }, err) &&
	       ((syncfs(disk) == 0 && rename(whole, absolute) == 0) ||
		pvg_fail(err, PVG_EIO, "cannot create %s: %m", path));
}

static bool run_get(struct pvg_call *call, pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "output");
	pvg_store *store = pvg_context_store(call->context, err);
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(pvg_tree) tree = NULL;
	pvg_digest digest;
	if (!store ||
	    !pvg_store_resolve(&digest, store, pvg_json_string(call->input, "fingerprint"), err) ||
	    !pvg_store_view(&view, store, &digest, UINT64_MAX, err))
		return false;
	if (!path && !call->out)
		return pvg_fail(err, PVG_EUSAGE, "there is nowhere to write the object");
	if (!path)
		return call->out->write(call->out->data, view->bytes, view->length, err);
	if (g_file_test(path, G_FILE_TEST_EXISTS))
		return pvg_fail(err, PVG_EUSAGE, "%s exists; give --output a new name", path);
	if (pvg_tree_parse(&tree, call->context, view, NULL))
		return copy_tree(store, tree, path, err);
	return pvg_write_file(path, view->bytes, view->length, err);
}

const struct pvg_operation pvg_store_get_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.get",
	.summary = "Print a stored object, after checking its digest",
	.example = "provgate store get sha256:839df283 --output restored",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("fingerprint", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "FINGERPRINT", .help = "a unique prefix will do"),
		PVG_PARAMETER("output", PVG_TEXT, .local = true, .metavar = "PATH",
			      .help = "write it there; a tree becomes a directory")),
	.run = run_get,
};
