/* Reads an operation's recipe or score, and leads its errors back to the line at fault. */
#include "input.h"

#define STREAM_LIMIT (1 << 20) /* as for a file */

static bool read_stream(input *self, const struct pvg_stream *stream, pvg_error **err)
{
	g_autofree char *text = g_malloc(STREAM_LIMIT + 1);
	size_t length = 0;
	for (size_t got = 1; got && length <= STREAM_LIMIT; length += got)
		if (!stream->read(&got, stream->data, text + length, STREAM_LIMIT + 1 - length,
				  err))
			return false;
	if (length > STREAM_LIMIT)
		return pvg_fail(err, PVG_EINVALID, "standard input holds more than 1 MiB");
	return pvg_json_parse(&self->root, text, length, PVG_JSON_BOM | PVG_JSON_EXACT, err) ||
	       pvg_locate(err, "standard input", 0);
}

static bool read_file(input *self, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_document_load(&self->file, path, &error)) {
		if (error->code == PVG_ENOTFOUND)
			pvg_error_recode(&error, PVG_EUSAGE);
		return pvg_forward(err, &error);
	}
	self->root = json_object_get(self->file->root);
	return true;
}

bool input_open(input *self, const struct pvg_call *call, const char *noun, const char *error_name,
		pvg_error **err)
{
	const char *path = pvg_json_string(call->input, noun);
	json_object *given = pvg_json_get(call->input, "inline");
	*self = (input){ .error_name = error_name };
	if (!path == !given) {
		pvg_error_set(err, PVG_EUSAGE, "give one %s, as %s`inline` JSON", noun,
			      call->remote ? "" : "a file or as ");
		return pvg_named(err, "invalid_request");
	}
	if (given) {
		self->root = json_object_get(given);
		return true;
	}
	return (g_str_equal(path, "-") && call->in ? read_stream(self, call->in, err)
						   : read_file(self, path, err)) ||
	       pvg_named(err, error_name);
}

bool input_check(const input *self, const struct pvg_field *shape, pvg_error **err)
{
	return (self->file ? pvg_document_check(self->file, shape, err)
			   : pvg_shape_check(self->root, shape, err)) ||
	       pvg_named(err, self->error_name);
}

bool input_blame(const input *self, const char *pointer, pvg_error **err)
{
	if (!err || !*err)
		return false;
	/* The cause may have a file and a line of its own, which stay in the message. */
	PVG_AUTO(pvg_error) cause = pvg_steal(err);
	g_autofree char *text = pvg_error_text(cause);
	pvg_error_set(err, cause->code, "%s%s%s", pointer + !!*pointer, *pointer ? ": " : "", text);
	if (cause->hint)
		pvg_error_hint(err, "%s", cause->hint);
	if (cause->name || cause->code != PVG_EIO)
		pvg_error_name(err, cause->name ? cause->name : self->error_name);
	if (self->file)
		pvg_error_locate(err, self->file->path, pvg_document_line(self->file, pointer));
	return false;
}

void input_clear(input *self)
{
	json_object_put(self->root);
	pvg_document_free(self->file);
}
