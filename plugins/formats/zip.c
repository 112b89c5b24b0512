/* Reads the records of a zip archive, as PKWARE's APPNOTE.TXT gives them. */
#include "zip.h"

enum { END_SIZE = 22, LOCATOR_SIZE = 20, END64_SIZE = 56, ENTRY_SIZE = 46, LOCAL_SIZE = 30 };
#define MAX_COMMENT 65535
#define ZIP64_EXTRA 1

/* The record at @at, if it starts with @magic. The cursor then stands after it. */
static const uint8_t *take_record(const struct zip *zip, cursor *in, uint64_t at, const char *magic,
				  size_t size)
{
	if (at < zip->start || at > zip->end)
		return NULL;
	in->at = at;
	in->end = zip->end;
	const uint8_t *record = cursor_take(in, size);
	return record && !memcmp(record, magic, 4) ? record : NULL;
}

static bool take_name(struct zip_member *member, cursor *in, size_t length)
{
	const size_t kept = MIN(length, sizeof member->name - 1);
	const uint8_t *name = cursor_take(in, length);

	if (!name)
		return false;
	memcpy(member->name, name + length - kept, kept);
	member->name[kept] = '\0';
	return true;
}

bool zip_open(struct zip *out, cursor *in)
{
	const size_t length = MIN(cursor_left(in), END_SIZE + MAX_COMMENT);

	*out = (struct zip){ in->at, in->end };
	in->at = in->end - length;
	const uint8_t *tail = cursor_peek(in, length);
	if (!tail || length < END_SIZE)
		return false;
	size_t at = length - END_SIZE;
	while (memcmp(tail + at, "PK\5\6", 4) != 0)
		if (!at--)
			return false;
	out->next = out->start + little_endian(tail + at + 16, 4);

	const uint8_t *record =
		take_record(out, in, in->at + at - LOCATOR_SIZE, "PK\6\7", LOCATOR_SIZE);
	if (record)
		record = take_record(out, in, out->start + little_endian(record + 8, 8), "PK\6\6",
				     END64_SIZE);
	if (record)
		out->next = out->start + little_endian(record + 48, 8);
	return take_record(out, in, out->next, "PK\1\2", ENTRY_SIZE) != NULL;
}

/* The extra field has, in their order, those of the @numbers that did not fit in 32 bits. */
static void widen(uint64_t numbers[3], const uint8_t *extra, size_t length)
{
	for (size_t at = 0, size; at + 4 <= length; at += 4 + size) {
		size = MIN(little_endian(extra + at + 2, 2), length - at - 4);
		if (little_endian(extra + at, 2) != ZIP64_EXTRA)
			continue;
		for (size_t i = 0, used = 0; i < 3 && used + 8 <= size; i++) {
			if (numbers[i] == UINT32_MAX) {
				numbers[i] = little_endian(extra + at + 4 + used, 8);
				used += 8;
			}
		}
	}
}

bool zip_next(struct zip_member *out, struct zip *zip, cursor *in)
{
	const uint8_t *entry = take_record(zip, in, zip->next, "PK\1\2", ENTRY_SIZE);
	if (!entry)
		return false;
	enum { INFLATED_SIZE, STORED_SIZE, HEADER };
	uint64_t numbers[] = { little_endian(entry + 24, 4), little_endian(entry + 20, 4),
			       little_endian(entry + 42, 4) };
	const size_t extra_length = little_endian(entry + 30, 2);
	const size_t comment_length = little_endian(entry + 32, 2);

	out->method = little_endian(entry + 10, 2);
	if (!take_name(out, in, little_endian(entry + 28, 2)))
		return false;
	const uint8_t *extra = cursor_take(in, extra_length);
	if (!extra)
		return false;
	widen(numbers, extra, extra_length);
	out->size = numbers[STORED_SIZE];
	out->header = zip->start + numbers[HEADER];
	zip->next = in->at + comment_length;
	return true;
}

bool zip_enter(struct zip *zip, const struct zip_member *member, cursor *in)
{
	const uint8_t *local = take_record(zip, in, member->header, ZIP_MAGIC, LOCAL_SIZE);

	if (!local || !cursor_skip(in, little_endian(local + 26, 2) + little_endian(local + 28, 2)))
		return false;
	in->end = in->at + MIN(member->size, cursor_left(in));
	zip->entered += cursor_left(in);
	return true;
}

bool zip_first(struct zip_member *out, const struct zip *zip, cursor *in)
{
	const uint8_t *local = take_record(zip, in, zip->start, ZIP_MAGIC, LOCAL_SIZE);

	if (!local)
		return false;
	*out = (struct zip_member){ .method = little_endian(local + 8, 2),
				    .header = zip->start,
				    .size = UINT64_MAX };
	return take_name(out, in, little_endian(local + 26, 2));
}
