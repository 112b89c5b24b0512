/* The canonicaliser reads a value twice. The survey checks it, learns whether it is canonical
 * already, and plans the order of each large object. The rewrite, if one is needed, streams large
 * objects in that order and sorts small ones in its buffer. So no large piece is held or moved, at
 * any depth. */
#pragma once

#include "members.h"

#define LARGE_OBJECT 4096 /* bytes of text */

/** How to write one large object. Places are offsets from the start of the text. */
struct plan {
	size_t end;
	size_t count;	 /* 0 if the members are in order as they are */
	size_t places[]; /* each member's opening quote */
};

struct survey {
	struct lexeme first; /* the value's first token */
	bool canonical;
	GHashTable *plans; /* by the address of the opening brace; NULL if there are none */
};

/** Passes over the next value. The caller frees @out->plans, also after a failure. */
bool pvg_survey(struct survey *out, struct pvg_scanner *scanner, enum pvg_dialect dialect,
		pvg_error **err);

/** The canonical text of @value; NULL if it has none. */
char *pvg_json_print_canonical(size_t *length, json_object *value, pvg_error **err);
