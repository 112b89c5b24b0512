/* Reads a row against a table of its members and prints it as Kiln would. A row
 * is verified by comparing that with its text, and exported by writing that out. */
#pragma once

#include <glib.h>
#include <provgate/scanner.h>
#include <string.h>

#define ROW_MAX_MEMBERS 12

enum row_type {
	ROW_STRING,
	ROW_TEXT,    /* Kiln's *text* of at most @max bytes */
	ROW_WORD,    /* one of @words */
	ROW_DIGEST,  /* `sha256:` and 64 hex digits */
	ROW_CONTENT, /* a string, null, or an array of parts; printed as one string */
	ROW_INTEGER,
	ROW_F64,
	ROW_F32,
	ROW_OBJECT,
	ROW_ARRAY,
	ROW_FREE,    /* any value, printed with sorted keys */
	ROW_ORDERED, /* any value, printed with its keys as they come */
};

enum row_presence {
	ROW_REQUIRED,	   /* unless there is a @fallback */
	ROW_OPTIONAL,	   /* null reads as absent */
	ROW_UNLESS_EMPTY,  /* optional; `[]` and `{}` read as absent */
	ROW_NULL_IF_ABSENT /* optional; null is printed */
};

/** A value that has been printed. Its place holds until the enclosing object is complete. */
struct row_value {
	size_t at, length; /* in the parser's @out; @length is 0 for an absent member */
	uint64_t integer;  /* an integer, a word's index, or an array's length */
	double number;
	bool null;
};

struct row_parser {
	struct pvg_scanner scanner;
	GString *out;	  /* not NUL-terminated */
	GString *scratch; /* for row_decode() */
	GString *place;	  /* of a fault, built from the inside out */
	void *data;	  /* what row_parse() was given, for the checks */
};

/** One value. A list of members is in Kiln's order and ends with a row whose @name is NULL. */
struct row_field {
	const char *name;
	size_t name_length;
	enum row_type type;
	enum row_presence presence;
	bool alias;	      /* another name for the row before it; such a row is optional */
	const char *fallback; /* the JSON to print for an absent member */
	bool open;	      /* an object whose unknown members are dropped */
	uint64_t min, max;    /* of an integer or an array's length; a @max of 0 means none */
	double low, high;     /* of a float; both 0 for none */
	const char *const *words;
	const struct row_field *fields, *each;
	/** Runs once the value is printed. @members are an object's, in the order of @fields. */
	bool (*check)(struct row_parser *parser, const struct row_value *value,
		      const struct row_value *members, pvg_error **err);
	/** For a long array with no `]` inside. It is shown the elements, which end with `]` at
	 * @end. If all are valid and in Kiln's form, it does what their checks would and returns
	 * how many there are. Otherwise it does nothing and returns 0, and they are read
	 * as usual. */
	size_t (*shortcut)(struct row_parser *parser, const char *text, const char *end);
};

#define ROW_NAME(text) text, sizeof(text) - 1

void row_parser_init(struct row_parser *parser);
void row_parser_clear(struct row_parser *parser);

/** Appends the document @text to the parser's @out. A fault is PVG_EINVALID and
 *  names the member; @out is then as it was. */
PVG_MUST_USE bool row_parse(struct row_parser *parser, const struct row_field *shape, void *data,
			    const char *text, size_t length, pvg_error **err);

/** The characters of a printed string. They last until the parser is next used. */
const char *row_decode(size_t *length, struct row_parser *parser, const struct row_value *value);

static inline const char *row_text(const struct row_parser *parser, const struct row_value *value)
{
	return parser->out->str + value->at;
}

/* Printing, in row-print.c. */

/** g_string_append_len() without the call or the final NUL: rows are made of many small pieces. */
static inline void row_put(GString *out, const char *bytes, size_t length)
{
	size_t at = out->len;

	if (G_UNLIKELY(out->allocated_len - at <= length))
		g_string_set_size(out, at + length);
	memcpy(out->str + at, bytes, length);
	out->len = at + length;
}

#define ROW_PUT(out, literal) row_put(out, literal, sizeof(literal) - 1)

struct pvg_sink row_sink(GString *out);
/** Prints a key or string token, with its quotes. */
void row_put_string(GString *out, const struct pvg_token *token);
/** Prints, compact and in the order given, the value that starts with the scanned token @first. */
PVG_MUST_USE bool row_put_ordered(GString *out, struct pvg_scanner *scanner,
				  const struct pvg_token *first, pvg_error **err);
/** Prints as one string the text among a message's parts, whose `[` has been scanned. */
PVG_MUST_USE bool row_put_parts(GString *out, struct pvg_scanner *scanner, pvg_error **err);
