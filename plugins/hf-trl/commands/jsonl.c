/* Converts a file of rows through another file, since a corpus may not fit in memory. */
#include "jsonl.h"

#include <provgate/text.h>

#include "hf-trl/format/corpus.h"
#include "hf-trl/format/lines.h"
#include "writer.h"

#define CONVERTED "converted"

static bool write_element(const struct pvg_sink *sink, const struct pvg_token *element,
			  bool compact, pvg_error **err)
{
	struct lines lines = { element->text, element->text + element->length };
	struct pvg_scanner scanner;
	struct line line;

	if (element->length >= CORPUS_MAX_ROW)
		return pvg_fail(err, PVG_EINVALID, "a row is larger than the limit of %d MiB",
				CORPUS_MAX_ROW >> 20);
	pvg_scanner_init(&scanner, element->text, element->length);
	if (compact)
		return pvg_scanner_canonicalize(&scanner, PVG_KILN, sink, err);
	/* In valid JSON a line feed is only ever white space. */
	while (lines_next(&line, &lines))
		if (!sink->write(sink->data, line.text, line.length, err))
			return false;
	return true;
}

bool jsonl_from_array(const struct pvg_sink *sink, struct pvg_scanner *scanner, bool compact,
		      pvg_error **err)
{
	struct pvg_token element;

	while (!pvg_scanner_take(scanner, PVG_TOKEN_ARRAY_END))
		if (!pvg_scanner_skip(&element, scanner, err) ||
		    !write_element(sink, &element, compact, err) ||
		    !sink->write(sink->data, "\n", 1, err))
			return false;
	return true;
}

/* If so, leaves @scanner inside the array. */
static bool is_one_array(struct pvg_scanner *scanner, const pvg_view *text)
{
	size_t bom = pvg_bom_length(text->bytes, text->length);

	pvg_scanner_init(scanner, text->bytes + bom, text->length - bom);

	struct pvg_scanner whole = *scanner;
	return pvg_scanner_take(scanner, PVG_TOKEN_ARRAY) && pvg_scanner_skip(NULL, &whole, NULL) &&
	       pvg_scanner_finish(&whole, NULL);
}

/* Gives @file, which was written from *@text, its @name, and views that instead. */
static bool replace(pvg_view **text, writer *file, const char *directory, const char *name,
		    pvg_error **err)
{
	g_autofree char *from = g_build_filename(directory, file->path, NULL);
	g_autofree char *to = g_build_filename(directory, name, NULL);
	PVG_AUTO(pvg_view) old = pvg_steal(text);

	return pvg_view_check(old, err) && writer_flush(file, err) &&
	       (rename(from, to) == 0 || pvg_fail(err, PVG_EIO, "cannot rename %s: %m", from)) &&
	       pvg_view_open(text, to, UINT64_MAX, err);
}

bool jsonl_convert(pvg_view **text, bool *array, const char *directory, const char *name,
		   bool compact, pvg_error **err)
{
	const char *bytes = (*text)->bytes;
	const size_t length = (*text)->length;
	PVG_AUTO(writer) utf8 = NULL;
	PVG_AUTO(writer) rows = NULL;
	struct pvg_scanner scanner;

	/* UTF-32's mark starts as UTF-16's does. */
	if (length >= 4 && (bytes[2] || bytes[3]) && pvg_is_utf16(bytes, length)) {
		if (!writer_open(&utf8, NULL, directory, CONVERTED, err) ||
		    !pvg_utf16_convert(&(struct pvg_sink){ writer_write, utf8 }, bytes, length,
				       err) ||
		    !replace(text, utf8, directory, name, err))
			return false;
	}
	if (!is_one_array(&scanner, *text))
		return true;
	if (array)
		*array = true;
	return writer_open(&rows, NULL, directory, CONVERTED, err) &&
	       jsonl_from_array(&(struct pvg_sink){ writer_write, rows }, &scanner, compact, err) &&
	       replace(text, rows, directory, name, err);
}

const char *jsonl_advice(const char *text, size_t length)
{
	struct lines lines = { text, text + MIN(length, CORPUS_MAX_ROW) };
	struct line line;

	if (!lines_next(&line, &lines))
		return NULL;
	line_trim(&line);
	if (line.length >= 2 && memcmp(line.text, "\x1f\x8b", 2) == 0)
		return "the file is compressed; unpack it with gunzip";
	if (line.length >= 4 && memcmp(line.text, "PAR1", 4) == 0)
		return "the file is Parquet; save it as JSON lines";
	if (memchr(text, '\0', MIN(length, 4)))
		return "the file seems to be UTF-16 or UTF-32; save it as UTF-8";
	if (line.length > 0 && line.text[0] == '[')
		return "the file seems to be one JSON array; put each row on a line with jq -c "
		       "'.[]'";
	if (line.length == 1 && line.text[0] == '{')
		return "the rows seem to span lines; put each on one line with jq -c .";
	if (memmem(line.text, line.length, "}\r{", 3))
		return "the lines seem to end in CR alone; save the file with LF or CRLF";
	return NULL;
}
