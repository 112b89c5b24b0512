/* Compresses pieces side by side with ISA-L. Each ends on a byte boundary and refers to no other,
 * so in a row they are one deflate stream. zlib, libarchive and ISA-L put gzip's header and trailer
 * only around a stream that they compress on one thread, so those 18 bytes are written here. */
#include "gzip.h"

#include <glib.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <provgate/context.h>
#include <string.h>

#define PIECE_BYTES (1 << 20)
#define MAX_PIECES 16 /* bounds the memory of one download */

struct piece {
	struct isal_zstream stream;
	int status;
	uint8_t work[ISAL_DEF_LVL2_DEFAULT];
	uint8_t output[PIECE_BYTES + 4096]; /* stored blocks add 5 bytes for each 64 KiB */
};

struct gzip_writer {
	const struct pvg_sink *out;
	uint32_t threads, crc;
	uint32_t total; /* modulo 2^32, as in the trailer */
	bool started, last;
	struct piece *pieces;
	uint8_t *input;
	size_t filled, capacity;
};

gzip_writer *gzip_writer_new(const struct pvg_sink *out, uint32_t threads)
{
	size_t pieces = MIN(4 * (size_t)threads, MAX_PIECES);
	gzip_writer *self = g_new(gzip_writer, 1);
	*self = (gzip_writer){ .out = out,
			       .threads = threads,
			       .pieces = g_new0(struct piece, pieces),
			       .input = g_malloc(pieces * PIECE_BYTES),
			       .capacity = pieces * PIECE_BYTES };
	return self;
}

void gzip_writer_free(gzip_writer *self)
{
	if (!self)
		return;
	g_free(self->pieces);
	g_free(self->input);
	g_free(self);
}

static void compress_piece(void *data, size_t index)
{
	const gzip_writer *self = data;
	struct piece *piece = &self->pieces[index];
	struct isal_zstream *stream = &piece->stream;
	size_t start = index * PIECE_BYTES, end = MIN(start + PIECE_BYTES, self->filled);
	isal_deflate_stateless_init(stream);
	stream->level = 2;
	stream->level_buf = piece->work;
	stream->level_buf_size = sizeof piece->work;
	stream->flush = FULL_FLUSH;
	stream->end_of_stream = self->last && end == self->filled;
	stream->next_in = self->input + start;
	stream->avail_in = end - start;
	stream->next_out = piece->output;
	stream->avail_out = sizeof piece->output;
	piece->status = isal_deflate_stateless(stream);
}

static bool write_batch(gzip_writer *self, pvg_error **err)
{
	/* No name or time. */
	static const uint8_t header[] = { 0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3 };
	const struct pvg_sink *out = self->out;
	if (!self->started && !out->write(out->data, header, sizeof header, err))
		return false;
	self->started = true;
	size_t count = MAX((self->filled + PIECE_BYTES - 1) / PIECE_BYTES, 1);
	pvg_parallel(self->threads, count, compress_piece, self);
	self->filled = 0;
	for (const struct piece *piece = self->pieces; piece < self->pieces + count; piece++) {
		if (piece->status != COMP_OK)
			return pvg_fail(err, PVG_EIO, "cannot compress: ISA-L error %d",
					piece->status);
		if (!out->write(out->data, piece->output, piece->stream.total_out, err))
			return false;
	}
	return true;
}

bool gzip_write(gzip_writer *self, const void *bytes, size_t length, pvg_error **err)
{
	self->crc = crc32_gzip_refl(self->crc, bytes, length);
	self->total += length;
	for (const uint8_t *at = bytes; length;) {
		if (self->filled == self->capacity && !write_batch(self, err))
			return false;
		size_t part = MIN(length, self->capacity - self->filled);
		memcpy(self->input + self->filled, at, part);
		self->filled += part;
		at += part;
		length -= part;
	}
	return true;
}

bool gzip_finish(gzip_writer *self, pvg_error **err)
{
	const uint32_t trailer[] = { GUINT32_TO_LE(self->crc), GUINT32_TO_LE(self->total) };
	self->last = true;
	return write_batch(self, err) &&
	       self->out->write(self->out->data, trailer, sizeof trailer, err);
}
