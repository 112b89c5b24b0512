/* Judges an archive's names and sizes as its headers arrive, before any content is read. */
#include "catalog.h"

#include <inttypes.h>
#include <provgate/json.h>
#include <string.h>

#define MAX_PATH_BYTES 2048
#define MAX_PART_BYTES 255
#define MAX_DEPTH 64
#define MAX_NAME_BYTES (32 << 20) /* of all paths together, which are held in memory */

static int compare_paths(gconstpointer a, gconstpointer b, gpointer strict)
{
	return strict ? g_ascii_strcasecmp(a, b) : strcmp(a, b);
}

tar_catalog *tar_catalog_new(const struct tar_rules *rules)
{
	tar_catalog *catalog = g_new0(tar_catalog, 1);
	catalog->rules = rules;
	catalog->members = g_ptr_array_new_with_free_func(g_free);
	catalog->digests = g_string_chunk_new(4096);
	/* A tree, because a sender could choose names that collide in a hash table. */
	catalog->by_path = g_tree_new_with_data(compare_paths, GINT_TO_POINTER(rules->strict));
	return catalog;
}

void tar_catalog_free(tar_catalog *catalog)
{
	if (!catalog)
		return;
	g_tree_unref(catalog->by_path);
	g_ptr_array_unref(catalog->members);
	g_string_chunk_free(catalog->digests);
	g_free(catalog->top);
	g_free(catalog);
}

/* What is wrong with @name as a whole, or NULL. */
static const char *name_fault(const char *name, bool strict)
{
	if (name[0] == '/')
		return "is an absolute path";
	if (!g_utf8_validate(name, -1, NULL))
		return "has a name that is not UTF-8";
	if (strict && (!g_str_is_ascii(name) || strchr(name, '\\')))
		return "has a backslash or a character outside ASCII in its name";
	return NULL;
}

/* Puts @name in @path without its empty and `.` parts. Returns what is wrong with it, or NULL. */
static const char *clean_path(GString *path, const char *name, bool strict)
{
	unsigned depth = 0;
	for (const char *part = name, *end = NULL; *part; part = *end ? end + 1 : end) {
		end = strchrnul(part, '/');
		size_t length = end - part;
		if (length == 2 && !memcmp(part, "..", 2))
			return "has a `..` part, which could leave the archive's root";
		if (!length || (length == 1 && *part == '.')) {
			if (strict)
				return "has an empty or `.` part in its path";
			continue;
		}
		if (length > MAX_PART_BYTES)
			return "has a part of more than " G_STRINGIFY(MAX_PART_BYTES) " bytes";
		if (++depth > MAX_DEPTH)
			return "is more than " G_STRINGIFY(MAX_DEPTH) " levels deep";
		if (path->len)
			g_string_append_c(path, '/');
		g_string_append_len(path, part, length);
	}
	return NULL;
}

/* @path after `@top/`, or NULL. */
static const char *below(const char *path, const char *top)
{
	size_t length = strlen(top);
	return !strncmp(path, top, length) && path[length] == '/' ? path + length + 1 : NULL;
}

static bool check_place(const struct tar_rules *rules, const char *path, bool directory,
			uint64_t size, pvg_error **err)
{
	if (!rules->top || (directory && !strcmp(path, rules->top)))
		return true;
	const char *key = below(path, rules->top);
	if (!key)
		return pvg_fail(err, PVG_EINVALID, "entry `%s` is not in the directory `%s`", path,
				rules->top);
	json_object *limit = NULL;
	if (json_object_object_get_ex(rules->file_limits, key, &limit) &&
	    size > json_object_get_uint64(limit))
		return pvg_fail(err, PVG_EINVALID,
				"entry `%s` has %" PRIu64 " bytes; its limit is %" PRIu64, path,
				size, json_object_get_uint64(limit));
	return true;
}

static bool fail_count(const tar_catalog *catalog, const char *what, pvg_error **err)
{
	return pvg_fail(err, PVG_EINVALID, "the archive has more than %" PRIu64 " %s",
			catalog->rules->max_files, what);
}

static bool fail_directories(pvg_error **err)
{
	return pvg_fail(err, PVG_EINVALID, "the archive has more than %d directories",
			TAR_MAX_FILES);
}

static bool fail_repeated(const char *path, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "the name `%s` is repeated", path);
	return pvg_hint(err, "create the archive afresh instead of appending to it");
}

/* Repeated directory entries add no member, so entries are counted apart from members. */
static bool count_entry(tar_catalog *catalog, bool directory, uint64_t size, pvg_error **err)
{
	const struct tar_rules *rules = catalog->rules;
	catalog->entries++;
	catalog->files += !directory;
	if (rules->strict && catalog->entries > rules->max_files)
		return fail_count(catalog, "entries", err);
	if (catalog->files > rules->max_files)
		return fail_count(catalog, "files", err);
	if (catalog->entries - catalog->files > TAR_MAX_FILES)
		return fail_directories(err);
	if (size > rules->max_bytes - catalog->bytes)
		return pvg_fail(err, PVG_EINVALID,
				"the archive unpacks to more than the limit of %" PRIu64 " bytes",
				rules->max_bytes);
	catalog->bytes += size;
	return true;
}

static bool new_member(struct tar_member **out, tar_catalog *catalog, const char *path,
		       bool directory, pvg_error **err)
{
	size_t size = strlen(path) + 1;
	catalog->name_bytes += size;
	if (catalog->name_bytes > MAX_NAME_BYTES)
		return pvg_fail(err, PVG_EINVALID, "the archive's paths take more than %d MiB",
				MAX_NAME_BYTES >> 20);
	if (directory && ++catalog->directories > TAR_MAX_FILES)
		return fail_directories(err);
	struct tar_member *member = g_malloc0(sizeof *member + size);
	member->directory = member->implied = directory;
	memcpy(member->path, path, size);
	g_ptr_array_add(catalog->members, member);
	g_tree_insert(catalog->by_path, member->path, member);
	*out = member;
	return true;
}

/* Finds or makes the member at @path. Only a directory can be found, under the same spelling. */
static bool take_path(struct tar_member **out, tar_catalog *catalog, const char *path,
		      bool directory, pvg_error **err)
{
	struct tar_member *found = g_tree_lookup(catalog->by_path, path);
	if (!found)
		return new_member(out, catalog, path, directory, err);
	if (strcmp(found->path, path) != 0)
		return pvg_fail(err, PVG_EINVALID, "the names `%s` and `%s` differ only in case",
				found->path, path);
	if (found->directory != directory)
		return pvg_fail(err, PVG_EINVALID, "`%s` is both a file and a directory", path);
	*out = found;
	return directory || fail_repeated(path, err);
}

/* A directory that is listed has its own parents listed, so the search ends at the first. */
static bool take_parents(tar_catalog *catalog, char *path, pvg_error **err)
{
	char *slash = strrchr(path, '/');
	if (!slash)
		return true;
	*slash = '\0';
	struct tar_member *parent = g_tree_lookup(catalog->by_path, path);
	const bool taken = (parent || take_parents(catalog, path, err)) &&
			   take_path(&parent, catalog, path, true, err);
	*slash = '/';
	return taken;
}

bool tar_catalog_add(struct tar_member **out, tar_catalog *catalog, const char *name,
		     bool directory, uint64_t size, pvg_error **err)
{
	const struct tar_rules *rules = catalog->rules;
	if (strlen(name) > MAX_PATH_BYTES)
		return pvg_fail(err, PVG_EINVALID,
				"entry `%.60s...` has a path of more than %d bytes", name,
				MAX_PATH_BYTES);
	g_autoptr(GString) path = g_string_new(NULL);
	/* SageMaker's SDK starts an archive with the directory `/`, which names nothing outside. */
	if (directory && !rules->strict && g_str_equal(name, "/"))
		name = ".";
	const char *fault = name_fault(name, rules->strict);
	if (fault || (fault = clean_path(path, name, rules->strict))) {
		pvg_error_set(err, PVG_EINVALID, "entry `%s` %s", name, fault);
		return pvg_hint(err, "create the archive with `tar czf FILE -C PARENT DIRECTORY`");
	}
	if (!count_entry(catalog, directory, size, err))
		return false;
	if (!path->len)
		return directory || pvg_fail(err, PVG_EINVALID, "a file entry has no name");
	if (!check_place(rules, path->str, directory, size, err) ||
	    !take_parents(catalog, path->str, err) ||
	    !take_path(out, catalog, path->str, directory, err))
		return false;
	if (directory && rules->strict && !(*out)->implied)
		return fail_repeated(path->str, err);
	(*out)->implied = false;
	(*out)->size = size;
	return true;
}

/* macOS's tar writes `._DIRECTORY` beside the directory that it was asked to pack. */
static bool is_finder_litter(const char *path)
{
	return !strchr(path, '/') && (g_str_has_prefix(path, "._") || !strcmp(path, ".DS_Store"));
}

static char *find_top(const tar_catalog *catalog)
{
	g_autofree char *top = NULL;
	for (guint i = 0; i < catalog->members->len; i++) {
		const struct tar_member *member = catalog->members->pdata[i];
		if (member->directory || is_finder_litter(member->path))
			continue;
		if (!top)
			top = g_strndup(member->path, strcspn(member->path, "/"));
		if (!below(member->path, top))
			return NULL;
	}
	return pvg_steal(&top);
}

bool tar_catalog_finish(tar_catalog *catalog, pvg_error **err)
{
	if (!catalog->files)
		return pvg_fail(err, PVG_EINVALID, "the archive holds no files");
	catalog->rules = NULL;
	catalog->top = find_top(catalog);
	for (guint i = 0; i < catalog->members->len; i++) {
		struct tar_member *member = catalog->members->pdata[i];
		member->key = catalog->top ? below(member->path, catalog->top) : member->path;
	}
	return true;
}
