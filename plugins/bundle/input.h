/* The recipe or score that an operation is given: a file, standard input, or inline JSON. */
#pragma once

#include "format.h"

struct input_kind {
	const char *noun;
	const char *error_name; /* for one that is wrong */
	bool non_finite;	/* NaN and Infinity are read as null; only for what is not pinned */
};

typedef struct {
	const struct input_kind *kind;
	json_object *root;
	pvg_document *file; /* NULL if it came inline */
} input;

/** The two parameters that input_open() reads. Only the second is for a remote caller. */
#define INPUT_PARAMETERS(noun, upper)                                                        \
	PVG_PARAMETER(.name = noun, .kind = PVG_TEXT, .positional = true, .local = true,     \
		      .metavar = upper, .help = "a JSON or YAML file; - is standard input"), \
		PVG_PARAMETER(.name = "inline", .kind = PVG_VALUE, .metavar = "JSON",        \
			      .help = "the " noun " itself, instead of a file")

PVG_MUST_USE bool input_open(input *self, const struct pvg_call *call,
			     const struct input_kind *kind, pvg_error **err);
PVG_MUST_USE bool input_check(const input *self, const struct pvg_field *shape, pvg_error **err);
/** Rewords *@err as the fault of the value at @pointer, with its file and line. Returns false. */
bool input_blame(const input *self, const char *pointer, pvg_error **err);
void input_clear(input *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(input, input_clear)
