/* The tokens that a tokenizer.json lists. */
#pragma once

#include <glib.h>
#include <provgate/base.h>

#define PVG_TOKENIZER_MAX_TOKENS 4000000
#define TOKENIZER_NO_CONTENT "an added token has no string content"

struct token {
	const char *text; /* may hold U+0000 */
	uint32_t length, id;
};

struct tokenizer {
	GArray *tokens; /* struct token: the model's own, in the file's order and with repeats */
	GArray *added;	/* the same for `added_tokens`, whose ids mean nothing */
	bool numbered;	/* by their positions, as a Unigram model's are */
	GStringChunk *decoded; /* the texts that had escapes */
};

/** The tokens point into @text. A fault is PVG_EINVALID. Either way, clear @out. */
PVG_MUST_USE bool tokenizer_read(struct tokenizer *out, const char *text, size_t length,
				 pvg_error **err);
void tokenizer_clear(struct tokenizer *self);
