/* Unicode normal form C. A quick check (UAX #15) passes over nearly all text; utf8proc sees only
 * the few characters around each doubtful one. */
#include "unicode.h"
#include <pthread.h>
#include <stdatomic.h>
#include <utf8proc.h>

#define TABLE_END 0x30000 /* every character from here on is of class 0 */
#define DOUBTFUL 255	  /* NFC may change the character, or join it to an earlier one */
#define MAX_PARTS 8	  /* Unicode promises that a character decomposes into at most four */
#define CROWD 24	  /* bytes */
#define NO_PAIR 0x1fffff  /* in 21 bits, as every character is */
#define COMPOSE (UTF8PROC_STABLE | UTF8PROC_COMPOSE)

/* Each character's combining class, or DOUBTFUL. Text may be cut before any of class 0. That
 * includes U+11A7, which utf8proc 2.8 would swallow after a Hangul syllable. */
static uint8_t classes[TABLE_END];
static pthread_once_t classes_filled = PTHREAD_ONCE_INIT;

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

/* The class and length of the character that is the first of the bytes in @word, as load8() gives
 * them. It is at least two bytes long. Other bytes give nonsense, but do no harm. */
HOT uint8_t class_in_word(size_t *length, uint32_t word)
{
	const uint32_t lead = word & 0xff, more = 1 + (lead >= 0xe0) + (lead >= 0xf0);
	const uint32_t code = ((lead & 0x3f >> more) << 18 | (word & 0x3f00) << 4 |
			       (word & 0x3f0000) >> 10 | (word >> 24 & 0x3f)) >>
			      6 * (3 - more);

	*length = 1 + more;
	return classes[code < TABLE_END ? code : 0];
}

HOT uint8_t class_of(uint32_t code)
{
	return code < TABLE_END ? classes[code] : 0;
}

/* The character at *@at, which is moved past it. */
HOT uint32_t next_character(const char **at, const char *end)
{
	uint32_t code = (uint8_t)(*at)[0];
	const size_t length = code < 0x80 ? 1 : read_utf8(&code, *at, end);

	*at += MAX(length, 1);
	return length ? code : 0xfffd;
}

bool pvg_nfc_stands_apart(uint32_t code)
{
	if (code < 0x300)
		return true;
	pthread_once(&classes_filled, fill_classes);
	return !class_of(code);
}

HOT bytes16 between(bytes16 bytes, uint8_t low, uint8_t high)
{
	return (unsigned16)bytes - low <= (uint8_t)(high - low);
}

/* Which of 64 bytes may start a character that is not of class 0. None below U+0300 is, nor any
 * from U+0400 to 047F (Cyrillic), 4000 to 9FFF (Han) or B000 to EFFF (Hangul, private use). */
HOT uint64_t suspects(const char *at)
{
	uint64_t bits = 0;

#pragma GCC unroll 4
	for (int i = 0; i < 64; i += 16) {
		const bytes16 bytes = load16(at + i);
		bits |= top_bits(at_least(bytes, 0xcc) &
				 ~(between(bytes, 0xd0, 0xd1) | between(bytes, 0xe4, 0xe9) |
				   between(bytes, 0xeb, 0xee)))
			<< i;
	}
	return bits;
}

/* The first character that fails the quick check; @end if there is none. */
static const char *find_doubt(const char *text, const char *end)
{
	size_t follower =
		0; /* where a character would be that follows the one of class @previous */
	uint8_t previous = 0;
	char padded[72];

	for (size_t offset = 0, size = end - text; offset < size; offset += 64) {
		const char *block = text + offset;

		if (size - offset < sizeof padded)
			block = memcpy(memset(padded, 0, sizeof padded), block, size - offset);
		uint64_t bits = suspects(block);
		if (bits)
			pthread_once(&classes_filled, fill_classes);
		for (size_t length; bits; bits &= bits - 1) {
			const size_t index = __builtin_ctzll(bits);
			const uint8_t class = class_in_word(&length, load8(block + index));

			if ((class == DOUBTFUL) |
			    ((class != 0) & (class < previous) & (offset + index == follower)))
				return text + offset + index;
			previous = class;
			follower = offset + index + length;
		}
	}
	return end;
}

/* Back from @at to the character of class 0 that it belongs to, but not before @limit. */
static const char *find_starter(const char *limit, const char *at, const char *end)
{
	while (at > limit) {
		const char *next = --at;
		if ((*at & 0xc0) != 0x80 && !class_of(next_character(&next, end)))
			break;
	}
	return at;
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

/* Puts the @count decomposed characters into NFC, and returns how many are left. */
static size_t recompose(int32_t *codes, size_t count)
{
	order_marks(codes, count);
	const utf8proc_ssize_t left = utf8proc_normalize_utf32(codes, count, COMPOSE);

	return MAX(left, 0);
}

/* The one character that is the NFC of these two, or NO_PAIR. Text has few different pairs, so the
 * answers are kept: each in one word with its question, which threads can share. */
HOT uint32_t join_pair(uint32_t first, uint32_t second)
{
	static _Atomic uint64_t known[1 << 14];
	const uint64_t pair = (uint64_t)first << 21 | second;
	_Atomic uint64_t *slot = &known[pair * UINT64_C(0x9e3779b97f4a7c15) >> 50];
	uint64_t answer = atomic_load_explicit(slot, memory_order_relaxed);

	if (G_UNLIKELY(answer >> 21 != pair)) {
		int32_t codes[2 * MAX_PARTS];
		size_t count = decompose(codes, first);

		count += decompose(codes + count, second);
		answer = pair << 21 | (recompose(codes, count) == 1 ? codes[0] : NO_PAIR);
		atomic_store_explicit(slot, answer, memory_order_relaxed);
	}
	return answer & NO_PAIR;
}

HOT void put_character(GString *out, uint32_t code)
{
	char *const room = reserve(out, 4);

	out->len += write_utf8(room, code) - room;
}

static void append_normalised(GString *out, const char *at, const char *end)
{
	g_autoptr(GString) parts = g_string_new(NULL);

	while (at < end) {
		void *room = reserve(parts, MAX_PARTS * sizeof(int32_t));
		parts->len += decompose(room, next_character(&at, end)) * sizeof(int32_t);
	}
	int32_t *codes = (void *)parts->str;
	for (size_t i = 0, count = recompose(codes, parts->len / sizeof *codes); i < count; i++)
		put_character(out, codes[i]);
}

/* Appends the character at @at with all that follow it and are not of class 0, and returns their
 * end. Mostly they join pair by pair into one, which is then their NFC. */
HOT const char *append_cluster(GString *out, const char *at, const char *end)
{
	const char *to = at;
	uint32_t joined = next_character(&to, end);
	bool normal = class_of(joined) != DOUBTFUL;

	for (const char *next = to; next < end; to = next) {
		const uint32_t code = next_character(&next, end);
		if (!class_of(code))
			break;
		joined = joined == NO_PAIR ? NO_PAIR : join_pair(joined, code);
		normal = joined != NO_PAIR;
	}
	if (normal)
		put_character(out, joined);
	else
		append_normalised(out, at, to);
	return to;
}

void pvg_make_nfc(GString *text)
{
	const char *done = text->str, *const end = done + text->len;
	const char *doubt = find_doubt(done, end);

	if (doubt == end)
		return;
	g_autoptr(GString) out = g_string_sized_new(text->len + 16);

	for (; doubt < end; doubt = find_doubt(done, end)) {
		const char *from = find_starter(done, doubt, end);

		put(out, done, from - done);
		/* Doubts come in crowds, so the search waits until some text has had none. */
		for (done = from; done < end && done - doubt < CROWD;) {
			const char *const cluster = done;
			const size_t before = out->len;

			done = append_cluster(out, cluster, end);
			doubt = out->len - before < (size_t)(done - cluster) ? done : doubt;
		}
	}
	put(out, done, end - done);
	text->len = 0;
	put(text, out->str, out->len);
}
