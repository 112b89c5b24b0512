/* Moves a cursor's window. */
#include "cursor.h"

/* A window doubles while the parser reads straight on, since each read may be a network request. */
#define FIRST_WINDOW (16 << 10)
#define LARGEST_WINDOW (2 << 20)

cursor cursor_of_file(const pvg_file *file)
{
	return (cursor){ .end = file->size, .file = file, .window = (const uint8_t *)"" };
}

cursor cursor_of_bytes(const void *bytes, size_t length)
{
	return (cursor){ .end = length, .window = length ? bytes : "", .window_length = length };
}

void cursor_clear(cursor *self)
{
	pvg_error_free(self->error);
	g_free(self->buffer);
}

bool cursor_fill(cursor *self, size_t length)
{
	if (!self->file || self->error)
		return false;
	const bool straight_on = self->at >= self->window_at &&
				 self->at <= self->window_at + self->window_length + FIRST_WINDOW;
	size_t wanted = FIRST_WINDOW;
	if (straight_on)
		wanted = CLAMP(2 * self->window_length, FIRST_WINDOW, LARGEST_WINDOW);
	wanted = MIN(MAX(wanted, length), self->file->size - self->at);

	if (wanted != self->window_length) {
		g_free(self->buffer);
		self->buffer = g_malloc(wanted + 1);
	}
	if (!pvg_file_read(self->file, self->buffer, wanted, self->at, &self->error)) {
		self->window_length = 0;
		return false;
	}
	self->window = self->buffer;
	self->window_at = self->at;
	self->window_length = wanted;
	return true;
}

bool cursor_finish(cursor *self, bool parsed, pvg_error **fault, pvg_error **err)
{
	if (self->error)
		return pvg_forward(err, &self->error);
	if (parsed)
		return true;
	pvg_error_locate(fault, self->file->path, 0);
	return pvg_forward(err, fault);
}
