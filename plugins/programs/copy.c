/* The directory that a program sees. It holds copies and no links, so that a program that writes
 * can spoil neither the user's files nor the store's. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "programs.h"

#define SCRATCH_PREFIX ".provgate-program-"
/* Any write then shows in the time, however coarse the clock is. It is the start of 2000. */
#define LONG_AGO 946684800

struct entry {
	char *path;
	struct stat status;
};

struct files_copy {
	pvg_scratch *scratch;
	char *path;
	int fd;
	GArray *entries; /* of struct entry: the files, then the directories */
};

static void clear_entry(void *data)
{
	g_free(((struct entry *)data)->path);
}

void files_copy_free(void *data)
{
	files_copy *copy = data;
	if (!copy)
		return;
	pvg_close(&copy->fd);
	pvg_scratch_free(copy->scratch);
	g_array_unref(copy->entries);
	g_free(copy->path);
	g_free(copy);
}
PVG_DEFINE_AUTO(files_copy, files_copy_free)

/* In the home, a copy can share its blocks with an activation's. But `verify` makes no home. */
static bool make_scratch(pvg_scratch **out, pvg_context *context, pvg_error **err)
{
	const char *home = pvg_context_home(context, NULL);
	g_autofree char *in_home = home ? g_build_filename(home, "tmp", NULL) : NULL;
	g_autofree char *elsewhere = g_canonicalize_filename(g_get_tmp_dir(), NULL);
	const char *parent = in_home && access(in_home, W_OK | X_OK) == 0 ? in_home : elsewhere;
	pvg_scratch_sweep(parent, SCRATCH_PREFIX);
	return pvg_scratch_new(out, parent, SCRATCH_PREFIX, err);
}

static bool make_directories(const files_copy *copy, GHashTable *made, const char *path,
			     pvg_error **err)
{
	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		char *directory = g_strndup(path, (size_t)(slash - path));
		if (g_hash_table_add(made, directory) && mkdirat(copy->fd, directory, 0700) != 0)
			return pvg_fail(err, PVG_EIO, "cannot create %s/%s: %m", copy->path,
					directory);
	}
	return true;
}

static bool remember(files_copy *copy, const char *path, pvg_error **err)
{
	const struct timespec times[] = { { LONG_AGO }, { LONG_AGO } };
	struct entry entry;
	if (utimensat(copy->fd, path, times, AT_SYMLINK_NOFOLLOW) != 0 ||
	    fstatat(copy->fd, path, &entry.status, AT_SYMLINK_NOFOLLOW) != 0)
		return pvg_fail(err, PVG_EIO, "cannot look at %s/%s: %m", copy->path, path);
	entry.path = g_strdup(path);
	g_array_append_val(copy->entries, entry);
	return true;
}

static bool copy_file(const files_copy *copy, const pvg_file *file, pvg_error **err)
{
	PVG_AUTO_FD fd =
		openat(copy->fd, file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s/%s: %m", copy->path, file->path);
	return pvg_file_copy(file, fd, err);
}

bool files_copy_new(files_copy **out, const pvg_target *target, pvg_error **err)
{
	PVG_AUTO(files_copy) copy = g_new0(files_copy, 1);
	copy->fd = -1;
	copy->entries = g_array_new(false, false, sizeof(struct entry));
	g_array_set_clear_func(copy->entries, clear_entry);
	if (!make_scratch(&copy->scratch, pvg_target_context(target), err))
		return false;
	copy->path = g_build_filename(copy->scratch->path, "release", NULL);
	if (mkdir(copy->path, 0700) == 0)
		copy->fd = open(copy->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (copy->fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", copy->path);

	g_autoptr(GHashTable) directories =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	size_t count = 0;
	const pvg_file *const *files = pvg_target_files(&count, target);
	for (size_t i = 0; i < count; i++)
		if (!make_directories(copy, directories, files[i]->path, err) ||
		    !copy_file(copy, files[i], err) || !remember(copy, files[i]->path, err))
			return false;
	GHashTableIter each;
	g_hash_table_iter_init(&each, directories);
	for (void *directory = NULL; g_hash_table_iter_next(&each, &directory, NULL);)
		if (!remember(copy, directory, err))
			return false;
	if (!remember(copy, ".", err))
		return false;
	*out = pvg_steal(&copy);
	return true;
}

const char *files_copy_path(const files_copy *copy)
{
	return copy->path;
}

static bool is_same(const struct stat *a, const struct stat *b)
{
	return a->st_ino == b->st_ino && a->st_size == b->st_size && a->st_mode == b->st_mode &&
	       memcmp(&a->st_mtim, &b->st_mtim, sizeof a->st_mtim) == 0 &&
	       memcmp(&a->st_ctim, &b->st_ctim, sizeof a->st_ctim) == 0;
}

const char *files_copy_changed(const files_copy *copy)
{
	for (guint i = 0; i < copy->entries->len; i++) {
		const struct entry *entry = &g_array_index(copy->entries, struct entry, i);
		struct stat now;
		if (fstatat(copy->fd, entry->path, &now, AT_SYMLINK_NOFOLLOW) != 0 ||
		    !is_same(&entry->status, &now))
			return entry->path;
	}
	return NULL;
}
