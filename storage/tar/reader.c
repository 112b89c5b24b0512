/* Feeds inflated bytes to libarchive's tar reader and refuses what it would let through.
 *
 * libarchive is given headers a block at a time and content only up to its padded end. So it never
 * holds bytes that it has not used, and the raw headers, which it hides, pass through here. */
#include "reader.h"

#include "entry.h"
#include "gunzip.h"

#include <provgate/digest.h>
#include <string.h>

#define BLOCK 512
#define SIZE_FIELD 124
#define SIZE_DIGITS 12
#define TYPE_FIELD 156
#define MAGIC_FIELD 257
#define PREFIX_FIELD 345
#define MAX_OCTAL_SIZE ((UINT64_C(8) << 30) - 1)
#define SPARSE_KEYWORD " GNU.sparse."

/* Headers may take this much in all, plus this much for each entry so far. */
#define HEADER_ALLOWANCE (1 << 20)
#define HEADER_ALLOWANCE_EACH 8192
/* Zeros after the first end block: tar pads to its record size. */
#define MAX_PADDING (16 << 20)
#define MAX_STRICT_PADDING 10240

struct reader {
	struct archive *tar;
	gunzip *gunzip;
	tar_catalog *catalog;
	const struct tar_receiver *receiver;
	uint64_t content_left; /* of the present file, with its padding; 0 while in headers */
	GByteArray *headers;   /* the raw blocks since the last content */
	uint64_t header_bytes;
	pvg_error *error; /* from below libarchive, which passes on only a status */
};

static bool next_header_bytes(struct pvg_span *out, struct reader *reader, pvg_error **err)
{
	if (!gunzip_next(out, reader->gunzip, BLOCK - reader->headers->len % BLOCK, err))
		return false;
	g_byte_array_append(reader->headers, out->bytes, out->length);
	reader->header_bytes += out->length;
	if (reader->headers->len > HEADER_ALLOWANCE ||
	    reader->header_bytes >
		    HEADER_ALLOWANCE + HEADER_ALLOWANCE_EACH * reader->catalog->entries)
		return pvg_fail(err, PVG_EINVALID,
				"the archive's tar headers are too large: over 1 MiB, plus 8 KiB "
				"for each entry");
	return true;
}

static la_ssize_t supply(struct archive *tar, void *data, const void **bytes)
{
	struct reader *reader = data;
	struct pvg_span span = { 0 };
	if (reader->error)
		return ARCHIVE_FATAL;
	if (!reader->content_left) {
		if (!next_header_bytes(&span, reader, &reader->error))
			return ARCHIVE_FATAL;
	} else {
		if (!gunzip_next(&span, reader->gunzip, reader->content_left, &reader->error))
			return ARCHIVE_FATAL;
		reader->content_left -= span.length;
	}
	*bytes = span.bytes;
	return span.length;
}

static bool fail_tar(struct reader *reader, pvg_error **err)
{
	if (reader->error)
		return pvg_forward(err, &reader->error);
	const char *cause = archive_error_string(reader->tar);
	pvg_error_set(err, PVG_EINVALID, "the %s is not an intact tar archive (%s)",
		      gunzip_is_plain(reader->gunzip) ? "file" : "gzip data",
		      cause ? cause : "it ends too soon");
	return pvg_hint(err, "create it again with `tar czf`");
}

static uint64_t header_size(const uint8_t *header)
{
	char digits[SIZE_DIGITS + 1] = { 0 };
	memcpy(digits, header + SIZE_FIELD, SIZE_DIGITS);
	/* The other form, base 256, is only needed for 8 GiB and more. */
	return header[SIZE_FIELD] & 0x80 ? UINT32_MAX : g_ascii_strtoull(digits, NULL, 8);
}

static uint64_t padded(uint64_t size)
{
	return (size + BLOCK - 1) / BLOCK * BLOCK;
}

/* libarchive ignores a global pax header, whereas GNU tar applies it to every later entry. */
static bool overrides_entries(const uint8_t *records, size_t length)
{
	static const char *const keywords[] = { " path=", " linkpath=", " size=", SPARSE_KEYWORD };
	for (size_t i = 0; i < G_N_ELEMENTS(keywords); i++)
		if (memmem(records, length, keywords[i], strlen(keywords[i])))
			return true;
	return false;
}

/* Why other tar programs could read an entry's @own header block differently, or NULL. Those that
 * take the other of two sizes find entries in a file's content, or content in the next entry. */
static const char *block_fault(const uint8_t *own, bool directory, uint64_t size)
{
	if (own[TYPE_FIELD] && !strchr("057", own[TYPE_FIELD]))
		return "is of a tar type that is neither a file nor a directory";
	if (directory && (size || header_size(own)))
		return "is a directory with a size";
	if (size != header_size(own) && size <= MAX_OCTAL_SIZE)
		return "has two different sizes in its headers";
	if (own[PREFIX_FIELD] && memcmp(own + MAGIC_FIELD, "ustar", sizeof "ustar") != 0)
		return "has a path prefix in a header that is not ustar";
	return NULL;
}

/* The same for all of its raw @headers: extension records, each kind at most once, and then the
 * entry's own block. */
static const char *header_fault(const GByteArray *headers, bool directory, uint64_t entry_size)
{
	char seen[5] = "";
	const uint8_t *at = headers->data, *own = headers->data + headers->len - BLOCK;
	while (at < own) {
		char type = at[TYPE_FIELD];
		uint64_t size = header_size(at);
		if (!type || !strchr("gxLK", type) || strchr(seen, type) ||
		    size > (uint64_t)(own - at - BLOCK))
			return "has repeated or unknown extension headers";
		if (type == 'g' && overrides_entries(at + BLOCK, size))
			return "follows a global header that overrides paths or sizes";
		if (type == 'x' && memmem(at + BLOCK, size, SPARSE_KEYWORD, strlen(SPARSE_KEYWORD)))
			return "is a sparse file";
		seen[strlen(seen)] = type;
		at += BLOCK + padded(size);
	}
	if (strchr(seen, 'x') && strchr(seen, 'L'))
		return "has both a pax and a GNU long name header";
	return block_fault(own, directory, entry_size);
}

static bool read_content(struct reader *reader, struct tar_member *member, pvg_error **err)
{
	const struct pvg_sink *sink = &reader->receiver->content;
	if (reader->receiver->begin && !reader->receiver->begin(sink->data, member, err))
		return false;
	pvg_context *context = reader->receiver->hashing;
	PVG_AUTO(pvg_hash) hash = context ? pvg_sha256_new(context) : NULL;
	reader->content_left = padded(member->size);
	for (uint64_t done = 0;;) {
		const void *bytes = NULL;
		size_t length = 0;
		la_int64_t offset = 0;
		int status = archive_read_data_block(reader->tar, &bytes, &length, &offset);
		if (status == ARCHIVE_EOF && done == member->size && !reader->content_left)
			break;
		if (status != ARCHIVE_OK || (uint64_t)offset != done ||
		    length > member->size - done)
			return fail_tar(reader, err);
		if (sink->write && !sink->write(sink->data, bytes, length, err))
			return false;
		if (hash)
			pvg_hash_update(hash, bytes, length);
		done += length;
	}
	if (hash) {
		const pvg_digest digest = pvg_sha256_finish(hash);
		member->digest =
			g_string_chunk_insert(reader->catalog->digests, PVG_DIGEST_TEXT(&digest));
	}
	return true;
}

static bool read_entry(struct reader *reader, struct archive_entry *entry, pvg_error **err)
{
	const char *name = archive_entry_pathname(entry);
	bool directory = archive_entry_filetype(entry) == AE_IFDIR;
	if (!name || archive_entry_size(entry) < 0 || reader->headers->len < BLOCK)
		return fail_tar(reader, err);
	const char *fault = tar_kind_problem(tar_kind_of(entry));
	if (fault ||
	    (fault = header_fault(reader->headers, directory, archive_entry_size(entry)))) {
		pvg_error_set(err, PVG_EINVALID, "entry `%.200s` %s", name, fault);
		return pvg_hint(err, "an archive may hold only plain files and directories; "
				     "`tar czhf FILE --hard-dereference DIR` packs links as files");
	}
	g_byte_array_set_size(reader->headers, 0);
	struct tar_member *member = NULL;
	return tar_catalog_add(&member, reader->catalog, name, directory, archive_entry_size(entry),
			       err) &&
	       (directory || read_content(reader, member, err));
}

static bool all_zero(const uint8_t *bytes, size_t length)
{
	return !length || (!bytes[0] && !memcmp(bytes, bytes + 1, length - 1));
}

/* Reads on to the gzip trailer. Entries could hide here, for `tar --ignore-zeros` to find. */
static bool read_padding(struct reader *reader, pvg_error **err)
{
	uint64_t limit = reader->catalog->rules->strict ? MAX_STRICT_PADDING : MAX_PADDING;
	struct pvg_span span = { reader->headers->data, reader->headers->len };
	uint64_t total = 0;
	do {
		total += span.length;
		if (reader->catalog->entries && !all_zero(span.bytes, span.length))
			return pvg_fail(err, PVG_EINVALID, "data follows the tar archive's end");
		if (total > BLOCK + limit)
			return pvg_fail(
				err, PVG_EINVALID,
				"more than %u bytes of padding follow the tar archive's end",
				(unsigned)limit);
		if (!gunzip_next(&span, reader->gunzip, UINT64_MAX, err))
			return false;
	} while (span.length);
	/* Without gzip's checksum, only the end block shows that no entry was cut off. */
	if (total < BLOCK && gunzip_is_plain(reader->gunzip)) {
		pvg_error_set(err, PVG_EINVALID,
			      "the tar archive is cut short: it has no end block");
		return pvg_hint(err, "copy or create it again");
	}
	return true;
}

static bool read_archive(struct reader *reader, pvg_error **err)
{
	if (archive_read_support_format_tar(reader->tar) != ARCHIVE_OK ||
	    archive_read_open(reader->tar, reader, NULL, supply, NULL) != ARCHIVE_OK)
		return fail_tar(reader, err);
	struct archive_entry *entry = NULL;
	int status = 0;
	while ((status = tar_next_header(&entry, reader->tar)) == ARCHIVE_OK)
		if (!read_entry(reader, entry, err))
			return false;
	if (status != ARCHIVE_EOF || reader->error)
		return fail_tar(reader, err);
	return read_padding(reader, err) && tar_catalog_finish(reader->catalog, err);
}

bool tar_read(tar_catalog **out, const struct pvg_stream *in, const struct tar_rules *rules,
	      const struct tar_receiver *receiver, pvg_error **err)
{
	PVG_AUTO(gunzip) inflater =
		gunzip_new(in, rules->max_archive_bytes, !rules->strict, rules->may_be_plain);
	PVG_AUTO(tar_catalog) catalog = tar_catalog_new(rules);
	g_autoptr(GByteArray) headers = g_byte_array_new();
	struct reader reader = { .tar = archive_read_new(),
				 .gunzip = inflater,
				 .catalog = catalog,
				 .receiver = receiver,
				 .headers = headers };
	bool done = read_archive(&reader, err);
	archive_read_free(reader.tar);
	pvg_error_free(reader.error);
	if (done)
		*out = pvg_steal(&catalog);
	return done;
}
