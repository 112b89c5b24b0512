/* Signatures of the archive that the files came in, as `cosign sign-blob model.tar.gz` makes. */
#include "verify.h"

#include <provgate.h>

static bool is_archive(const pvg_target *target)
{
	const char *name = pvg_target_name(target);
	if (pvg_target_is_file(target) || g_file_test(name, G_FILE_TEST_IS_DIR))
		return false;
	return g_str_has_suffix(name, ".tar.gz") || g_str_has_suffix(name, ".tgz") ||
	       g_str_has_suffix(name, ".tar");
}

/* The store keeps the files and not their archive, and others may write to it. So an empty file in
 * the home records that this machine saw the one come out of the other. NULL if there can be none.
 */
static char *record_path(pvg_target *target, const char *subject)
{
	const char *home = pvg_context_home(pvg_target_context(target), NULL);
	const pvg_digest *fingerprint = pvg_target_fingerprint(target);
	pvg_digest archive;
	if (!home || !fingerprint || !pvg_digest_parse(&archive, subject, strlen(subject)))
		return NULL;
	return g_strconcat(home, "/archives/", PVG_DIGEST_HEX(&archive), "-",
			   PVG_DIGEST_HEX(fingerprint), NULL);
}

static bool is_recorded(pvg_target *target, const GPtrArray *subjects)
{
	for (size_t i = 0; i < subjects->len; i++) {
		g_autofree char *path = record_path(target, subjects->pdata[i]);
		if (path && g_file_test(path, G_FILE_TEST_EXISTS))
			return true;
	}
	return false;
}

/* A plain `verify` makes no home, and needs none that it can write to. */
static bool try_to_record(pvg_target *target, const char *subject)
{
	g_autofree char *path = record_path(target, subject);
	if (!path ||
	    !g_file_test(pvg_context_home(pvg_target_context(target), NULL), G_FILE_TEST_IS_DIR))
		return false;
	g_autofree char *directory = g_path_get_dirname(path);
	return pvg_make_directory(directory, NULL) && pvg_write_file(path, "", 0, NULL);
}

/* The archive is read a second time, and may have been replaced, so its files are compared too. */
static bool compare_archive(bool *same, const GPtrArray *subjects, evidence *all, pvg_check *check,
			    pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_set_string(input, "archive", pvg_target_name(all->target));
	if (!all->archive && !pvg_operation_call(&all->archive, pvg_check_context(check),
						 "archive.digests", input, err))
		return false;
	const char *digest = pvg_json_string(all->archive, "digest");
	*same = g_ptr_array_find_with_equal_func((GPtrArray *)subjects, digest, g_str_equal, NULL);
	if (!*same)
		return true;
	if (!evidence_check_listing(all, check, pvg_json_get(all->archive, "files"), "an archive",
				    err))
		return false;
	try_to_record(all->target, digest);
	return true;
}

bool archive_compare(candidate *self, const GPtrArray *subjects, evidence *all, pvg_check *check,
		     pvg_error **err)
{
	bool same = false;
	if (pvg_target_is_stored(all->target))
		same = is_recorded(all->target, subjects);
	else if (is_archive(all->target) && !compare_archive(&same, subjects, all, check, err))
		return false;
	if (same)
		candidate_cover_all(self, all->target);
	return true;
}
