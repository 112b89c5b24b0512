/* The public face of the scanner: tokens one by one, and whole values passed over. */
#include "lexer.h"

void pvg_scanner_init(struct pvg_scanner *scanner, const char *text, size_t length)
{
	if (!length)
		text = "";
	*scanner = (struct pvg_scanner){ .start = text, .at = text, .end = text + length };
}

bool pvg_lex(struct lexeme *out, struct pvg_scanner *scanner, pvg_error **err)
{
	return lex(out, scanner, err);
}

bool pvg_scanner_next(struct pvg_token *out, struct pvg_scanner *scanner, pvg_error **err)
{
	struct lexeme lexeme;

	if (!lex(&lexeme, scanner, err))
		return false;
	*out = lexeme_token(&lexeme);
	return true;
}

bool pvg_scanner_take(struct pvg_scanner *scanner, enum pvg_token_kind kind)
{
	struct pvg_scanner ahead = *scanner;
	struct lexeme lexeme;

	if (!pvg_lex(&lexeme, &ahead, NULL) || lexeme.kind != kind)
		return false;
	*scanner = ahead;
	return true;
}

/* Reads to the end of the array or object that was just opened. */
static bool skip_inside(struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_scanner local = *scanner; /* so that it stays in registers */
	const uint64_t depth = local.state[DEPTH];
	struct lexeme lexeme;
	bool valid;

	while ((valid = lex(&lexeme, &local, err)) && local.state[DEPTH] >= depth)
		if (lexeme.kind == PVG_TOKEN_NUMBER && !lexeme.flags && !in_object(&local))
			local.at = pvg_skip_integers(local.at, local.end);
	*scanner = local;
	return valid;
}

bool pvg_scanner_skip(struct pvg_token *out, struct pvg_scanner *scanner, pvg_error **err)
{
	struct lexeme first;

	if (!lex(&first, scanner, err))
		return false;
	if (!starts_value(first.kind))
		return refuse(err, WANT_VALUE, scanner, lexeme_start(&first));
	if ((first.kind == PVG_TOKEN_OBJECT || first.kind == PVG_TOKEN_ARRAY) &&
	    !skip_inside(scanner, err))
		return false;
	if (out)
		*out = value_token(&first, scanner);
	return true;
}

bool pvg_scanner_finish(struct pvg_scanner *scanner, pvg_error **err)
{
	struct lexeme lexeme;

	if (!pvg_lex(&lexeme, scanner, err))
		return false;
	return lexeme.kind == PVG_TOKEN_END ||
	       refuse(err, WANT_END, scanner, lexeme_start(&lexeme));
}
