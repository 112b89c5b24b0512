/* Reads an operation's recipe or score, and leads its errors back to the line at fault. */
#include "input.h"

#include <string.h>

static bool read_file(input *self, const char *path, const struct pvg_stream *in, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	PVG_AUTO(pvg_text) text = NULL;
	if (!pvg_text_open(&text, path, in, PVG_SETTINGS_LIMIT, &error)) {
		if (error->code == PVG_ENOTFOUND)
			pvg_error_recode(&error, PVG_EUSAGE);
		return pvg_forward(err, &error);
	}
	if (self->kind->non_finite ? !pvg_document_read_results(&self->file, text, err)
				   : !pvg_document_read(&self->file, text, err))
		return false;
	self->root = json_object_get(self->file->root);
	return pvg_text_check(text, err);
}

bool input_open(input *self, const struct pvg_call *call, const struct input_kind *kind,
		pvg_error **err)
{
	const char *path = pvg_json_string(call->input, kind->noun);
	json_object *given = pvg_json_get(call->input, "inline");
	*self = (input){ .kind = kind };
	if (!path == !given) {
		pvg_error_set(err, PVG_EUSAGE, "give one %s, as %s`inline` JSON", kind->noun,
			      call->remote ? "" : "a file or as ");
		return pvg_named(err, "invalid_request");
	}
	if (given) {
		self->root = json_object_get(given);
		return true;
	}
	return read_file(self, path, call->in, err) || pvg_named(err, kind->error_name);
}

bool input_check(const input *self, const struct pvg_field *shape, pvg_error **err)
{
	return (self->file ? pvg_document_check(self->file, shape, err)
			   : pvg_shape_check(self->root, shape, err)) ||
	       pvg_named(err, self->kind->error_name);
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
		pvg_error_name(err, cause->name ? cause->name : self->kind->error_name);
	if (self->file)
		pvg_error_locate(err, self->file->path, pvg_document_line(self->file, pointer));
	return false;
}

void input_clear(input *self)
{
	json_object_put(self->root);
	pvg_document_free(self->file);
}
