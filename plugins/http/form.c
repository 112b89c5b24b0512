/* Parses a form as it is read. No packaged library does that soundly. libmicrohttpd's parser can
 * only push, and silently finds no parts when the boundary is followed by another parameter or a
 * name is not quoted. libsoup's stream takes a cut body for a part's end, and puts no bound on a
 * part's headers. GMime gives a part only once it has read all of it. */
#include "form.h"

#include "header.h"
#include "parameter.h"

#include <glib.h>
#include <string.h>

enum {
	BUFFER_SIZE = 256 << 10,
	MAX_HEADER_BYTES = 16 << 10, /* of one part */
	MAX_FIELD_BYTES = 64 << 10,
	MAX_PARTS = 1000,
};

struct form {
	struct pvg_stream body;
	const char *file_part;
	const struct pvg_operation *operation;
	json_object *fields;
	GString *delimiter;
	char *buffer;
	size_t at, end; /* the unread bytes of @buffer */
	size_t content; /* how many of those are known to belong to the present part */
	unsigned parts;
	bool finished;
	pvg_error *fault;
};

form *form_new(const struct pvg_stream *body, const char *boundary, const char *file_part,
	       const struct pvg_operation *operation, json_object *fields)
{
	form *self = g_new(form, 1);

	*self = (form){ *body, file_part, operation, fields, g_string_new("\r\n--") };
	g_string_append(self->delimiter, boundary);
	/* With a line break put before it, the first delimiter looks like the others. */
	self->buffer = g_malloc(BUFFER_SIZE);
	self->buffer[self->end++] = '\r';
	self->buffer[self->end++] = '\n';
	return self;
}

void form_free(form *self)
{
	if (!self)
		return;
	g_string_free(self->delimiter, TRUE);
	pvg_error_free(self->fault);
	g_free(self->buffer);
	g_free(self);
}

static bool read_more(form *self, pvg_error **err)
{
	size_t got;

	self->end -= self->at;
	memmove(self->buffer, self->buffer + self->at, self->end);
	self->at = 0;
	if (!self->body.read(&got, self->body.data, self->buffer + self->end,
			     BUFFER_SIZE - self->end, err))
		return false;
	self->end += got;
	return got || pvg_fail(err, PVG_EINVALID, "the form ends before its closing boundary");
}

/* Passes over the present part's next bytes, at most @capacity. *@length is 0 at its end. */
static bool take_content(const char **bytes, size_t *length, form *self, size_t capacity,
			 pvg_error **err)
{
	const GString *delimiter = self->delimiter;

	while (!self->content) {
		const char *start = self->buffer + self->at;
		const size_t unread = self->end - self->at;
		const char *found = memmem(start, unread, delimiter->str, delimiter->len);

		if (found) {
			self->content = found - start;
			break;
		}
		/* The last few bytes may be the start of a delimiter. */
		if (unread >= delimiter->len)
			self->content = unread - delimiter->len + 1;
		else if (!read_more(self, err))
			return false;
	}
	*bytes = self->buffer + self->at;
	*length = MIN(self->content, capacity);
	self->at += *length;
	self->content -= *length;
	return true;
}

/* Reads the rest of the present part into @text, or discards it if that is NULL. */
static bool read_content(GString *text, form *self, pvg_error **err)
{
	const char *bytes;
	size_t length;

	do {
		if (!take_content(&bytes, &length, self, SIZE_MAX, err))
			return false;
		if (text && g_string_append_len(text, bytes, length)->len > MAX_FIELD_BYTES)
			return pvg_fail(err, PVG_EINVALID, "is longer than %d bytes",
					MAX_FIELD_BYTES);
	} while (length);
	return true;
}

static char *part_name(const char *headers)
{
	static const char wanted[] = "Content-Disposition:";
	g_auto(GStrv) lines = g_strsplit(headers, "\r\n", -1);

	for (char **line = lines; *line; line++)
		if (g_ascii_strncasecmp(*line, wanted, strlen(wanted)) == 0)
			return header_parameter(*line, "name");
	return NULL;
}

/* Reads a delimiter and the headers after it. *@name is NULL if it was the closing one. */
static bool next_part(char **name, form *self, pvg_error **err)
{
	self->at += self->delimiter->len;
	for (;;) {
		const char *start = self->buffer + self->at;
		const size_t unread = MIN(self->end - self->at, MAX_HEADER_BYTES);

		if (unread >= 2 && memcmp(start, "--", 2) == 0)
			return true;
		const char *blank = memmem(start, unread, "\r\n\r\n", 4);
		if (blank) {
			g_autofree char *headers = g_strndup(start, blank + 2 - start);

			self->at += blank + 4 - start;
			if (headers[strspn(headers, " \t")] != '\r')
				return pvg_fail(err, PVG_EINVALID,
						"the form's boundary occurs inside a part");
			*name = part_name(headers) ?: g_strdup("");
			return ++self->parts <= MAX_PARTS ||
			       pvg_fail(err, PVG_EINVALID, "the form has over %d parts", MAX_PARTS);
		}
		if (unread == MAX_HEADER_BYTES)
			return pvg_fail(err, PVG_EINVALID, "a part has over %d bytes of headers",
					MAX_HEADER_BYTES);
		if (!read_more(self, err))
			return false;
	}
}

static bool read_field(form *self, const char *name, pvg_error **err)
{
	if (!parameter_find(self->operation, name))
		return read_content(NULL, self, err);

	g_autoptr(GString) text = g_string_new(NULL);
	if (json_object_object_get_ex(self->fields, name, NULL))
		return pvg_fail(err, PVG_EINVALID, "the form has two parts named `%s`", name);
	if (!read_content(text, self, err))
		return pvg_prefix(err, "part `%s`: ", name);
	return parameter_set_text(self->fields, self->operation, name, text->str, text->len, err);
}

/* Reads parts until the file begins or the form ends. */
static bool read_fields(bool *at_file, form *self, pvg_error **err)
{
	for (;;) {
		g_autofree char *name = NULL;

		if (!next_part(&name, self, err))
			return false;
		*at_file = g_strcmp0(name, self->file_part) == 0;
		if (!name || *at_file)
			return true;
		if (!read_field(self, name, err))
			return false;
	}
}

static bool find_file(form *self, pvg_error **err)
{
	bool at_file;

	if (!read_content(NULL, self, err) || !read_fields(&at_file, self, err))
		return false;
	return at_file ||
	       pvg_fail(err, PVG_EINVALID, "the form has no part named `%s`", self->file_part);
}

static bool finish(form *self, pvg_error **err)
{
	bool at_file;
	size_t got;

	if (!read_fields(&at_file, self, err))
		return false;
	if (at_file)
		return pvg_fail(err, PVG_EINVALID, "the form has two parts named `%s`",
				self->file_part);
	/* Only the end of the body shows that the request was not cut. */
	do {
		if (!self->body.read(&got, self->body.data, self->buffer, BUFFER_SIZE, err))
			return false;
	} while (got);
	self->finished = true;
	return true;
}

static bool report_fault(const form *self, pvg_error **err)
{
	return pvg_fail(err, self->fault->code, "%s", self->fault->message);
}

static bool read_file(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	form *self = data;
	const char *bytes;

	*got = 0;
	if (self->finished)
		return true;
	if (self->fault || !take_content(&bytes, got, self, capacity, &self->fault))
		return report_fault(self, err);
	memcpy(buffer, bytes, *got);
	return *got || finish(self, &self->fault) || report_fault(self, err);
}

bool form_open(form *self, pvg_error **err)
{
	return find_file(self, &self->fault) || report_fault(self, err);
}

struct pvg_stream form_file(form *self)
{
	return (struct pvg_stream){ read_file, self };
}

const pvg_error *form_fault(const form *self)
{
	return self->fault;
}
