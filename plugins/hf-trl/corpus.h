/* A corpus of rows, read on every core: to verify an export's, and to write a new one's. */
#pragma once

#include "lines.h"
#include "rows.h"

#define GRPO_MAX_SIZE (UINT64_C(64) << 30)

struct corpus_request {
	pvg_context *context;
	const char *text;
	size_t length;
	/** Every line must be a row's wire form and an LF. Otherwise lines are trimmed, blank ones
	 *  are no rows, and an SFT row must be one that can be trained on. */
	bool exact;
	bool skip_rejected; /* record such an SFT row instead of failing */
	bool typed;	    /* but still fail on a line that is no SFT row at all */
	int output;	    /* a file for the wire rows, or -1 */
};

struct sft_rejection {
	uint64_t index; /* among the rows, from 1 */
	enum sft_reason reason;
	pvg_digest hash;
};

typedef struct corpus {
	uint64_t rows;	   /* that were kept */
	pvg_digest digest; /* `ordered_corpus_sha256` */
	GArray *hashes;	   /* SFT: pvg_digest, of each kept row */
	GArray *rejected;  /* SFT: struct sft_rejection */

	/* Of the output. */
	uint64_t size;
	pvg_digest file_digest;
} corpus;

/** Reads GRPO groups under @rules, or with NULL SFT rows. A fault is PVG_EINVALID and has the
 *  line; the caller adds the file. */
PVG_MUST_USE bool corpus_read(corpus **out, const struct corpus_request *request, grpo_rules *rules,
			      pvg_error **err);
void corpus_free(corpus *self);
PVG_DEFINE_AUTO(corpus, corpus_free)
