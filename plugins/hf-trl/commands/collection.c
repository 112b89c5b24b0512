/* Finds, lists, publishes and removes the entries of a collection. */
#include "collection.h"

#include <dirent.h>
#include <errno.h>
#include <provgate/json.h>
#include <sys/stat.h>
#include <unistd.h>

#include "adapter/directory/settings.h"

#define INCOMPLETE ".incomplete-"
#define DELETING ".deleting-"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

bool collection_open(collection **out, const struct collection_kind *kind,
		     const struct pvg_call *call, pvg_error **err)
{
	g_autofree char *adapters = NULL;

	if (!server_adapter_dir(&adapters, call, err))
		return false;
	*out = g_new(collection, 1);
	**out = (collection){ kind, g_build_filename(adapters, kind->directory, NULL) };
	return true;
}

void collection_free(collection *self)
{
	if (self)
		g_free(self->path);
	g_free(self);
}

char *collection_path(const collection *self, const char *name)
{
	return g_strconcat(self->path, "/", name, self->kind->suffix, NULL);
}

static bool look(bool *exists, const char *path, pvg_error **err)
{
	struct stat status;

	*exists = lstat(path, &status) == 0;
	return *exists || errno == ENOENT || pvg_fail(err, PVG_EIO, "cannot look at %s: %m", path);
}

bool collection_find(char **path, const collection *self, const char *name, pvg_error **err)
{
	bool exists;

	*path = collection_path(self, name);
	if (!look(&exists, *path, err))
		return false;
	if (exists)
		return true;
	pvg_error_set(err, PVG_ENOTFOUND, "there is no %s \"%s\" in %s", self->kind->noun, name,
		      self->path);
	pvg_error_hint(err, "list the %ss to see their names", self->kind->noun);
	return pvg_named(err, self->kind->not_found);
}

bool collection_check_free(const collection *self, const char *name, pvg_error **err)
{
	g_autofree char *path = collection_path(self, name);
	bool exists;

	if (!look(&exists, path, err))
		return false;
	if (!exists)
		return true;
	pvg_error_set(err, PVG_EEXISTS, "the %s \"%s\" already exists", self->kind->noun, name);
	pvg_error_hint(err, "choose another name, or delete that %s first", self->kind->noun);
	return pvg_named(err, self->kind->exists);
}

bool collection_is_scratch(const char *entry)
{
	return g_str_has_prefix(entry, DELETING) || (*entry == '.' && strstr(entry, INCOMPLETE));
}

static int by_text(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

static bool list(GPtrArray *entries, const collection *self, bool litter, pvg_error **err)
{
	g_autoptr(DIR) directory = opendir(self->path);

	if (!directory && errno == ENOENT)
		return true;
	for (const struct dirent *entry; directory && (errno = 0, entry = readdir(directory));) {
		const char *name = entry->d_name;

		if (collection_is_scratch(name) == litter && !g_str_equal(name, ".") &&
		    !g_str_equal(name, "..") &&
		    (litter || g_str_has_suffix(name, self->kind->suffix)))
			g_ptr_array_add(entries, g_strdup(name));
	}
	return !errno || pvg_fail(err, PVG_EIO, "cannot list %s: %m", self->path);
}

bool collection_names(GPtrArray **out, const collection *self, pvg_error **err)
{
	*out = g_ptr_array_new_with_free_func(g_free);
	if (!list(*out, self, false, err))
		return false;
	g_ptr_array_sort(*out, by_text);
	for (guint i = 0; i < (*out)->len; i++) {
		char *name = (*out)->pdata[i];

		name[strlen(name) - strlen(self->kind->suffix)] = '\0';
	}
	return true;
}

bool collection_lock(int *fd, const collection *self, bool shared, pvg_error **err)
{
	return !g_file_test(self->path, G_FILE_TEST_IS_DIR) ||
	       pvg_lock(fd, self->path, shared, err);
}

void collection_sweep(const collection *self)
{
	g_autoptr(GPtrArray) litter = g_ptr_array_new_with_free_func(g_free);

	list(litter, self, true, NULL);
	for (guint i = 0; i < litter->len; i++)
		pvg_scratch_sweep(self->path, litter->pdata[i]);
}

/* Corpora are private, whatever the umask. */
static bool make_private(const char *path, pvg_error **err)
{
	return pvg_create_directory(path, 0700) == 0 || errno == EEXIST ||
	       pvg_fail(err, PVG_EIO, "cannot create the directory %s: %m", path);
}

bool collection_stage(pvg_scratch **scratch, char **path, const collection *self, const char *name,
		      pvg_error **err)
{
	g_autofree char *parent = g_path_get_dirname(self->path);
	g_autofree char *prefix = g_strdup_printf(".%.128s%s" INCOMPLETE, name, self->kind->suffix);

	if (!pvg_make_directory(parent, err) || !make_private(self->path, err))
		return false;
	collection_sweep(self);
	if (!pvg_scratch_new(scratch, self->path, prefix, err))
		return false;
	*path = g_strdup((*scratch)->draft);
	return make_private(*path, err);
}

/* rename() cannot replace a file or a directory that holds anything, so even an entry that a
 * writer made without the lock is safe. */
bool collection_publish(const collection *self, pvg_scratch *staged, const char *name,
			pvg_error **err)
{
	g_autofree char *path = collection_path(self, name);

	return collection_check_free(self, name, err) && pvg_scratch_publish(staged, path, err);
}

bool collection_remove(json_object **reply, const collection *self, const char *name,
		       pvg_error **err)
{
	g_autofree char *prefix = g_strdup_printf(DELETING "%.128s-", name);
	g_autofree char *path = NULL;

	if (!collection_find(&path, self, name, err) || !pvg_withdraw_tree(path, prefix, err))
		return false;
	*reply = json_object_new_object();
	pvg_json_set_string(*reply, "status", "deleted");
	pvg_json_set_string(*reply, "name", name);
	return true;
}
