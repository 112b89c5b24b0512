/* What `hf download` records beside the files, in its cache or in a `--local-dir`, as an origin. A
 * record that is missing or malformed is no fault: it just covers nothing. */
#include <stdlib.h>
#include <string.h>

#include "fs.h"

#define LOCAL_RECORDS ".cache/huggingface"
#define MAX_TREE (64 << 20)
#define MAX_METADATA 4096
#define COMMIT_LENGTH 40

struct records {
	const struct fs *fs;
	json_object *files;   /* path -> digest */
	json_object *commits; /* path -> commit, in a --local-dir */
	char *directory;      /* that holds `trees/` */
	char *commit;
	char *prefix; /* of the root within the repository: empty, or ends with `/` */
	json_object *tree;
};

static bool is_hex(const char *text, size_t length)
{
	return text && strspn(text, "0123456789abcdef") == length && !text[length];
}

/* The digest that a blob's name stands for, or NULL. */
static char *digest_of_id(const char *id)
{
	if (is_hex(id, 64))
		return g_strconcat("sha256:", id, NULL);
	return is_hex(id, 40) ? g_strconcat(PVG_GIT_BLOB, id, NULL) : NULL;
}

static const char *id_in_tree(json_object *tree, const char *path)
{
	json_object *entry = NULL;
	json_object_object_get_ex(pvg_json_get(tree, "files"), path, &entry);
	const char *large = pvg_json_string(entry, "lfs_sha256");
	return large ? large : pvg_json_string(entry, "blob_id");
}

static json_object *read_tree(const struct records *records, const char *commit)
{
	g_autofree char *path = g_strdup_printf("%s/trees/%s.json", records->directory, commit);
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) tree = NULL;
	if (!pvg_view_open(&view, path, MAX_TREE, NULL) ||
	    !pvg_json_parse(&tree, view->bytes, view->length, PVG_JSON_BOUNDED, NULL) ||
	    !json_object_is_type(pvg_json_get(tree, "files"), json_type_object))
		return NULL;
	return pvg_steal(&tree);
}

static void note_id(const struct records *records, const char *key, const char *id)
{
	g_autofree char *digest = digest_of_id(id);
	if (digest)
		pvg_json_set_string(records->files, key, digest);
}

/* Only the first link names the digest: a blob may link on to a name that is Xet's. */
static enum pvg_walk note_cached(void *data, const struct pvg_entry *entry)
{
	const struct records *records = data;
	g_autofree char *in_repository = g_strconcat(records->prefix, entry->key, NULL);
	g_autofree char *path = fs_path(records->fs, entry->key);
	g_autofree char *link = entry->link ? g_file_read_link(path, NULL) : NULL;
	const char *id = id_in_tree(records->tree, in_repository);
	if (!id && link && strstr(link, "/blobs/"))
		id = g_strrstr(link, "/blobs/") + strlen("/blobs/");
	note_id(records, entry->key, id);
	return PVG_WALK_ON;
}

/* The lines are the commit, the blob's name and a time. NULL if they are not. */
static GStrv read_metadata(const struct records *records, const char *in_repository)
{
	g_autofree char *path =
		g_strdup_printf("%s/download/%s.metadata", records->directory, in_repository);
	PVG_AUTO(pvg_view) view = NULL;
	g_autofree char *text = NULL;
	if (!pvg_view_open(&view, path, MAX_METADATA, NULL) ||
	    !pvg_text_decode(&text, view->bytes, view->length, NULL))
		return NULL;
	g_auto(GStrv) lines = g_strsplit(text, "\n", 3);
	if (g_strv_length(lines) < 2 || !is_hex(g_strstrip(lines[0]), COMMIT_LENGTH))
		return NULL;
	g_strstrip(lines[1]);
	return pvg_steal(&lines);
}

static enum pvg_walk note_downloaded(void *data, const struct pvg_entry *entry)
{
	const struct records *records = data;
	if (pvg_tree_leaves_out(entry->key))
		return PVG_WALK_SKIP;
	g_autofree char *in_repository = g_strconcat(records->prefix, entry->key, NULL);
	g_auto(GStrv) lines = entry->directory ? NULL : read_metadata(records, in_repository);
	if (lines) {
		note_id(records, entry->key, lines[1]);
		pvg_json_set_string(records->commits, entry->key, lines[0]);
	}
	return PVG_WALK_ON;
}

/* Whether the commit's tree has each file as it is recorded, whichever commit it came with. */
static bool tree_has_all(json_object *tree, const struct records *records)
{
	json_object_object_foreach(records->files, path, recorded) {
		g_autofree char *in_repository = g_strconcat(records->prefix, path, NULL);
		g_autofree char *digest = digest_of_id(id_in_tree(tree, in_repository));
		if (g_strcmp0(digest, json_object_get_string(recorded)) != 0)
			return false;
	}
	return true;
}

/* Leaves no commit if the files are of several. */
static void choose_commit(struct records *records)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	json_object_object_foreach(records->commits, path, commit) {
		if (path)
			g_hash_table_add(seen, (void *)json_object_get_string(commit));
	}
	g_autofree const char **commits = (const char **)g_hash_table_get_keys_as_array(seen, NULL);
	for (size_t i = 0; commits[i] && !records->commit; i++) {
		PVG_AUTO(json_object) tree = read_tree(records, commits[i]);
		if (g_hash_table_size(seen) == 1 || (tree && tree_has_all(tree, records))) {
			records->commit = g_strdup(commits[i]);
			records->tree = pvg_steal(&tree);
		}
	}
}

/* For a root at or below `models--OWNER--NAME/snapshots/COMMIT`. */
static bool find_snapshot(struct records *records, const char *root)
{
	for (const char *at = root; (at = strstr(at, "/snapshots/")); at++) {
		const char *start = at + strlen("/snapshots/"), *end = strchrnul(start, '/');
		g_autofree char *commit = g_strndup(start, end - start);
		g_autofree char *entry = g_strndup(root, at - root);
		g_autofree char *name = g_path_get_basename(entry);
		if (!is_hex(commit, COMMIT_LENGTH) || !strstr(name, "--"))
			continue;
		records->directory = pvg_steal(&entry);
		records->commit = pvg_steal(&commit);
		records->prefix = *end ? g_strconcat(end + 1, "/", NULL) : g_strdup("");
		return true;
	}
	return false;
}

/* For a root that is a `--local-dir`, or a folder that was downloaded into one. */
static bool find_local_dir(struct records *records, const char *root)
{
	g_autofree char *path = g_strconcat(root, "/", NULL);
	for (size_t end = strlen(path); end > 0; end--) {
		if (path[end - 1] != '/')
			continue;
		g_autofree char *directory = g_strdup_printf("%.*s" LOCAL_RECORDS, (int)end, path);
		g_autofree char *own = g_strconcat(directory, "/download/", path + end, NULL);
		if (g_file_test(own, G_FILE_TEST_IS_DIR)) {
			records->directory = pvg_steal(&directory);
			records->prefix = g_strdup(path + end);
			return true;
		}
	}
	return false;
}

static bool is_only_snapshot(const struct records *records)
{
	g_autofree char *path = g_build_filename(records->directory, "snapshots", NULL);
	g_autoptr(GDir) snapshots = g_dir_open(path, 0, NULL);
	return snapshots && g_dir_read_name(snapshots) && !g_dir_read_name(snapshots);
}

/* A download may leave files out, so only a trace of one shows that it was here. */
static bool was_downloaded(const struct records *records, const char *path, GHashTable *in_use)
{
	if (records->commits) {
		g_auto(GStrv) lines = read_metadata(records, path);
		return lines != NULL;
	}
	const char *id = id_in_tree(records->tree, path);
	g_autofree char *digest = digest_of_id(id);
	if (!digest || g_hash_table_contains(in_use, digest) || *records->prefix)
		return false;
	g_autofree char *blob = g_build_filename(records->directory, "blobs", id, NULL);
	return g_file_test(blob, G_FILE_TEST_EXISTS) && is_only_snapshot(records);
}

/* The commit's files that are not here, each with whether it once was. */
static json_object *find_missing(const struct records *records)
{
	json_object *missing = json_object_new_object();
	g_autoptr(GHashTable) in_use = g_hash_table_new(g_str_hash, g_str_equal);
	json_object_object_foreach(records->files, present, digest) {
		if (present)
			g_hash_table_add(in_use, (void *)json_object_get_string(digest));
	}
	json_object_object_foreach(pvg_json_get(records->tree, "files"), path, entry) {
		if (!entry || !g_str_has_prefix(path, records->prefix) || !pvg_is_key(path))
			continue;
		const char *key = path + strlen(records->prefix);
		g_autofree char *file = fs_path(records->fs, key);
		if (!g_file_test(file, G_FILE_TEST_EXISTS))
			pvg_json_set_bool(missing, key, was_downloaded(records, path, in_use));
	}
	return missing;
}

static bool gather(json_object *origin, struct records *records)
{
	void *fs = (void *)records->fs;
	g_autofree char *root = realpath(records->fs->root, NULL);
	if (!root)
		return true;
	if (find_snapshot(records, root)) {
		records->tree = read_tree(records, records->commit);
		return fs_list(fs, "", "", note_cached, records, NULL);
	}
	records->commits = pvg_json_set(origin, "commits", json_object_new_object());
	if (!find_local_dir(records, root))
		return true;
	if (!fs_list(fs, "", "", note_downloaded, records, NULL))
		return false;
	choose_commit(records);
	return true;
}

static bool holds(const struct fs *fs, const char *name)
{
	g_autofree char *path = fs_path(fs, name);
	return g_file_test(path, G_FILE_TEST_EXISTS);
}

bool fs_origin(json_object **out, void *self, pvg_error **err)
{
	/* People edit what they download, and then pin or sign it. That has the last word. */
	if (holds(self, PVG_LOCK_FILE) || holds(self, PVG_SIGNATURE_FILE))
		return true;
	PVG_AUTO(json_object) origin = json_object_new_object();
	struct records records = { self, pvg_json_set(origin, "files", json_object_new_object()) };
	/* A directory that cannot be listed is for the target's own listing to report. */
	if (gather(origin, &records) && json_object_object_length(records.files)) {
		if (records.tree)
			pvg_json_set(origin, "missing", find_missing(&records));
		if (records.commit) {
			pvg_json_set_string(origin, "commit", records.commit);
			json_object_object_del(origin, "commits");
		}
		*out = pvg_steal(&origin);
	}
	json_object_put(records.tree);
	g_free(records.directory);
	g_free(records.commit);
	g_free(records.prefix);
	return true;
}
