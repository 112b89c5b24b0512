/* A request for a new export, from a command line or an HTTP body, and the rows that it names. */
#pragma once

#include <glib.h>
#include <provgate/operation.h>

typedef struct request {
	bool sft;
	json_object *members; /* all but the inline rows */
	const char *name, *input_adapter;
	json_object *split_manifest;
	bool skip;

	/* The one source. */
	GString *inline_rows; /* one on each line; NULL if there are none */
	char *dataset_path, *dataset;
} request;

/** Reads the members and checks their types and the name. A fault is `hf_trl_invalid_request`. */
PVG_MUST_USE bool request_read(request **out, const struct pvg_call *call, bool sft,
			       pvg_error **err);
void request_free(request *self);
PVG_DEFINE_AUTO(request, request_free)

/** The member that holds inline rows. */
const char *request_inline_name(const request *self);
/** Checks that there is one source and views its file, which @path then names. Both stay NULL for
 *  inline rows. */
PVG_MUST_USE bool request_open_source(pvg_view **out, char **path, const request *self,
				      const struct pvg_call *call, pvg_error **err);
