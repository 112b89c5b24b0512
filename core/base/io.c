/* Reading, writing and copying through descriptors. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base.h"

/* Small enough that the disk starts early, large enough for long sequential writes. */
#define COPY_STEP (UINT64_C(8) << 20)

static bool fail_shrunk(pvg_error **err)
{
	return pvg_fail(err, PVG_EINVALID, "the file shrank while it was being read");
}

bool pvg_read_at(int fd, void *buffer, size_t length, uint64_t offset, pvg_error **err)
{
	for (size_t done = 0; done < length;) {
		const ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)buffer + done, length - done, (off_t)(offset + done)));
		if (got < 0)
			return pvg_fail(err, PVG_EIO, "cannot read: %m");
		if (got == 0)
			return fail_shrunk(err);
		done += (size_t)got;
	}
	return true;
}

bool pvg_write_all(int fd, const void *bytes, size_t length, pvg_error **err)
{
	for (size_t done = 0; done < length;) {
		const ssize_t put =
			TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
		if (put < 0)
			return pvg_fail(err, PVG_EIO, "cannot write: %m");
		done += (size_t)put;
	}
	return true;
}

bool pvg_copy_range(int to, int from, uint64_t offset, uint64_t length, pvg_error **err)
{
	const off_t start = lseek(to, 0, SEEK_CUR);
	const struct file_clone_range clone = { from, offset, length, (uint64_t)start };
	if (length >= COPY_STEP && ioctl(to, FICLONERANGE, &clone) == 0)
		return lseek(to, (off_t)length, SEEK_CUR) >= 0 ||
		       pvg_fail(err, PVG_EIO, "cannot copy: %m");

	for (uint64_t done = 0; done < length;) {
		off_t at = (off_t)(offset + done);
		const ssize_t copied =
			TEMP_FAILURE_RETRY(sendfile(to, from, &at, MIN(length - done, COPY_STEP)));
		if (copied < 0)
			return pvg_fail(err, PVG_EIO, "cannot copy: %m");
		if (copied == 0)
			return fail_shrunk(err);
		/* Only advice: the fsync that follows reports any failure. */
		if (length >= COPY_STEP)
			sync_file_range(to, start + (off_t)done, copied, SYNC_FILE_RANGE_WRITE);
		done += (uint64_t)copied;
	}
	return true;
}

uint64_t pvg_file_version(const struct stat *status)
{
	/* A writer can restore the modification time, but not the change time. A new link moves
	 * that too, though, and the store's read-only files are linked all the time. */
	const bool shared = status->st_nlink > 1 && !(status->st_mode & 0222);
	const struct timespec changed = shared ? status->st_mtim : status->st_ctim;
	const uint64_t parts[] = {
		status->st_ino,
		(uint64_t)status->st_size,
		(uint64_t)status->st_mtim.tv_sec,
		(uint64_t)status->st_mtim.tv_nsec,
		(uint64_t)changed.tv_sec,
		(uint64_t)changed.tv_nsec,
	};
	uint64_t version = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		version = (version ^ parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
		version ^= version >> 32;
	}
	return version;
}

static bool write_to_fd(void *data, const void *bytes, size_t length, pvg_error **err)
{
	return pvg_write_all(*(const int *)data, bytes, length, err);
}

struct pvg_sink pvg_fd_sink(int *fd)
{
	return (struct pvg_sink){ write_to_fd, fd };
}

bool pvg_string_write(void *text, const void *bytes, size_t length, pvg_error **err)
{
	g_string_append_len(text, bytes, (gssize)length);
	return true;
}

static bool read_from_fd(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	const ssize_t count = TEMP_FAILURE_RETRY(read(*(const int *)data, buffer, capacity));
	if (count < 0)
		return pvg_fail(err, PVG_EIO, "cannot read: %m");
	*got = (size_t)count;
	return true;
}

struct pvg_stream pvg_fd_stream(int *fd)
{
	return (struct pvg_stream){ read_from_fd, fd };
}

void pvg_close(int *fd)
{
	const int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}
