/* An export that is being written: a staged directory, and the manifest that declares its files. */
#pragma once

#include "request.h"

struct draft {
	pvg_context *context;
	const request *request;
	const char *directory;
	json_object *manifest;
	json_object *data; /* the manifest's */
};

/** Admits the rows of @source, which @path names, or with NULL the inline ones. Writes train.jsonl
 *  and, for SFT, the ingestion receipt. */
PVG_MUST_USE bool draft_add_rows(const struct draft *draft, const pvg_view *source,
				 const char *path, pvg_error **err);
