/* Unpacking one tar layer. One reader of libarchive inflates the blob as it arrives, and a second
 * reads the tar from that, so that the bytes between them can be counted and hashed. */
#include "backend.h"

#include <fcntl.h>
#include <provgate/context.h>
#include <provgate/io.h>
#include <string.h>
#include <unistd.h>

/* A blob is fetched a window at a time, in ranges side by side. */
#define RANGE (UINT64_C(4) << 20)
#define BLOCK (256 << 10)
/* A layer may inflate to this many times its size, plus the allowance. Weights barely compress. */
#define MAX_RATIO 100

typedef struct archive archive;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(archive, archive_read_free)

struct unpacking {
	registry *registry;
	const struct oci_layer *layer;
	struct oci_allowance *allowance;
	uint64_t budget; /* inflated bytes that may still come, before the allowance is used */

	remote_file *blob;
	uint64_t position;
	uint32_t ranges;
	char *window;	/* @ranges * RANGE bytes */
	char *inflated; /* BLOCK bytes */
	char *content;	/* BLOCK bytes */
	pvg_hash *blob_hash, *tar_hash;
	archive *inflater;
	pvg_writeback *writeback;
	pvg_error *error; /* from below libarchive, which passes on only a status */

	GVariantBuilder *members;
	GPtrArray *files; /* of remote_file: where the members' bytes went */
};

static bool fetch_range(void *data, size_t index, pvg_error **err)
{
	const struct unpacking *self = data;
	const uint64_t offset = self->position + index * RANGE;
	return remote_file_read(&self->registry->remote, self->blob, self->window + index * RANGE,
				MIN(RANGE, self->blob->size - offset), offset, err);
}

static la_ssize_t supply_blob(archive *reader, void *data, const void **bytes)
{
	struct unpacking *self = data;
	const uint64_t length = MIN(self->ranges * RANGE, self->blob->size - self->position);
	if (self->error || !pvg_parallel_try(self->ranges, (length + RANGE - 1) / RANGE,
					     fetch_range, self, &self->error))
		return ARCHIVE_FATAL;
	pvg_hash_update(self->blob_hash, self->window, length);
	self->position += length;
	*bytes = self->window;
	return length;
}

static la_ssize_t supply_tar(archive *reader, void *data, const void **bytes)
{
	struct unpacking *self = data;
	const la_ssize_t length = archive_read_data(self->inflater, self->inflated, BLOCK);
	if (length < 0)
		return ARCHIVE_FATAL;
	const int64_t excess = length - (int64_t)MIN((uint64_t)length, self->budget);
	self->budget -= length - excess;
	if (excess && !oci_spend(&self->allowance->bytes, excess)) {
		pvg_error_set(&self->error, PVG_EINVALID,
			      "it inflates to over %d times its size, which is the limit",
			      MAX_RATIO);
		return ARCHIVE_FATAL;
	}
	if (self->layer->tar_digest)
		pvg_hash_update(self->tar_hash, self->inflated, length);
	*bytes = self->inflated;
	return length;
}

static bool fail_tar(archive *reader, pvg_error **err)
{
	const char *cause = archive_error_string(reader);
	return pvg_fail(err, PVG_EINVALID, "it is not an intact tar archive (%s)",
			cause ? cause : "it ends too soon");
}

/* Gives the descriptor to write @file's bytes to. What is to be stored goes straight to
 * the home. */
static bool open_place(int *fd, remote_file *file, struct remote *remote,
		       const struct pvg_open_options *options, pvg_error **err)
{
	if (options->name_download) {
		if (!options->name_download(&file->local_path, options->data, err))
			return false;
		*fd = pvg_create_file(file->local_path, O_WRONLY, 0444);
		return *fd >= 0 || pvg_fail(err, PVG_EIO, "cannot create %s: %m", file->local_path);
	}
	file->spooled = true;
	return remote_reserve(&file->offset, remote, file->size, err) &&
	       remote_file_open(fd, remote, file, err);
}

/* The spool is shared, so its position is not used. */
static bool write_spooled(int fd, const char *bytes, size_t length, uint64_t offset,
			  pvg_error **err)
{
	for (ssize_t written; length; bytes += written, length -= written, offset += written) {
		if ((written = pwrite(fd, bytes, length, offset)) >= 0)
			continue;
		pvg_error_set(err, PVG_EIO, "cannot unpack it in %s: %m", g_get_tmp_dir());
		return pvg_hint(err, "set TMPDIR to a directory with room for the model");
	}
	return true;
}

static bool write_content(const struct unpacking *self, const remote_file *file, int fd,
			  size_t length, uint64_t offset, pvg_error **err)
{
	if (file->spooled)
		return write_spooled(fd, self->content, length, file->offset + offset, err);
	if (file->size < RANGE)
		return pvg_write_all(fd, self->content, length, err);
	return pvg_writeback_append(self->writeback, fd, self->content, length, offset, file->size,
				    err);
}

static bool save_member(remote_file *file, struct unpacking *self, archive *tar, pvg_error **err)
{
	struct remote *remote = &self->registry->remote;
	PVG_AUTO_FD fd = -1;
	if (file->size > self->budget + MAX(atomic_load(&self->allowance->bytes), 0) + BLOCK)
		return pvg_fail(
			err, PVG_EINVALID,
			"`%.200s` is over %d times the size of the layer, which is the limit",
			file->path, MAX_RATIO);
	if (!open_place(&fd, file, remote, &self->registry->options, err))
		return false;

	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(remote->context);
	for (uint64_t done = 0; done < file->size;) {
		const la_ssize_t length =
			archive_read_data(tar, self->content, MIN(file->size - done, BLOCK));
		if (length <= 0)
			return fail_tar(tar, err);
		if (!write_content(self, file, fd, length, done, err))
			return false;
		pvg_hash_update(hash, self->content, length);
		done += length;
	}
	const pvg_digest digest = pvg_sha256_finish(hash);
	file->digest = g_strdup(PVG_DIGEST_TEXT(&digest));
	return true;
}

static bool bears_on_model(const struct oci_layer *layer, const char *name, bool directory)
{
	if (layer->form != OCI_IMAGE)
		return !directory;
	return oci_path_below(name, OCI_MODELS) || g_str_equal(name, OCI_WHITEOUT OCI_MODELS) ||
	       g_str_equal(name, OCI_OPAQUE);
}

static bool read_member(struct unpacking *self, archive *tar, struct archive_entry *entry,
			pvg_error **err)
{
	const char *given = archive_entry_pathname(entry);
	const enum tar_kind kind = tar_kind_of(entry);
	if (!given || archive_entry_size(entry) < 0)
		return fail_tar(tar, err);
	if (kind == TAR_DIRECTORY && g_str_equal(given, "/"))
		return true;
	/* Some tools that build images write the model's names from the root. */
	const bool rooted = self->layer->form == OCI_IMAGE && oci_path_below(given, "/" OCI_MODELS);
	g_autofree char *name =
		strlen(given) <= REMOTE_MAX_PATH ? oci_clean_path(given + rooted) : NULL;
	if (!name)
		return pvg_fail(err, PVG_EINVALID,
				"the path `%.200s` is absolute, too long, or has a `..` part",
				given);
	if (!bears_on_model(self->layer, name, kind == TAR_DIRECTORY))
		return true;
	if (!oci_spend(&self->allowance->members, 1))
		return pvg_fail(err, PVG_EINVALID, "it has more files than the limit of %d",
				REMOTE_MAX_FILES);
	if (!remote_count_path(&self->allowance->names_size, name, err))
		return false;
	if (kind != TAR_REGULAR) {
		g_variant_builder_add(self->members, "(^ayyts)", name, kind, UINT64_C(0), "");
		return true;
	}

	remote_file *file = remote_file_new(name, archive_entry_size(entry), NULL);
	g_ptr_array_add(self->files, file);
	if (!save_member(file, self, tar, err))
		return false;
	g_variant_builder_add(self->members, "(^ayyts)", name, kind, file->size, file->digest);
	return true;
}

static bool read_tar(struct unpacking *self, pvg_error **err)
{
	g_autoptr(archive) inflater = self->inflater = archive_read_new();
	g_autoptr(archive) tar = archive_read_new();
	struct archive_entry *entry = NULL;
	/* Any other status means that libarchive would run a program for it. */
	if (archive_read_support_filter_gzip(inflater) != ARCHIVE_OK ||
	    archive_read_support_filter_zstd(inflater) != ARCHIVE_OK)
		return pvg_fail(err, PVG_EIO, "this libarchive was built without gzip or zstd");
	archive_read_support_format_raw(inflater);
	archive_read_support_format_tar(tar);
	if (archive_read_open(inflater, self, NULL, supply_blob, NULL) != ARCHIVE_OK ||
	    archive_read_next_header(inflater, &entry) != ARCHIVE_OK)
		return fail_tar(inflater, err);
	if (archive_read_open(tar, self, NULL, supply_tar, NULL) != ARCHIVE_OK)
		return fail_tar(tar, err);
	for (int status; (status = tar_next_header(&entry, tar)) != ARCHIVE_EOF;)
		if (!(status == ARCHIVE_OK ? read_member(self, tar, entry, err)
					   : fail_tar(tar, err)))
			return false;

	const void *padding;
	for (la_ssize_t length; (length = supply_tar(tar, self, &padding));)
		if (length < 0)
			return fail_tar(inflater, err);
	return true;
}

/* A wrong digest explains any fault in the tar, so it is the one to report. */
static bool read_layer(struct unpacking *self, pvg_error **err)
{
	PVG_AUTO(pvg_error) fault = NULL;
	if (!read_tar(self, &fault) && !self->error && fault->code == PVG_EIO)
		return pvg_forward(err, &fault);
	const void *rest;
	while (supply_blob(NULL, self, &rest) > 0)
		continue;
	if (self->error)
		return pvg_forward(err, &self->error);
	const pvg_digest blob = pvg_sha256_finish(self->blob_hash);
	const pvg_digest tar = pvg_sha256_finish(self->tar_hash);
	const char *stated = self->layer->tar_digest;
	if (!oci_check_digest("blob", &blob, &self->layer->blob.digest, err))
		return false;
	if (fault)
		return pvg_forward(err, &fault);
	if (stated && !g_str_equal(stated, PVG_DIGEST_TEXT(&tar)))
		return pvg_fail(err, PVG_EINVALID,
				"its tar does not have the digest that it states");
	return true;
}

static void keep_file(registry *self, remote_file *file)
{
	const struct pvg_open_options *options = &self->options;
	pvg_digest digest;
	if (file->local_path && pvg_digest_parse(&digest, file->digest, strlen(file->digest)))
		options->keep_download(options->data, file->local_path, &digest);
	pthread_mutex_lock(&self->lock);
	if (g_hash_table_contains(self->unpacked, file->digest))
		remote_file_free(file);
	else
		g_hash_table_insert(self->unpacked, file->digest, file);
	pthread_mutex_unlock(&self->lock);
}

bool oci_unpack(GVariant **members, registry *self, const struct oci_layer *layer, uint32_t ranges,
		struct oci_allowance *allowance, pvg_error **err)
{
	pvg_context *context = self->remote.context;
	PVG_AUTO(remote_file) blob = registry_blob_file(self, &layer->blob, "");
	PVG_AUTO(pvg_hash) blob_hash = pvg_sha256_new(context);
	PVG_AUTO(pvg_hash) tar_hash = pvg_sha256_new(context);
	g_autoptr(GVariantBuilder) found = g_variant_builder_new(G_VARIANT_TYPE(OCI_MEMBERS_TYPE));
	g_autoptr(GPtrArray) files =
		g_ptr_array_new_with_free_func((GDestroyNotify)remote_file_free);
	g_autofree char *memory = g_malloc(2 * BLOCK + MIN(ranges * RANGE, blob->size));
	struct unpacking unpacking = { .registry = self,
				       .layer = layer,
				       .allowance = allowance,
				       .budget = MAX_RATIO * blob->size,
				       .blob = blob,
				       .ranges = ranges,
				       .inflated = memory,
				       .content = memory + BLOCK,
				       .window = memory + 2 * BLOCK,
				       .blob_hash = blob_hash,
				       .tar_hash = tar_hash,
				       .writeback = pvg_writeback_new(),
				       .members = found,
				       .files = files };
	const bool unpacked = read_layer(&unpacking, err);
	if (!pvg_writeback_finish(unpacking.writeback, unpacked ? err : NULL) || !unpacked)
		return pvg_prefix(err, "the layer %.19s: ", blob->digest);
	while (files->len)
		keep_file(self, g_ptr_array_steal_index(files, files->len - 1));
	*members = g_variant_ref_sink(g_variant_builder_end(found));
	return true;
}
