/* Unicode normal form C. A quick check (UAX #15) passes over nearly all text; utf8proc sees only
 * the few characters around each doubtful one. */
#include "unicode.h"
#include <pthread.h>
#include <utf8proc.h>

#define FIRST_MARK 0x300  /* nothing below it combines with what precedes; its first byte is CC */
#define TABLE_END 0x30000 /* nor does anything from here on */
#define DOUBTFUL 255	  /* NFC may change the character, or join it to an earlier one */
#define MAX_PARTS 8	  /* Unicode promises that a character decomposes into at most four */
#define COMPOSE (UTF8PROC_STABLE | UTF8PROC_COMPOSE)

/* Each character's combining class, or DOUBTFUL. Text may be cut before any of class 0. That
 * includes U+11A7, which utf8proc 2.8 would swallow after a Hangul syllable. */
static uint8_t classes[TABLE_END];

static size_t decompose(int32_t out[MAX_PARTS], int32_t code)
{
	const utf8proc_ssize_t count = utf8proc_decompose_char(code, out, MAX_PARTS, COMPOSE, NULL);

	return CLAMP(count, 0, MAX_PARTS);
}

static void fill_classes(void)
{
	memset(classes + 0x1161, DOUBTFUL, 0x1176 - 0x1161); /* Hangul vowels */
	memset(classes + 0x11a8, DOUBTFUL, 0x11c3 - 0x11a8); /* ... and final consonants */
	for (int32_t code = 0xc0; code < TABLE_END; code++) {
		const utf8proc_property_t *property = utf8proc_get_property(code);
		int32_t parts[MAX_PARTS];

		if (property->combining_class && !classes[code])
			classes[code] = property->combining_class;
		if (property->decomp_type || property->decomp_seqindex == UINT16_MAX)
			continue;
		const size_t count = decompose(parts, code);
		const int32_t last = parts[count - 1];
		if (classes[parts[0]] == DOUBTFUL ||
		    utf8proc_normalize_utf32(parts, count, COMPOSE) != 1 || parts[0] != code)
			classes[code] = DOUBTFUL;
		else if (count > 1 && last < TABLE_END)
			classes[last] = DOUBTFUL;
	}
}

/* The class of the character at *@at, which is moved past it. */
HOT uint8_t next_class(const char **at, const char *end)
{
	uint32_t code = 0;
	const size_t length = (uint8_t) * *at < 0xcc ? 0 : read_utf8(&code, *at, end);

	*at += length ? length : 1;
	return length && code < TABLE_END ? classes[code] : 0;
}

/* The first byte that may start a character from FIRST_MARK on. */
HOT const char *skip_simple(const char *at, const char *end)
{
	for (; end - at >= 16; at += 16) {
		const uint64_t high = top_bits(at_least(load16(at), 0xcc));
		if (high)
			return at + __builtin_ctzll(high);
	}
	while (at < end && (uint8_t)*at < 0xcc)
		at++;
	return at;
}

/* The first run of characters not of class 0 that fails the quick check; @end if there is none. */
static const char *find_doubt(const char *at, const char *end)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	at = skip_simple(at, end);
	if (at < end)
		pthread_once(&once, fill_classes);
	for (; at < end; at = skip_simple(at, end)) {
		const char *run = at;
		uint8_t previous = 0;

		do {
			const uint8_t class = next_class(&at, end);
			if (!class)
				run = at;
			else if (class == DOUBTFUL || class < previous)
				return run;
			previous = class;
		} while (at < end && (uint8_t)*at >= 0xcc);
	}
	return end;
}

bool pvg_surely_nfc(const char *text, size_t length)
{
	return find_doubt(text, text + length) == text + length;
}

static int combining_class(int32_t code)
{
	return utf8proc_get_property(code)->combining_class;
}

static int by_class(const void *a, const void *b, void *unused)
{
	return combining_class(*(const int32_t *)a) - combining_class(*(const int32_t *)b);
}

/* utf8proc's own ordering of marks takes quadratic time. GLib's sort is stable. */
static void order_marks(int32_t *codes, size_t count)
{
	for (size_t first = 0, next = 0; first < count; first = ++next) {
		while (next < count && combining_class(codes[next]))
			next++;
		if (next - first > 1)
			g_qsort_with_data(codes + first, next - first, sizeof *codes, by_class,
					  NULL);
	}
}

static void append_normalised(GString *out, GString *scratch, const char *at, const char *end)
{
	scratch->len = 0;
	while (at < end) {
		uint32_t code = (uint8_t)*at;
		const size_t length = code < 0x80 ? 1 : read_utf8(&code, at, end);
		void *parts = reserve(scratch, (MAX_PARTS + 1) * sizeof(int32_t));

		scratch->len += decompose(parts, length ? code : 0xfffd) * sizeof(int32_t);
		at += MAX(length, 1);
	}
	int32_t *codes = (void *)scratch->str;
	const size_t count = scratch->len / sizeof *codes;

	order_marks(codes, count);
	const utf8proc_ssize_t length = utf8proc_reencode(codes, count, COMPOSE);
	put(out, scratch->str, MAX(length, 0));
}

void pvg_make_nfc(GString *text)
{
	const char *done = text->str, *const end = done + text->len;
	const char *doubt = find_doubt(done, end);

	if (doubt == end)
		return;
	g_autoptr(GString) out = g_string_sized_new(text->len + 16);
	g_autoptr(GString) scratch = g_string_sized_new(64);

	for (; doubt < end; doubt = find_doubt(done, end)) {
		const char *from = doubt, *to = doubt;

		while (from > done && (*--from & 0xc0) == 0x80)
			; /* back to the character that the marks belong to */
		for (const char *next = to; next < end && next_class(&next, end);)
			to = next;
		put(out, done, from - done);
		append_normalised(out, scratch, from, to);
		done = to;
	}
	put(out, done, end - done);
	text->len = 0;
	put(text, out->str, out->len);
}
