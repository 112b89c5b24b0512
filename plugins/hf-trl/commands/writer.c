/* Writes the files of an export, an envelope or a dataset. */
#include "writer.h"

#include <fcntl.h>
#include <provgate/io.h>
#include <provgate/json.h>
#include <unistd.h>

#include "hf-trl/format/documents.h"
#include "hf-trl/format/row-parser.h"

#define SPILL_SIZE (256 << 10)
#define WRITEBACK_STEP (8 << 20)

bool writer_open(writer **out, pvg_context *context, const char *directory, const char *path,
		 pvg_error **err)
{
	g_autofree char *whole = g_build_filename(directory, path, NULL);
	int fd = pvg_create_file(whole, O_WRONLY, 0666);

	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", whole);
	*out = g_new(writer, 1);
	**out = (writer){ path, fd, g_string_new(NULL), context ? pvg_sha256_new(context) : NULL };
	return true;
}

void writer_free(writer *self)
{
	if (!self)
		return;
	pvg_close(&self->fd);
	g_string_free(self->pending, true);
	pvg_hash_free(self->hash);
	g_free(self);
}

bool writer_hash(void *data, const void *bytes, size_t length, pvg_error **err)
{
	const writer *self = data;

	if (self->hash)
		pvg_hash_update(self->hash, bytes, length);
	return true;
}

bool writer_store(void *data, const void *bytes, size_t length, pvg_error **err)
{
	writer *self = data;
	uint64_t started = self->size / WRITEBACK_STEP;

	if (!pvg_write_all(self->fd, bytes, length, err))
		return pvg_locate(err, self->path, 0);
	self->size += length;
	/* The disk works meanwhile, so that the final fsync has little left to wait for. A file
	 * that is not to be declared is often a temporary one. */
	if (self->hash && self->size / WRITEBACK_STEP > started)
		sync_file_range(self->fd, started * WRITEBACK_STEP,
				(self->size / WRITEBACK_STEP - started) * WRITEBACK_STEP,
				SYNC_FILE_RANGE_WRITE);
	return true;
}

static bool pass_on(writer *self, const void *bytes, size_t length, pvg_error **err)
{
	return writer_hash(self, bytes, length, err) && writer_store(self, bytes, length, err);
}

bool writer_flush(writer *self, pvg_error **err)
{
	size_t length = self->pending->len;

	self->pending->len = 0;
	return pass_on(self, self->pending->str, length, err);
}

bool writer_spill(writer *self, pvg_error **err)
{
	return self->pending->len < SPILL_SIZE || writer_flush(self, err);
}

bool writer_write(void *data, const void *bytes, size_t length, pvg_error **err)
{
	writer *self = data;

	if (length >= SPILL_SIZE)
		return writer_flush(self, err) && pass_on(self, bytes, length, err);
	row_put(self->pending, bytes, length);
	return writer_spill(self, err);
}

bool writer_declare(writer *self, json_object *parent, const char *member, pvg_error **err)
{
	if (!writer_flush(self, err))
		return false;

	pvg_digest digest = pvg_sha256_finish(self->hash);
	pvg_json_set(parent, member, documents_file_new(self->path, self->size, &digest));
	return true;
}

bool writer_whole(const char *directory, const char *path, const void *bytes, size_t length,
		  pvg_error **err)
{
	PVG_AUTO(writer) file = NULL;

	return writer_open(&file, NULL, directory, path, err) &&
	       writer_write(file, bytes, length, err) && writer_flush(file, err);
}
