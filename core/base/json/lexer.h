/* The grammar of JSON, as one inline step that every reader in this directory loops over.
 *
 * The text may be a mapped file that changes meanwhile. So no code here or beyond trusts an earlier
 * look at a byte: every read is bounded by a pointer or a length alone. */
#pragma once

#include "bytes.h"
#include <provgate/scanner.h>

/* The words of pvg_scanner.state. The first two are a stack of bits, set for objects. */
enum { NESTING_LOW, NESTING_HIGH, DEPTH, EXPECTED };
enum { EXPECT_VALUE, EXPECT_FIRST, EXPECT_COMMA };

enum {
	SPACED = 1 << 0,   /* white space came with the token */
	ESCAPED = 1 << 1,  /* a string with a backslash */
	RESPELT = 1 << 2,  /* ... with an escape that the printer would not write */
	RETURNS = 1 << 3,  /* ... with `\r` */
	WIDE = 1 << 4,	   /* ... with raw bytes that are not ASCII */
	FRACTION = 1 << 5, /* a number with a point */
	EXPONENT = 1 << 6, /* ... with an exponent */
};

enum fault {
	NO_FAULT,
	WANT_VALUE,
	WANT_KEY,
	WANT_COLON,
	WANT_ARRAY_COMMA,
	WANT_OBJECT_COMMA,
	WANT_END,
	WANT_DIGIT,
	LEADING_ZERO,
	HUGE_NUMBER,
	HUGE_INTEGER,
	OPEN_STRING,
	RAW_CONTROL,
	BAD_ESCAPE,
	LONE_SURROGATE,
	BAD_UTF8,
	TOO_DEEP,
	NUL_IN_KEY,
	REPEATED_KEY,
	TOO_LONG,
	MANY_VALUES,
	MANY_OBJECTS,
};

/** A token with what the lexer learnt on the way. */
struct lexeme {
	enum pvg_token_kind kind;
	const char *text;
	size_t length;
	uint32_t flags; /* apart from @kind: one load of the two would stall on their two stores */
	size_t whole;	/* of a number: the digits before the point */
};

/** Where a piece of text ends, or where it is at fault. */
struct stop {
	const char *at;
	uint32_t flags;
	enum fault fault;
};

/** Sets *@err for the fault at @at in the text from @start to @end. In fault.c. */
__attribute__((cold)) void pvg_json_fault(pvg_error **err, enum fault fault, const char *start,
					  const char *at, const char *end);
#define refuse(err, fault, scanner, place) \
	(pvg_json_fault(err, fault, (scanner)->start, place, (scanner)->end), false)

/** Finds the closing quote from @at, which is between two characters. In string.c. */
struct stop pvg_string_scan(const char *start, const char *at, const char *end);
/** Whether the number would round to infinity. In number-read.c. */
bool pvg_number_overflows(const char *text, size_t length);

HOT bool is_space(char c)
{
	return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/** Moves *@at past white space. Returns the byte there, or 0 at the end. */
HOT char peek(const char **at, const char *end, uint32_t *flags)
{
	while (G_LIKELY(*at < end)) {
		char c = **at;
		if (G_LIKELY(c > ' ') || !is_space(c))
			return c;
		*flags |= SPACED;
		++*at;
		if (c == '\n' && end - *at >= 16)
			*at += __builtin_ctzll(~top_bits(load16(*at) == ' '));
	}
	return 0;
}

HOT const char *skip_digits(const char *at, const char *end)
{
	for (; G_LIKELY(end - at >= 32); at += 32) {
		uint64_t digits =
			top_bits(digits16(load16(at))) | top_bits(digits16(load16(at + 16))) << 16;
		if (G_LIKELY(digits != UINT32_MAX))
			return at + __builtin_ctzll(~digits);
	}
	while (at < end && is_digit(*at))
		at++;
	return at;
}

/** @at is before @end. */
HOT struct stop lex_number(struct lexeme *out, const char *at, const char *end)
{
	const char *first = at + (*at == '-'), *next = skip_digits(first, end);
	uint32_t flags = 0;

	out->kind = PVG_TOKEN_NUMBER;
	out->text = at;
	out->whole = next - first;
	if (G_UNLIKELY(next == first))
		return (struct stop){ at, 0, WANT_VALUE };
	if (G_UNLIKELY((*first == '0') & (next - first > 1)))
		return (struct stop){ at, 0, LEADING_ZERO };
	if (next < end && *next == '.') {
		flags |= FRACTION;
		first = next + 1;
		next = skip_digits(first, end);
	}
	if (next < end && (*next | 0x20) == 'e' && next != first) {
		flags |= EXPONENT;
		first = next + 1 + (next + 1 < end && (next[1] == '+' || next[1] == '-'));
		next = skip_digits(first, end);
	}
	if (G_UNLIKELY(next == first))
		return (struct stop){ next, 0, WANT_DIGIT };
	out->length = next - at;
	/* With fewer digits than these, in the number and in its exponent, it is below 1e300. */
	if (G_UNLIKELY(out->whole > 200 || ((flags & EXPONENT) && next - first > 2)) &&
	    pvg_number_overflows(at, out->length))
		return (struct stop){ at, 0, HUGE_NUMBER };
	return (struct stop){ next, flags, NO_FAULT };
}

HOT struct stop lex_string(struct lexeme *out, const struct pvg_scanner *scanner, const char *quote)
{
	struct stop stop = { quote + 1, 0, NO_FAULT };

	if (G_LIKELY(scanner->end - stop.at > 32)) {
		uint64_t special =
			special_bits(load16(stop.at)) | special_bits(load16(stop.at + 16)) << 16;
		stop.at += __builtin_ctzll(special | UINT64_C(1) << 32);
	}
	if (stop.at == scanner->end || *stop.at != '"')
		stop = pvg_string_scan(scanner->start, stop.at, scanner->end);
	out->kind = PVG_TOKEN_STRING;
	out->text = quote + 1;
	out->length = stop.at - out->text;
	stop.at = stop.fault == OPEN_STRING ? quote : stop.at + !stop.fault;
	return stop;
}

/** A key, and the colon after it. */
HOT struct stop lex_key(struct lexeme *out, const struct pvg_scanner *scanner, const char *quote)
{
	struct stop stop = lex_string(out, scanner, quote);

	out->kind = PVG_TOKEN_KEY;
	if (G_UNLIKELY(stop.fault))
		return stop;
	if (G_UNLIKELY(peek(&stop.at, scanner->end, &stop.flags) != ':'))
		return (struct stop){ stop.at, 0, WANT_COLON };
	stop.at++;
	return stop;
}

HOT struct stop lex_word(struct lexeme *out, enum pvg_token_kind kind, const char *word,
			 const char *at, const char *end)
{
	size_t length = strlen(word);

	if ((size_t)(end - at) < length || memcmp(at, word, length) != 0)
		return (struct stop){ at, 0, WANT_VALUE };
	out->kind = kind;
	out->length = length;
	return (struct stop){ at + length, 0, NO_FAULT };
}

HOT struct stop lex_open(struct lexeme *out, struct pvg_scanner *scanner, const char *at,
			 bool object)
{
	uint64_t *state = scanner->state;

	if (G_UNLIKELY(state[DEPTH] >= PVG_JSON_MAX_DEPTH))
		return (struct stop){ at, 0, TOO_DEEP };
	state[NESTING_HIGH] = state[NESTING_HIGH] << 1 | state[NESTING_LOW] >> 63;
	state[NESTING_LOW] = state[NESTING_LOW] << 1 | object;
	state[DEPTH]++;
	state[EXPECTED] = EXPECT_FIRST;
	out->kind = object ? PVG_TOKEN_OBJECT : PVG_TOKEN_ARRAY;
	return (struct stop){ at + 1, 0, NO_FAULT };
}

HOT bool in_object(const struct pvg_scanner *scanner)
{
	return scanner->state[NESTING_LOW] & 1;
}

/** Leaves the innermost array or object. */
HOT void lex_leave(struct pvg_scanner *scanner)
{
	uint64_t *state = scanner->state;

	state[NESTING_LOW] = state[NESTING_LOW] >> 1 | state[NESTING_HIGH] << 63;
	state[NESTING_HIGH] >>= 1;
	state[DEPTH]--;
	state[EXPECTED] = EXPECT_COMMA;
}

HOT struct stop lex_value(struct lexeme *out, struct pvg_scanner *scanner, const char *at, char c)
{
	scanner->state[EXPECTED] = EXPECT_COMMA;
	if (c == '"')
		return lex_string(out, scanner, at);
	if (is_digit(c) || c == '-')
		return lex_number(out, at, scanner->end);
	if (c == '{' || c == '[')
		return lex_open(out, scanner, at, c == '{');
	if (c == 't')
		return lex_word(out, PVG_TOKEN_TRUE, "true", at, scanner->end);
	if (c == 'f')
		return lex_word(out, PVG_TOKEN_FALSE, "false", at, scanner->end);
	return lex_word(out, PVG_TOKEN_NULL, "null", at, scanner->end);
}

HOT struct stop lex_any(struct lexeme *out, struct pvg_scanner *scanner)
{
	const char *at = scanner->at, *end = scanner->end;
	const uint64_t expected = scanner->state[EXPECTED];
	const bool object = in_object(scanner);
	char c = peek(&at, end, &out->flags);

	out->text = at;
	if (expected == EXPECT_VALUE)
		return lex_value(out, scanner, at, c);
	if (G_UNLIKELY(!scanner->state[DEPTH])) {
		out->kind = PVG_TOKEN_END;
		out->length = 0;
		return (struct stop){ at, 0, at == end ? NO_FAULT : WANT_END };
	}
	if (c == (object ? '}' : ']')) {
		out->kind = object ? PVG_TOKEN_OBJECT_END : PVG_TOKEN_ARRAY_END;
		lex_leave(scanner);
		return (struct stop){ at + 1, 0, NO_FAULT };
	}
	if (expected == EXPECT_COMMA) {
		if (G_UNLIKELY(c != ','))
			return (struct stop){ at, 0,
					      object ? WANT_OBJECT_COMMA : WANT_ARRAY_COMMA };
		at++;
		c = peek(&at, end, &out->flags);
		out->text = at;
	}
	if (!object)
		return lex_value(out, scanner, at, c);
	scanner->state[EXPECTED] = EXPECT_VALUE;
	return c == '"' ? lex_key(out, scanner, at) : (struct stop){ at, 0, WANT_KEY };
}

/** pvg_scanner_next(). A scanner that has failed fails from then on. */
HOT bool lex(struct lexeme *out, struct pvg_scanner *scanner, pvg_error **err)
{
	*out = (struct lexeme){ .length = 1 };
	struct stop stop = lex_any(out, scanner);

	if (G_UNLIKELY(stop.fault)) {
		scanner->at = scanner->end;
		scanner->state[EXPECTED] = EXPECT_VALUE;
		return refuse(err, stop.fault, scanner, stop.at);
	}
	out->flags |= stop.flags;
	scanner->at = stop.at;
	return true;
}

/** lex(), not inline. */
bool pvg_lex(struct lexeme *out, struct pvg_scanner *scanner, pvg_error **err);

HOT bool starts_value(enum pvg_token_kind kind)
{
	return kind != PVG_TOKEN_END && kind != PVG_TOKEN_OBJECT_END &&
	       kind != PVG_TOKEN_ARRAY_END && kind != PVG_TOKEN_KEY;
}

/** Where the token starts in the text, its quote included. */
HOT const char *lexeme_start(const struct lexeme *lexeme)
{
	return lexeme->text - (lexeme->kind == PVG_TOKEN_KEY || lexeme->kind == PVG_TOKEN_STRING);
}

HOT struct pvg_token lexeme_token(const struct lexeme *lexeme)
{
	return (struct pvg_token){
		.kind = lexeme->kind,
		.escaped = lexeme->flags & ESCAPED,
		.integral = lexeme->kind == PVG_TOKEN_NUMBER &&
			    !(lexeme->flags & (FRACTION | EXPONENT)),
		.text = lexeme->text,
		.length = lexeme->length,
	};
}

/** All of the value that began with @first and has just been read. */
HOT struct pvg_token value_token(const struct lexeme *first, const struct pvg_scanner *scanner)
{
	struct pvg_token token = lexeme_token(first);

	token.text = lexeme_start(first);
	token.length = scanner->at - token.text;
	return token;
}

/** Just after an element of an array: passes over any plain integers that follow, many at a time.
 *  They are valid, and canonical in every dialect. In number-run.c. */
const char *pvg_skip_integers(const char *at, const char *end);
