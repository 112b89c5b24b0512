/* `store add`, `get` and `check`. */
#include <inttypes.h>

#include "../gate/gate.h"
#include "store.h"

#define CHECK_BATCH 4096

static bool add_document(pvg_digest *out, pvg_store *store, const char *path, pvg_error **err)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const struct pvg_sink sink = pvg_string_sink(text);
	return pvg_document_fingerprint(out, store->context, path, &sink, err) &&
	       pvg_store_add_bytes(out, store, text->str, text->len, err);
}

/* Storing vouches for nothing, so the verdict does not count. The verifiers run because what they
 * read beside the target is the evidence to keep with it. */
static bool add_tree(struct pvg_stored *out, pvg_store *store, const struct pvg_call *call,
		     const char *path, pvg_error **err)
{
	g_autofree const char **exclude = pvg_json_strings(call->input, "exclude");
	const struct pvg_target_options options = { .size = sizeof options,
						    .exclude = exclude,
						    .snapshot = true };
	PVG_AUTO(pvg_policy) policy = pvg_policy_new("store add");
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(json_object) result = NULL;
	if (!pvg_target_open(&target, call->context, path, &options, err) ||
	    !pvg_gate_run(&result, target, policy, NULL, err))
		return false;
	g_autofree char *summary = pvg_report_summary(result);
	if (pvg_report_status(result) > PVG_REFUSED)
		return pvg_fail(err, PVG_EIO, "%s: %s", path, summary);
	return pvg_store_add(out, store, target, err);
}

static bool run_add(struct pvg_call *call, pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "path");
	const bool is_document = pvg_is_document(path) && g_file_test(path, G_FILE_TEST_IS_REGULAR);
	pvg_store *store = pvg_context_store(call->context, err);
	struct pvg_stored id = { 0 };
	if (!store || !(is_document ? add_document(&id.fingerprint, store, path, err)
				    : add_tree(&id, store, call, path, err)))
		return false;
	call->output = json_object_new_object();
	pvg_json_set_digest(call->output, "fingerprint", &id.fingerprint);
	pvg_json_set_digest(call->output, "evidence", id.has_evidence ? &id.evidence : NULL);
	return true;
}

const struct pvg_operation pvg_store_add_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.add",
	.summary = "Store a document or a directory and print its fingerprint",
	.example = "provgate store add ./my-lora",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("path", PVG_TEXT, .positional = true, .required = true, .local = true,
			      .metavar = "PATH",
			      .help = "a .json, .yaml or .yml document, or any target"),
		&pvg_exclude_parameter),
	.formats = PVG_FORMATS({ "text", pvg_print_fingerprint }),
	.run = run_add,
};

static bool copy_object(pvg_store *store, const pvg_digest *digest, const char *path,
			pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	g_autofree char *directory = g_path_get_dirname(path);
	return pvg_store_view(&view, store, digest, UINT64_MAX, err) &&
	       pvg_make_directory(directory, err) &&
	       pvg_write_file(path, view->bytes, view->length, err);
}

static bool copy_tree(pvg_store *store, const pvg_tree *tree, const char *path, pvg_error **err)
{
	g_autofree char *absolute = g_canonicalize_filename(path, NULL),
			*parent = g_path_get_dirname(absolute);
	PVG_AUTO(pvg_scratch) scratch = NULL;
	if (!pvg_scratch_new(&scratch, parent, "._provgate-", err))
		return false;
	g_autofree char *whole = g_build_filename(scratch->path, "tree", NULL);
	for (size_t i = 0; i < tree->count; i++) {
		g_autofree char *file = g_build_filename(whole, tree->entries[i].path, NULL);
		if (!copy_object(store, &tree->entries[i].digest, file, err))
			return pvg_locate(err, tree->entries[i].path, 0);
	}
	return rename(whole, absolute) == 0 || pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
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

struct survey {
	pvg_store *store;
	struct pvg_pool *pool;
	GPtrArray *blobs;
	char *last;
	json_object *damaged;
	uint64_t objects, bytes;
};

static void note_damage(const struct survey *survey, const pvg_digest *digest,
			const pvg_digest *actual)
{
	json_object *entry = pvg_json_append(survey->damaged, json_object_new_object());
	pvg_json_set_digest(entry, "expected", digest);
	pvg_json_set_digest(entry, "actual", actual);
}

static enum pvg_walk take_object(void *data, const struct pvg_entry *entry)
{
	struct survey *survey = data;
	pvg_digest digest;
	if (!pvg_object_parse_key(&digest, entry->key))
		return PVG_WALK_ON;
	survey->objects++;
	survey->bytes += entry->size;
	if (entry->directory || entry->problem) {
		note_damage(survey, &digest, NULL);
		return PVG_WALK_SKIP;
	}
	struct pvg_blob *blob =
		pvg_blob_new(survey->pool, survey->store->storage, entry->key, entry);
	pvg_blob_expect(blob, &digest);
	g_ptr_array_add(survey->blobs, blob);
	if (survey->blobs->len < CHECK_BATCH)
		return PVG_WALK_ON;
	survey->last = g_strdup(entry->key);
	return PVG_WALK_STOP;
}

/* Checks the objects after @survey->last, and leaves that NULL if they were the last. */
static bool check_batch(struct survey *survey, pvg_error **err)
{
	PVG_AUTO(pvg_pool) pool = survey->pool = pvg_pool_new(survey->store->context, false);
	g_autoptr(GPtrArray) blobs = survey->blobs = g_ptr_array_new();
	g_autofree char *after = pvg_steal(&survey->last);
	if (!pvg_storage_list(survey->store->storage, "objects/", after ? after : "", take_object,
			      survey, err))
		return false;
	for (guint i = 0; i < blobs->len; i++)
		pvg_store_prepare_blob(survey->store, blobs->pdata[i],
				       &((struct pvg_blob *)blobs->pdata[i])->likely);
	pvg_blobs_hash(survey->store->context, (struct pvg_blob *const *)blobs->pdata, blobs->len);
	for (guint i = 0; i < blobs->len; i++) {
		const struct pvg_blob *blob = blobs->pdata[i];
		if (blob->error && blob->error->code == PVG_EIO)
			return pvg_blob_check_hashed(blob, blob->key, err);
		if (!blob->hashed || !pvg_digest_equal(&blob->digest, &blob->likely))
			note_damage(survey, &blob->likely, blob->hashed ? &blob->digest : NULL);
	}
	return true;
}

static bool run_check(struct pvg_call *call, pvg_error **err)
{
	struct survey survey = { .store = pvg_context_store(call->context, err) };
	if (!survey.store)
		return false;
	call->output = json_object_new_object();
	survey.damaged = pvg_json_set(call->output, "damaged", json_object_new_array());
	bool read = true;
	do
		read = check_batch(&survey, err);
	while (read && survey.last);
	g_free(survey.last);
	pvg_json_set_u64(call->output, "objects", survey.objects);
	pvg_json_set_u64(call->output, "bytes", survey.bytes);
	call->status = pvg_json_count(survey.damaged) ? PVG_REFUSED : PVG_OK;
	return read;
}

static void print_check(const struct pvg_printer *printer, json_object *output)
{
	json_object *damaged = pvg_json_get(output, "damaged");
	PVG_EACH(object, damaged) {
		const char *actual = pvg_json_string(object, "actual");
		pvg_print(printer, PVG_BAD, "damaged");
		pvg_print_line(printer, " %s: its bytes are %s",
			       pvg_json_string(object, "expected"), actual ? actual : "unreadable");
	}
	g_autofree char *size =
		g_format_size(json_object_get_uint64(pvg_json_get(output, "bytes")));
	if (pvg_json_count(damaged))
		pvg_print_line(printer, "  to do: " PVG_REPAIR_HINT);
	if (!printer->quiet)
		pvg_print_line(printer, "read %" PRIu64 " objects (%s); %zu damaged",
			       json_object_get_uint64(pvg_json_get(output, "objects")), size,
			       pvg_json_count(damaged));
}

const struct pvg_operation pvg_store_check_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.check",
	.summary = "Read every stored object and check its digest",
	.example = "provgate store check",
	.formats = PVG_FORMATS({ "text", print_check }),
	.run = run_check,
};
