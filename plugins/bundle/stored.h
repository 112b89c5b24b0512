/* A stored object read back, for the commands that walk pins. */
#pragma once

#include "format.h"

typedef struct {
	pvg_digest fingerprint;
	pvg_tree *tree;		     /* of a tree; else NULL */
	pvg_view *text;		     /* of anything else */
	const struct format *format; /* of a bundle or a dataset; else NULL */
	json_object *document;	     /* of those two, and of any other after stored_parse() */
} stored;

/** Reads an object that is pinned as @kind, and checks its digest and form. */
PVG_MUST_USE bool stored_read(stored *self, pvg_context *context, const pvg_digest *digest,
			      enum pin_kind kind, pvg_error **err);
PVG_MUST_USE bool stored_parse(stored *self, pvg_error **err);
/** Reads the bundle or dataset that @name, a fingerprint or a unique prefix of one, names. */
PVG_MUST_USE bool stored_open(stored *self, pvg_context *context, const char *name,
			      pvg_error **err);
void stored_clear(stored *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(stored, stored_clear)
