/* An export that is being written: a staged directory, and the manifest that declares its files. */
#pragma once

#include "hf-trl/format/corpus.h"
#include "request.h"

struct draft {
	pvg_context *context;
	const request *request;
	const char *directory;
	json_object *manifest;
	json_object *data; /* the manifest's, once that is complete */
};

/* Each writes its files, and declares them. */

/** train.jsonl and, for SFT, the ingestion receipt. */
PVG_MUST_USE bool draft_add_rows(const struct draft *draft, pvg_error **err);
/** Its half for SFT: reads @corpus, and gives the number and the digest of the kept rows. */
PVG_MUST_USE bool draft_add_selection(uint64_t *rows, pvg_digest *digest, const struct draft *draft,
				      const struct corpus *corpus, pvg_error **err);
/** These two do nothing unless the request has one. */
PVG_MUST_USE bool draft_add_split_manifest(const struct draft *draft, pvg_error **err);
PVG_MUST_USE bool draft_add_input_adapter(const struct draft *draft, const struct pvg_call *call,
					  pvg_error **err);
