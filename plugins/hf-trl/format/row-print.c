/* Prints scanned strings and values as Kiln does, where the order of keys is to be kept. */
#include "row-parser.h"

#include <provgate/json.h>

static bool append(void *data, const void *bytes, size_t length, pvg_error **err)
{
	row_put(data, bytes, length);
	return true;
}

struct pvg_sink row_sink(GString *out)
{
	return (struct pvg_sink){ append, out };
}

/* Only `\u` and `\/` can be spelled in a way that Kiln would not. An escaped backslash before such
 * a letter counts too, which merely costs time. The closing quote is there to be read. */
static bool may_need_respelling(const char *text, size_t length)
{
	typedef char block __attribute__((vector_size(16)));
	block found = { 0 }, here, next;
	uint64_t halves[2];
	size_t i = 0;

	for (; i + sizeof here <= length; i += sizeof here) {
		memcpy(&here, text + i, sizeof here);
		memcpy(&next, text + i + 1, sizeof next);
		found |= (block)((here == '\\') & ((next == 'u') | (next == '/')));
	}
	for (; i < length; i++)
		if (text[i] == '\\' && (text[i + 1] == 'u' || text[i + 1] == '/'))
			return true;
	memcpy(halves, &found, sizeof halves);
	return halves[0] | halves[1];
}

static void put_respelled(GString *out, const struct pvg_token *token)
{
	g_autofree char *text = g_malloc(token->length);
	struct pvg_sink sink = row_sink(out);

	if (!pvg_json_write_string(&sink, text, pvg_token_decode(text, token), NULL))
		g_assert_not_reached();
}

void row_put_string(GString *out, const struct pvg_token *token)
{
	if (token->escaped && may_need_respelling(token->text, token->length))
		put_respelled(out, token);
	else
		row_put(out, token->text - 1, token->length + 2);
}

static bool put_number(GString *out, const struct pvg_token *token, pvg_error **err)
{
	char text[PVG_NUMBER_SIZE];
	uint64_t natural;
	int64_t integer;
	double number;

	if (pvg_token_u64(&natural, token) || pvg_token_i64(&integer, token))
		row_put(out, token->text, token->length);
	else if (pvg_token_double(&number, token))
		row_put(out, text, pvg_format_double(text, number));
	else
		return pvg_fail(err, PVG_EINVALID, "a number is out of range");
	return true;
}

static bool put_container(GString *out, struct pvg_scanner *scanner, bool object, pvg_error **err)
{
	struct pvg_token token;

	row_put(out, object ? "{" : "[", 1);
	for (bool first = true;; first = false) {
		if (!pvg_scanner_next(&token, scanner, err))
			return false;
		if (token.kind == PVG_TOKEN_OBJECT_END || token.kind == PVG_TOKEN_ARRAY_END)
			break;
		if (!first)
			ROW_PUT(out, ",");
		if (object) {
			row_put_string(out, &token);
			ROW_PUT(out, ":");
			if (!pvg_scanner_next(&token, scanner, err))
				return false;
		}
		if (!row_put_ordered(out, scanner, &token, err))
			return false;
	}
	row_put(out, object ? "}" : "]", 1);
	return true;
}

bool row_put_ordered(GString *out, struct pvg_scanner *scanner, const struct pvg_token *first,
		     pvg_error **err)
{
	switch (first->kind) {
	case PVG_TOKEN_OBJECT:
	case PVG_TOKEN_ARRAY:
		return put_container(out, scanner, first->kind == PVG_TOKEN_OBJECT, err);
	case PVG_TOKEN_NUMBER:
		return put_number(out, first, err);
	case PVG_TOKEN_STRING:
		row_put_string(out, first);
		return true;
	default:
		row_put(out, first->text, first->length);
		return true;
	}
}

/* Passes over the next value. *@out is a string's token, and for any other value no string. */
static bool read_if_string(struct pvg_token *out, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_scanner before = *scanner;

	if (!pvg_scanner_next(out, scanner, err))
		return false;
	if (out->kind != PVG_TOKEN_OBJECT && out->kind != PVG_TOKEN_ARRAY)
		return true;
	*scanner = before;
	return pvg_scanner_skip(NULL, scanner, err);
}

/* Reads a part whose `{` has been scanned. *@text is a string only if the part is text. */
static bool read_part(struct pvg_token *text, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token key, value;
	bool is_text = false;

	while (pvg_scanner_next(&key, scanner, err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END) {
			if (!is_text)
				text->kind = PVG_TOKEN_NULL;
			return true;
		}
		if (!read_if_string(&value, scanner, err))
			return false;
		if (pvg_token_is(&key, "text"))
			*text = value;
		else if (pvg_token_is(&key, "type"))
			is_text = value.kind == PVG_TOKEN_STRING &&
				  (pvg_token_is(&value, "text") ||
				   pvg_token_is(&value, "input_text") ||
				   pvg_token_is(&value, "output_text"));
	}
	return false;
}

bool row_put_parts(GString *out, struct pvg_scanner *scanner, pvg_error **err)
{
	ROW_PUT(out, "\"\"");
	while (!pvg_scanner_take(scanner, PVG_TOKEN_ARRAY_END)) {
		struct pvg_token item = { PVG_TOKEN_NULL };
		size_t seam = out->len - 1;

		if (!(pvg_scanner_take(scanner, PVG_TOKEN_OBJECT) ? read_part : read_if_string)(
			    &item, scanner, err))
			return false;
		if (item.kind == PVG_TOKEN_STRING) {
			row_put_string(out, &item);
			g_string_erase(out, seam, 2);
		}
	}
	return true;
}
