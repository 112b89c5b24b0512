/* Which storage a target's name means: a directory, a file, an archive or a URL. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "blob-copy.h"
#include "location.h"

static bool fail_absent(const char *name, pvg_error **err)
{
	pvg_error_set(err, PVG_EUSAGE, "%s does not exist", name);
	return pvg_named(err, "target_not_found");
}

/* For a failure to open or find the target itself. */
static bool fail_to_open(const pvg_target *target, pvg_error **err)
{
	if ((*err)->code != PVG_ENOTFOUND)
		return false;
	pvg_error_free(pvg_steal(err));
	return fail_absent(target->name, err);
}

static bool open_archive(pvg_target *target, const char *backend, const char *name, pvg_error **err)
{
	target->location->archive = g_strdup(name);
	if (pvg_storage_open_at(&target->location->storage, target->context, backend, name, err))
		return true;
	return fail_to_open(target, err);
}

/* A link by which the home names one of its checkouts is no part of the artifact. */
static bool is_homes_link(const pvg_context *context, const char *link, const char *directory)
{
	const char *home = pvg_context_home(context, NULL);
	g_autofree char *above = g_build_filename(directory, "..", NULL);
	g_autofree char *to = g_file_read_link(link, NULL);
	struct stat ours, given;
	if (!home || !to || !g_str_has_prefix(to, "../" PVG_HOME_CHECKOUTS "/"))
		return false;
	return stat(home, &ours) == 0 && stat(above, &given) == 0 && ours.st_dev == given.st_dev &&
	       ours.st_ino == given.st_ino;
}

static bool open_local(pvg_target *target, const char *name, pvg_error **err)
{
	struct pvg_location *location = target->location;
	struct stat status;
	if (stat(name, &status) != 0)
		return errno == ENOENT || errno == ENOTDIR
			       ? fail_absent(name, err)
			       : pvg_fail(err, PVG_EIO, "cannot open %s: %m", name);

	g_autofree char *last = g_path_get_basename(name);
	g_autofree char *parent = pvg_path_parent(name);
	g_autofree char *bare = g_build_filename(parent, last, NULL);
	target->is_link = g_file_test(bare, G_FILE_TEST_IS_SYMLINK) &&
			  !is_homes_link(target->context, bare, parent);
	if (S_ISDIR(status.st_mode)) {
		location->parent_url =
			pvg_is_key(last) ? pvg_steal(&parent) : g_build_filename(name, "..", NULL);
		return pvg_storage_open_directory(&location->storage, target->context, name, err) &&
		       pvg_origin_ask(target, location->storage, err);
	}
	const char *backend = NULL;
	if (S_ISREG(status.st_mode) &&
	    !pvg_context_archive_backend(&backend, target->context, name, err))
		return false;
	if (backend)
		return open_archive(target, backend, name, err);
	target->is_file = true;
	location->only_key = pvg_steal(&last);
	return pvg_storage_open_directory(&location->storage, target->context, parent, err) &&
	       pvg_origin_ask(target, location->storage, err);
}

static char *parent_of_url(const char *url)
{
	const size_t start = pvg_url_scheme_length(url) + strlen("://");
	g_autofree char *parent = pvg_path_parent(url + start);
	return g_str_equal(parent, ".") ? NULL : g_strdup_printf("%.*s%s", (int)start, url, parent);
}

static bool name_download(char **path, void *pool, pvg_error **err)
{
	return pvg_pool_name_file(path, pool, err);
}

static void keep_download(void *pool, const char *path, const pvg_digest *digest)
{
	pvg_pool_keep_download(pool, path, digest);
}

static bool open_storage(pvg_target *target, pvg_error **err)
{
	struct pvg_location *location = target->location;
	const struct pvg_open_options options = {
		.exclude = (const char *const *)location->exclude,
		.name_download = target->snapshot ? name_download : NULL,
		.keep_download = target->snapshot ? keep_download : NULL,
		.data = target->pool,
	};
	if (pvg_storage_open_target(&location->storage, target->context, target->name, &options,
				    err))
		return pvg_origin_ask(target, location->storage, err);
	target->pool->interrupted = (*err)->code == PVG_EIO;
	return false;
}

static bool open_local_copy(pvg_target *target, pvg_error **err)
{
	PVG_AUTO(json_object) named = pvg_steal(&target->origin);
	pvg_storage_free(pvg_steal(&target->location->storage));
	if (!open_local(target, pvg_json_string(named, "local_path"), err))
		return false;
	if (target->origin && pvg_json_string(named, "repository"))
		pvg_json_set_string(target->origin, "repository",
				    pvg_json_string(named, "repository"));
	return true;
}

static enum pvg_walk note_any(void *found, const struct pvg_entry *entry)
{
	*(bool *)found = true;
	return PVG_WALK_STOP;
}

/* A repository, a revision or a directory in it may be named like an archive. */
static bool find_archive_backend(const char **out, const pvg_target *target, pvg_error **err)
{
	g_autofree char *scheme = g_strndup(target->name, pvg_url_scheme_length(target->name));
	const char *backend = NULL;
	if (!pvg_context_archive_backend(&backend, target->context, target->name, err))
		return false;
	if (!backend || g_str_equal(backend, scheme))
		return true;
	if (pvg_json_string(target->origin, "url")) {
		bool is_directory = !pvg_json_true(target->origin, "has_parent");
		if (!pvg_storage_list(target->location->storage, "", "", note_any, &is_directory,
				      err))
			return false;
		if (is_directory)
			return true;
	}
	*out = backend;
	return true;
}

static bool open_url(pvg_target *target, pvg_error **err)
{
	struct pvg_location *location = target->location;
	const char *archive_backend = NULL;
	if (!open_storage(target, err))
		return false;
	if (pvg_json_string(target->origin, "local_path"))
		return open_local_copy(target, err);
	if (!find_archive_backend(&archive_backend, target, err))
		return false;

	/* All else must be of the same revision, so a name that may move is not used again. */
	const char *revision_url = pvg_json_string(target->origin, "url");
	const char *url = revision_url ? revision_url : target->name;
	if (archive_backend) {
		pvg_storage_free(pvg_steal(&location->storage));
		return open_archive(target, archive_backend, url, err);
	}
	if (!revision_url || pvg_json_true(target->origin, "has_parent"))
		location->parent_url = parent_of_url(url);
	location->is_prefix = true;
	return true;
}

bool pvg_location_open_source(pvg_target *target, pvg_error **err)
{
	if (pvg_url_scheme_length(target->name))
		return open_url(target, err);
	return open_local(target, target->name, err);
}

bool pvg_location_reopen_as_file(pvg_target *target, pvg_error **err)
{
	struct pvg_location *location = target->location;
	struct pvg_entry entry;
	if (!location->parent_url)
		return fail_absent(target->name, err);
	g_autofree char *parent = pvg_steal(&location->parent_url);
	pvg_storage_free(pvg_steal(&location->storage));
	location->only_key = g_path_get_basename(target->name);
	target->is_file = true;
	return (pvg_storage_open(&location->storage, target->context, parent, err) &&
		pvg_storage_stat(&entry, location->storage, location->only_key, err)) ||
	       fail_to_open(target, err);
}
