/* Reads a text file, or a stream, as UTF-8. */
#include <glib.h>
#include <inttypes.h>
#include <provgate/document.h>
#include <provgate/io.h>
#include <provgate/text.h>
#include <string.h>

struct text {
	pvg_text public;
	pvg_view *view; /* NULL for a stream */
	char *copy;	/* what holds the bytes, unless @view does */
};

static bool read_file(struct text *self, const char *path, uint64_t limit, pvg_error **err)
{
	if (!pvg_view_open(&self->view, path, limit, err))
		return false;
	self->public.bytes = self->view->bytes;
	self->public.length = self->view->length;
	return true;
}

static bool read_stream(struct text *self, const struct pvg_stream *in, uint64_t limit,
			pvg_error **err)
{
	g_autoptr(GString) text = g_string_new(NULL);
	char buffer[65536];

	for (size_t got = 1; got; g_string_append_len(text, buffer, (gssize)got)) {
		if (!in->read(&got, in->data, buffer, sizeof buffer, err))
			return false;
		if (got > limit - text->len)
			return pvg_fail(err, PVG_EINVALID,
					"is too large: the limit is %" PRIu64 " bytes", limit);
	}
	self->public.length = text->len;
	self->public.bytes = self->copy = g_string_free(g_steal_pointer(&text), FALSE);
	return true;
}

/* UTF-8 stays where it lies, for its reader to check. No byte of it is above 0xf4. */
static bool decode(struct text *self, pvg_error **err)
{
	pvg_text *text = &self->public;

	if (!text->length || (uint8_t)*text->bytes <= 0xf4) {
		const size_t mark = pvg_bom_length(text->bytes, text->length);
		text->bytes += mark;
		text->length -= mark;
		return true;
	}
	g_autofree char *raw = pvg_steal(&self->copy);
	if (!pvg_text_decode(&self->copy, text->bytes, text->length, err))
		return false;
	text->bytes = self->copy;
	text->length = strlen(self->copy);
	return true;
}

bool pvg_text_open(pvg_text **out, const char *path, const struct pvg_stream *in, uint64_t limit,
		   pvg_error **err)
{
	const bool piped = in && strcmp(path, "-") == 0;
	struct text *self = g_new0(struct text, 1);
	PVG_AUTO(pvg_text) text = &self->public;

	text->name = g_strdup(piped ? "standard input" : path);
	if (!(piped ? read_stream(self, in, limit, err) : read_file(self, path, limit, err)) ||
	    !decode(self, err))
		return pvg_locate(err, text->name, 0);
	*out = pvg_steal(&text);
	return true;
}

bool pvg_text_check(const pvg_text *text, pvg_error **err)
{
	const struct text *self = (const struct text *)text;

	return !self->view || pvg_view_check(self->view, err) || pvg_locate(err, text->name, 0);
}

void pvg_text_free(pvg_text *text)
{
	struct text *self = (struct text *)text;

	if (!self)
		return;
	pvg_view_free(self->view);
	g_free(self->copy);
	g_free((char *)text->name);
	g_free(self);
}
