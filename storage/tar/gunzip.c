/* Inflates one gzip member (RFC 1952) with ISA-L. The header is read here: ISA-L ignores reserved
 * flags, and loses its place in a header that arrives in pieces. */
#include "gunzip.h"

#include <glib.h>
#include <inttypes.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <string.h>

enum { FLAG_CRC = 2, FLAG_EXTRA = 4, FLAG_NAME = 8, FLAG_COMMENT = 16, FLAG_RESERVED = 0xe0 };

#define MAX_HEADER_TEXT 65536
#define COPY_AGAIN "the archive is damaged; copy or create it again"

struct gunzip {
	const struct pvg_stream *in;
	uint64_t taken, limit;
	bool started;
	uint32_t header_crc;
	struct pvg_span ready; /* the part of @output that is not handed out yet */
	struct inflate_state state;
	/* Together small enough to stay in a core's own cache. */
	uint8_t input[128 * 1024], output[512 * 1024];
};

gunzip *gunzip_new(const struct pvg_stream *in, uint64_t limit)
{
	gunzip *self = g_new0(gunzip, 1);
	self->in = in;
	self->limit = limit;
	isal_inflate_init(&self->state);
	self->state.crc_flag = ISAL_GZIP_NO_HDR_VER;
	return self;
}

void gunzip_free(gunzip *self)
{
	g_free(self);
}

/* Leaves state.avail_in at 0 only at the end of the input. */
static bool refill(gunzip *self, pvg_error **err)
{
	if (self->state.avail_in)
		return true;
	size_t got = 0;
	if (!self->in->read(&got, self->in->data, self->input, sizeof self->input, err))
		return false;
	self->taken += got;
	if (self->taken > self->limit)
		return pvg_fail(err, PVG_EINVALID,
				"the archive is larger than the limit of %" PRIu64 " bytes",
				self->limit);
	self->state.next_in = self->input;
	self->state.avail_in = got;
	return true;
}

static bool fail_cut(const gunzip *self, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "%s",
		      self->taken ? "the gzip data is cut short" : "the archive is empty");
	return pvg_hint(err, COPY_AGAIN);
}

static bool fail_damaged(const char *what, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "the gzip %s", what);
	return pvg_hint(err, COPY_AGAIN);
}

/* Reads a little-endian number of @size bytes from the header. */
static bool header_number(uint32_t *out, gunzip *self, unsigned size, pvg_error **err)
{
	*out = 0;
	for (unsigned i = 0; i < size; i++) {
		if (!refill(self, err))
			return false;
		if (!self->state.avail_in)
			return fail_cut(self, err);
		self->header_crc = crc32_gzip_refl(self->header_crc, self->state.next_in, 1);
		*out |= (uint32_t)*self->state.next_in++ << (8 * i);
		self->state.avail_in--;
	}
	return true;
}

static bool header_skip(gunzip *self, uint32_t count, pvg_error **err)
{
	for (uint32_t byte = 0; count; count--)
		if (!header_number(&byte, self, 1, err))
			return false;
	return true;
}

static bool header_skip_text(gunzip *self, pvg_error **err)
{
	for (uint32_t length = 0, byte = 0; length < MAX_HEADER_TEXT; length++) {
		if (!header_number(&byte, self, 1, err))
			return false;
		if (!byte)
			return true;
	}
	return fail_damaged("header has a name or comment with no end", err);
}

static bool read_header(gunzip *self, pvg_error **err)
{
	uint32_t magic = 0, flags = 0, number = 0;
	if (!header_number(&magic, self, 3, err))
		return false;
	if (magic != 0x088b1f) {
		pvg_error_set(err, PVG_EINVALID, "the archive is not in gzip format");
		return pvg_hint(err, "create it with `tar czf`");
	}
	if (!header_number(&flags, self, 1, err) || !header_skip(self, 6, err))
		return false;
	if (flags & FLAG_RESERVED)
		return fail_damaged("header has unknown flags", err);
	if ((flags & FLAG_EXTRA) &&
	    !(header_number(&number, self, 2, err) && header_skip(self, number, err)))
		return false;
	if (((flags & FLAG_NAME) && !header_skip_text(self, err)) ||
	    ((flags & FLAG_COMMENT) && !header_skip_text(self, err)))
		return false;
	if (!(flags & FLAG_CRC))
		return true;
	uint32_t expected = self->header_crc & 0xffff;
	return header_number(&number, self, 2, err) &&
	       (number == expected || fail_damaged("header's checksum does not match", err));
}

static bool check_nothing_follows(gunzip *self, pvg_error **err)
{
	if (!refill(self, err))
		return false;
	if (!self->state.avail_in && self->state.read_in_length < 8)
		return true;
	pvg_error_set(err, PVG_EINVALID, "bytes follow the end of the gzip data");
	return pvg_hint(err, "an archive is one gzip member with no padding; create it with "
			     "`tar czf FILE`, not through a pipe or by joining files");
}

static bool inflate_more(gunzip *self, pvg_error **err)
{
	struct inflate_state *state = &self->state;
	if (!refill(self, err))
		return false;
	bool starved = !state->avail_in;
	state->next_out = self->output;
	state->avail_out = sizeof self->output;
	int status = isal_inflate(state);
	if (status == ISAL_INCORRECT_CHECKSUM)
		return fail_damaged("checksum or length does not match the data", err);
	if (status != ISAL_DECOMP_OK)
		return fail_damaged("data is corrupt", err);
	self->ready = (struct pvg_span){ self->output, sizeof self->output - state->avail_out };
	if (state->block_state == ISAL_BLOCK_FINISH)
		return check_nothing_follows(self, err);
	return self->ready.length || !starved || fail_cut(self, err);
}

bool gunzip_next(struct pvg_span *out, gunzip *self, uint64_t most, pvg_error **err)
{
	if (!self->started && !read_header(self, err))
		return false;
	self->started = true;
	while (!self->ready.length && self->state.block_state != ISAL_BLOCK_FINISH)
		if (!inflate_more(self, err))
			return false;
	*out = (struct pvg_span){ self->ready.bytes, MIN(most, self->ready.length) };
	self->ready.bytes = (const uint8_t *)self->ready.bytes + out->length;
	self->ready.length -= out->length;
	return true;
}
