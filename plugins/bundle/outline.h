/* The pins of a bundle or a dataset as a tree, for `bundle show` and `trace`. */
#pragma once

#include "stored.h"

/** Gives {"name", "fingerprint", "document", "pins"}. Each of `pins` has a `name`, a `place`, and
 *  a `fingerprint` or a `value`; and may have a `size`, a `problem` and `pins` of its own. Reads
 *  documents, but no tree's files. *@whole is false if there is a problem. */
PVG_MUST_USE bool outline_new(json_object **out, bool *whole, pvg_context *context,
			      const stored *root, pvg_error **err);
void outline_print(const struct pvg_printer *printer, json_object *outline);

/** @value on one line, for a person: as JSON, but a plain word goes without quotes. */
char *value_text(json_object *value);
