/* Reads a binary file, or bytes in memory, through a window. Parsers take a few bytes at a time and
 * skip tensor data, while the file sees few and large reads. */
#pragma once

#include <glib.h>
#include <provgate/target.h>

typedef struct cursor {
	uint64_t at, end; /* a parser may move both, within the file */
	pvg_error *error; /* of the first read that failed; after it nothing more is given */

	const pvg_file *file; /* NULL for bytes in memory */
	const uint8_t *window;
	uint64_t window_at;
	size_t window_length;
	uint8_t *buffer;
} cursor;

cursor cursor_of_file(const pvg_file *file);
cursor cursor_of_bytes(const void *bytes, size_t length);
void cursor_clear(cursor *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(cursor, cursor_clear)

/** Moves the window so that it holds the next @length bytes. For cursor_peek(). */
bool cursor_fill(cursor *self, size_t length);

static inline uint64_t cursor_left(const cursor *self)
{
	return self->end - self->at;
}

/** The next @length bytes, which last until the next peek or take. NULL if there are fewer. */
static inline const uint8_t *cursor_peek(cursor *self, size_t length)
{
	if (length > cursor_left(self))
		return NULL;
	const bool held = self->at >= self->window_at &&
			  self->at + length <= self->window_at + self->window_length;
	if (!held && !cursor_fill(self, length))
		return NULL;
	return self->window + (self->at - self->window_at);
}

/** The same, and passes over them. */
static inline const uint8_t *cursor_take(cursor *self, size_t length)
{
	const uint8_t *bytes = cursor_peek(self, length);

	if (bytes)
		self->at += length;
	return bytes;
}

static inline bool cursor_skip(cursor *self, uint64_t length)
{
	if (length > cursor_left(self))
		return false;
	self->at += length;
	return true;
}

/** An unsigned integer of 1 to 8 bytes, the least significant first. */
static inline uint64_t little_endian(const uint8_t *bytes, size_t width)
{
	uint64_t value = 0;

	memcpy(&value, bytes, width);
	return GUINT64_FROM_LE(value);
}

/** Takes such an integer. */
static inline bool cursor_number(uint64_t *out, cursor *self, size_t width)
{
	const uint8_t *bytes = cursor_take(self, width);

	if (bytes)
		*out = little_endian(bytes, width);
	return bytes != NULL;
}

/** Ends a parse whose result was @parsed. A failed read takes the place of whatever fault the
 *  parser made of the missing bytes. Errors name the file. */
PVG_MUST_USE bool cursor_finish(cursor *self, bool parsed, pvg_error **fault, pvg_error **err);
