/* Modes and owners of what is created in a home.
 *
 * A home is shared by a service, by root and by scripts with any umask. If each left its own modes
 * and owner behind, one run could lock the others out for good. So whatever is created below a
 * home takes the permissions and the owner of the home's directory. The umask belongs to the whole
 * process, and also governs the user's own files, so it cannot be set for this. */
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "home.h"

struct home {
	struct home *next;
	char path[];
};

/* Only ever grows, so readers need no lock. */
static _Atomic(struct home *) homes;

static bool is_below(const char *path, const char *directory)
{
	const size_t length = strlen(directory);
	return strncmp(path, directory, length) == 0 && path[length] == '/';
}

void pvg_home_declare(const char *path)
{
	for (const struct home *known = homes; known; known = known->next)
		if (g_str_equal(known->path, path))
			return;
	const size_t size = strlen(path) + 1;
	struct home *home = g_malloc(sizeof *home + size);
	memcpy(home->path, path, size);
	home->next = homes;
	while (!atomic_compare_exchange_weak(&homes, &home->next, home))
		continue;
}

/* Volumes are often mounted open to all. That is no wish to let everyone replace a model, but with
 * the set-group-ID bit it is a wish to share with the group. */
static mode_t without_public_write(mode_t mode)
{
	if (!(mode & S_IWOTH))
		return mode;
	return mode & ~(mode_t)(mode & S_ISGID ? S_IWOTH : S_IWOTH | S_IWGRP);
}

/* Whether @path lies below a home. If so, *@out has the owner and the mode for a directory. */
static bool find_home(struct stat *out, const char *path)
{
	const char *nearest = NULL;
	for (const struct home *home = homes; home; home = home->next)
		if (is_below(path, home->path) && (!nearest || is_below(home->path, nearest)))
			nearest = home->path;
	if (!nearest || stat(nearest, out) != 0)
		return false;
	out->st_mode = without_public_write(out->st_mode & (S_ISGID | 0777)) | S_IRWXU;
	return true;
}

static bool leads_to_a_home(const char *path)
{
	for (const struct home *home = homes; home; home = home->next)
		if (g_str_equal(home->path, path) || is_below(home->path, path))
			return true;
	return false;
}

/* The home's owner could plant a link to one of root's directories, and must get nothing there. */
static bool may_give_away(const char *path, const struct stat *home)
{
	g_autofree char *parent = g_path_get_dirname(path);
	struct stat status;
	return stat(parent, &status) == 0 && status.st_uid == home->st_uid;
}

/* Failures are passed over: only root can give a file away, and some file systems have no modes. */
static void conform(int fd, const char *path, mode_t mode, const struct stat *home)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return;
	if (status.st_uid != home->st_uid || status.st_gid != home->st_gid) {
		const bool gives = geteuid() == 0 && may_give_away(path, home);
		G_GNUC_UNUSED const int ignored = fchownat(fd, "", gives ? home->st_uid : (uid_t)-1,
							   home->st_gid, AT_EMPTY_PATH);
	}
	if (!S_ISLNK(status.st_mode) && (status.st_mode & 07777) != mode)
		fchmod(fd, mode);
}

int pvg_create_file(const char *path, int flags, uint32_t mode)
{
	struct stat home;
	const bool in_home = find_home(&home, path);
	if (in_home)
		mode &= home.st_mode;
	const int fd = open(path, flags | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd >= 0 && in_home)
		conform(fd, path, mode, &home);
	return fd;
}

static int open_directory(const char *path)
{
	return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A new home follows the umask, short of being open to all. */
static int create_home(const char *path, mode_t mode)
{
	if (mkdir(path, mode) != 0)
		return -1;
	PVG_AUTO_FD fd = open_directory(path);
	struct stat status;
	if (fd >= 0 && fstat(fd, &status) == 0 && (status.st_mode & S_IWOTH))
		fchmod(fd, without_public_write(status.st_mode & 07777));
	return 0;
}

int pvg_create_directory(const char *path, uint32_t mode)
{
	struct stat home;
	if (!find_home(&home, path))
		return leads_to_a_home(path) ? create_home(path, mode) : mkdir(path, mode);
	mode = (mode | S_ISGID) & home.st_mode;
	if (mkdir(path, mode) != 0)
		return -1;
	PVG_AUTO_FD fd = open_directory(path);
	if (fd >= 0)
		conform(fd, path, mode, &home);
	return 0;
}

int pvg_create_link(const char *target, const char *path)
{
	struct stat home;
	if (symlink(target, path) != 0)
		return -1;
	if (find_home(&home, path)) {
		PVG_AUTO_FD fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		struct stat status;
		if (fd >= 0 && fstat(fd, &status) == 0 && S_ISLNK(status.st_mode))
			conform(fd, path, 0, &home);
	}
	return 0;
}
