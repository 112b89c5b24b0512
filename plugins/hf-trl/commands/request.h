/* A request for a new export, from a command line or an HTTP body, and the rows that it names. */
#pragma once

#include <glib.h>
#include <provgate/operation.h>
#include <provgate/shape.h>

extern const struct pvg_field sft_request_shape, grpo_request_shape;

typedef struct request {
	bool sft, skip;
	json_object *members; /* those that are strings */
	const char *name, *input_adapter;
	GString *split_manifest; /* compact, with sorted keys; or NULL */

	/* The one source. */
	GString *inline_rows; /* one on each line */
	char *dataset_path, *dataset;

	/* Set by request_open_source(). */
	char *path; /* of the file, or NULL */
	pvg_view *file;
	const char *array; /* if the rows were an array's elements, what a message calls that */
} request;

/** Reads the members and checks their types and the name. A fault is `hf_trl_invalid_request`. */
PVG_MUST_USE bool request_read(request **out, const struct pvg_call *call, bool sft,
			       pvg_error **err);
void request_free(request *self);
PVG_DEFINE_AUTO(request, request_free)

/** The member that holds inline rows. */
const char *request_inline_name(const request *self);

/* In request-source.c. */

/** Checks that there is one source, and views its file if it has one. */
PVG_MUST_USE bool request_open_source(request *self, const struct pvg_call *call, pvg_error **err);
/** Gives an SFT file that needs it one row on each line, through a file in @scratch. */
PVG_MUST_USE bool request_convert_source(request *self, const char *scratch, pvg_error **err);
/** The manifest's `source_name`. */
const char *request_source_name(const request *self);
