/* archive.decompress: the first bytes of a compressed stream, for a look at what it holds. */
#include "operations.h"

#include <archive.h>
#include <glib.h>
#include <provgate/json.h>
#include <zlib.h>

#define PIECE (16 << 10)
/* A stream can go on without end and give nothing. Real ones give their first block far sooner. */
#define MAX_TAKEN (64 << 20)

struct job {
	const struct pvg_call *call;
	uint64_t room, taken;
	pvg_error *error; /* of the caller's stream or sink */
	uint8_t input[PIECE], output[PIECE];
};

/* Fills the input. Gives 0 at its end, and after a failure. */
static size_t take(struct job *job)
{
	const struct pvg_stream *in = job->call->in;
	size_t got = 0;

	if (job->error || job->taken >= MAX_TAKEN ||
	    !in->read(&got, in->data, job->input, sizeof job->input, &job->error))
		return 0;
	job->taken += got;
	return got;
}

/* Hands on the output. False if no more is wanted. */
static bool give(struct job *job, size_t length)
{
	const struct pvg_sink *out = job->call->out;

	length = MIN(length, job->room);
	job->room -= length;
	if (job->error || (length && !out->write(out->data, job->output, length, &job->error)))
		return false;
	return job->room > 0;
}

static void inflate_stream(struct job *job, int window_bits)
{
	z_stream stream = { 0 };
	int status = Z_OK;

	if (inflateInit2(&stream, window_bits) != Z_OK)
		g_error("zlib is out of memory");
	while (status == Z_OK) {
		if (!stream.avail_in) {
			stream.next_in = job->input;
			stream.avail_in = take(job);
		}
		const size_t room = MIN(job->room, sizeof job->output);
		stream.next_out = job->output;
		stream.avail_out = room;
		status = inflate(&stream, Z_NO_FLUSH);
		if (!give(job, room - stream.avail_out))
			break;
	}
	inflateEnd(&stream);
}

static la_ssize_t supply(struct archive *archive, void *data, const void **bytes)
{
	struct job *job = data;

	*bytes = job->input;
	return (la_ssize_t)take(job);
}

static bool filter_stream(struct job *job, pvg_error **err)
{
	static int (*const filters[])(struct archive *) = {
		archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
		archive_read_support_filter_xz,	  archive_read_support_filter_lzma,
		archive_read_support_filter_lz4,
	};
	struct archive *archive = archive_read_new();
	struct archive_entry *entry = NULL;
	bool built_in = archive_read_support_format_raw(archive) == ARCHIVE_OK;

	/* For a filter that it was built without, libarchive warns and would run a program. */
	for (size_t i = 0; i < G_N_ELEMENTS(filters); i++)
		built_in &= filters[i](archive) == ARCHIVE_OK;
	if (built_in && archive_read_open(archive, job, NULL, supply, NULL) == ARCHIVE_OK &&
	    archive_filter_count(archive) > 1 &&
	    archive_read_next_header(archive, &entry) == ARCHIVE_OK) {
		la_ssize_t got;

		do
			got = archive_read_data(archive, job->output, sizeof job->output);
		while (got > 0 && give(job, (size_t)got));
	}
	archive_read_free(archive);
	if (!built_in)
		return pvg_fail(err, PVG_EIO,
				"libarchive was built without gzip, bzip2, xz or lz4");
	return true;
}

bool archive_decompress(struct pvg_call *call, pvg_error **err)
{
	g_autofree struct job *job = g_new0(struct job, 1);

	if (!call->in || !call->out)
		return pvg_fail(err, PVG_EUSAGE, "no stream was given");
	job->call = call;
	pvg_json_u64(&job->room, call->input, "max_bytes");
	if (pvg_json_is(call->input, "codec", "zlib"))
		inflate_stream(job, MAX_WBITS);
	else if (pvg_json_is(call->input, "codec", "deflate"))
		inflate_stream(job, -MAX_WBITS);
	else if (!filter_stream(job, err))
		return false;
	return !job->error || pvg_forward(err, &job->error);
}
