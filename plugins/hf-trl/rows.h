/* The two kinds of row, SFT examples and GRPO groups: their members and their own rules. */
#pragma once

#include <provgate/digest.h>

#include "wire.h"

#define ROLLOUT_SCHEMA "kiln.rollout-provenance.v1"

/** The members of a chat message, which both kinds hold. */
extern const struct wire_field message_fields[];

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

/** Appends the row's wire form to the reader's @out, and what its hash covers to @preimages. Fails
 *  if the text is no SFT row at all: @preimages then gains what the hash of such a line covers. */
PVG_MUST_USE bool sft_row_read(struct sft_verdict *out, GString *preimages,
			       struct wire_reader *reader, const char *text, size_t length,
			       pvg_error **err);

/** What every group of one corpus must agree with. */
typedef struct grpo_rules grpo_rules;

/** Reads the `model` and the `input_adapter` of the manifest @export. */
grpo_rules *grpo_rules_new(pvg_context *context, json_object *export);
void grpo_rules_free(grpo_rules *rules);
PVG_DEFINE_AUTO(grpo_rules, grpo_rules_free)

/** What one thread needs to read groups. */
typedef struct grpo_reader grpo_reader;

/** The first group that is read settles the width and the behaviour policy in @rules. Only then
 *  may several threads share them. */
grpo_reader *grpo_reader_new(grpo_rules *rules);
void grpo_reader_free(grpo_reader *reader);
/** Checks a group and appends its wire form to grpo_reader_out(). */
PVG_MUST_USE bool grpo_row_read(grpo_reader *reader, const char *text, size_t length,
				pvg_error **err);
GString *grpo_reader_out(grpo_reader *reader);
