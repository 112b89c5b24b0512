/* Prints a model's tokenizer.json again, as the `tokenizers` library does for Kiln. */
#include <provgate/text.h>

#include "hf-trl/format/row-parser.h"
#include "resident.h"

static bool put_merge(GString *out, const struct pvg_token *merge, pvg_error **err)
{
	size_t start = out->len;

	/* Once printed, a space is never escaped. */
	row_put_string(out, merge);
	const char *end = out->str + out->len;
	const char *space = memchr(out->str + start, ' ', out->len - start);
	if (!space || memchr(space + 1, ' ', end - space - 1))
		return pvg_fail(
			err, PVG_EINVALID,
			"model.merges: \"%.*s\" is not two tokens with a space between them",
			(int)MIN(merge->length, 80), merge->text);

	size_t split = space - out->str;
	out->str[split] = '"';
	g_string_insert(out, split + 1, ",\"");
	g_string_insert_c(out, start, '[');
	ROW_PUT(out, "]");
	return true;
}

static bool put_merges(GString *out, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token token;

	ROW_PUT(out, "[");
	for (bool first = true; pvg_scanner_next(&token, scanner, err); first = false) {
		if (token.kind == PVG_TOKEN_ARRAY_END) {
			ROW_PUT(out, "]");
			return true;
		}
		if (!first)
			ROW_PUT(out, ",");
		if (token.kind == PVG_TOKEN_STRING ? !put_merge(out, &token, err)
						   : !row_put_ordered(out, scanner, &token, err))
			break;
	}
	return false;
}

/* Prints the next value. @way is the keys that lead from it to the merges, or NULL if none do. */
static bool put_value(GString *out, struct pvg_scanner *scanner, const char *const *way,
		      pvg_error **err)
{
	struct pvg_token token;

	if (!pvg_scanner_next(&token, scanner, err))
		return false;
	if (way && !*way && token.kind == PVG_TOKEN_ARRAY)
		return put_merges(out, scanner, err);
	if (!way || !*way || token.kind != PVG_TOKEN_OBJECT)
		return row_put_ordered(out, scanner, &token, err);
	ROW_PUT(out, "{");
	for (bool first = true; pvg_scanner_next(&token, scanner, err); first = false) {
		if (token.kind == PVG_TOKEN_OBJECT_END) {
			ROW_PUT(out, "}");
			return true;
		}
		if (!first)
			ROW_PUT(out, ",");
		row_put_string(out, &token);
		ROW_PUT(out, ":");
		if (!put_value(out, scanner, pvg_token_is(&token, *way) ? way + 1 : NULL, err))
			break;
	}
	return false;
}

bool tokenizer_print(GString *out, const char *text, size_t length, pvg_error **err)
{
	static const char *const way[] = { "model", "merges", NULL };
	size_t bom = pvg_bom_length(text, length);
	struct pvg_scanner scanner;

	pvg_scanner_init(&scanner, text + bom, length - bom);
	return put_value(out, &scanner, way, err) && pvg_scanner_finish(&scanner, err);
}
