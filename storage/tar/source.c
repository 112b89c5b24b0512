/* Reads an archive from a local file or, in large ranges, from another storage. */
#include "source.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <provgate/digest.h>
#include <provgate/io.h>
#include <provgate/storage.h>
#include <string.h>
#include <sys/stat.h>

#define RANGE_BYTES (16 << 20) /* so that a request's latency counts for little */

struct tar_source {
	char *location;
	struct pvg_entry opened;
	int fd;		      /* of a local file */
	pvg_storage *storage; /* of an object, with the rest */
	const char *key;
	uint8_t *range;
	uint64_t position;
	char *listed; /* the digest that the storage lists, or NULL. What is read goes to one of: */
	pvg_hash *hash;
	GChecksum *git_hash;
};
PVG_DEFINE_AUTO(tar_source, tar_source_free)

void tar_source_free(tar_source *self)
{
	if (!self)
		return;
	pvg_close(&self->fd);
	pvg_storage_free(self->storage);
	pvg_hash_free(self->hash);
	g_clear_pointer(&self->git_hash, g_checksum_free);
	g_free(self->listed);
	g_free(self->range);
	g_free(self->location);
	g_free(self);
}

static bool fail_open(const tar_source *self, pvg_error **err)
{
	return pvg_fail(err, errno == ENOENT ? PVG_ENOTFOUND : PVG_EIO, "cannot open %s: %m",
			self->location);
}

static bool look(struct pvg_entry *out, const tar_source *self, pvg_error **err)
{
	struct stat status;
	if (self->storage)
		return pvg_storage_stat(out, self->storage, self->key, err);
	if (stat(self->location, &status) != 0)
		return fail_open(self, err);
	*out = (struct pvg_entry){ .size = status.st_size,
				   .version = S_ISREG(status.st_mode) ? pvg_file_version(&status)
								      : 0 };
	return true;
}

static bool is_url(const char *location)
{
	const char *scheme = g_uri_peek_scheme(location);
	return scheme && g_str_has_prefix(location + strlen(scheme), "://");
}

/* In `file://a.tar.gz` and `file:///a.tar.gz` the last slash is no separator to drop. */
static bool open_parent(tar_source *self, pvg_context *context, pvg_error **err)
{
	const char *path = strstr(self->location, "://") + strlen("://");
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *url =
		g_strdup_printf("%.*s%s", (int)(path - self->location), self->location, directory);
	self->key = strrchr(self->location, '/') + 1;
	return pvg_storage_open(&self->storage, context, url, err);
}

static void start_hash(tar_source *self, pvg_context *context)
{
	self->listed = g_strdup(self->opened.digest);
	if (!g_str_has_prefix(self->listed, PVG_GIT_BLOB)) {
		self->hash = pvg_sha256_new(context);
		return;
	}
	g_autofree char *header = g_strdup_printf("blob %" PRIu64, self->opened.size);
	self->git_hash = g_checksum_new(G_CHECKSUM_SHA1);
	g_checksum_update(self->git_hash, (const uint8_t *)header, strlen(header) + 1);
}

static char *finish_hash(tar_source *self)
{
	if (self->git_hash)
		return g_strconcat(PVG_GIT_BLOB, g_checksum_get_string(self->git_hash), NULL);
	const pvg_digest digest = pvg_sha256_finish(self->hash);
	return g_strdup(PVG_DIGEST_TEXT(&digest));
}

bool tar_source_open(tar_source **out, pvg_context *context, const char *location, pvg_error **err)
{
	PVG_AUTO(tar_source) self = g_new(tar_source, 1);
	*self = (tar_source){ .location = g_strdup(location), .fd = -1 };
	if ((is_url(location) && !open_parent(self, context, err)) ||
	    !look(&self->opened, self, err))
		return false;
	if (self->storage) {
		self->range = g_malloc(MIN(self->opened.size, RANGE_BYTES));
		if (self->opened.digest)
			start_hash(self, context);
	} else {
		self->fd = open(location, O_RDONLY | O_CLOEXEC);
		if (self->fd < 0)
			return fail_open(self, err);
		posix_fadvise(self->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	}
	*out = pvg_steal(&self);
	return true;
}

uint64_t tar_source_size(const tar_source *self)
{
	return self->opened.size;
}

bool tar_source_has_digest(const tar_source *self)
{
	return self->listed != NULL;
}

static bool read_object(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	tar_source *self = data;
	const size_t at = self->position % RANGE_BYTES;
	const size_t ready = MIN(self->opened.size - self->position, RANGE_BYTES - at);
	*got = MIN(ready, capacity);
	if (!*got)
		return true;
	if (!at &&
	    !pvg_storage_read(self->storage, self->key, self->range, ready, self->position, err))
		return false;
	if (!at && self->hash)
		pvg_hash_update(self->hash, self->range, ready);
	if (!at && self->git_hash)
		g_checksum_update(self->git_hash, self->range, ready);
	memcpy(buffer, self->range + at, *got);
	self->position += *got;
	return true;
}

struct pvg_stream tar_source_stream(tar_source *self)
{
	return self->storage ? (struct pvg_stream){ read_object, self } : pvg_fd_stream(&self->fd);
}

bool tar_source_check_digest(tar_source *self, pvg_error **err)
{
	char rest[4096];
	if (!self->listed)
		return true;
	for (size_t got = 1; got;)
		if (!read_object(&got, self, rest, sizeof rest, err))
			return false;
	g_autofree char *actual = finish_hash(self);
	if (g_str_equal(actual, self->listed))
		return true;
	pvg_error_set(err, PVG_EINVALID, "came with other bytes than its source lists");
	pvg_error_name(err, "digest_mismatch");
	return pvg_locate(err, self->location, 0);
}

bool tar_source_check_unchanged(const tar_source *self, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_entry now = { 0 };
	if (!look(&now, self, &error) && error->code != PVG_ENOTFOUND)
		return pvg_forward(err, &error);
	if (!error && now.size == self->opened.size && now.version == self->opened.version)
		return true;
	pvg_error_set(err, PVG_EINVALID, "changed while it was being verified");
	pvg_error_hint(err, "wait until nothing writes to it, then try again");
	return pvg_locate(err, self->location, 0);
}
