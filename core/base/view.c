/* Views of files, and the SIGBUS handler that lets a mapped file shrink without a crash. */
#include "view.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The handler can take no lock, so it walks a list that only grows: records are reused, never
 * freed. `turn` is odd while a record is in use, and tells the handler if it changed under it. */
struct mapping {
	atomic_uint turn;
	char *_Atomic start;
	atomic_size_t length;
	atomic_bool lost;
	struct mapping *next, *next_spare;
};

struct view {
	pvg_view public;
	struct mapping *mapping; /* NULL if the bytes are in @copy */
	char copy[];
};

static struct mapping *_Atomic mappings;
static struct mapping *spare_mappings;
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction earlier_action;
static size_t page_size;

/* Puts zeros in place of everything from @address to the end of its mapping, if it has one. */
static bool patch_mapping(char *address)
{
	for (struct mapping *mapping = mappings; mapping; mapping = mapping->next) {
		unsigned turn = mapping->turn;
		char *start = mapping->start;
		size_t length = mapping->length;
		size_t offset = (uintptr_t)address - (uintptr_t)start;

		if (turn % 2 == 0 || turn != mapping->turn || offset >= length)
			continue;
		offset -= offset % page_size;
		mapping->lost = true;
		return mmap(start + offset, length - offset, PROT_READ,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
	}
	return false;
}

static void on_sigbus(int number, siginfo_t *info, void *machine)
{
	int saved_errno = errno;
	bool patched = info->si_code > 0 && patch_mapping(info->si_addr);

	errno = saved_errno;
	if (patched || (earlier_action.sa_handler == SIG_IGN && info->si_code <= 0))
		return;
	if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
		signal(number, SIG_DFL);
		raise(number);
	} else if (earlier_action.sa_flags & SA_SIGINFO) {
		earlier_action.sa_sigaction(number, info, machine);
	} else {
		earlier_action.sa_handler(number);
	}
}

static void install_handler(void)
{
	struct sigaction action = { .sa_sigaction = on_sigbus,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART };

	page_size = (size_t)sysconf(_SC_PAGESIZE);
	sigaction(SIGBUS, &action, &earlier_action);
}

static struct mapping *register_mapping(char *start, size_t length)
{
	pthread_mutex_lock(&mappings_lock);
	struct mapping *mapping = spare_mappings;
	if (mapping) {
		spare_mappings = mapping->next_spare;
	} else {
		mapping = g_new0(struct mapping, 1);
		mapping->next = mappings;
		mappings = mapping;
	}
	pthread_mutex_unlock(&mappings_lock);

	mapping->start = start;
	mapping->length = length;
	mapping->lost = false;
	mapping->turn++;
	return mapping;
}

static void release_mapping(struct mapping *mapping)
{
	mapping->turn++;
	munmap(mapping->start, mapping->length);

	pthread_mutex_lock(&mappings_lock);
	mapping->next_spare = spare_mappings;
	spare_mappings = mapping;
	pthread_mutex_unlock(&mappings_lock);
}

static bool map_view(struct view *view, int fd, uint64_t offset, uint64_t length, pvg_error **err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct stat status;

	if (fstat(fd, &status) != 0)
		return pvg_fail(err, PVG_EIO, "cannot be read: %m");
	uint64_t size = (uint64_t)status.st_size;
	if (offset > size || length > size - offset)
		return pvg_fail(err, PVG_EINVALID,
				"is cut short: it has %" PRIu64 " bytes, not %" PRIu64, size,
				offset + length);
	if (length > SIZE_MAX / 2)
		return pvg_fail(err, PVG_EIO, "is too large for this machine's address space");

	pthread_once(&once, install_handler);
	size_t lead = offset % page_size;
	char *start = mmap(NULL, lead + length, PROT_READ, MAP_PRIVATE, fd, (off_t)(offset - lead));
	if (start == MAP_FAILED)
		return pvg_fail(err, PVG_EIO, "cannot be mapped into memory: %m");
	view->mapping = register_mapping(start, lead + length);
	view->public.bytes = start + lead;
	return true;
}

bool pvg_view_new(pvg_view **out, int fd, uint64_t offset, uint64_t length, pvg_error **err)
{
	bool copied = length <= PVG_VIEW_COPY_MAX;
	g_autofree struct view *view = g_malloc(sizeof *view + (copied ? length : 0));

	*view = (struct view){ .public = { view->copy, length } };
	if (copied ? !pvg_read_at(fd, view->copy, length, offset, err)
		   : !map_view(view, fd, offset, length, err))
		return false;
	*out = &pvg_steal(&view)->public;
	return true;
}

static bool open_view(pvg_view **out, const char *path, uint64_t limit, pvg_error **err)
{
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	PVG_AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat status;

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG))
		return pvg_fail(err, PVG_ENOTFOUND, "no such file");
	if (fd < 0 && errno != ENXIO)
		return pvg_fail(err, PVG_EIO, "cannot be opened: %m");
	if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
		return pvg_fail(err, PVG_EINVALID, "is not a regular file");
	uint64_t size = (uint64_t)status.st_size;
	if (size > limit)
		return pvg_fail(err, PVG_EINVALID,
				"is too large: %" PRIu64 " bytes, and the limit is %" PRIu64, size,
				limit);
	return pvg_view_new(out, fd, 0, size, err);
}

bool pvg_view_open(pvg_view **out, const char *path, uint64_t limit, pvg_error **err)
{
	return open_view(out, path, limit, err) || pvg_locate(err, path, 0);
}

static struct mapping *mapping_of(const pvg_view *view)
{
	return ((const struct view *)view)->mapping;
}

bool pvg_view_check(const pvg_view *view, pvg_error **err)
{
	if (!mapping_of(view) || !mapping_of(view)->lost)
		return true;
	pvg_error_set(err, PVG_EINVALID, "shrank, or its disk failed, while it was being read");
	return pvg_hint(err, "wait until nothing is writing to the file, then try again");
}

void pvg_view_advise(const pvg_view *view, uint64_t from, uint64_t to, int advice)
{
	to = MIN(to, view->length);
	if (!mapping_of(view) || from >= to)
		return;
	char *start = mapping_of(view)->start;
	size_t lead = (size_t)(view->bytes - start);
	size_t first = (lead + from) / page_size * page_size;
	madvise(start + first, lead + to - first, advice);
}

void pvg_view_free(pvg_view *view)
{
	if (view && mapping_of(view))
		release_mapping(mapping_of(view));
	g_free(view);
}
