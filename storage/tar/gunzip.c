/* Inflates one gzip member with zlib. libarchive checks neither the checksum nor what follows, and
 * ISA-L, though faster, accepts incomplete Huffman tables that gzip itself refuses.
 * libdeflate needs the whole archive in memory. */
#include "gunzip.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#define GZIP_ONLY (16 + MAX_WBITS)
#define GZIP_FIRST_BYTE 0x1f /* no name in a tar starts with it */
#define TAR_BLOCK 512
#define DAMAGED "the archive is damaged; copy or create it again"

struct gunzip {
	const struct pvg_stream *in;
	uint64_t taken, limit;
	bool may_pad, may_be_plain, finished;
	struct pvg_span ready; /* the part of @output that is not handed out yet */
	z_stream stream;
	/* Together small enough to stay in a core's own cache. */
	uint8_t input[128 * 1024], output[512 * 1024];
};

gunzip *gunzip_new(const struct pvg_stream *in, uint64_t limit, bool may_pad, bool may_be_plain)
{
	gunzip *self = g_new0(gunzip, 1);
	self->in = in;
	self->limit = limit;
	self->may_pad = may_pad;
	self->may_be_plain = may_be_plain;
	if (inflateInit2(&self->stream, GZIP_ONLY) != Z_OK)
		g_error("zlib is out of memory");
	return self;
}

void gunzip_free(gunzip *self)
{
	if (self)
		inflateEnd(&self->stream);
	g_free(self);
}

/* Leaves stream.avail_in at 0 only at the end of the input. */
static bool refill(gunzip *self, pvg_error **err)
{
	if (self->stream.avail_in)
		return true;
	size_t got = 0;
	if (!self->in->read(&got, self->in->data, self->input, sizeof self->input, err))
		return false;
	self->taken += got;
	if (self->taken > self->limit)
		return pvg_fail(err, PVG_EINVALID,
				"the archive is larger than the limit of %" PRIu64 " bytes",
				self->limit);
	self->stream.next_in = self->input;
	self->stream.avail_in = got;
	return true;
}

static bool fail_inflate(const gunzip *self, int status, pvg_error **err)
{
	static const struct {
		const char *zlib, *message, *hint;
	} wordings[] = {
		{ "incorrect header check", "the archive is not in gzip format",
		  "create it with `tar czf`" },
		{ "incorrect data check", "the gzip checksum does not match the data", DAMAGED },
		{ "incorrect length check", "the gzip length does not match the data", DAMAGED },
	};
	if (status == Z_MEM_ERROR)
		return pvg_fail(err, PVG_EIO, "zlib is out of memory");
	if (status == Z_BUF_ERROR) {
		pvg_error_set(err, PVG_EINVALID, "%s",
			      self->taken ? "the gzip data is cut short" : "the archive is empty");
		return pvg_hint(err, DAMAGED);
	}
	const char *cause = self->stream.msg ? self->stream.msg : zError(status);
	for (size_t i = 0; i < G_N_ELEMENTS(wordings); i++) {
		if (strcmp(cause, wordings[i].zlib) == 0) {
			pvg_error_set(err, PVG_EINVALID, "%s", wordings[i].message);
			return pvg_hint(err, "%s", wordings[i].hint);
		}
	}
	pvg_error_set(err, PVG_EINVALID, "the gzip data is corrupt (%s)", cause);
	return pvg_hint(err, DAMAGED);
}

static bool check_nothing_follows(gunzip *self, pvg_error **err)
{
	z_stream *stream = &self->stream;
	bool padded = false;
	for (;; stream->next_in++, stream->avail_in--, padded = true) {
		if (!refill(self, err))
			return false;
		if (!stream->avail_in || *stream->next_in || !self->may_pad)
			break;
	}
	if (!stream->avail_in && (!padded || self->taken % TAR_BLOCK == 0))
		return true;
	pvg_error_set(err, PVG_EINVALID, "bytes follow the end of the gzip data");
	return pvg_hint(err, "an archive is one gzip member; create it with `tar czf FILE`");
}

static bool inflate_more(gunzip *self, pvg_error **err)
{
	z_stream *stream = &self->stream;
	if (!refill(self, err))
		return false;
	if (self->taken == stream->avail_in &&
	    (!self->taken || *stream->next_in == GZIP_FIRST_BYTE))
		self->may_be_plain = false;
	if (self->may_be_plain) {
		self->ready = (struct pvg_span){ stream->next_in, stream->avail_in };
		self->finished = !stream->avail_in;
		stream->avail_in = 0;
		return true;
	}
	stream->next_out = self->output;
	stream->avail_out = sizeof self->output;
	int status = inflate(stream, Z_NO_FLUSH);
	if (status != Z_OK && status != Z_STREAM_END)
		return fail_inflate(self, status, err);
	self->ready = (struct pvg_span){ self->output, sizeof self->output - stream->avail_out };
	self->finished = status == Z_STREAM_END;
	return !self->finished || check_nothing_follows(self, err);
}

bool gunzip_is_plain(const gunzip *self)
{
	return self->may_be_plain;
}

bool gunzip_next(struct pvg_span *out, gunzip *self, uint64_t most, pvg_error **err)
{
	while (!self->ready.length && !self->finished)
		if (!inflate_more(self, err))
			return false;
	*out = (struct pvg_span){ self->ready.bytes, MIN(most, self->ready.length) };
	self->ready.bytes = (const uint8_t *)self->ready.bytes + out->length;
	self->ready.length -= out->length;
	return true;
}
