/* Walking a directory in key order, and deciding which symbolic links count as files. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "fs.h"

/* On a local disk, fewer than these for each do not repay starting a thread. */
#define ENTRIES_PER_THREAD 256
#define SIBLINGS_PER_THREAD 4
/* How many directories that lie side by side are read at once. */
#define MAX_SIBLINGS 64
#define VOLUME_LINK "..data"

struct walk {
	const struct fs *fs;
	const char *prefix, *after;
	pvg_visit visit;
	void *data;
	bool stopped;
};

struct item {
	char *key; /* a directory's ends in `/`, which sorts it with its contents */
	struct pvg_entry entry;
	int error;
	GArray *items; /* a directory's, if it was read ahead */
};

struct directory {
	const struct fs *fs;
	int fd;
	size_t base_length; /* of its own key */
	GArray *items;
};

static void clear_item(void *data)
{
	struct item *item = data;
	g_free(item->key);
	g_clear_pointer(&item->items, g_array_unref);
}

static bool is_below(const char *path, const char *directory)
{
	const size_t length = strlen(directory);
	return g_str_has_prefix(path, directory) && (path[length] == '/' || length == 1);
}

/* The directory that holds what the link @path names, without following any further link. */
static char *first_destination(const char *path)
{
	g_autofree char *link = g_file_read_link(path, NULL);
	g_autofree char *here = g_path_get_dirname(path);
	g_autofree char *there = g_path_get_dirname(link ? link : ".");
	g_autofree char *joined = g_build_filename(*there == '/' ? "/" : here, there, NULL);
	return realpath(joined, NULL);
}

/* A Hugging Face cache entry is `models--o--m/`, with `snapshots/REVISION/` and `blobs/` in it. A
 * blob may link on to the `blobs/` that all entries of the cache share. */
static bool is_in_own_blobs(const char *path, const char *real, const char *root)
{
	for (const char *at = root; (at = strstr(at, "/snapshots/")); at++) {
		g_autofree char *entry = g_strndup(root, (size_t)(at - root));
		g_autofree char *name = g_path_get_basename(entry);
		g_autofree char *blobs = g_strconcat(entry, "/blobs", NULL);
		if (!strstr(name, "--"))
			continue;
		if (is_below(real, blobs))
			return true;
		g_autofree char *cache = g_path_get_dirname(entry);
		g_autofree char *shared = g_build_filename(cache, "blobs", NULL);
		g_autofree char *first = first_destination(path);
		if (is_below(real, shared) && g_strcmp0(first, blobs) == 0)
			return true;
	}
	return false;
}

/* Kubernetes keeps a volume's files in a directory named `..` and a time, with the link `..data`
 * to it, and shows each of its entries through a link NAME -> ..data/NAME. Gives that directory's
 * name if @directory is such a volume. */
static char *volume_data(const char *directory)
{
	g_autofree char *path = g_build_filename(directory, VOLUME_LINK, NULL);
	g_autofree char *name = g_file_read_link(path, NULL);
	if (!name || !g_str_has_prefix(name, "..") || !g_ascii_isdigit(name[2]) ||
	    strchr(name, '/'))
		return NULL;
	return pvg_steal(&name);
}

/* Such a link leads further down, so following it cannot go round in a circle. */
static bool is_volumes_link(const char *path, const char *real)
{
	g_autofree char *directory = g_path_get_dirname(path), *name = g_path_get_basename(path);
	g_autofree char *data = volume_data(directory), *volume = realpath(directory, NULL);
	g_autofree char *meant = data && volume ? g_build_filename(volume, data, name, NULL) : NULL;
	return g_strcmp0(real, meant) == 0;
}

static struct pvg_entry describe_link(const struct fs *fs, const char *key)
{
	g_autofree char *path = fs_path(fs, key);
	g_autofree char *real = realpath(path, NULL);
	g_autofree char *root = realpath(fs->root, NULL);
	struct pvg_entry entry = { 0 };
	struct stat status;
	if (!real || !root || stat(real, &status) != 0)
		entry.problem = "is a symbolic link that leads nowhere";
	else if (S_ISDIR(status.st_mode) && !is_volumes_link(path, real))
		entry.problem = "is a symbolic link to a directory";
	else if (!is_below(real, root) && !is_in_own_blobs(path, real, root))
		entry.problem = "is a symbolic link that leaves the directory";
	else
		entry = fs_describe(&status);
	entry.link = true;
	return entry;
}

/* The volume's own entries would show each file a second time. */
static void hide_volume_data(GArray *items, size_t base_length, const char *directory)
{
	g_autofree char *data = volume_data(directory);
	for (guint i = items->len; data && i > 0; i--) {
		const char *name = g_array_index(items, struct item, i - 1).key + base_length;
		if (g_str_equal(name, VOLUME_LINK) || g_str_equal(name, data))
			g_array_remove_index_fast(items, i - 1);
	}
}

static void describe_item(void *data, size_t index)
{
	const struct directory *directory = data;
	struct item *item = &g_array_index(directory->items, struct item, index);
	struct stat status;
	if (fstatat(directory->fd, item->key + directory->base_length, &status,
		    AT_SYMLINK_NOFOLLOW) != 0) {
		item->error = errno;
		return;
	}
	item->entry = S_ISLNK(status.st_mode) ? describe_link(directory->fs, item->key)
					      : fs_describe(&status);
	if (item->entry.directory) {
		g_autofree char *bare = item->key;
		item->key = g_strconcat(bare, "/", NULL);
	}
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(((const struct item *)a)->key, ((const struct item *)b)->key);
}

static bool may_be_wanted(const struct walk *walk, const char *key, const struct dirent *name)
{
	if (g_str_equal(name->d_name, ".") || g_str_equal(name->d_name, ".."))
		return false;
	return g_str_has_prefix(key, walk->prefix) &&
	       (name->d_type != DT_REG || strcmp(key, walk->after) > 0);
}

/* Reads a directory whole, so that a deep walk holds one descriptor. */
static bool read_items(GArray **out, const struct walk *walk, const char *base, uint32_t threads,
		       pvg_error **err)
{
	GArray *items = *out = g_array_new(false, false, sizeof(struct item));
	g_array_set_clear_func(items, clear_item);
	g_autofree char *path = fs_path(walk->fs, base);
	DIR *stream = opendir(path);
	if (!stream)
		return errno == ENOENT || errno == ENOTDIR ||
		       pvg_fail(err, PVG_EIO, "cannot list %s: %m", path);
	bool is_volume = false;
	for (const struct dirent *name; errno = 0, (name = readdir(stream));) {
		is_volume |= g_str_equal(name->d_name, VOLUME_LINK);
		struct item item = { .key = g_strconcat(base, name->d_name, NULL) };
		if (may_be_wanted(walk, item.key, name))
			g_array_append_val(items, item);
		else
			clear_item(&item);
	}
	const bool read = errno == 0 || pvg_fail(err, PVG_EIO, "cannot list %s: %m", path);
	if (is_volume)
		hide_volume_data(items, strlen(base), path);
	struct directory directory = { walk->fs, dirfd(stream), strlen(base), items };
	pvg_parallel_io(MIN(threads, items->len / ENTRIES_PER_THREAD), items->len, describe_item,
			&directory);
	closedir(stream);
	g_array_sort(items, compare_items);
	return read;
}

static enum pvg_walk visit_item(const struct walk *walk, struct item *item)
{
	if (strcmp(item->key, walk->after) <= 0)
		return g_str_has_prefix(walk->after, item->key) ? PVG_WALK_ON : PVG_WALK_SKIP;
	g_autofree char *bare =
		item->entry.directory ? g_strndup(item->key, strlen(item->key) - 1) : NULL;
	item->entry.key = bare ? bare : item->key;
	return walk->visit(walk->data, &item->entry);
}

struct siblings {
	const struct walk *walk;
	struct item *directories[MAX_SIBLINGS];
};

/* A failure is met again, and reported, if the walk goes there. */
static void read_sibling(void *data, size_t index)
{
	const struct siblings *siblings = data;
	struct item *item = siblings->directories[index];
	if (!read_items(&item->items, siblings->walk, item->key, 1, NULL))
		g_clear_pointer(&item->items, g_array_unref);
}

/* A walk that enters one directory is likely to enter the next ones. Gives where it stopped. */
static guint read_ahead(const struct walk *walk, GArray *items, guint from)
{
	struct siblings siblings = { walk };
	size_t count = 0;
	for (; from < items->len && count < MAX_SIBLINGS; from++)
		if (g_array_index(items, struct item, from).entry.directory)
			siblings.directories[count++] = &g_array_index(items, struct item, from);
	if (count > 1)
		pvg_parallel_io(
			MIN(pvg_context_jobs(walk->fs->context), count / SIBLINGS_PER_THREAD),
			count, read_sibling, &siblings);
	return from;
}

/* Takes over @known, the directory's items if they have been read. */
static bool walk_directory(struct walk *walk, const char *base, GArray *known, pvg_error **err)
{
	g_autoptr(GArray) items = known;
	if (!items && !read_items(&items, walk, base, pvg_context_jobs(walk->fs->context), err))
		return false;
	for (guint i = 0, ahead = 0; i < items->len && !walk->stopped; i++) {
		struct item *item = &g_array_index(items, struct item, i);
		if (item->error == ENOENT)
			continue; /* removed since it was read */
		if (item->error)
			return pvg_fail(err, PVG_EIO, "cannot look at %s/%s: %s", walk->fs->root,
					item->key, g_strerror(item->error));
		const enum pvg_walk next = visit_item(walk, item);
		walk->stopped = next == PVG_WALK_STOP;
		if (next != PVG_WALK_ON || !item->entry.directory)
			continue;
		if (i >= ahead)
			ahead = read_ahead(walk, items, i);
		if (!walk_directory(walk, item->key, pvg_steal(&item->items), err))
			return false;
	}
	return true;
}

bool fs_list(void *self, const char *prefix, const char *after, pvg_visit visit, void *data,
	     pvg_error **err)
{
	struct walk walk = { self, prefix, after, visit, data, false };
	const char *slash = strrchr(prefix, '/');
	g_autofree char *base = g_strndup(prefix, slash ? (size_t)(slash - prefix) + 1 : 0);
	return walk_directory(&walk, base, NULL, err);
}
