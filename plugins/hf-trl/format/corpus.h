/* A corpus of rows, read on every core: to verify an export's, and to write a new one's. A fault is
 * PVG_EINVALID and has the line; the caller adds the file. */
#pragma once

#include "rows.h"

#define CORPUS_MAX_ROW (256 << 20) /* with its LF */
#define CORPUS_SINKS 2
#define GRPO_MAX_SIZE (UINT64_C(64) << 30)

struct corpus {
	pvg_context *context;
	const char *text;
	size_t length;
	/** Every line must be a row in Kiln's form and an LF. Otherwise lines are trimmed, and
	 * blank ones are no rows. */
	bool exact;
	/** Each that is set gets the printed rows in order. They run side by side. */
	struct pvg_sink sinks[CORPUS_SINKS];
};

/** What becomes of an SFT row that cannot be trained on. An exact corpus has none, since that
 *  depends on the chat template of whoever wrote it. */
enum sft_policy {
	SFT_FAIL,
	SFT_SKIP_TYPED, /* left out, but text that is no SFT row at all still fails */
	SFT_SKIP,
};

struct sft_row {
	uint64_t index; /* among the rows, from 1 */
	enum sft_reason reason;
	pvg_digest hash;
};

/** Shows @take every row, kept or not, in order and one at a time. */
PVG_MUST_USE bool corpus_read_sft(const struct corpus *corpus, enum sft_policy policy,
				  bool (*take)(void *data, const struct sft_row *row,
					       pvg_error **err),
				  void *data, pvg_error **err);
/** Holds every group to the `model` and the `input_adapter` of the manifest @export. Gives their
 *  number and `ordered_corpus_sha256`. */
PVG_MUST_USE bool corpus_read_grpo(uint64_t *rows, pvg_digest *digest, const struct corpus *corpus,
				   json_object *export, pvg_error **err);
