/* The one loop that reads a row against its table. Members are printed as they are read, and moved
 * only if they came in another order than Kiln's. */
#include "wire.h"

#include <inttypes.h>
#include <math.h>

#include <provgate/formats/kiln.h>

static bool read_value(struct wire_value *value, struct wire_reader *reader,
		       const struct wire_field *field, pvg_error **err);

static bool fail_inside(struct wire_reader *reader, const char *step)
{
	if (reader->place->len > 0 && reader->place->str[0] != '[')
		g_string_prepend_c(reader->place, '.');
	g_string_prepend(reader->place, step);
	return false;
}

const char *wire_decode(size_t *length, struct wire_reader *reader, const struct wire_value *value)
{
	struct pvg_token token = { PVG_TOKEN_STRING, .escaped = true,
				   .text = wire_text(reader, value) + 1,
				   .length = value->length - 2 };

	*length = token.length;
	if (!memchr(token.text, '\\', token.length))
		return token.text;
	g_string_set_size(reader->scratch, token.length);
	*length = pvg_token_decode(reader->scratch->str, &token);
	return reader->scratch->str;
}

static bool find_word(struct wire_value *value, const struct wire_field *field,
		      const struct pvg_token *token, pvg_error **err)
{
	for (value->integer = 0; field->words[value->integer]; value->integer++)
		if (pvg_token_is(token, field->words[value->integer]))
			return true;

	g_autofree char *words = g_strjoinv(" or ", (char **)field->words);
	return pvg_fail(err, PVG_EINVALID, "must be %s", words);
}

static bool read_string(struct wire_value *value, struct wire_reader *reader,
			const struct wire_field *field, const struct pvg_token *token,
			pvg_error **err)
{
	pvg_digest digest;
	size_t length;

	if (token->kind != PVG_TOKEN_STRING)
		return pvg_fail(err, PVG_EINVALID, "must be a string");
	wire_put_string(reader->out, token);
	if (field->type == WIRE_STRING || field->type == WIRE_CONTENT)
		return true;
	if (field->type == WIRE_WORD)
		return find_word(value, field, token, err);

	value->length = reader->out->len - value->at;
	const char *text = wire_decode(&length, reader, value);
	if (field->type == WIRE_DIGEST)
		return pvg_digest_parse(&digest, text, length) ||
		       pvg_fail(err, PVG_EINVALID, "must be sha256: and 64 lower-case hex digits");
	return (length <= field->max && pvg_kiln_is_text(text, length)) ||
	       pvg_fail(err, PVG_EINVALID,
			"must be 1 to %" PRIu64
			" bytes, with no control character and no white space at either end",
			field->max);
}

static bool read_content(struct wire_value *value, struct wire_reader *reader,
			 const struct wire_field *field, const struct pvg_token *token,
			 pvg_error **err)
{
	if (token->kind == PVG_TOKEN_ARRAY)
		return wire_put_parts(reader->out, &reader->scanner, err);
	if (token->kind != PVG_TOKEN_NULL)
		return read_string(value, reader, field, token, err);
	WIRE_PUT(reader->out, "\"\"");
	return true;
}

static uint64_t upper_bound(const struct wire_field *field)
{
	return field->max ? field->max : UINT64_MAX;
}

static bool read_integer(struct wire_value *value, struct wire_reader *reader,
			 const struct wire_field *field, const struct pvg_token *token,
			 pvg_error **err)
{
	if (!pvg_token_u64(&value->integer, token) || value->integer < field->min ||
	    value->integer > upper_bound(field))
		return pvg_fail(err, PVG_EINVALID,
				"must be an integer from %" PRIu64 " to %" PRIu64, field->min,
				upper_bound(field));
	wire_put(reader->out, token->text, token->length);
	return true;
}

static bool read_float(struct wire_value *value, struct wire_reader *reader,
		       const struct wire_field *field, const struct pvg_token *token,
		       pvg_error **err)
{
	char text[PVG_NUMBER_SIZE];
	bool single = field->type == WIRE_F32;

	if (!pvg_token_double(&value->number, token) || (single && isinf((float)value->number)))
		return pvg_fail(err, PVG_EINVALID, "must be a finite number");
	if (single)
		value->number = (float)value->number;
	if (field->high > field->low && (value->number < field->low || value->number > field->high))
		return pvg_fail(err, PVG_EINVALID, "must be from %g to %g", field->low,
				field->high);
	wire_put(reader->out, text,
		 single ? pvg_format_float(text, (float)value->number)
			: pvg_format_double(text, value->number));
	return true;
}

/* Just inside an array: takes all its elements at once if it can, and returns how many. */
static size_t take_shortcut(struct wire_reader *reader, const struct wire_field *field)
{
	struct pvg_scanner *scanner = &reader->scanner;
	const char *close = memchr(scanner->at, ']', scanner->end - scanner->at);
	GString *out = reader->out;
	size_t start = out->len;

	if (!close)
		return 0;
	/* The copy is what is looked at, since a mapped file could change. */
	wire_put(out, scanner->at, close - scanner->at);
	WIRE_PUT(out, "]");

	size_t count = field->shortcut(reader, out->str + start, out->str + out->len - 1);
	if (count == 0) {
		out->len = start;
		return 0;
	}
	out->str[out->len - 1] = ',';
	scanner->at = close;
	return count;
}

static bool read_array(struct wire_value *value, struct wire_reader *reader,
		       const struct wire_field *field, const struct pvg_token *token,
		       pvg_error **err)
{
	struct wire_value item;
	char step[24];

	if (token->kind != PVG_TOKEN_ARRAY)
		return pvg_fail(err, PVG_EINVALID, "must be an array");
	WIRE_PUT(reader->out, "[");
	if (field->shortcut)
		value->integer = take_shortcut(reader, field);
	while (value->integer <= upper_bound(field) &&
	       !pvg_scanner_take(&reader->scanner, PVG_TOKEN_ARRAY_END)) {
		if (!read_value(&item, reader, field->each, err)) {
			g_snprintf(step, sizeof step, "[%" PRIu64 "]", value->integer);
			return fail_inside(reader, step);
		}
		WIRE_PUT(reader->out, ",");
		value->integer++;
	}
	if (value->integer > upper_bound(field))
		return pvg_fail(err, PVG_EINVALID, "has more than %" PRIu64 " entries", field->max);
	if (value->integer < field->min)
		return pvg_fail(err, PVG_EINVALID, "needs at least %" PRIu64 " and has %" PRIu64,
				field->min, value->integer);
	reader->out->len -= value->integer > 0;
	WIRE_PUT(reader->out, "]");
	return true;
}

static void put_key(GString *out, const struct wire_field *field)
{
	WIRE_PUT(out, "\"");
	wire_put(out, field->name, field->name_length);
	WIRE_PUT(out, "\":");
}

/* Prints the member and a comma, or nothing if it reads as absent. */
static bool read_member(struct wire_value *value, struct wire_reader *reader,
			const struct wire_field *field, pvg_error **err)
{
	size_t start = reader->out->len;

	put_key(reader->out, field);
	if (!read_value(value, reader, field, err))
		return fail_inside(reader, field->name);
	if ((field->presence == WIRE_OPTIONAL && value->null) ||
	    (field->presence == WIRE_UNLESS_EMPTY && value->length == 2)) {
		reader->out->len = start;
		value->length = 0;
	} else {
		WIRE_PUT(reader->out, ",");
	}
	return true;
}

static const char *fallback_of(const struct wire_field *field)
{
	return field->presence == WIRE_NULL_IF_ABSENT ? "null" : field->fallback;
}

/* Prints the members that follow @start again, in wire order and with the defaults. */
static void rearrange(struct wire_reader *reader, const struct wire_field *fields,
		      struct wire_value *members, size_t start)
{
	GString *out = reader->out, *old = reader->scratch;

	old->len = 0;
	wire_put(old, out->str + start, out->len - start);
	out->len = start;
	for (size_t i = 0; fields[i].name; i++) {
		struct wire_value *member = &members[i];
		const char *text = fallback_of(&fields[i]);

		if (member->length > 0)
			text = old->str + (member->at - start);
		else if (text)
			member->length = strlen(text);
		else
			continue;
		put_key(out, &fields[i]);
		member->at = out->len;
		wire_put(out, text, member->length);
		WIRE_PUT(out, ",");
	}
}

/* Accounts for the members that @seen lacks, and clears *@in_order if one has a default. */
static bool fill_absent(struct wire_value *members, bool *in_order, const struct wire_field *fields,
			uint32_t seen, pvg_error **err)
{
	for (size_t i = 0; fields[i].name; i++) {
		if (seen >> i & 1)
			continue;
		members[i] = (struct wire_value){ .null = true };
		if (fallback_of(&fields[i]))
			*in_order = false;
		else if (fields[i].presence == WIRE_REQUIRED)
			return pvg_fail(err, PVG_EINVALID, "the member \"%s\" is missing",
					fields[i].name);
	}
	return true;
}

static bool read_object(struct wire_value *members, struct wire_reader *reader,
			const struct wire_field *object, pvg_error **err)
{
	const struct wire_field *fields = object->fields;
	struct pvg_members walk = PVG_MEMBERS_OF(&reader->scanner, fields, .open = object->open);
	size_t start = reader->out->len + 1;
	bool in_order = true;
	uint32_t seen = 0;

	WIRE_PUT(reader->out, "{");
	for (size_t row;;) {
		if (!pvg_members_next(&row, &walk, err))
			return false;
		if (row == PVG_MEMBERS_END)
			break;
		row -= fields[row].alias;
		if (seen >> row & 1)
			return pvg_fail(err, PVG_EINVALID, "repeated key \"%s\"", fields[row].name);
		if (!read_member(&members[row], reader, &fields[row], err))
			return false;
		in_order &= seen >> row == 0;
		seen |= 1u << row;
	}
	if (!fill_absent(members, &in_order, object->fields, seen, err))
		return false;
	if (!in_order)
		rearrange(reader, object->fields, members, start);
	reader->out->len -= reader->out->len > start;
	WIRE_PUT(reader->out, "}");
	return true;
}

static bool read_typed(struct wire_value *value, struct wire_value *members,
		       struct wire_reader *reader, const struct wire_field *field, pvg_error **err)
{
	struct pvg_token token;

	if (field->type == WIRE_OBJECT)
		return read_object(members, reader, field, err);
	if (field->type == WIRE_FREE) {
		const struct pvg_sink sink = wire_sink(reader->out);

		return pvg_scanner_canonicalize(&reader->scanner, PVG_KILN, &sink, err);
	}
	if (!pvg_scanner_next(&token, &reader->scanner, err))
		return false;
	switch (field->type) {
	case WIRE_CONTENT:
		return read_content(value, reader, field, &token, err);
	case WIRE_INTEGER:
		return read_integer(value, reader, field, &token, err);
	case WIRE_F64:
	case WIRE_F32:
		return read_float(value, reader, field, &token, err);
	case WIRE_ARRAY:
		return read_array(value, reader, field, &token, err);
	case WIRE_ORDERED:
		return wire_put_ordered(reader->out, &reader->scanner, &token, err);
	default:
		return read_string(value, reader, field, &token, err);
	}
}

static bool read_value(struct wire_value *value, struct wire_reader *reader,
		       const struct wire_field *field, pvg_error **err)
{
	bool nullable = field->presence == WIRE_OPTIONAL || field->presence == WIRE_NULL_IF_ABSENT;
	struct wire_value members[WIRE_MAX_MEMBERS];

	*value = (struct wire_value){
		.at = reader->out->len,
		.null = nullable && pvg_scanner_take(&reader->scanner, PVG_TOKEN_NULL),
	};
	if (value->null)
		WIRE_PUT(reader->out, "null");
	else if (!read_typed(value, members, reader, field, err))
		return false;
	value->length = reader->out->len - value->at;
	return value->null || !field->check || field->check(reader, value, members, err);
}

bool wire_read(struct wire_reader *reader, const struct wire_field *shape, void *data,
	       const char *text, size_t length, pvg_error **err)
{
	size_t start = reader->out->len;
	struct wire_value row;

	reader->data = data;
	pvg_scanner_init(&reader->scanner, text, length);
	if (read_value(&row, reader, shape, err) && pvg_scanner_finish(&reader->scanner, err))
		return true;
	pvg_error_prefix(err, "%s: ", reader->place->len > 0 ? reader->place->str : "the row");
	g_string_truncate(reader->place, 0);
	reader->out->len = start;
	return false;
}

void wire_reader_init(struct wire_reader *reader)
{
	*reader = (struct wire_reader){ .out = g_string_new(NULL),
					.scratch = g_string_new(NULL),
					.place = g_string_new(NULL) };
}

void wire_reader_clear(struct wire_reader *reader)
{
	g_string_free(reader->out, true);
	g_string_free(reader->scratch, true);
	g_string_free(reader->place, true);
}
