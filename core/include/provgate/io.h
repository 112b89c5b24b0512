/* Local files: reading one whole, publishing one atomically, locks and scratch directories. */
#ifndef PROVGATE_IO_H
#define PROVGATE_IO_H

#include <provgate/base.h>

/** A file's whole content. A large file is mapped, so it costs no heap. If a mapped file shrinks,
 *  the lost part reads as zeros instead of raising SIGBUS, and pvg_view_check() fails. Any thread
 *  may read the bytes. They are not NUL-terminated. */
typedef struct pvg_view {
	const char *bytes;
	size_t length;
} pvg_view;

/** Views @length bytes at @offset of @fd, which the caller may close at once. Fails with
 *  PVG_EINVALID if the file is shorter. */
PVG_API PVG_MUST_USE bool pvg_view_new(pvg_view **out, int fd, uint64_t offset, uint64_t length,
				       pvg_error **err);
/** Views the regular file at @path. Fails with PVG_ENOTFOUND if there is none, and with
 *  PVG_EINVALID if it is of another type or larger than @limit. Errors name @path. */
PVG_API PVG_MUST_USE bool pvg_view_open(pvg_view **out, const char *path, uint64_t limit,
					pvg_error **err);
/** Fails with PVG_EINVALID if part of the view was lost. Call it after the last read. */
PVG_API PVG_MUST_USE bool pvg_view_check(const pvg_view *view, pvg_error **err);
PVG_API void pvg_view_free(pvg_view *view);
PVG_DEFINE_AUTO(pvg_view, pvg_view_free)

/** Reads exactly @length bytes at @offset. Fails with PVG_EINVALID if the file ends first. */
PVG_API PVG_MUST_USE bool pvg_read_at(int fd, void *buffer, size_t length, uint64_t offset,
				      pvg_error **err);
/** Writes all of @bytes at the descriptor's position. */
PVG_API PVG_MUST_USE bool pvg_write_all(int fd, const void *bytes, size_t length, pvg_error **err);
/** Appends @length bytes at @offset of @from to @to, sharing blocks where the file system can,
 *  and starts writing them to the disk. Fails with PVG_EINVALID if @from ends first. */
PVG_API PVG_MUST_USE bool pvg_copy_range(int to, int from, uint64_t offset, uint64_t length,
					 pvg_error **err);

/** Writes large files so that the disk stores their bytes while more are being made. Threads may
 *  share one. Each file still needs its fsync, which then has little left to wait for. */
typedef struct pvg_writeback pvg_writeback;

PVG_API pvg_writeback *pvg_writeback_new(void);
/** pvg_write_all() at the end of a file that has @offset bytes, and is to have @size. */
PVG_API PVG_MUST_USE bool pvg_writeback_append(pvg_writeback *writeback, int fd, const void *bytes,
					       size_t length, uint64_t offset, uint64_t size,
					       pvg_error **err);
/** Frees it. Fails if the disk has lost bytes of any of the files. */
PVG_API PVG_MUST_USE bool pvg_writeback_finish(pvg_writeback *writeback, pvg_error **err);

struct stat;
/** A number that changes when a file is written or replaced, even if its size and modification
 *  time are put back. This is what "the file changed" means everywhere. */
PVG_API uint64_t pvg_file_version(const struct stat *status);

/** A sink that writes to, and a stream that reads from, *@fd. */
PVG_API struct pvg_sink pvg_fd_sink(int *fd);
PVG_API struct pvg_stream pvg_fd_stream(int *fd);

/** Replaces @path durably and atomically. A symbolic link there is replaced, not followed. */
PVG_API PVG_MUST_USE bool pvg_write_file(const char *path, const void *bytes, size_t length,
					 pvg_error **err);
/** The same for a path that the user chose, which may be a pipe or a device such as /dev/stdout. */
PVG_API PVG_MUST_USE bool pvg_write_output(const char *path, const void *bytes, size_t length,
					   pvg_error **err);
/** Whether such a path is to be appended to, and not replaced. */
PVG_API bool pvg_output_is_stream(const char *path);
/** How many bytes this user may still write on the file system of @path; UINT64_MAX if unknown. */
PVG_API uint64_t pvg_free_space(const char *path);
/** fsync() on a file or a directory. */
PVG_API PVG_MUST_USE bool pvg_sync_path(const char *path, pvg_error **err);
/* What the next four create in a home takes the permissions and the owner of the home's directory,
 * as far as @mode allows, whatever the umask and the user. So does what pvg_write_file(),
 * pvg_lock() and pvg_scratch_new() create. The first three return and set errno as the system calls
 * do. */

/** open() with O_CREAT, O_EXCL and O_CLOEXEC added to @flags. */
PVG_API int pvg_create_file(const char *path, int flags, uint32_t mode);
/** mkdir(). */
PVG_API int pvg_create_directory(const char *path, uint32_t mode);
/** symlink(). */
PVG_API int pvg_create_link(const char *target, const char *path);
/** mkdir -p. */
PVG_API PVG_MUST_USE bool pvg_make_directory(const char *path, pvg_error **err);
/** rm -rf, read-only directories included. Follows no link. A missing @path is no error. */
PVG_API bool pvg_remove_tree(const char *path, pvg_error **err);

/** A descriptor that is closed when it leaves its scope: PVG_AUTO_FD fd = open(...); */
#define PVG_AUTO_FD __attribute__((cleanup(pvg_close))) int
/** Closes *@fd unless it is negative, and leaves -1 there. Keeps errno. */
PVG_API void pvg_close(int *fd);

/** Waits for a lock on the file (created if absent) or directory @path. It excludes other
 *  threads as well as other processes, and lasts until *@fd is closed. */
PVG_API PVG_MUST_USE bool pvg_lock(int *fd, const char *path, bool shared, pvg_error **err);

/** A private directory (mode 0700) to build something in. */
typedef struct pvg_scratch {
	const char *path;
	const char
		*draft; /* in it: where to create a file or a directory that is to be published */
} pvg_scratch;

/** Makes `@parent/@prefix` + random characters, and @parent if need be. */
PVG_API PVG_MUST_USE bool pvg_scratch_new(pvg_scratch **out, const char *parent, const char *prefix,
					  pvg_error **err);
/** Removes the directory, unless it was renamed. */
PVG_API void pvg_scratch_free(pvg_scratch *scratch);
PVG_DEFINE_AUTO(pvg_scratch, pvg_scratch_free)
/** Removes the scratch directories with @prefix whose process has died. Returns how many. */
PVG_API size_t pvg_scratch_sweep(const char *parent, const char *prefix);
/** pvg_scratch_sweep(), then pvg_scratch_new(). */
PVG_API PVG_MUST_USE bool pvg_scratch_stage(pvg_scratch **out, const char *parent,
					    const char *prefix, pvg_error **err);
/** Makes the draft durable and renames it to @path, durably. That replaces a file, but fails with
 *  PVG_EEXISTS if a directory there holds anything. */
PVG_API PVG_MUST_USE bool pvg_scratch_publish(pvg_scratch *scratch, const char *path,
					      pvg_error **err);
/** The first, slow step of that, for a caller who wants it done before taking a lock. */
PVG_API PVG_MUST_USE bool pvg_scratch_sync(pvg_scratch *scratch, pvg_error **err);
/** Takes the directory @path away by one rename, then removes it. What a kill leaves is a scratch
 *  directory with @prefix beside it. */
PVG_API PVG_MUST_USE bool pvg_withdraw_tree(const char *path, const char *prefix, pvg_error **err);

/** For plugins that use GLib: a sink that appends to the GString @text. */
#define PVG_STRING_SINK(text) (&(const struct pvg_sink){ pvg_string_write, (text) })
PVG_API bool pvg_string_write(void *text, const void *bytes, size_t length, pvg_error **err);

#endif
