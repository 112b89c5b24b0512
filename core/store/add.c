/* Storing documents, and targets with their evidence. */
#include "store.h"

static GArray *additions_new(void)
{
	return g_array_new(false, false, sizeof(struct pvg_addition));
}

static void add_bytes(GArray *additions, const pvg_digest *digest, const void *bytes, size_t length)
{
	const struct pvg_addition addition = { *digest, { .size = length, .bytes = bytes }, NULL };
	g_array_append_val(additions, addition);
}

static void add_copy(GArray *additions, const struct pvg_blob *blob)
{
	const struct pvg_addition addition = { blob->digest,
					       { .size = blob->size, .path = blob->copy },
					       blob->hints };
	g_array_append_val(additions, addition);
}

bool pvg_store_add_bytes(pvg_digest *out, pvg_store *store, const void *bytes, size_t length,
			 pvg_error **err)
{
	g_autoptr(GArray) additions = additions_new();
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

/* The lock, the signature and the siblings' files, as far as they have bytes. */
static GPtrArray *evidence_files(const pvg_target *target)
{
	GPtrArray *files = g_ptr_array_new();
	for (const char *const *name = PVG_WORDS(PVG_LOCK_FILE, PVG_SIGNATURE_FILE); *name;
	     name++) {
		const pvg_file *file = pvg_target_find(target, *name);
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
	if (target->is_file && g_str_equal(file->path, PVG_SIGNATURE_FILE))
		return g_strdup(PVG_EVIDENCE_BESIDE);
	return g_strconcat(PVG_EVIDENCE_SELF, file->path, NULL);
}

/* *@out stays NULL if there is no evidence. */
static bool gather_evidence(pvg_tree **out, GArray *additions, const pvg_target *target,
			    pvg_error **err)
{
	g_autoptr(GPtrArray) files = evidence_files(target);
	if (!files->len)
		return true;
	if (!pvg_files_hash((const pvg_file *const *)files->pdata, files->len, err))
		return false;
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	g_autofree struct pvg_tree_entry *entries = g_new(struct pvg_tree_entry, files->len);
	for (guint i = 0; i < files->len; i++) {
		const struct pvg_listed *listed = files->pdata[i];
		g_ptr_array_add(paths, evidence_path(target, &listed->file));
		entries[i] = (struct pvg_tree_entry){ paths->pdata[i], listed->blob->size,
						      listed->blob->digest };
		add_copy(additions, listed->blob);
	}
	return pvg_tree_new(out, target->context, entries, files->len, err);
}

bool pvg_store_add(struct pvg_stored *out, pvg_store *store, pvg_target *target, pvg_error **err)
{
	if (target->stored) {
		*out = target->stored->id;
		return true;
	}
	if (!target->snapshot)
		return pvg_fail(err, PVG_EUSAGE, "%s was not opened as a snapshot", target->name);
	g_autoptr(GArray) files = additions_new();
	PVG_AUTO(pvg_tree) evidence = NULL;
	const pvg_tree *tree = NULL;
	if (!pvg_target_tree(&tree, target, err) || !gather_evidence(&evidence, files, target, err))
		return false;
	for (guint i = 0; i < target->files->len; i++)
		add_copy(files, PVG_LISTED(target->files->pdata[i])->blob);

	*out = (struct pvg_stored){ tree->fingerprint, evidence != NULL };
	if (evidence) {
		out->evidence = evidence->fingerprint;
		add_bytes(files, &evidence->fingerprint, evidence->text, evidence->length);
	}
	/* The tree goes last, so that whoever finds it finds its files and its evidence. */
	pvg_digest stored;
	return pvg_store_add_objects(store, store->storage, files, err) &&
	       (!evidence || pvg_store_note_evidence(store, out, err)) &&
	       pvg_store_add_bytes(&stored, store, tree->text, tree->length, err);
}

bool pvg_store_mirror(pvg_store *store, const pvg_target *target, pvg_error **err)
{
	if (!store->mirror)
		return true;
	g_autoptr(GArray) additions = additions_new();
	for (guint i = 0; i < target->pool->blobs->len; i++) {
		const struct pvg_blob *blob = target->pool->blobs->pdata[i];
		if (blob->copy && blob->hashed)
			add_copy(additions, blob);
	}
	return pvg_store_add_objects(store, store->mirror, additions, err);
}
