/* Signatures of the archive that the files came in, as `cosign sign-blob model.tar.gz` makes. */
#include "verify.h"

#include <provgate.h>
#include <string.h>

/* The store keeps the files and not their archive, and others may write to it. So the home records
 * the files that this machine saw come out of it. NULL if there can be no such record. */
static char *record_path(pvg_target *target, const char *subject)
{
	const char *home = pvg_context_home(pvg_target_context(target), NULL);
	const char *hex = strchr(subject, ':');
	if (!home || !hex || !*++hex || hex[strspn(hex, "0123456789abcdef")])
		return NULL;
	return g_build_filename(home, "archives", hex, NULL);
}

/* One that cannot be read proves nothing. */
static json_object *read_record(pvg_target *target, const char *subject)
{
	g_autofree char *path = record_path(target, subject);
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) record = NULL;
	if (!path || !pvg_view_open(&view, path, PVG_MAX_DOCUMENT, NULL) ||
	    !pvg_json_parse(&record, view->bytes, view->length, 0, NULL) ||
	    !pvg_json_is(record, "digest", subject) ||
	    !json_object_is_type(pvg_json_get(record, "files"), json_type_object))
		return NULL;
	return pvg_steal(&record);
}

static bool is_or_will_be_stored(pvg_target *target)
{
	if (pvg_target_is_snapshot(target))
		return true;
	const pvg_tree *tree;
	PVG_AUTO(pvg_tree) stored = NULL;
	pvg_store *store = pvg_context_store(pvg_target_context(target), NULL);
	return store && pvg_target_tree(&tree, target, NULL) &&
	       pvg_store_tree(&stored, store, &tree->fingerprint, NULL);
}

/* Only a release gets one, so records grow no faster than the store's evidence. A plain `verify`
 * makes no home, and needs none that it can write to. */
static bool keep_record(pvg_target *target, json_object *record, pvg_error **err)
{
	const char *home = pvg_context_home(pvg_target_context(target), NULL);
	if (!home || !g_file_test(home, G_FILE_TEST_IS_DIR) || !is_or_will_be_stored(target))
		return true;
	size_t length;
	g_autofree char *text = pvg_json_print(&length, record, PVG_JSON_SAFE);
	g_autofree char *path = record_path(target, pvg_json_string(record, "digest"));
	g_autofree char *directory = g_path_get_dirname(path);
	pvg_error **needed = pvg_target_is_snapshot(target) ? err : NULL;
	return (pvg_make_directory(directory, needed) &&
		pvg_write_file(path, text, length, needed)) ||
	       !needed;
}

/* Reads the archive a second time, once for each algorithm. *@out stays NULL unless it has the
 * digest @subject. */
static bool read_archive(json_object **out, evidence *all, const char *subject, pvg_error **err)
{
	g_autofree char *algorithm = g_strndup(subject, strcspn(subject, ":"));
	json_object *record = pvg_json_get(all->archive, algorithm);
	if (!record) {
		PVG_AUTO(json_object) input = json_object_new_object();
		pvg_json_set_string(input, "archive", pvg_target_archive(all->target));
		pvg_json_set_string(input, "algorithm", algorithm);
		if (!pvg_operation_call(&record, pvg_target_context(all->target), "archive.digests",
					input, err))
			return false;
		pvg_json_set(all->archive, algorithm, record);
	}
	if (pvg_json_is(record, "digest", subject))
		*out = json_object_get(record);
	return true;
}

bool archive_compare(candidate *self, const GPtrArray *subjects, evidence *all, pvg_check *check,
		     pvg_error **err)
{
	const bool stored = pvg_target_is_stored(all->target);
	if (!stored && !pvg_target_archive(all->target))
		return true;
	PVG_AUTO(pvg_error) fault = NULL;
	for (size_t i = 0; i < subjects->len; i++) {
		PVG_AUTO(json_object) record =
			stored ? read_record(all->target, subjects->pdata[i]) : NULL;
		if (!stored && !read_archive(&record, all, subjects->pdata[i], err))
			return false;
		/* The archive may have been replaced, and a stored release may be only a part of
		 * it. */
		if (record && evidence_check_listing(all, check, pvg_json_get(record, "files"),
						     "an archive", fault ? NULL : &fault)) {
			candidate_cover_all(self, all->target);
			return stored || keep_record(all->target, record, err);
		}
	}
	return !fault || pvg_forward(err, &fault);
}
