/* `source.digests`: the files have the digests that their source lists, be it the Hub, a registry,
 * or the records of `hf download`. */
#include <provgate/formats/weights.h>
#include <string.h>

#include "files.h"

/* Files with a Git id are small, so their time is that of a request. */
#define READERS 16

struct git_blob {
	const pvg_file *file;
	const char *listed;
	char *actual;
	pvg_error *error;
};

static void clear_git_blob(void *data)
{
	struct git_blob *blob = data;
	g_free(blob->actual);
	pvg_error_free(blob->error);
}

static void hash_git_blob(void *data, size_t index)
{
	struct git_blob *blob = &g_array_index((GArray *)data, struct git_blob, index);
	if (!pvg_file_git_id(&blob->actual, blob->file, &blob->error))
		blob->actual = NULL;
}

static bool check_git_blobs(pvg_check *check, GArray *blobs, json_object *origin, pvg_error **err)
{
	const char *hint = "restore the file; if the change is meant, run `provgate pin`";
	if (pvg_json_string(origin, "url"))
		hint = "fetch it again; if it stays so, the source's copy is damaged";
	pvg_parallel(READERS, blobs->len, hash_git_blob, blobs);
	for (guint i = 0; i < blobs->len; i++) {
		struct git_blob *blob = &g_array_index(blobs, struct git_blob, i);
		const bool holds = g_strcmp0(blob->actual, blob->listed) == 0;
		const struct pvg_finding finding = {
			.path = blob->file->path,
			.expected = blob->listed,
			.actual = blob->actual,
			.hint = hint,
			.code = "digest_mismatch",
		};
		if (blob->error && !pvg_check_absorb(check, &blob->error, err))
			return false;
		if (blob->actual && !holds)
			pvg_check_report(check, &finding, "its bytes are not the recorded ones");
		if (holds)
			pvg_check_cover(check, blob->file->path, PVG_COVERED);
	}
	return true;
}

static const char *member_for(json_object *table, const pvg_file *file)
{
	json_object *value = NULL;
	if (!json_object_object_get_ex(table, file->source_path, &value))
		json_object_object_get_ex(table, file->path, &value);
	return pvg_json_string(value, "");
}

static bool is_evidence(const pvg_file *file)
{
	return g_str_equal(file->path, PVG_LOCK_FILE) ||
	       g_str_equal(file->path, PVG_SIGNATURE_FILE);
}

static bool claim_files(pvg_check *check, json_object *origin, pvg_error **err)
{
	size_t count;
	const pvg_file *const *files = pvg_target_listing(&count, pvg_check_target(check));
	g_autoptr(GArray) git_blobs = g_array_new(false, false, sizeof(struct git_blob));
	g_array_set_clear_func(git_blobs, clear_git_blob);
	for (size_t i = 0; i < count; i++) {
		const pvg_file *file = files[i];
		const char *listed = member_for(pvg_json_get(origin, "files"), file);
		pvg_digest digest;
		if (!listed || file->excluded || file->problem ||
		    (file->left_out && !is_evidence(file)))
			continue;
		if (pvg_digest_parse(&digest, listed, strlen(listed)))
			pvg_check_claim(check, file->path, &digest, PVG_ANY_SIZE);
		else if (g_str_has_prefix(listed, PVG_GIT_BLOB))
			g_array_append_val(git_blobs, ((struct git_blob){ file, listed }));
	}
	return check_git_blobs(check, git_blobs, origin, err);
}

/* Removing a pickle is what other findings advise, so that is no loss. */
static void report_missing(pvg_check *check, json_object *missing)
{
	json_object_object_foreach(missing, path, was_here) {
		const bool lost = json_object_get_boolean(was_here) && !pvg_weights_is_pickle(path);
		const struct pvg_finding finding = {
			.path = path,
			.hint = "download it, or --exclude it",
			.warning = !lost,
			.code = lost ? "missing_file" : "not_downloaded",
		};
		if (pvg_tree_leaves_out(path) || pvg_check_excludes(check, path))
			continue;
		pvg_check_report(check, &finding, "%s",
				 lost ? "is missing, though it was downloaded"
				      : "is in the commit, but not here");
	}
}

static void report_mixed_commits(pvg_check *check, json_object *commits)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	const pvg_file *first = NULL;
	for (size_t i = 0; i < count; i++) {
		const char *commit = member_for(commits, files[i]);
		if (commit && !first)
			first = files[i];
		if (!commit || g_str_equal(commit, member_for(commits, first)))
			continue;
		const struct pvg_finding finding = {
			.path = files[i]->path,
			.expected = member_for(commits, first),
			.actual = commit,
			.hint = "download one revision into an empty directory; if the mix is "
				"meant, run `provgate pin`",
			.code = "mixed_commits",
		};
		pvg_check_report(check, &finding, "was downloaded from another commit than %s",
				 first->path);
	}
}

static bool claim_digests(pvg_check *check, pvg_error **err)
{
	pvg_target *target = pvg_check_target(check);
	json_object *origin = NULL;
	if (!pvg_target_origin(&origin, target, err))
		return false;
	/* People edit what they download and then pin it, so the local records do not count. */
	if (pvg_check_is_recording(check) && !pvg_json_string(origin, "url"))
		return true;
	if (!origin) {
		pvg_check_absent(check);
		return true;
	}
	for (const char *const *name = PVG_WORDS("url", "repository", "commit", "digest"); *name;
	     name++) {
		g_autofree char *fact = g_strconcat("source.", *name, NULL);
		if (pvg_json_string(origin, *name))
			pvg_check_fact(check, fact,
				       json_object_new_string(pvg_json_string(origin, *name)));
	}
	if (json_object_is_type(pvg_json_get(origin, "missing"), json_type_object))
		report_missing(check, pvg_json_get(origin, "missing"));
	report_mixed_commits(check, pvg_json_get(origin, "commits"));
	return claim_files(check, origin, err);
}

/* The name of the cache's blob that @file links to, or NULL. Only the first link counts: a blob may
 * link on to a name that is Xet's. */
static char *blob_name(const pvg_target *target, const pvg_file *file)
{
	g_autofree char *path =
		g_build_filename(pvg_target_name(target),
				 pvg_target_is_file(target) ? NULL : file->source_path, NULL);
	g_autofree char *link = file->link ? g_file_read_link(path, NULL) : NULL;
	const char *blobs = link ? g_strrstr(link, "/blobs/") : NULL;
	const char *name = blobs ? blobs + strlen("/blobs/") : "";
	const size_t digits = strspn(name, "0123456789abcdef");
	return !name[digits] && (digits == 40 || digits == 64) ? g_strdup(name) : NULL;
}

/* A blob is named by its digest, so one that has another is damaged, and must not be recorded. */
static bool check_blob_names(pvg_check *check, pvg_error **err)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0; pvg_check_is_recording(check) && i < count; i++) {
		g_autofree char *name = blob_name(pvg_check_target(check), files[i]);
		if (!name || !pvg_file_digest(files[i]))
			continue;
		g_autofree char *git_id = NULL;
		const char *actual = PVG_DIGEST_HEX(pvg_file_digest(files[i]));
		if (strlen(name) != strlen(actual)) {
			if (!pvg_file_git_id(&git_id, files[i], err))
				return false;
			actual = git_id + strlen(PVG_GIT_BLOB);
		}
		const struct pvg_finding finding = {
			.code = "blob_name",
			.path = files[i]->path,
			.hint = "download it again with `hf download --force-download`; if the "
				"change is meant, replace the link by a copy",
		};
		if (!g_str_equal(name, actual))
			pvg_check_report(
				check, &finding,
				"links to the blob %s, whose bytes do not have that digest", name);
	}
	return true;
}

const struct pvg_verifier source_digests = {
	.size = sizeof(struct pvg_verifier),
	.id = "source.digests",
	.description = "the files have the digests that their source lists",
	.caveat = "the digests that a source lists name no author; only a signature does",
	.claim = claim_digests,
	.check = check_blob_names,
	.refuses_recording = PVG_WORDS("blob_name", "digest_mismatch"),
};
