/* Sixteen bytes at a time, in GCC's portable vectors: SSE2 on x86-64, NEON on ARM. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define HOT static inline __attribute__((always_inline))

/* Signed, as SSE2 compares: bytes from 0x80 on are negative. A comparison gives 0 or -1. */
typedef int8_t bytes16 __attribute__((vector_size(16)));
typedef uint8_t unsigned16 __attribute__((vector_size(16)));

HOT bytes16 load16(const char *at)
{
	bytes16 bytes;
	memcpy(&bytes, at, sizeof bytes);
	return bytes;
}

/** Eight bytes, the first one lowest. */
HOT uint64_t load8(const char *at)
{
	uint64_t word;
	memcpy(&word, at, sizeof word);
	return GUINT64_FROM_LE(word);
}

/** The top bit of each byte, the first byte's lowest. */
HOT uint64_t top_bits(bytes16 bytes)
{
#ifdef __SSE2__
	return (uint32_t)_mm_movemask_epi8((__m128i)bytes);
#else
	const uint64_t tops = 0x8080808080808080, gather = 0x0002040810204081;
	const char *at = (const char *)&bytes;
	return (load8(at) & tops) * gather >> 56 | (load8(at + 8) & tops) * gather >> 56 << 8;
#endif
}

HOT bytes16 at_least(bytes16 bytes, uint8_t low)
{
	return (unsigned16)bytes >= low;
}

HOT bytes16 digits16(bytes16 bytes)
{
	return (bytes16)((unsigned16)bytes + (128 - '0')) < -128 + 10;
}

/** Quotes, backslashes, control characters and everything that is not ASCII. */
HOT uint64_t special_bits(bytes16 bytes)
{
	return top_bits((bytes == '"') | (bytes == '\\') | (bytes < ' '));
}

HOT bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/** Makes room for @more bytes and a NUL, and returns where they go. The caller adds to ->len. */
HOT char *reserve(GString *text, size_t more)
{
	size_t length = text->len;
	if (G_UNLIKELY(more >= text->allocated_len - length)) {
		g_string_set_size(text, length + more);
		text->len = length;
	}
	return text->str + length;
}

/** Unlike GLib's, these two are inline and write no final NUL. */
HOT void put(GString *text, const char *bytes, size_t length)
{
	memcpy(reserve(text, length), bytes, length);
	text->len += length;
}

HOT void put_byte(GString *text, char byte)
{
	*reserve(text, 1) = byte;
	text->len++;
}
