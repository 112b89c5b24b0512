/* Strings: finding their end while checking them, decoding them and escaping them. */
#include "unicode.h"
#include <provgate/json.h>

/* The escapes of one letter, both ways. */
static const uint8_t unescaped[256] = { ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
					['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t' };
static const char letters[128] = { ['"'] = '"',	 ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
				   ['\n'] = 'n', ['\r'] = 'r',	['\t'] = 't' };

/* The value of the `\uXXXX` at @at, or -1. */
HOT int32_t read_unit(const char *at, const char *end)
{
	static const uint8_t plus_one[256] = {
		['0'] = 1, 2,  3,  4,  5,  6,	       7,  8,  9,  10, ['A'] = 11,
		12,	   13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16,
	};
	uint32_t unit = 0;

	if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
		return -1;
#pragma GCC unroll 4
	for (int i = 2; i < 6; i++)
		unit = unit << 4 | (plus_one[(uint8_t)at[i]] - 1U);
	return unit > 0xffff ? -1 : (int32_t)unit;
}

/* Reads the escape whose backslash is at @at. */
HOT struct stop read_escape(uint32_t *code, const char *at, const char *end)
{
	if (end - at < 2)
		return (struct stop){ at, 0, OPEN_STRING };
	*code = unescaped[(uint8_t)at[1]];
	if (*code)
		return (struct stop){ at + 2,
				      (*code == '/' ? RESPELT : 0) | (*code == '\r' ? RETURNS : 0),
				      NO_FAULT };

	const int32_t unit = read_unit(at, end);
	if (unit < 0)
		return (struct stop){ at, 0, BAD_ESCAPE };
	if (unit >> 11 != 0x1b) {
		const bool usual = unit < ' ' && !letters[unit] && !g_ascii_isupper(at[5]);
		*code = unit;
		return (struct stop){ at + 6, usual ? 0 : RESPELT, NO_FAULT };
	}
	const int32_t low = read_unit(at + 6, end);
	if (unit >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
		return (struct stop){ at, 0, LONE_SURROGATE };
	*code = 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
	return (struct stop){ at + 12, RESPELT, NO_FAULT };
}

/* The bytes that break UTF-8, given the three before each. A sequence that is cut short shows at
 * the byte that should have continued it. */
HOT bytes16 utf8_faults(const char *at)
{
	const bytes16 byte = load16(at), before = load16(at - 1);
	const bytes16 must_continue = at_least(before, 0xc0) | at_least(load16(at - 2), 0xe0) |
				      at_least(load16(at - 3), 0xf0);
	const bytes16 below_a0 = byte < (int8_t)0xa0, below_90 = byte < (int8_t)0x90;

	/* E0 and F0 forbid a low second byte (overlong); ED and F4 a high one. */
	return (must_continue ^ (byte < (int8_t)0xc0)) | ((byte & (int8_t)0xfe) == (int8_t)0xc0) |
	       at_least(byte, 0xf5) | (before == ((below_a0 & 0x0d) ^ (int8_t)0xed)) |
	       (before == ((below_90 & 0x04) ^ (int8_t)0xf4));
}

/* A bit for each of 64 bytes. */
struct block {
	uint64_t quotes, backslashes, enns, wide, faults;
};

HOT struct block classify(const char *at)
{
	struct block block = { 0 };

#pragma GCC unroll 4
	for (int i = 0; i < 64; i += 16) {
		const bytes16 bytes = load16(at + i);
		block.quotes |= top_bits(bytes == '"') << i;
		block.backslashes |= top_bits(bytes == '\\') << i;
		block.enns |= top_bits(bytes == 'n') << i;
		block.wide |= top_bits(bytes) << i;
		block.faults |= top_bits(bytes < ' ') << i;
	}
	block.faults &= ~block.wide;
	if (block.wide || at[-1] & 0x80)
#pragma GCC unroll 4
		for (int i = 0; i < 64; i += 16)
			block.faults |= top_bits(utf8_faults(at + i)) << i;
	return block;
}

/* The backslashes that start an escape: every other one of each run. Adding a run's first bit
 * clears the run, which tells the runs that start on an even bit from the rest. */
HOT uint64_t escape_starts(uint64_t backslashes)
{
	const uint64_t even = 0x5555555555555555, firsts = backslashes & ~(backslashes << 1);
	const uint64_t even_runs = backslashes & ~(backslashes + (firsts & even));

	return (even_runs & even) | (backslashes & ~even_runs & ~even);
}

/* Which of 64 bytes come before a `u` and four hex digits that are surely no surrogate. */
static uint64_t before_plain_units(const char *at)
{
	uint64_t us = 0, ds = 0, hex = 0;

#pragma GCC unroll 4
	for (int i = 0; i < 64; i += 16) {
		const bytes16 bytes = load16(at + i), lower = bytes | 0x20;
		us |= top_bits(bytes == 'u') << i;
		ds |= top_bits(lower == 'd') << i;
		hex |= top_bits(digits16(bytes) | ((lower >= 'a') & (lower <= 'f'))) << i;
	}
	return us >> 1 & (hex & ~ds) >> 2 & hex >> 3 & hex >> 4 & hex >> 5;
}

/* Passes over 64 bytes at a time, and stops between two characters: at the closing quote, near the
 * end of the text or before a fault. */
static struct stop scan_blocks(const char *at, const char *end)
{
	const char *const first = at;
	uint32_t flags = 0;

	while (end - at >= 64) {
		const struct block block = classify(at);
		uint64_t escapes = escape_starts(block.backslashes);
		const uint64_t closing = block.quotes & ~(escapes << 1);
		const uint64_t inside = closing ^ (closing - 1);
		const char *next = at + 64, *checked = at;

		if (block.faults & inside)
			break;
		escapes &= inside;
		flags |= (escapes ? ESCAPED : 0) | (block.wide & inside ? WIDE : 0);
		/* Nearly all escapes are \n, \" or \\, which need no closer look. */
		escapes &= ~((block.enns | block.quotes | block.backslashes) >> 1);
		if (escapes && flags & RESPELT) /* as when Python escapes all that is not ASCII */
			escapes &= ~before_plain_units(at);
		for (; escapes; escapes &= escapes - 1) {
			const char *escape = at + __builtin_ctzll(escapes);
			uint32_t code;

			if (escape < checked) /* the second half of a surrogate pair */
				continue;
			const struct stop stop = read_escape(&code, escape, end);
			if (stop.fault)
				return stop;
			flags |= stop.flags;
			checked = stop.at;
			next = MAX(next, checked);
		}
		if (closing)
			return (struct stop){ at + __builtin_ctzll(closing), flags, NO_FAULT };
		at = next;
	}
	/* The last character may reach into the bytes that were not passed. */
	for (int back = 1; back <= 3 && at - back >= first && at[-back] & 0x80; back++)
		if (at[-back] & 0x40)
			return (struct stop){ at - back, flags, NO_FAULT };
	return (struct stop){ at, flags, NO_FAULT };
}

/* Passes over the one character or escape at @at. */
static struct stop scan_character(const char *at, const char *end)
{
	const uint8_t byte = *at;
	uint32_t code;

	if (byte == '\\') {
		struct stop stop = read_escape(&code, at, end);
		stop.flags |= ESCAPED;
		return stop;
	}
	if (byte < 0x80)
		return (struct stop){ at + (byte >= ' '), 0, byte < ' ' ? RAW_CONTROL : NO_FAULT };
	const size_t length = read_utf8(&code, at, end);
	return (struct stop){ at + length, WIDE, length ? NO_FAULT : BAD_UTF8 };
}

HOT bool is_plain(char byte)
{
	return (int8_t)byte >= ' ' && byte != '\\';
}

struct stop pvg_string_scan(const char *start, const char *at, const char *end)
{
	bool blocks = end - at >= 64;
	uint32_t flags = 0;

	while (at < end && *at != '"') {
		struct stop stop;

		if (!blocks && is_plain(*at)) {
			at++;
			continue;
		}
		if (blocks && at - start >= 3) { /* a block looks three bytes back */
			stop = scan_blocks(at, end);
			blocks = false;
		} else {
			stop = scan_character(at, end);
		}
		if (stop.fault)
			return stop;
		at = stop.at;
		flags |= stop.flags;
	}
	return (struct stop){ at, flags, at < end ? NO_FAULT : OPEN_STRING };
}

/* Writes at most @length bytes. With @fold, CRLF and CR become LF. */
static size_t decode(char *out, const char *at, size_t length, bool fold)
{
	const char *const end = at + length, *after_return = NULL;
	char *next = out;

	while (at < end) {
		if (*at != '\\') {
			size_t plain = 1;
			if (end - at >= 16) {
				const bytes16 bytes = load16(at);
				memcpy(next, &bytes, 16);
				plain = __builtin_ctzll(top_bits(bytes == '\\') | 1 << 16);
			} else {
				*next = *at;
			}
			at += plain;
			next += plain;
			continue;
		}
		uint32_t code;
		const struct stop stop = read_escape(&code, at, end);
		if (stop.fault) /* the text has changed since it was scanned */
			break;
		if (fold && code == '\r') {
			*next++ = '\n';
			after_return = stop.at;
		} else if (code != '\n' || at != after_return) {
			next = write_utf8(next, code);
		}
		at = stop.at;
	}
	return next - out;
}

size_t pvg_token_decode(char *out, const struct pvg_token *token)
{
	if (token->escaped)
		return decode(out, token->text, token->length, false);
	if (token->length)
		memcpy(out, token->text, token->length);
	return token->length;
}

bool pvg_token_is(const struct pvg_token *token, const char *text)
{
	const size_t length = strlen(text);

	if (token->kind != PVG_TOKEN_KEY && token->kind != PVG_TOKEN_STRING)
		return false;
	if (!token->escaped)
		return token->length == length && memcmp(token->text, text, length) == 0;
	if (token->length > 6 * length)
		return false;
	g_autofree char *decoded = g_malloc(token->length + 1);
	return pvg_token_decode(decoded, token) == length && memcmp(decoded, text, length) == 0;
}

void pvg_string_resolve(GString *out, const char *raw, size_t length, enum pvg_dialect dialect)
{
	out->len = 0;
	out->len = decode(reserve(out, length), raw, length, dialect == PVG_CANONICAL);
	if (dialect == PVG_CANONICAL)
		pvg_make_nfc(out);
}

const char *pvg_string_cut(const char *at, const char *end)
{
	for (; at < end; at++) {
		uint32_t code = (uint8_t)*at;
		bool starts;

		if (code == '\\')
			starts = at[-1] != '\\' && !read_escape(&code, at, end).fault;
		else
			starts = code < 0x80 ? !memchr(at - 5, '\\', 5) : read_utf8(&code, at, end);
		if (starts && code != '\n' && pvg_nfc_stands_apart(code))
			break;
	}
	return at;
}

void pvg_string_escape(GString *out, const char *text, size_t length)
{
	for (const char *end = text + length; text < end;) {
		char *next = reserve(out, 32);

		if (end - text >= 16) {
			const bytes16 bytes = load16(text);
			const size_t plain =
				__builtin_ctzll((special_bits(bytes) & ~top_bits(bytes)) | 1 << 16);
			memcpy(next, &bytes, 16);
			text += plain;
			next += plain;
			out->len += plain;
			if (plain == 16)
				continue;
		}
		const uint8_t byte = *text++;
		if (byte < 0x80 && letters[byte]) {
			*next++ = '\\';
			*next++ = letters[byte];
		} else if (byte < ' ') {
			next = mempcpy(next, byte < 16 ? "\\u000" : "\\u001", 5);
			*next++ = "0123456789abcdef"[byte & 15];
		} else {
			*next++ = byte;
		}
		out->len = next - out->str;
	}
}

bool pvg_json_write_string(const struct pvg_sink *sink, const char *text, size_t length,
			   pvg_error **err)
{
	g_autoptr(GString) quoted = g_string_sized_new(length + 40);

	put_byte(quoted, '"');
	pvg_string_escape(quoted, text, length);
	put_byte(quoted, '"');
	return sink->write(sink->data, quoted->str, quoted->len, err);
}
