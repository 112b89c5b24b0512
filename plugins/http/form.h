/* multipart/form-data (RFC 7578) as a stream of its one file and a few text fields. */
#pragma once

#include <provgate/operation.h>

typedef struct form form;

/** @fields gets each part that names a parameter of @operation which a caller may set. */
form *form_new(const struct pvg_stream *body, const char *boundary, const char *file_part,
	       const struct pvg_operation *operation, json_object *fields);
void form_free(form *self);

/** Reads as far as the file's first byte. */
PVG_MUST_USE bool form_open(form *self, pvg_error **err);
/** The file. It ends only when the rest of the form has been read and is sound. */
struct pvg_stream form_file(form *self);
/** What was wrong with the form, or NULL. */
const pvg_error *form_fault(const form *self);
