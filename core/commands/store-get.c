/* `store get`. */
#include <fcntl.h>
#include <string.h>

#include "../store/store.h"

/* The files to write to one new directory. */
typedef struct directory {
	pvg_store *store;
	GArray *files; /* of struct pvg_tree_entry */
	GStringChunk *paths;
	const char *root; /* while it is being written */
} directory;

static directory directory_new(pvg_store *store)
{
	return (directory){ store, g_array_new(false, false, sizeof(struct pvg_tree_entry)),
			    g_string_chunk_new(256) };
}

static void directory_clear(directory *self)
{
	g_array_unref(self->files);
	g_string_chunk_free(self->paths);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(directory, directory_clear)

static void directory_add(const directory *self, const char *path, const pvg_digest *digest)
{
	const struct pvg_tree_entry file = { g_string_chunk_insert(self->paths, path), 0, *digest };
	g_array_append_val(self->files, file);
}

static bool copy_file(void *data, size_t index, pvg_error **err)
{
	const directory *self = data;
	const struct pvg_tree_entry *entry =
		&g_array_index(self->files, struct pvg_tree_entry, index);
	g_autofree char *path = g_build_filename(self->root, entry->path, NULL),
			*parent = g_path_get_dirname(path);
	PVG_AUTO(pvg_view) view = NULL;
	if (!pvg_store_view(&view, self->store, &entry->digest, UINT64_MAX, err) ||
	    !pvg_make_directory(parent, err))
		return pvg_locate(err, entry->path, 0);
	PVG_AUTO_FD fd = pvg_create_file(path, O_WRONLY, 0666);
	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	return (pvg_write_all(fd, view->bytes, view->length, err) && pvg_view_check(view, err)) ||
	       pvg_locate(err, entry->path, 0);
}

static bool directory_write(directory *self, const char *path, pvg_error **err)
{
	g_autofree char *absolute = g_canonicalize_filename(path, NULL),
			*parent = g_path_get_dirname(absolute);
	const size_t count = self->files->len;
	PVG_AUTO(pvg_scratch) scratch = NULL;
	if (!count)
		return true;
	if (!pvg_scratch_stage(&scratch, parent, "._provgate-", err))
		return false;
	self->root = scratch->draft;
	return pvg_parallel_try(pvg_store_threads(self->store, count), count, copy_file, self,
				err) &&
	       pvg_scratch_publish(scratch, absolute, err);
}

/* What has no place in the output itself. */
struct leftovers {
	directory *files;
	GHashTable *written; /* the digests of the evidence that has a place by now */
};

static void add_version(void *data, const char *name, const pvg_digest *digest)
{
	const struct leftovers *rest = data;
	g_autofree char *path = g_strdup_printf("%.16s.%s", PVG_DIGEST_HEX(digest), name);
	if (pvg_digest_table_add(rest->written, digest) && pvg_is_key(path))
		directory_add(rest->files, path, digest);
}

/* The lock and the signature go where they were, if the release is a tree. */
static bool add_evidence(directory *own, const struct leftovers *rest, const pvg_digest *release,
			 pvg_error **err)
{
	struct pvg_stored id = { *release };
	PVG_AUTO(pvg_tree) evidence = NULL;
	if (!pvg_evidence_choose(&id, &evidence, own->store, err))
		return false;
	if (id.has_evidence && !evidence &&
	    !pvg_store_tree(&evidence, own->store, &id.evidence, err))
		return pvg_prefix(err, "the evidence: ");
	for (size_t i = 0; evidence && i < evidence->count; i++) {
		const struct pvg_tree_entry *file = &evidence->entries[i];
		const char *name = pvg_evidence_own_name(file->path);
		if (name && pvg_tree_leaves_out(name) && !strchr(name, '/'))
			directory_add(own, name, &file->digest);
		else
			directory_add(rest->files, file->path, &file->digest);
		pvg_digest_table_add(rest->written, &file->digest);
	}
	return pvg_evidence_versions(own->store, own->store->storage, release, add_version,
				     (void *)rest, err);
}

static bool fail_if_taken(const char *path, pvg_error **err)
{
	if (g_file_test(path, G_FILE_TEST_EXISTS))
		return pvg_fail(err, PVG_EUSAGE, "%s exists; give --output a new name", path);
	return true;
}

static bool write_output(pvg_store *store, const pvg_digest *digest, const pvg_view *view,
			 const char *path, pvg_error **err)
{
	g_auto(directory) own = directory_new(store);
	g_auto(directory) beside = directory_new(store);
	g_autoptr(GHashTable) written = pvg_digest_table_new();
	g_autofree char *absolute = g_canonicalize_filename(path, NULL);
	g_autofree char *beside_path = g_strconcat(absolute, ".evidence", NULL);
	PVG_AUTO(pvg_tree) tree = NULL;
	const bool is_tree = pvg_tree_parse(&tree, store->context, view, NULL);
	if (is_tree)
		g_array_append_vals(own.files, tree->entries, (guint)tree->count);
	if (!fail_if_taken(path, err) ||
	    !add_evidence(&own, &(struct leftovers){ &beside, written }, digest, err) ||
	    (beside.files->len && !fail_if_taken(beside_path, err)))
		return false;
	if (is_tree ? !directory_write(&own, path, err)
		    : !pvg_write_file(path, view->bytes, view->length, err))
		return false;
	return directory_write(&beside, beside_path, err);
}

static bool run_get(struct pvg_call *call, pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "output");
	pvg_store *store = pvg_context_store(call->context, err);
	PVG_AUTO(pvg_view) view = NULL;
	pvg_digest digest;
	if (!store ||
	    !pvg_store_resolve(&digest, store, pvg_json_string(call->input, "fingerprint"), err) ||
	    !pvg_store_view(&view, store, &digest, UINT64_MAX, err))
		return false;
	if (!path && !call->out)
		return pvg_fail(err, PVG_EUSAGE, "there is nowhere to write the object");
	if (!path)
		return call->out->write(call->out->data, view->bytes, view->length, err);
	return write_output(store, &digest, view, path, err);
}

const struct pvg_operation pvg_store_get_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.get",
	.summary = "Print a stored object, after checking its digest",
	.example = "provgate store get sha256:839df283 --output restored",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("fingerprint", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "FINGERPRINT", .help = "a unique prefix will do"),
		PVG_PARAMETER(
			"output", PVG_TEXT, .local = true, .metavar = "PATH",
			.help = "write it there; a tree becomes a directory, with its evidence")),
	.run = run_get,
};
