/* Storing documents, and targets with their evidence. */
#include <inttypes.h>
#include <string.h>

#include "store.h"

GArray *pvg_additions_new(void)
{
	return g_array_new(false, false, sizeof(struct pvg_addition));
}

static void add_bytes(GArray *additions, const pvg_digest *digest, const void *bytes, size_t length)
{
	const struct pvg_addition addition = { *digest, { .size = length, .bytes = bytes }, NULL };
	g_array_append_val(additions, addition);
}

void pvg_additions_add_copy(GArray *additions, const struct pvg_blob *blob)
{
	const struct pvg_addition addition = { blob->digest,
					       { .size = blob->size, .path = blob->copy },
					       blob->hints };
	g_array_append_val(additions, addition);
}

void pvg_additions_add_tree(GArray *additions, const pvg_tree *tree)
{
	add_bytes(additions, &tree->fingerprint, tree->text, tree->length);
}

struct pvg_tree_entry pvg_additions_add_origin(GArray *additions, const pvg_target *target)
{
	const size_t length = strlen(target->origin_text);
	const pvg_digest digest = pvg_sha256(target->context, target->origin_text, length);
	add_bytes(additions, &digest, target->origin_text, length);
	return (struct pvg_tree_entry){ PVG_EVIDENCE_ORIGIN, length, digest };
}

bool pvg_store_add_bytes(pvg_digest *out, pvg_store *store, const void *bytes, size_t length,
			 pvg_error **err)
{
	g_autoptr(GArray) additions = pvg_additions_new();
	*out = pvg_sha256(store->context, bytes, length);
	add_bytes(additions, out, bytes, length);
	return pvg_store_add_objects(store, store->storage, additions, err);
}

bool pvg_store_add_json(pvg_digest *out, pvg_store *store, json_object *value, pvg_error **err)
{
	g_autofree char *text = NULL;
	size_t length = 0;
	return pvg_json_canonical(&text, &length, NULL, store->context, value, err) &&
	       pvg_store_add_bytes(out, store, text, length, err);
}

/* The lock, the evidence that plugins declare and the siblings' files, as far as they
 * have bytes. */
static GPtrArray *evidence_files(const pvg_target *target, pvg_error **err)
{
	g_autoptr(GPtrArray) names = pvg_context_evidence_names(target->context, err);
	if (!names)
		return NULL;
	if (!g_ptr_array_find_with_equal_func(names, PVG_LOCK_FILE, g_str_equal, NULL))
		g_ptr_array_add(names, (void *)PVG_LOCK_FILE);
	GPtrArray *files = g_ptr_array_new();
	for (guint i = 0; i < names->len; i++) {
		const pvg_file *file = pvg_target_find(target, names->pdata[i]);
		if (file && file->left_out && PVG_LISTED(file)->blob)
			g_ptr_array_add(files, (void *)file);
	}
	GHashTableIter each;
	g_hash_table_iter_init(&each, target->siblings);
	for (void *file = NULL; g_hash_table_iter_next(&each, NULL, &file);)
		if (PVG_LISTED(file)->blob)
			g_ptr_array_add(files, file);
	return files;
}

static char *evidence_path(const pvg_target *target, const pvg_file *file)
{
	if (!file->left_out)
		return g_strconcat(PVG_EVIDENCE_SIBLINGS, file->path + strlen("../"), NULL);
	/* A lock is given by the caller; it never lies beside a single file. */
	const bool beside = target->is_file && !g_str_equal(file->path, PVG_LOCK_FILE);
	return g_strconcat(beside ? PVG_EVIDENCE_BESIDE : PVG_EVIDENCE_SELF, file->path, NULL);
}

/* *@out stays NULL if there is no evidence. */
static bool gather_evidence(pvg_tree **out, GArray *additions, pvg_target *target, pvg_error **err)
{
	g_autoptr(GPtrArray) files = evidence_files(target, err);
	if (!files)
		return false;
	if (!files->len && !target->origin)
		return true;
	if (!pvg_files_hash((const pvg_file *const *)files->pdata, files->len, err))
		return false;
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	g_autofree struct pvg_tree_entry *entries = g_new(struct pvg_tree_entry, files->len + 1);
	for (guint i = 0; i < files->len; i++) {
		const struct pvg_listed *listed = files->pdata[i];
		g_ptr_array_add(paths, evidence_path(target, &listed->file));
		entries[i] = (struct pvg_tree_entry){ paths->pdata[i], listed->blob->size,
						      listed->blob->digest };
		pvg_additions_add_copy(additions, listed->blob);
	}
	size_t count = files->len;
	if (target->origin) {
		g_free(target->origin_text);
		target->origin_text = pvg_origin_print(target);
		entries[count] = pvg_additions_add_origin(additions, target);
		if (!pvg_origin_mark_first_hand(target->context, &entries[count++].digest, err))
			return false;
	}
	return pvg_tree_new(out, target->context, entries, count, err);
}

/* Evidence that was given with the target, apart from its own. */
static bool add_attached(pvg_store *store, const pvg_target *target, pvg_error **err)
{
	for (guint i = 0; i < target->attached->len; i++) {
		const pvg_file *file = target->attached->pdata[i];
		PVG_AUTO(pvg_view) view = NULL;
		if (file == target->origin_file)
			continue;
		/* A smaller tree takes along what was stored for the whole one. */
		if (file->earlier && !(target->stored && target->stored->smaller))
			continue;
		if (!pvg_files_hash(&file, 1, err) ||
		    !pvg_file_view(&view, file, PVG_MAX_DOCUMENT, err) ||
		    !pvg_store_add_evidence(store, pvg_target_fingerprint(target), file->path,
					    view->bytes, view->length, err))
			return false;
	}
	return true;
}

/* The newline makes it another object than the whole tree, which can then be pruned. */
static bool add_whole_tree(pvg_store *store, const pvg_target *target, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	if (!pvg_store_view(&view, store, &target->stored->whole, PVG_MAX_DOCUMENT, err))
		return false;
	g_autoptr(GString) text = g_string_new_len(view->bytes, (gssize)view->length);
	g_string_append_c(text, '\n');
	return pvg_store_add_evidence(store, pvg_target_fingerprint(target), PVG_WHOLE_TREE_FILE,
				      text->str, text->len, err);
}

static bool add_stored(struct pvg_stored *out, pvg_store *store, const pvg_target *target,
		       pvg_error **err)
{
	const pvg_tree *combined = target->evidence_tree;
	*out = target->stored->id;
	if (combined &&
	    !pvg_store_add_bytes(&out->evidence, store, combined->text, combined->length, err))
		return false;
	if (!add_attached(store, target, err))
		return false;
	const pvg_tree *smaller = target->stored->smaller;
	if (!smaller)
		return true;
	if ((out->has_evidence || target->attached->len > 0) && !add_whole_tree(store, target, err))
		return false;
	if (out->has_evidence && !pvg_evidence_note_tree(store, out, target->evidence_failed, err))
		return false;
	return pvg_store_add_bytes(&out->fingerprint, store, smaller->text, smaller->length, err);
}

/* Without this key, nothing would tell the files of a writer that was killed before it stored the
 * tree from objects that were stored by themselves, and no pruning could delete them. */
static bool note_unfinished(pvg_store *store, const char *key, const pvg_tree *tree,
			    pvg_error **err)
{
	const struct pvg_content text = { .size = tree->length,
					  .bytes = tree->text,
					  .deferred = true };
	return pvg_store_format(store, err) && pvg_store_put_same(store->storage, key, &text, err);
}

bool pvg_store_add(struct pvg_stored *out, pvg_store *store, pvg_target *target, pvg_error **err)
{
	if (target->stored)
		return add_stored(out, store, target, err);
	if (!target->snapshot)
		return pvg_fail(err, PVG_EUSAGE, "%s was not opened as a snapshot", target->name);
	g_autoptr(GArray) files = pvg_additions_new();
	const pvg_tree *tree = NULL;
	pvg_tree_free(pvg_steal(&target->evidence_tree));
	if (!pvg_target_tree(&tree, target, err) ||
	    !gather_evidence(&target->evidence_tree, files, target, err))
		return false;
	for (guint i = 0; i < target->files->len; i++)
		pvg_additions_add_copy(files, PVG_LISTED(target->files->pdata[i])->blob);

	const pvg_tree *evidence = target->evidence_tree;
	*out = (struct pvg_stored){ tree->fingerprint, evidence != NULL };
	if (evidence) {
		out->evidence = evidence->fingerprint;
		pvg_additions_add_tree(files, evidence);
	}
	g_autofree char *unfinished =
		g_strdup_printf(PVG_UNFINISHED_KEYS "%s-%" PRId64,
				PVG_DIGEST_HEX(&tree->fingerprint), g_get_real_time());
	if (!note_unfinished(store, unfinished, tree, err) ||
	    !pvg_store_add_objects(store, store->storage, files, err))
		return false;
	if (evidence && !pvg_evidence_note_tree(store, out, target->evidence_failed, err))
		return false;
	/* The tree goes last, so that whoever finds it finds its files and its evidence. */
	if (!add_attached(store, target, err) ||
	    !pvg_store_add_bytes(&out->fingerprint, store, tree->text, tree->length, err))
		return false;
	/* A key that stays does no harm, and a pruning removes it. */
	G_GNUC_UNUSED const bool removed = pvg_storage_remove(store->storage, unfinished, NULL);
	return true;
}
