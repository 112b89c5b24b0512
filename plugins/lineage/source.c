/* The two places that a chain's files come from: local directories, and any target of the core. */
#include "chain.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

void path_join(GString *path, const char *name, size_t length)
{
	if (path->len && path->str[path->len - 1] != '/')
		g_string_append_c(path, '/');
	g_string_append_len(path, name, (gssize)length);
}

static bool fail_as_rust(int number, pvg_error **err)
{
	const bool wrong_type = number == EISDIR || number == ENOTDIR;

	errno = number;
	return pvg_fail(err,
			number == ENOENT ? PVG_ENOTFOUND
			: wrong_type	 ? PVG_EINVALID
					 : PVG_EIO,
			"%m (os error %d)", number);
}

static bool view_local(pvg_view **out, bool *opened, const struct source *source, const char *name,
		       const char *file, pvg_error **err)
{
	g_autoptr(GString) path = g_string_new(name ? source->root : source->leaf);
	struct stat status;

	if (name)
		path_join(path, name, strlen(name));
	path_join(path, file, strlen(file));

	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	PVG_AUTO_FD fd = open(path->str, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	*opened = fd >= 0;
	if (fd < 0 || fstat(fd, &status) != 0)
		return fail_as_rust(errno, err);
	if (S_ISDIR(status.st_mode))
		return fail_as_rust(EISDIR, err);
	if (!S_ISREG(status.st_mode))
		return pvg_fail(err, PVG_EINVALID, "not a regular file");
	return pvg_view_new(out, fd, 0, status.st_size, err);
}

struct source source_of_directory(const char *leaf, const char *root, const char *leaf_name)
{
	return (struct source){ view_local, leaf, root, leaf_name, NULL };
}

static bool view_in_target(pvg_view **out, bool *opened, const struct source *source,
			   const char *name, const char *file, pvg_error **err)
{
	const pvg_file *found = name ? NULL : pvg_target_find(source->target, file);

	*opened = false;
	if (name && !pvg_target_sibling(&found, source->target, name, file, err))
		return false;
	if (!found)
		return pvg_fail(err, PVG_ENOTFOUND, "no such file");
	*opened = true;
	return pvg_file_view(out, found, UINT64_MAX, err);
}

struct source source_of_target(pvg_target *target)
{
	return (struct source){ view_in_target, "", "..", NULL, target };
}
