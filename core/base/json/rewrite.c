/* The canonicaliser's second pass: see canonical.h. */
#include "canonical.h"
#include "number.h"

#define FLUSH_SIZE 65536

/* A member of a small object: its key in the text, and its `"key":value,` in the buffer. */
struct piece {
	const char *quote;
	size_t from, to;
};

struct writer {
	struct pvg_scanner scanner;
	enum pvg_dialect dialect;
	GHashTable *plans;
	const struct pvg_sink *sink;
	pvg_error **err;
	GString *out, *scratch;
	GString *pieces;	/* a stack of struct piece */
	struct members members; /* each one's place is an index of @pieces */
	size_t holding;		/* how many small objects are open; @out must stay while any is */
};

static bool write_container(struct writer *writer, const struct lexeme *first);

static bool flush(struct writer *writer)
{
	const size_t length = writer->out->len;

	writer->out->len = 0;
	return writer->sink->write(writer->sink->data, writer->out->str, length, writer->err);
}

HOT bool flush_if_full(struct writer *writer)
{
	return writer->out->len < FLUSH_SIZE || writer->holding || flush(writer);
}

/* A short token is copied with a fixed size, which needs no call. */
HOT void put_token(struct writer *writer, const char *text, size_t length)
{
	if (length <= 32 && writer->scanner.end - text >= 32) {
		memcpy(reserve(writer->out, 32), text, 32);
		writer->out->len += length;
	} else {
		put(writer->out, text, length);
	}
}

static bool write_string_in_parts(struct writer *writer, const char *at, size_t length, bool copy)
{
	put_byte(writer->out, '"');
	for (const char *const end = at + length, *cut; at < end; at = cut) {
		cut = end - at > FLUSH_SIZE ? at + FLUSH_SIZE : end;
		if (copy) {
			put(writer->out, at, cut - at);
		} else {
			cut = pvg_string_cut(cut, end);
			pvg_string_resolve(writer->scratch, at, cut - at, writer->dialect);
			pvg_string_escape(writer->out, writer->scratch->str, writer->scratch->len);
		}
		if (!flush_if_full(writer))
			return false;
	}
	put_byte(writer->out, '"');
	return true;
}

HOT bool write_string(struct writer *writer, const struct lexeme *string)
{
	const bool copy = string_is_canonical(string, writer->dialect);

	if (!copy || string->length > FLUSH_SIZE)
		return write_string_in_parts(writer, string->text, string->length, copy);
	put_token(writer, string->text - 1, string->length + 2);
	return true;
}

HOT bool write_number(struct writer *writer, const struct lexeme *number)
{
	if (is_plain_integer(number)) {
		put_token(writer, number->text, number->length);
		return true;
	}
	const struct lexeme copy = *number;
	const size_t length = pvg_number_respell(reserve(writer->out, PVG_NUMBER_SIZE),
						 writer->scanner.start, &copy, writer->dialect);

	writer->out->len += length;
	return length || refuse(writer->err, HUGE_INTEGER, &writer->scanner, number->text);
}

HOT bool write_value(struct writer *writer, const struct lexeme *first)
{
	if (first->kind == PVG_TOKEN_STRING)
		return write_string(writer, first);
	if (first->kind == PVG_TOKEN_NUMBER)
		return write_number(writer, first);
	if (first->kind == PVG_TOKEN_OBJECT || first->kind == PVG_TOKEN_ARRAY) {
		const struct lexeme copy = *first;
		return write_container(writer, &copy);
	}
	put_token(writer, first->text, first->length);
	return true;
}

static bool write_next(struct writer *writer)
{
	struct lexeme first;

	return lex(&first, &writer->scanner, writer->err) && write_value(writer, &first);
}

HOT bool write_member(struct writer *writer, const struct lexeme *key)
{
	if (!write_string(writer, key))
		return false;
	put_byte(writer->out, ':');
	return write_next(writer);
}

/* An array, or an object whose keys are in order. */
static bool write_in_order(struct writer *writer)
{
	struct lexeme next;

	for (bool first = true; lex(&next, &writer->scanner, writer->err); first = false) {
		if (next.kind == PVG_TOKEN_ARRAY_END || next.kind == PVG_TOKEN_OBJECT_END)
			return true;
		if (!first)
			put_byte(writer->out, ',');
		if (!(next.kind == PVG_TOKEN_KEY ? write_member(writer, &next)
						 : write_value(writer, &next)) ||
		    !flush_if_full(writer))
			return false;
	}
	return false;
}

static bool write_planned(struct writer *writer, const struct plan *plan)
{
	struct pvg_scanner *scanner = &writer->scanner;
	struct lexeme key;

	for (size_t i = 0; i < plan->count; i++) {
		if (i)
			put_byte(writer->out, ',');
		if (i + 8 < plan->count)
			__builtin_prefetch(scanner->start + plan->places[i + 8]);
		scanner->at = scanner->start + plan->places[i];
		scanner->state[EXPECTED] = EXPECT_FIRST;
		if (!pvg_lex(&key, scanner, writer->err))
			return false;
		if (key.kind != PVG_TOKEN_KEY) /* the text has changed since the survey */
			return refuse(writer->err, WANT_KEY, scanner, key.text);
		if (!write_member(writer, &key) || !flush_if_full(writer))
			return false;
	}
	scanner->at = scanner->start + plan->end;
	lex_leave(scanner);
	return true;
}

/* Puts the members from @first on, which are the last thing in the buffer, in order. */
static bool reorder(struct writer *writer, size_t first, size_t from)
{
	const struct piece *pieces = (void *)writer->pieces->str;
	const size_t repeat = pvg_keys_sort(&writer->members, first);
	GString *out = writer->out, *unsorted = writer->scratch;

	if (repeat != SIZE_MAX && writer->dialect == PVG_CANONICAL)
		return refuse(writer->err, REPEATED_KEY, &writer->scanner, pieces[repeat].quote);
	unsorted->len = 0;
	put(unsorted, out->str + from, out->len - from);
	out->len = from;
	for (size_t i = first; i < writer->members.count; i++) {
		const struct piece *piece = &pieces[writer->members.items[i].place];
		put(out, unsorted->str + (piece->from - from), piece->to - piece->from);
	}
	return true;
}

static bool write_small_object(struct writer *writer)
{
	struct members *members = &writer->members;
	const size_t first = members->count, from = writer->out->len, mark = writer->pieces->len;
	bool sorted = true;
	struct lexeme key;

	writer->holding++;
	for (;;) {
		if (!lex(&key, &writer->scanner, writer->err))
			return false;
		if (key.kind != PVG_TOKEN_KEY)
			break;

		struct piece piece = { .quote = lexeme_start(&key), .from = writer->out->len };
		const enum fault fault =
			members_push(members, &key, writer->pieces->len / sizeof piece);
		if (fault)
			return refuse(writer->err, fault, &writer->scanner, piece.quote);

		const struct member *last = &members->items[members->count - 1];
		sorted = sorted &&
			 (members->count - first < 2 || member_compare(last - 1, last, 0) < 0);
		if (!write_member(writer, &key))
			return false;
		put_byte(writer->out, ',');
		piece.to = writer->out->len;
		put(writer->pieces, (const char *)&piece, sizeof piece);
	}
	if (!sorted && !reorder(writer, first, from))
		return false;
	writer->out->len -= members->count > first; /* the last comma */
	writer->pieces->len = mark;
	writer->holding--;
	members_pop(members, first);
	return true;
}

static bool write_object(struct writer *writer, const char *brace)
{
	const struct plan *plan = writer->plans && !writer->holding
					  ? g_hash_table_lookup(writer->plans, brace)
					  : NULL;

	if (!plan)
		return write_small_object(writer);
	return plan->count ? write_planned(writer, plan) : write_in_order(writer);
}

static bool write_container(struct writer *writer, const struct lexeme *first)
{
	const bool object = first->kind == PVG_TOKEN_OBJECT;

	put_byte(writer->out, object ? '{' : '[');
	if (!(object ? write_object(writer, first->text) : write_in_order(writer)))
		return false;
	put_byte(writer->out, object ? '}' : ']');
	return true;
}

bool pvg_scanner_canonicalize(struct pvg_scanner *scanner, enum pvg_dialect dialect,
			      const struct pvg_sink *sink, pvg_error **err)
{
	const struct pvg_scanner before = *scanner;
	struct survey survey;
	const bool valid = pvg_survey(&survey, scanner, dialect, err);
	g_autoptr(GHashTable) plans = survey.plans;

	if (!valid)
		return false;
	if (survey.canonical) {
		const struct pvg_token value = value_token(&survey.first, scanner);
		return sink->write(sink->data, value.text, value.length, err);
	}

	g_autoptr(GString) out = g_string_new(NULL), scratch = g_string_new(NULL),
			   pieces = g_string_new(NULL);
	struct writer writer = { .scanner = before,
				 .dialect = dialect,
				 .plans = plans,
				 .sink = sink,
				 .err = err,
				 .out = out,
				 .scratch = scratch,
				 .pieces = pieces,
				 .members = { .dialect = dialect } };
	const bool written = write_next(&writer) && flush(&writer);

	pvg_keys_clear(&writer.members);
	return written;
}
