/* archive.create: walks a directory and writes its regular files as a .tar.gz. */
#include "gzip.h"
#include "operations.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glib.h>
#include <locale.h>
#include <provgate/context.h>
#include <provgate/io.h>
#include <provgate/json.h>
#include <provgate/storage.h>
#include <string.h>

#define BUFFER_BYTES (256 * 1024)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FTS, fts_close)

struct packer {
	struct archive *tar;
	gzip_writer *gzip; /* NULL once the archive is given up */
	pvg_error *error;  /* from below libarchive, which passes on only a status */
	void *buffer;
	locale_t utf8;
};

static la_ssize_t take(struct archive *tar, void *data, const void *bytes, size_t length)
{
	struct packer *self = data;
	if (!self->gzip || self->error || !gzip_write(self->gzip, bytes, length, &self->error))
		return ARCHIVE_FATAL;
	return length;
}

static bool fail_tar(struct packer *self, pvg_error **err)
{
	if (self->error)
		return pvg_forward(err, &self->error);
	return pvg_fail(err, PVG_EIO, "cannot write the archive: %s",
			archive_error_string(self->tar));
}

/* libarchive takes a name to be in the locale's encoding, and pax wants UTF-8. A name in neither
 * is written as its bytes, with a warning. */
static bool write_header(struct packer *self, const char *name, const struct stat *status,
			 pvg_error **err)
{
	locale_t before = uselocale(self->utf8);
	struct archive_entry *entry = archive_entry_new();
	archive_entry_set_pathname(entry, name);
	archive_entry_set_mode(entry, AE_IFREG | 0644);
	archive_entry_set_size(entry, status->st_size);
	archive_entry_set_mtime(entry, MAX(status->st_mtime, 0), 0);
	int result = archive_write_header(self->tar, entry);
	archive_entry_free(entry);
	uselocale(before);
	return (result >= ARCHIVE_WARN && !self->error) || fail_tar(self, err);
}

static bool fail_changed(const char *path, pvg_error **err)
{
	return pvg_fail(err, PVG_EIO, "%s changed while it was being packed", path);
}

/* A slow reader makes packing take long, and the archive must not mix two versions. */
static bool check_unchanged(const char *path, const struct stat *before, pvg_error **err)
{
	struct stat now;
	if (stat(path, &now) != 0 || pvg_file_version(&now) != pvg_file_version(before))
		return fail_changed(path, err);
	return true;
}

static bool pack_file(struct packer *self, const char *path, const char *name, pvg_error **err)
{
	struct stat status;
	PVG_AUTO_FD fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) != 0)
		return pvg_fail(err, PVG_EIO, "cannot read %s: %m", path);
	if (!S_ISREG(status.st_mode))
		return fail_changed(path, err);
	if (!write_header(self, name, &status, err))
		return false;
	for (uint64_t done = 0, size = status.st_size; done < size;) {
		size_t length = MIN(size - done, BUFFER_BYTES);
		if (!pvg_read_at(fd, self->buffer, length, done, err))
			return pvg_locate(err, path, 0);
		if (archive_write_data(self->tar, self->buffer, length) != (la_ssize_t)length)
			return fail_tar(self, err);
		done += length;
	}
	return check_unchanged(path, &status, err);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool pack_tree(struct packer *self, const char *directory, const char *top, pvg_error **err)
{
	/* While it is open, no directory that replaces it can have its inode. */
	PVG_AUTO_FD held = open(directory, O_PATH | O_CLOEXEC);
	struct stat status;
	if (held < 0 || fstat(held, &status) != 0)
		return pvg_fail(err, PVG_EIO, "cannot read %s: %m", directory);
	/* With a final `/.` every path starts with exactly the root, which may be a link. */
	g_autofree char *root = g_strconcat(directory, "/.", NULL);
	g_autoptr(FTS) walk =
		fts_open((char *[]){ root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
	for (const FTSENT *item = NULL; walk && (errno = 0, item = fts_read(walk));) {
		int kind = item->fts_info;
		if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
			return pvg_fail(err, PVG_EIO, "cannot read %s: %s", item->fts_path,
					g_strerror(item->fts_errno));
		if (kind != FTS_F)
			continue;
		g_autofree char *name = g_strconcat(top, item->fts_path + strlen(root), NULL);
		if (!pack_file(self, item->fts_path, name, err))
			return false;
	}
	if (errno)
		return pvg_fail(err, PVG_EIO, "cannot read %s: %m", directory);
	return check_unchanged(directory, &status, err);
}

static bool pack(struct packer *self, const char *directory, const char *top, pvg_error **err)
{
	/* Plain ustar, with a pax header only for an entry that does not fit it. */
	if (archive_write_set_format_pax_restricted(self->tar) != ARCHIVE_OK ||
	    archive_write_set_bytes_per_block(self->tar, 0) != ARCHIVE_OK ||
	    archive_write_open(self->tar, self, NULL, take, NULL) != ARCHIVE_OK)
		return fail_tar(self, err);
	if (!pack_tree(self, directory, top, err))
		return false;
	if (archive_write_close(self->tar) != ARCHIVE_OK || self->error)
		return fail_tar(self, err);
	return gzip_finish(self->gzip, err);
}

bool archive_create(struct pvg_call *call, pvg_error **err)
{
	const char *directory = pvg_json_string(call->input, "directory");
	const char *top = pvg_json_string(call->input, "top");
	if (!call->out || !directory)
		return pvg_fail(err, PVG_EUSAGE, "a directory and somewhere to write are needed");
	if (!top || !pvg_is_key(top) || strchr(top, '/'))
		return pvg_fail(err, PVG_EUSAGE, "`top` must be a plain name");
	if (!g_file_test(directory, G_FILE_TEST_IS_DIR))
		return pvg_fail(err, PVG_ENOTFOUND, "there is no directory %s", directory);
	PVG_AUTO(gzip_writer) gzip = gzip_writer_new(call->out, pvg_context_jobs(call->context));
	g_autofree void *buffer = g_malloc(BUFFER_BYTES);
	struct packer self = { .tar = archive_write_new(),
			       .gzip = gzip,
			       .buffer = buffer,
			       .utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL) };
	bool done = pack(&self, directory, top, err);
	/* Freeing would pad an unfinished file with zeros and end the archive as if it
	 * were whole. */
	self.gzip = NULL;
	archive_write_free(self.tar);
	pvg_error_free(self.error);
	if (self.utf8)
		freelocale(self.utf8);
	return done;
}
