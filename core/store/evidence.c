/* The evidence of stored releases. It adds up: nothing that is stored later hides what was there.
 *
 * Below `evidence/<release>/` lie:
 *   <12 digits>       the fingerprint of an evidence tree that the release was stored with
 *   failed-<64 hex>   says that a check failed when that evidence tree was first stored
 *   <name>/<64 hex>   an object that was added by itself, such as an approver's signature */
#include <string.h>

#include "store.h"

#define FAILED "failed-"

struct evidence_tree {
	uint64_t sequence;
	pvg_digest digest;
	pvg_tree *tree; /* once it is read, and if it can be */
};

struct added_file {
	char *name;
	pvg_digest digest;
};

/* What the store has on one release. */
typedef struct evidence {
	pvg_store *store;
	char *prefix;
	GArray *trees;	    /* of struct evidence_tree, oldest first */
	GHashTable *failed; /* the digests of some of those */
	GArray *added;	    /* of struct added_file */
} evidence;

static void clear_evidence(evidence *self)
{
	if (!self->prefix)
		return;
	for (guint i = 0; i < self->trees->len; i++)
		pvg_tree_free(g_array_index(self->trees, struct evidence_tree, i).tree);
	for (guint i = 0; i < self->added->len; i++)
		g_free(g_array_index(self->added, struct added_file, i).name);
	g_array_unref(self->trees);
	g_array_unref(self->added);
	g_hash_table_unref(self->failed);
	g_free(self->prefix);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(evidence, clear_evidence)

static struct evidence_tree *tree_at(const evidence *self, size_t index)
{
	return &g_array_index(self->trees, struct evidence_tree, index);
}

static enum pvg_walk note_key(void *data, const struct pvg_entry *entry)
{
	evidence *self = data;
	const char *rest = entry->key + strlen(self->prefix), *slash = strchr(rest, '/');
	const struct evidence_tree tree = { pvg_sequence_of(entry->key, self->prefix) };
	pvg_digest digest;
	if (tree.sequence) {
		g_array_append_val(self->trees, tree);
	} else if (slash && pvg_digest_parse_hex(&digest, slash + 1, strlen(slash + 1))) {
		const struct added_file file = { g_strndup(rest, (size_t)(slash - rest)), digest };
		g_array_append_val(self->added, file);
	} else if (g_str_has_prefix(rest, FAILED) &&
		   pvg_digest_parse_hex(&digest, rest + strlen(FAILED),
					strlen(rest) - strlen(FAILED))) {
		pvg_digest_table_add(self->failed, &digest);
	}
	return PVG_WALK_ON;
}

static bool read_digest(void *data, size_t index, pvg_error **err)
{
	const evidence *self = data;
	g_autofree char *key = pvg_sequence_key(self->prefix, tree_at(self, index)->sequence);
	return pvg_store_lookup(&tree_at(self, index)->digest, self->store, key, err);
}

/* @storage is the store's own or its mirror, which has no keys for evidence trees. */
static bool list_evidence(evidence *out, pvg_store *store, pvg_storage *storage,
			  const pvg_digest *release, pvg_error **err)
{
	*out = (evidence){ store, g_strdup_printf("evidence/%s/", PVG_DIGEST_HEX(release)),
			   g_array_new(false, false, sizeof(struct evidence_tree)),
			   pvg_digest_table_new(),
			   g_array_new(false, false, sizeof(struct added_file)) };
	if (!pvg_storage_list(storage, out->prefix, "", note_key, out, err))
		return false;
	return pvg_parallel_try(pvg_store_threads(store, out->trees->len), out->trees->len,
				read_digest, out, err);
}

/* A tree that is lost or damaged stays NULL. */
static bool read_tree(void *data, size_t index, pvg_error **err)
{
	const evidence *self = data;
	struct evidence_tree *entry = tree_at(self, index);
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_store_tree(&entry->tree, self->store, &entry->digest, &error))
		return true;
	return pvg_error_status(error) == PVG_REFUSED || pvg_forward(err, &error);
}

static bool read_trees(evidence *self, pvg_error **err)
{
	return pvg_parallel_try(pvg_store_threads(self->store, self->trees->len), self->trees->len,
				read_tree, self, err);
}

const char *pvg_evidence_own_name(const char *path)
{
	if (g_str_equal(path, PVG_EVIDENCE_ORIGIN) || g_str_has_prefix(path, PVG_EVIDENCE_SELF) ||
	    g_str_has_prefix(path, PVG_EVIDENCE_BESIDE))
		return strchr(path, '/') + 1;
	return NULL;
}

/* Writing */

static bool put_mark(pvg_storage *storage, const char *key, const pvg_digest *digest,
		     pvg_error **err)
{
	const char *text = PVG_DIGEST_TEXT(digest);
	const struct pvg_content content = { .size = strlen(text), .bytes = text };
	return pvg_store_put_same(storage, key, &content, err);
}

bool pvg_evidence_note_file(pvg_storage *storage, const pvg_digest *release, const char *name,
			    const pvg_digest *digest, pvg_error **err)
{
	g_autofree char *key = g_strdup_printf("evidence/%s/%s/%s", PVG_DIGEST_HEX(release), name,
					       PVG_DIGEST_HEX(digest));
	return put_mark(storage, key, digest, err);
}

bool pvg_store_add_evidence(pvg_store *store, const pvg_digest *release, const char *name,
			    const void *bytes, size_t length, pvg_error **err)
{
	pvg_digest digest;
	if (!pvg_is_key(name) || strchr(name, '/'))
		return pvg_fail(err, PVG_EUSAGE, "`%s` is not the plain name of a file", name);
	return pvg_store_add_bytes(&digest, store, bytes, length, err) &&
	       pvg_evidence_note_file(store->storage, release, name, &digest, err);
}

bool pvg_evidence_note_tree(pvg_store *store, const struct pvg_stored *id, bool failed,
			    pvg_error **err)
{
	g_auto(evidence) known = { 0 };
	if (!list_evidence(&known, store, store->storage, &id->fingerprint, err))
		return false;
	uint64_t last = 0;
	for (guint i = 0; i < known.trees->len; i++) {
		if (pvg_digest_equal(&tree_at(&known, i)->digest, &id->evidence))
			return true;
		last = tree_at(&known, i)->sequence;
	}
	g_autofree char *mark =
		g_strconcat(known.prefix, FAILED, PVG_DIGEST_HEX(&id->evidence), NULL);
	if (failed && !put_mark(store->storage, mark, &id->evidence, err))
		return false;
	for (;;) {
		g_autofree char *key = pvg_sequence_key(known.prefix, ++last);
		pvg_digest winner = id->evidence;
		if (!pvg_store_name(&winner, store, key, err))
			return false;
		if (pvg_digest_equal(&winner, &id->evidence))
			return true;
	}
}

/* Choosing what lies beside a tree that is named by its fingerprint */

struct choice {
	GArray *entries;   /* of struct pvg_tree_entry */
	GHashTable *names; /* that have been chosen */
};

static void choose_from(const struct choice *choice, const pvg_tree *tree, bool siblings_only)
{
	for (size_t i = 0; i < tree->count; i++) {
		const char *path = tree->entries[i].path, *own = pvg_evidence_own_name(path);
		if (own && siblings_only)
			continue;
		if (g_hash_table_add(choice->names, (void *)(own ? own : path)))
			g_array_append_val(choice->entries, tree->entries[i]);
	}
}

/* Takes the newest of each file. Evidence that failed a check gives no lock or signature if there
 * is any that did not. */
static void choose_files(const struct choice *choice, const evidence *known)
{
	bool has_sound = false;
	for (guint i = known->trees->len; i--;) {
		const struct evidence_tree *entry = tree_at(known, i);
		if (entry->tree && !g_hash_table_contains(known->failed, &entry->digest)) {
			choose_from(choice, entry->tree, false);
			has_sound = true;
		}
	}
	for (guint i = known->trees->len; i--;)
		if (tree_at(known, i)->tree)
			choose_from(choice, tree_at(known, i)->tree, has_sound);
}

bool pvg_evidence_choose(struct pvg_stored *id, pvg_tree **combined, pvg_store *store,
			 pvg_error **err)
{
	g_auto(evidence) known = { 0 };
	if (!list_evidence(&known, store, store->storage, &id->fingerprint, err))
		return false;
	id->has_evidence = known.trees->len > 0;
	if (id->has_evidence)
		id->evidence = tree_at(&known, known.trees->len - 1)->digest;
	if (known.trees->len <= 1)
		return true;

	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct pvg_tree_entry));
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
	if (!read_trees(&known, err))
		return false;
	choose_files(&(struct choice){ entries, names }, &known);
	/* If no tree can be read, the gate reports the last. */
	if (!entries->len)
		return true;
	if (!pvg_tree_new(combined, store->context, (void *)entries->data, entries->len, err))
		return false;
	id->evidence = (*combined)->fingerprint;
	return true;
}

/* Every version of a file */

static void visit_versions(const evidence *known, pvg_version_visit visit, void *data)
{
	for (guint i = 0; i < known->trees->len; i++) {
		const pvg_tree *tree = tree_at(known, i)->tree;
		for (size_t j = 0; tree && j < tree->count; j++) {
			const char *name = pvg_evidence_own_name(tree->entries[j].path);
			if (name)
				visit(data, name, &tree->entries[j].digest);
		}
	}
	for (guint i = 0; i < known->added->len; i++) {
		const struct added_file *file = &g_array_index(known->added, struct added_file, i);
		visit(data, file->name, &file->digest);
	}
}

bool pvg_evidence_versions(pvg_store *store, pvg_storage *storage, const pvg_digest *release,
			   pvg_version_visit visit, void *data, pvg_error **err)
{
	g_auto(evidence) known = { 0 };
	if (!list_evidence(&known, store, storage, release, err) || !read_trees(&known, err))
		return false;
	visit_versions(&known, visit, data);
	return true;
}

struct versions {
	const char *name;
	GArray *digests;
};

static void gather_version(void *data, const char *name, const pvg_digest *digest)
{
	const struct versions *versions = data;
	if (g_str_equal(name, versions->name))
		g_array_append_vals(versions->digests, digest, 1);
}

/* One that is lost or damaged is passed over, like any other that proves nothing. */
static bool add_version(GPtrArray *files, pvg_target *target, pvg_store *store, const char *name,
			const pvg_digest *digest, pvg_error **err)
{
	g_autofree char *key = pvg_object_key("objects", digest);
	pvg_storage *const places[] = { store->mirror, target->offline ? NULL : store->storage };
	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		struct pvg_blob *blob = NULL;
		if (places[i] && !pvg_blob_find(&blob, target->pool, places[i], key, err))
			return false;
		if (!blob)
			continue;
		blob->snapshot = target->snapshot && store->mirror && places[i] != store->mirror;
		pvg_blobs_hash(target->context, &blob, 1);
		if (blob->error && blob->error->code == PVG_EIO)
			return pvg_blob_check_hashed(blob, name, err);
		if (blob->hashed && pvg_digest_equal(&blob->digest, digest)) {
			struct pvg_listed *listed = pvg_target_attach(target, name, blob);
			listed->file.earlier = true;
			g_ptr_array_add(files, listed);
			break;
		}
	}
	return true;
}

static bool add_stored_versions(GPtrArray *files, pvg_target *target, const char *name,
				pvg_error **err)
{
	pvg_store *store = pvg_context_store(target->context, err);
	if (!store)
		return false;
	pvg_storage *storage = target->offline && store->mirror ? store->mirror : store->storage;
	g_autoptr(GArray) digests = g_array_new(false, false, sizeof(pvg_digest));
	if (!pvg_evidence_versions(store, storage, pvg_target_fingerprint(target), gather_version,
				   &(struct versions){ name, digests }, err))
		return false;
	if (target->stored && target->stored->smaller &&
	    !pvg_evidence_versions(store, storage, &target->stored->whole, gather_version,
				   &(struct versions){ name, digests }, err))
		return false;

	g_autoptr(GHashTable) seen = pvg_digest_table_new();
	for (guint i = 0; digests->len && i < files->len; i++)
		if (pvg_files_hash((const pvg_file *const *)&files->pdata[i], 1, NULL))
			pvg_digest_table_add(seen, pvg_file_digest(files->pdata[i]));
	for (guint i = 0; i < digests->len; i++) {
		const pvg_digest *digest = &g_array_index(digests, pvg_digest, i);
		if (pvg_digest_table_add(seen, digest) &&
		    !add_version(files, target, store, name, digest, err))
			return false;
	}
	return true;
}

bool pvg_target_evidence(const pvg_file *const **out, size_t *count, pvg_target *target,
			 const char *name, pvg_error **err)
{
	GPtrArray *files = g_ptr_array_new();
	g_ptr_array_add(target->evidence_lists, files);
	const pvg_file *own = pvg_target_find(target, name);
	if (own)
		g_ptr_array_add(files, (void *)own);
	for (guint i = 0; i < target->attached->len; i++)
		if (g_str_equal(((const pvg_file *)target->attached->pdata[i])->path, name))
			g_ptr_array_add(files, target->attached->pdata[i]);

	const bool uses_store =
		pvg_target_is_stored(target) || target->snapshot || target->stored_evidence;
	if (uses_store && pvg_target_fingerprint(target) &&
	    !g_hash_table_contains(target->evidence_fetched, name)) {
		if (!add_stored_versions(files, target, name, err))
			return false;
		g_hash_table_add(target->evidence_fetched, g_strdup(name));
	}
	*out = (const pvg_file *const *)files->pdata;
	*count = files->len;
	return true;
}

bool pvg_target_origins(json_object **out, pvg_target *target, pvg_error **err)
{
	PVG_AUTO(json_object) origins = json_object_new_array();
	json_object *own = NULL;
	const pvg_file *const *files;
	size_t count;
	if (!pvg_target_origin(&own, target, err) ||
	    !pvg_target_evidence(&files, &count, target, PVG_ORIGIN_FILE, err))
		return false;
	if (own)
		pvg_json_append(origins, json_object_get(own));
	/* One that is not `earlier` is a file of the tree that has the same name. */
	for (size_t i = 0; i < count; i++) {
		json_object *origin = NULL;
		if (files[i]->earlier && pvg_origin_read(&origin, target->context, files[i], NULL))
			pvg_json_append(origins, origin);
	}
	*out = pvg_steal(&origins);
	return true;
}

bool pvg_store_visit_evidence(pvg_store *store, const pvg_digest *release,
			      void (*visit)(void *data, const pvg_digest *object), void *data,
			      pvg_error **err)
{
	g_auto(evidence) known = { 0 };
	if (!list_evidence(&known, store, store->storage, release, err) || !read_trees(&known, err))
		return false;
	for (guint i = 0; i < known.trees->len; i++) {
		const struct evidence_tree *entry = tree_at(&known, i);
		visit(data, &entry->digest);
		for (size_t j = 0; entry->tree && j < entry->tree->count; j++)
			visit(data, &entry->tree->entries[j].digest);
	}
	for (guint i = 0; i < known.added->len; i++)
		visit(data, &g_array_index(known.added, struct added_file, i).digest);
	return true;
}
