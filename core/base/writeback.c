/* Writing large files so that the disk stores them while they are still being made. A disk takes
 * bytes into its own cache faster than it stores them, so one fsync at the end would wait for
 * nearly the whole file. */
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base.h"
#include "threads.h"

/* Larger writes take huge pages, which a virtual machine must often get back from its host. */
#define WRITE_STEP (UINT64_C(256) << 10)
#define FLUSH_STEP (UINT64_C(128) << 20)
#define RESERVED_SHARE 4

struct pvg_writeback {
	_Atomic uint64_t written;
	struct pvg_threads flusher;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	bool started, stopping;
	int next; /* the file to flush, or -1. One will do, as the disk's cache holds all of them */
	pvg_error *error; /* which the kernel will not report again to a later fsync */
};

static int wait_for_file(pvg_writeback *self)
{
	pthread_mutex_lock(&self->lock);
	while (!self->stopping && self->next < 0)
		pthread_cond_wait(&self->changed, &self->lock);
	const int fd = self->next;
	self->next = -1;
	pthread_mutex_unlock(&self->lock);
	return fd;
}

static void *flush_files(void *data)
{
	pvg_writeback *self = data;
	for (int fd; (fd = wait_for_file(self)) >= 0; close(fd))
		if (fdatasync(fd) != 0)
			pvg_error_set(&self->error, PVG_EIO, "cannot write to the disk: %m");
	return NULL;
}

static void ask_for_flush(pvg_writeback *self, int fd)
{
	pthread_mutex_lock(&self->lock);
	if (!self->started)
		pvg_threads_start(&self->flusher, 1);
	self->started = true;
	if (self->next < 0)
		self->next = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	pthread_cond_signal(&self->changed);
	pthread_mutex_unlock(&self->lock);
}

pvg_writeback *pvg_writeback_new(void)
{
	pvg_writeback *self = g_new(pvg_writeback, 1);
	*self = (pvg_writeback){ .flusher = PVG_THREADS_INIT(flush_files, self),
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER,
				 .next = -1 };
	return self;
}

/* Only advice, which spares the file system finding room for each page. A source may claim any size
 * for a file, and must not fill the disk by that alone. */
static void reserve_room(int fd, uint64_t size)
{
	struct statvfs disk;
	if (fstatvfs(fd, &disk) == 0 &&
	    size < (uint64_t)disk.f_bavail * disk.f_frsize / RESERVED_SHARE)
		fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size);
}

bool pvg_writeback_append(pvg_writeback *self, int fd, const void *bytes, size_t length,
			  uint64_t offset, uint64_t size, pvg_error **err)
{
	if (offset == 0)
		reserve_room(fd, size);
	for (size_t done = 0, step; done < length; done += step) {
		step = MIN(length - done, WRITE_STEP - (offset + done) % WRITE_STEP);
		if (!pvg_write_all(fd, (const char *)bytes + done, step, err))
			return false;
	}
	/* Only advice: the fsync that follows reports any failure. It leaves out a last part that
	 * the next bytes will write to again, or they would have to wait for the disk. */
	const uint64_t from = offset - offset % WRITE_STEP, end = offset + length;
	const uint64_t to = end == size ? end : end - end % WRITE_STEP;
	if (to > from)
		sync_file_range(fd, (off_t)from, (off_t)(to - from), SYNC_FILE_RANGE_WRITE);

	const uint64_t before = atomic_fetch_add(&self->written, length);
	if (before / FLUSH_STEP != (before + length) / FLUSH_STEP)
		ask_for_flush(self, fd);
	return true;
}

bool pvg_writeback_finish(pvg_writeback *self, pvg_error **err)
{
	pthread_mutex_lock(&self->lock);
	self->stopping = true;
	pvg_close(&self->next);
	pthread_cond_signal(&self->changed);
	pthread_mutex_unlock(&self->lock);
	pvg_threads_join(&self->flusher);
	const bool flushed = !self->error || pvg_forward(err, &self->error);
	g_free(self);
	return flushed;
}
