/* A target's origin: what its storage says of the revision that it serves, and the digests that it
 * lists. Only a backend makes one. No file of a directory can pose as one. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "blob-copy.h"
#include "target.h"

/* Files with a Git id are small, so their time is that of a request. */
#define GIT_READERS 16
#define HOME_ORIGINS "origins"
#define NOTE_LIFE ((time_t)180 * 24 * 60 * 60)

bool pvg_origin_ask(pvg_target *target, pvg_storage *storage, pvg_error **err)
{
	json_object_put(pvg_steal(&target->origin));
	if (!pvg_storage_origin(&target->origin, storage, err))
		return false;
	if (!target->origin)
		return true;
	pvg_json_set_bool(target->origin, PVG_FIRST_HAND, true);
	/* These are about the directory that holds it. */
	if (target->is_file) {
		json_object_object_del(target->origin, "missing");
		json_object_object_del(target->origin, "commits");
	}
	return true;
}

/* The store may be shared, and the home is not. */
static char *path_in_home(pvg_context *context, const char *directory, const char *name)
{
	const char *home = pvg_context_home(context, NULL);
	return home ? g_build_filename(home, directory, name, NULL) : NULL;
}

/* A link there gives the SHA-256 of bytes that had this Git id, by which a stored copy is found.
 * That is checked like a download. NULL if @digest is no Git id. */
static char *git_link_path(const struct pvg_blob *blob, const char *digest)
{
	if (!g_str_has_prefix(digest, PVG_GIT_BLOB) || strchr(digest, '/'))
		return NULL;
	g_autofree char *name = g_strconcat("git-", digest + strlen(PVG_GIT_BLOB), NULL);
	return path_in_home(blob->pool->context, PVG_HOME_FETCHED, name);
}

/* So that neither a later version nor a run after an interruption fetches @view's bytes again. */
static void remember_download(const struct pvg_blob *blob, const char *id, const pvg_view *view)
{
	if (!blob->pool->in_home || pvg_storage_is_local(blob->storage))
		return;
	g_autofree char *path = git_link_path(blob, id);
	g_autofree char *directory = path_in_home(blob->pool->context, PVG_HOME_FETCHED, NULL);
	if (!path || !pvg_make_directory(directory, NULL))
		return;
	if (blob->listed_digest) {
		utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
		return;
	}
	const pvg_digest sha256 = pvg_sha256(blob->pool->context, view->bytes, view->length);
	pvg_pool_keep_download(blob->pool, blob->copy, &sha256);
	pvg_create_link(PVG_DIGEST_TEXT(&sha256), path);
}

void pvg_origin_note(pvg_target *target, const struct pvg_listed *listed, const char *digest)
{
	if (!digest || !listed->blob)
		return;
	if (!target->origin) {
		target->origin = json_object_new_object();
		pvg_json_set_string(target->origin, "url", target->name);
	}
	json_object *files = pvg_json_get(target->origin, "files");
	if (!files)
		files = pvg_json_set(target->origin, "files", json_object_new_object());
	pvg_json_set_string(files, listed->file.path, digest);

	pvg_digest sha256;
	g_autofree char *link = git_link_path(listed->blob, digest);
	g_autofree char *known = link ? g_file_read_link(link, NULL) : g_strdup(digest);
	if (!known || !pvg_digest_parse(&sha256, known, strlen(known)))
		return;
	pvg_blob_set_listed_digest(listed->blob, &sha256);
	/* The stored object then stands for the private copy, even if nothing is to be stored. */
	if (pvg_blob_is_far(listed->blob) && pvg_blob_is_in_home(listed->blob))
		listed->blob->snapshot = true;
}

/* Viewing a far file makes the private copy that every later read uses, so it is fetched once. */
bool pvg_file_git_id(char **out, const pvg_file *file, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	if (!pvg_file_view(&view, file, UINT64_MAX, err))
		return false;
	g_autofree char *header = g_strdup_printf("blob %zu", view->length);
	g_autoptr(GChecksum) sha1 = g_checksum_new(G_CHECKSUM_SHA1);
	g_checksum_update(sha1, (const uint8_t *)header, strlen(header) + 1);
	g_checksum_update(sha1, (const uint8_t *)view->bytes, view->length);
	*out = g_strconcat(PVG_GIT_BLOB, g_checksum_get_string(sha1), NULL);
	remember_download(PVG_LISTED(file)->blob, *out, view);
	return true;
}

static const char *listed_digest(const pvg_target *target, const pvg_file *file)
{
	return pvg_json_string(
		json_object_object_get(pvg_json_get(target->origin, "files"), file->path), "");
}

static bool fail_download(const pvg_file *file, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "came with other bytes than its source lists");
	pvg_error_hint(err, "try again; if it stays so, the source's copy is damaged");
	pvg_error_name(err, "digest_mismatch");
	return pvg_locate(err, file->path, 0);
}

bool pvg_origin_check_hashed(const pvg_file *file, pvg_error **err)
{
	const struct pvg_blob *blob = PVG_LISTED(file)->blob;
	if (!blob->listed_digest)
		return true;
	return pvg_digest_equal(&blob->digest, &blob->likely) || fail_download(file, err);
}

static bool check_git_id(void *data, size_t index, pvg_error **err)
{
	const pvg_target *target = data;
	const pvg_file *file = target->files->pdata[index];
	const char *listed = listed_digest(target, file);
	g_autofree char *actual = NULL;
	if (!listed || !g_str_has_prefix(listed, PVG_GIT_BLOB))
		return true;
	if (!pvg_file_git_id(&actual, file, err))
		return false;
	return g_str_equal(listed, actual) || fail_download(file, err);
}

bool pvg_origin_check_git_ids(pvg_target *target, pvg_error **err)
{
	if (!target->location || !pvg_json_string(target->origin, "url"))
		return true;
	return pvg_parallel_try(GIT_READERS, target->files->len, check_git_id, target, err);
}

char *pvg_origin_print(const pvg_target *target)
{
	PVG_AUTO(json_object) kept = json_object_new_object();
	json_object_object_foreach(target->origin, name, value) {
		if (!g_strv_contains(PVG_WORDS(PVG_FIRST_HAND, "has_parent", "missing"), name))
			pvg_json_set(kept, name, json_object_get(value));
	}
	json_object *listed = pvg_json_get(target->origin, "files");
	json_object *files = pvg_json_set(kept, "files", json_object_new_object());
	/* Excluded files stay, since a signature of the origin's manifest covers them too. */
	for (guint i = 0; i < target->listing->len; i++) {
		const pvg_file *file = target->listing->pdata[i];
		if (file->left_out)
			continue;
		json_object *digest = json_object_object_get(listed, file->path);
		if (!digest)
			digest = json_object_object_get(listed, file->source_path);
		if (digest)
			pvg_json_set(files, file->path, json_object_get(digest));
	}
	return pvg_json_print(NULL, kept, PVG_JSON_SORTED | PVG_JSON_SAFE);
}

bool pvg_origin_mark_first_hand(pvg_context *context, const pvg_digest *origin, pvg_error **err)
{
	g_autofree char *path = path_in_home(context, HOME_ORIGINS, PVG_DIGEST_HEX(origin));
	g_autofree char *directory = path ? g_path_get_dirname(path) : NULL;
	if (!path || g_file_test(path, G_FILE_TEST_EXISTS))
		return true;
	/* Only a new origin brings new notes. */
	g_autofree char *notes = path_in_home(context, PVG_HOME_FETCHED, NULL);
	pvg_remove_old_files(notes, NOTE_LIFE);
	return pvg_make_directory(directory, err) && pvg_write_file(path, "", 0, err);
}

bool pvg_origin_read(json_object **out, pvg_context *context, const pvg_file *file, pvg_error **err)
{
	PVG_AUTO(json_object) origin = NULL;
	if (!pvg_file_json(&origin, file, PVG_MAX_DOCUMENT, PVG_JSON_BOUNDED, err) ||
	    !pvg_files_hash(&file, 1, err))
		return false;
	if (!json_object_is_type(pvg_json_get(origin, "files"), json_type_object)) {
		pvg_error_set(err, PVG_EINVALID, "it lists no files");
		return pvg_locate(err, file->path, 0);
	}
	g_autofree char *mark =
		path_in_home(context, HOME_ORIGINS, PVG_DIGEST_HEX(pvg_file_digest(file)));
	pvg_json_set_bool(origin, PVG_FIRST_HAND, mark && g_file_test(mark, G_FILE_TEST_EXISTS));
	*out = pvg_steal(&origin);
	return true;
}

bool pvg_target_origin(json_object **out, pvg_target *target, pvg_error **err)
{
	if (!target->origin && target->origin_file &&
	    !pvg_origin_read(&target->origin, target->context, target->origin_file, err))
		return false;
	*out = target->origin;
	return true;
}
