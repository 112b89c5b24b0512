/* A GRPO row: the group, in row-grpo.c, and each completion's `provenance`, in rollout.c. */
#pragma once

#include <math.h>

#include "rows.h"

/** A member of a rollout's record whose value the export decides. */
enum grpo_binding {
	BOUND_MODEL_ID,
	BOUND_BASE_MODEL,
	BOUND_ADAPTER,
	BOUND_VOCABULARY,
	BOUND_TOKENIZER,
	BOUND_TEMPLATE,
	BOUND_COUNT
};

/** What every group of one corpus must agree with. */
struct grpo_rules {
	pvg_context *context;
	char *bound[BOUND_COUNT]; /* as JSON; empty where the member must be absent */
	/* The first group settles these. Only then may threads share the rules. */
	char *policy;
	uint64_t width;
};

struct action {
	uint64_t index;
	uint32_t id;
	bool forced;
};

static inline bool is_logprob(double value)
{
	return value <= 1e-6 && !isinf((float)value);
}

/** What one thread needs to read groups. */
typedef struct grpo_reader {
	struct grpo_rules *rules;
	GString *payload;

	/* Of the present group: what its first completion says of the prompt. */
	bool has_prompt;
	pvg_digest prompt;

	/* Of the present completion. Members come in any order, so these are judged at its end. */
	GString *ids, *close_ids; /* uint32_t */
	GString *actions;	  /* struct action */
	size_t stop_bytes;
	pvg_digest claimed_prompt, claimed_payload;
	uint64_t unexplained; /* generated tokens that have no action */
} grpo_reader;

/** Checks a group and appends it, in Kiln's form, to @parser's output. */
PVG_MUST_USE bool grpo_row_read(grpo_reader *reader, struct row_parser *parser, const char *text,
				size_t length, pvg_error **err);

extern const struct row_field rollout_fields[];

/** The `check` of a completion's `provenance`. */
bool rollout_check(struct row_parser *parser, const struct row_value *value,
		   const struct row_value *members, pvg_error **err);
/** The `shortcut`s of `input_token_ids` and `action_tokens`, in rollout-shortcuts.c. */
size_t take_kiln_ids(struct row_parser *parser, const char *text, const char *end);
size_t take_kiln_actions(struct row_parser *parser, const char *text, const char *end);
/** Forgets the last completion's tokens. */
void rollout_reset(grpo_reader *reader);
