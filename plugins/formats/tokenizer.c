/* Reads a tokenizer's tokens straight from the text: real files hold 250,000, and a token may hold
 * U+0000, which the keys of a JSON object cannot. */
#include "tokenizer.h"

#include <provgate/scanner.h>
#include <provgate/shape.h>

struct reading {
	struct tokenizer *tokenizer;
	struct pvg_scanner scanner;
	unsigned vocabularies, lists, contents; /* how many were seen */
};

static bool append(GArray *list, struct tokenizer *tokenizer, const struct pvg_token *text,
		   uint64_t id, pvg_error **err)
{
	struct token token = { text->text, (uint32_t)text->length, (uint32_t)id };

	if (tokenizer->tokens->len + tokenizer->added->len == PVG_TOKENIZER_MAX_TOKENS)
		return pvg_fail(err, PVG_EINVALID, "has more tokens than the limit of %d",
				PVG_TOKENIZER_MAX_TOKENS);
	if (text->escaped) {
		char *decoded = g_string_chunk_insert_len(tokenizer->decoded, text->text,
							  (gssize)text->length);

		token.length = (uint32_t)pvg_token_decode(decoded, text);
		token.text = decoded;
	}
	g_array_append_val(list, token);
	return true;
}

static bool read_ids(struct tokenizer *tokenizer, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token key, value;
	uint64_t id;

	while (pvg_scanner_next(&key, scanner, err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return true;
		if (!pvg_scanner_next(&value, scanner, err))
			return false;
		if (!pvg_token_u64(&id, &value) || id > UINT32_MAX)
			return pvg_fail(err, PVG_EINVALID,
					"model/vocab: the id of \"%.*s\" is not a 32-bit integer",
					(int)MIN(key.length, 80), key.text);
		if (!append(tokenizer->tokens, tokenizer, &key, id, err))
			return false;
	}
	return false;
}

/* A Unigram model lists [token, score], and the position is the id. */
static bool read_scores(struct tokenizer *tokenizer, struct pvg_scanner *scanner, pvg_error **err)
{
	static const enum pvg_token_kind row[] = { PVG_TOKEN_ARRAY, PVG_TOKEN_STRING,
						   PVG_TOKEN_NUMBER, PVG_TOKEN_ARRAY_END };
	struct pvg_token token;

	tokenizer->numbered = true;
	for (size_t i = 0; pvg_scanner_next(&token, scanner, err);
	     i = (i + 1) % G_N_ELEMENTS(row)) {
		if (i == 0 && token.kind == PVG_TOKEN_ARRAY_END)
			return true;
		if (token.kind != row[i])
			return pvg_fail(err, PVG_EINVALID,
					"model/vocab: an entry is not [token, score]");
		if (token.kind == PVG_TOKEN_STRING &&
		    !append(tokenizer->tokens, tokenizer, &token, tokenizer->tokens->len, err))
			return false;
	}
	return false;
}

typedef bool member_reader(struct reading *reading, size_t row, pvg_error **err);

static bool read_object(struct reading *reading, const char *what, const char *const *names,
			member_reader *read_member, pvg_error **err)
{
	struct pvg_members members = PVG_MEMBERS_OF(&reading->scanner, names, .open = true,
						    .repeats = true, .opened = true);
	struct pvg_token token;

	if (!pvg_scanner_next(&token, &reading->scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "%s must be an object", what);
	for (size_t row; pvg_members_next(&row, &members, err);) {
		if (row == PVG_MEMBERS_END)
			return true;
		if (!read_member(reading, row, err))
			return false;
	}
	return false;
}

static bool read_vocabulary(struct reading *reading, size_t row, pvg_error **err)
{
	struct pvg_scanner *scanner = &reading->scanner;
	struct pvg_token token;

	if (reading->vocabularies++)
		return pvg_fail(err, PVG_EINVALID, "model/vocab is repeated");
	if (!pvg_scanner_next(&token, scanner, err))
		return false;
	if (token.kind == PVG_TOKEN_OBJECT)
		return read_ids(reading->tokenizer, scanner, err);
	if (token.kind == PVG_TOKEN_ARRAY)
		return read_scores(reading->tokenizer, scanner, err);
	return pvg_fail(err, PVG_EINVALID, "model/vocab must be an object or an array");
}

static bool read_content(struct reading *reading, size_t row, pvg_error **err)
{
	struct pvg_token token;

	if (reading->contents++)
		return pvg_fail(err, PVG_EINVALID, "an added token's content is repeated");
	if (!pvg_scanner_next(&token, &reading->scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_STRING)
		return pvg_fail(err, PVG_EINVALID, TOKENIZER_NO_CONTENT);
	return append(reading->tokenizer->added, reading->tokenizer, &token, 0, err);
}

static bool read_added(struct reading *reading, pvg_error **err)
{
	struct pvg_token token;

	if (reading->lists++)
		return pvg_fail(err, PVG_EINVALID, "added_tokens is repeated");
	if (!pvg_scanner_next(&token, &reading->scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_ARRAY)
		return token.kind == PVG_TOKEN_NULL ||
		       pvg_fail(err, PVG_EINVALID, "added_tokens must be an array");
	while (!pvg_scanner_take(&reading->scanner, PVG_TOKEN_ARRAY_END)) {
		reading->contents = 0;
		if (!read_object(reading, "an added token", PVG_WORDS("content"), read_content,
				 err))
			return false;
		if (!reading->contents)
			return pvg_fail(err, PVG_EINVALID, TOKENIZER_NO_CONTENT);
	}
	return true;
}

static bool read_top_member(struct reading *reading, size_t row, pvg_error **err)
{
	if (row == 0)
		return read_object(reading, "model", PVG_WORDS("vocab"), read_vocabulary, err);
	return read_added(reading, err);
}

bool tokenizer_read(struct tokenizer *out, const char *text, size_t length, pvg_error **err)
{
	struct reading reading = { out };

	*out = (struct tokenizer){ .tokens = g_array_new(false, false, sizeof(struct token)),
				   .added = g_array_new(false, false, sizeof(struct token)),
				   .decoded = g_string_chunk_new(4096) };
	pvg_scanner_init(&reading.scanner, text, length);
	return read_object(&reading, "a tokenizer", PVG_WORDS("model", "added_tokens"),
			   read_top_member, err) &&
	       pvg_scanner_finish(&reading.scanner, err) &&
	       (reading.vocabularies ||
		pvg_fail(err, PVG_EINVALID, "the tokenizer has no model/vocab"));
}

void tokenizer_clear(struct tokenizer *self)
{
	g_array_unref(self->tokens);
	g_array_unref(self->added);
	g_string_chunk_free(self->decoded);
}
