/* The one loop that reads a row against its table. Members are printed as they are read, and moved
 * only if they came in another order than Kiln's. */
#include "row-parser.h"

#include <inttypes.h>
#include <math.h>

#include <provgate/formats/kiln.h>

static bool read_value(struct row_value *value, struct row_parser *parser,
		       const struct row_field *field, pvg_error **err);

static bool fail_inside(struct row_parser *parser, const char *step)
{
	if (parser->place->len > 0 && parser->place->str[0] != '[')
		g_string_prepend_c(parser->place, '.');
	g_string_prepend(parser->place, step);
	return false;
}

const char *row_decode(size_t *length, struct row_parser *parser, const struct row_value *value)
{
	struct pvg_token token = { PVG_TOKEN_STRING, .escaped = true,
				   .text = row_text(parser, value) + 1,
				   .length = value->length - 2 };

	*length = token.length;
	if (!memchr(token.text, '\\', token.length))
		return token.text;
	g_string_set_size(parser->scratch, token.length);
	*length = pvg_token_decode(parser->scratch->str, &token);
	return parser->scratch->str;
}

static bool find_word(struct row_value *value, const struct row_field *field,
		      const struct pvg_token *token, pvg_error **err)
{
	for (value->integer = 0; field->words[value->integer]; value->integer++)
		if (pvg_token_is(token, field->words[value->integer]))
			return true;

	g_autofree char *words = g_strjoinv(" or ", (char **)field->words);
	return pvg_fail(err, PVG_EINVALID, "must be %s", words);
}

static bool read_string(struct row_value *value, struct row_parser *parser,
			const struct row_field *field, const struct pvg_token *token,
			pvg_error **err)
{
	pvg_digest digest;
	size_t length;

	if (token->kind != PVG_TOKEN_STRING)
		return pvg_fail(err, PVG_EINVALID, "must be a string");
	row_put_string(parser->out, token);
	if (field->type == ROW_STRING || field->type == ROW_CONTENT)
		return true;
	if (field->type == ROW_WORD)
		return find_word(value, field, token, err);

	value->length = parser->out->len - value->at;
	const char *text = row_decode(&length, parser, value);
	if (field->type == ROW_DIGEST)
		return pvg_digest_parse(&digest, text, length) ||
		       pvg_fail(err, PVG_EINVALID, "must be sha256: and 64 lower-case hex digits");
	return (length <= field->max && pvg_kiln_is_text(text, length)) ||
	       pvg_fail(err, PVG_EINVALID,
			"must be 1 to %" PRIu64
			" bytes, with no control character and no white space at either end",
			field->max);
}

static bool read_content(struct row_value *value, struct row_parser *parser,
			 const struct row_field *field, const struct pvg_token *token,
			 pvg_error **err)
{
	if (token->kind == PVG_TOKEN_ARRAY)
		return row_put_parts(parser->out, &parser->scanner, err);
	if (token->kind != PVG_TOKEN_NULL)
		return read_string(value, parser, field, token, err);
	ROW_PUT(parser->out, "\"\"");
	return true;
}

static uint64_t upper_bound(const struct row_field *field)
{
	return field->max ? field->max : UINT64_MAX;
}

static bool read_integer(struct row_value *value, struct row_parser *parser,
			 const struct row_field *field, const struct pvg_token *token,
			 pvg_error **err)
{
	if (!pvg_token_u64(&value->integer, token) || value->integer < field->min ||
	    value->integer > upper_bound(field))
		return pvg_fail(err, PVG_EINVALID,
				"must be an integer from %" PRIu64 " to %" PRIu64, field->min,
				upper_bound(field));
	row_put(parser->out, token->text, token->length);
	return true;
}

static bool read_float(struct row_value *value, struct row_parser *parser,
		       const struct row_field *field, const struct pvg_token *token,
		       pvg_error **err)
{
	char text[PVG_NUMBER_SIZE];
	bool single = field->type == ROW_F32;

	if (!pvg_token_double(&value->number, token) || (single && isinf((float)value->number)))
		return pvg_fail(err, PVG_EINVALID, "must be a finite number");
	if (single)
		value->number = (float)value->number;
	if (field->high > field->low && (value->number < field->low || value->number > field->high))
		return pvg_fail(err, PVG_EINVALID, "must be from %g to %g", field->low,
				field->high);
	row_put(parser->out, text,
		single ? pvg_format_float(text, (float)value->number)
		       : pvg_format_double(text, value->number));
	return true;
}

/* Just inside an array: takes all its elements at once if it can, and returns how many. */
static size_t take_shortcut(struct row_parser *parser, const struct row_field *field)
{
	struct pvg_scanner *scanner = &parser->scanner;
	const char *close = memchr(scanner->at, ']', scanner->end - scanner->at);
	GString *out = parser->out;
	size_t start = out->len;

	if (!close)
		return 0;
	/* The copy is what is looked at, since a mapped file could change. */
	row_put(out, scanner->at, close - scanner->at);
	ROW_PUT(out, "]");

	size_t count = field->shortcut(parser, out->str + start, out->str + out->len - 1);
	if (count == 0) {
		out->len = start;
		return 0;
	}
	out->str[out->len - 1] = ',';
	scanner->at = close;
	return count;
}

static bool read_array(struct row_value *value, struct row_parser *parser,
		       const struct row_field *field, const struct pvg_token *token,
		       pvg_error **err)
{
	struct row_value item;
	char step[24];

	if (token->kind != PVG_TOKEN_ARRAY)
		return pvg_fail(err, PVG_EINVALID, "must be an array");
	ROW_PUT(parser->out, "[");
	if (field->shortcut)
		value->integer = take_shortcut(parser, field);
	while (value->integer <= upper_bound(field) &&
	       !pvg_scanner_take(&parser->scanner, PVG_TOKEN_ARRAY_END)) {
		if (!read_value(&item, parser, field->each, err)) {
			g_snprintf(step, sizeof step, "[%" PRIu64 "]", value->integer);
			return fail_inside(parser, step);
		}
		ROW_PUT(parser->out, ",");
		value->integer++;
	}
	if (value->integer > upper_bound(field))
		return pvg_fail(err, PVG_EINVALID, "has more than %" PRIu64 " entries", field->max);
	if (value->integer < field->min)
		return pvg_fail(err, PVG_EINVALID, "needs at least %" PRIu64 " and has %" PRIu64,
				field->min, value->integer);
	parser->out->len -= value->integer > 0;
	ROW_PUT(parser->out, "]");
	return true;
}

static void put_key(GString *out, const struct row_field *field)
{
	ROW_PUT(out, "\"");
	row_put(out, field->name, field->name_length);
	ROW_PUT(out, "\":");
}

/* Prints the member and a comma, or nothing if it reads as absent. */
static bool read_member(struct row_value *value, struct row_parser *parser,
			const struct row_field *field, pvg_error **err)
{
	size_t start = parser->out->len;

	put_key(parser->out, field);
	if (!read_value(value, parser, field, err))
		return fail_inside(parser, field->name);
	if ((field->presence == ROW_OPTIONAL && value->null) ||
	    (field->presence == ROW_UNLESS_EMPTY && value->length == 2)) {
		parser->out->len = start;
		value->length = 0;
	} else {
		ROW_PUT(parser->out, ",");
	}
	return true;
}

static const char *fallback_of(const struct row_field *field)
{
	return field->presence == ROW_NULL_IF_ABSENT ? "null" : field->fallback;
}

/* Prints the members that follow @start again, in Kiln's order and with the defaults. */
static void rearrange(struct row_parser *parser, const struct row_field *fields,
		      struct row_value *members, size_t start)
{
	GString *out = parser->out, *old = parser->scratch;

	old->len = 0;
	row_put(old, out->str + start, out->len - start);
	out->len = start;
	for (size_t i = 0; fields[i].name; i++) {
		struct row_value *member = &members[i];
		const char *text = fallback_of(&fields[i]);

		if (member->length > 0)
			text = old->str + (member->at - start);
		else if (text)
			member->length = strlen(text);
		else
			continue;
		put_key(out, &fields[i]);
		member->at = out->len;
		row_put(out, text, member->length);
		ROW_PUT(out, ",");
	}
}

/* Accounts for the members that @seen lacks, and clears *@in_order if one has a default. */
static bool fill_absent(struct row_value *members, bool *in_order, const struct row_field *fields,
			uint32_t seen, pvg_error **err)
{
	for (size_t i = 0; fields[i].name; i++) {
		if (seen >> i & 1)
			continue;
		members[i] = (struct row_value){ .null = true };
		if (fallback_of(&fields[i]))
			*in_order = false;
		else if (fields[i].presence == ROW_REQUIRED)
			return pvg_fail(err, PVG_EINVALID, "the member \"%s\" is missing",
					fields[i].name);
	}
	return true;
}

static bool read_object(struct row_value *members, struct row_parser *parser,
			const struct row_field *object, pvg_error **err)
{
	const struct row_field *fields = object->fields;
	struct pvg_members walk = PVG_MEMBERS_OF(&parser->scanner, fields, .open = object->open);
	size_t start = parser->out->len + 1;
	bool in_order = true;
	uint32_t seen = 0;

	ROW_PUT(parser->out, "{");
	for (size_t row;;) {
		if (!pvg_members_next(&row, &walk, err))
			return false;
		if (row == PVG_MEMBERS_END)
			break;
		row -= fields[row].alias;
		if (seen >> row & 1)
			return pvg_fail(err, PVG_EINVALID, "repeated key \"%s\"", fields[row].name);
		if (!read_member(&members[row], parser, &fields[row], err))
			return false;
		in_order &= seen >> row == 0;
		seen |= 1u << row;
	}
	if (!fill_absent(members, &in_order, object->fields, seen, err))
		return false;
	if (!in_order)
		rearrange(parser, object->fields, members, start);
	parser->out->len -= parser->out->len > start;
	ROW_PUT(parser->out, "}");
	return true;
}

static bool read_typed(struct row_value *value, struct row_value *members,
		       struct row_parser *parser, const struct row_field *field, pvg_error **err)
{
	struct pvg_token token;

	if (field->type == ROW_OBJECT)
		return read_object(members, parser, field, err);
	if (field->type == ROW_FREE) {
		const struct pvg_sink sink = row_sink(parser->out);

		return pvg_scanner_canonicalize(&parser->scanner, PVG_KILN, &sink, err);
	}
	if (!pvg_scanner_next(&token, &parser->scanner, err))
		return false;
	switch (field->type) {
	case ROW_CONTENT:
		return read_content(value, parser, field, &token, err);
	case ROW_INTEGER:
		return read_integer(value, parser, field, &token, err);
	case ROW_F64:
	case ROW_F32:
		return read_float(value, parser, field, &token, err);
	case ROW_ARRAY:
		return read_array(value, parser, field, &token, err);
	case ROW_ORDERED:
		return row_put_ordered(parser->out, &parser->scanner, &token, err);
	default:
		return read_string(value, parser, field, &token, err);
	}
}

static bool read_value(struct row_value *value, struct row_parser *parser,
		       const struct row_field *field, pvg_error **err)
{
	bool nullable = field->presence == ROW_OPTIONAL || field->presence == ROW_NULL_IF_ABSENT;
	struct row_value members[ROW_MAX_MEMBERS];

	*value = (struct row_value){
		.at = parser->out->len,
		.null = nullable && pvg_scanner_take(&parser->scanner, PVG_TOKEN_NULL),
	};
	if (value->null)
		ROW_PUT(parser->out, "null");
	else if (!read_typed(value, members, parser, field, err))
		return false;
	value->length = parser->out->len - value->at;
	return value->null || !field->check || field->check(parser, value, members, err);
}

bool row_parse(struct row_parser *parser, const struct row_field *shape, void *data,
	       const char *text, size_t length, pvg_error **err)
{
	size_t start = parser->out->len;
	struct row_value row;

	parser->data = data;
	pvg_scanner_init(&parser->scanner, text, length);
	if (read_value(&row, parser, shape, err) && pvg_scanner_finish(&parser->scanner, err))
		return true;
	pvg_error_prefix(err, "%s: ", parser->place->len > 0 ? parser->place->str : "the row");
	g_string_truncate(parser->place, 0);
	parser->out->len = start;
	return false;
}

void row_parser_init(struct row_parser *parser)
{
	*parser = (struct row_parser){ .out = g_string_new(NULL),
				       .scratch = g_string_new(NULL),
				       .place = g_string_new(NULL) };
}

void row_parser_clear(struct row_parser *parser)
{
	g_string_free(parser->out, true);
	g_string_free(parser->scratch, true);
	g_string_free(parser->place, true);
}
