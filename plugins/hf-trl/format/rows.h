/* A chat message, and an SFT row of them. GRPO groups are in rollout.h. */
#pragma once

#include <provgate/digest.h>

#include "row-parser.h"

#define ROLLOUT_SCHEMA "kiln.rollout-provenance.v1"

/** The members of a chat message, which both kinds hold. */
extern const struct row_field message_fields[];

enum sft_reason {
	SFT_KEPT,
	SFT_INVALID_JSON,
	SFT_EMPTY_MESSAGES,
	SFT_INVALID_ROLE,
	SFT_TOKENIZATION_ERROR
};

/** Why an SFT row cannot be trained on. */
struct sft_verdict {
	enum sft_reason reason;
	const char *cause; /* static text */
};

/** As the ingestion record spells it. */
const char *sft_reason_name(enum sft_reason reason);

/** Appends the row in Kiln's form to the parser's @out, and what its hash covers to @preimages.
 * Fails if the text is no SFT row at all: @preimages then gains what the hash of such a line
 * covers. */
PVG_MUST_USE bool sft_row_read(struct sft_verdict *out, GString *preimages,
			       struct row_parser *parser, const char *text, size_t length,
			       pvg_error **err);
