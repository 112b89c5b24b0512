/* Reads a row against a table of its members and prints it as Kiln would: its *wire* form. A row
 * is verified by comparing that with its text, and exported by writing that out. */
#pragma once

#include <glib.h>
#include <provgate/scanner.h>
#include <string.h>

#define WIRE_MAX_MEMBERS 12

enum wire_type {
	WIRE_STRING,
	WIRE_TEXT,    /* Kiln's *text* of at most @max bytes */
	WIRE_WORD,    /* one of @words */
	WIRE_DIGEST,  /* `sha256:` and 64 hex digits */
	WIRE_CONTENT, /* a string, null, or an array of parts; printed as one string */
	WIRE_INTEGER,
	WIRE_F64,
	WIRE_F32,
	WIRE_OBJECT,
	WIRE_ARRAY,
	WIRE_FREE,    /* any value, printed with sorted keys */
	WIRE_ORDERED, /* any value, printed with its keys as they come */
};

enum wire_presence {
	WIRE_REQUIRED,	    /* unless there is a @fallback */
	WIRE_OPTIONAL,	    /* null reads as absent */
	WIRE_UNLESS_EMPTY,  /* optional; `[]` and `{}` read as absent */
	WIRE_NULL_IF_ABSENT /* optional; null is printed */
};

/** A value that has been printed. Its place holds until the enclosing object is complete. */
struct wire_value {
	size_t at, length; /* in the reader's @out; @length is 0 for an absent member */
	uint64_t integer;  /* an integer, a word's index, or an array's length */
	double number;
	bool null;
};

struct wire_reader {
	struct pvg_scanner scanner;
	GString *out;	  /* not NUL-terminated */
	GString *scratch; /* for wire_decode() */
	GString *place;	  /* of a fault, built from the inside out */
	void *data;	  /* what wire_read() was given, for the checks */
};

/** One value. A list of members is in wire order and ends with a row whose @name is NULL. */
struct wire_field {
	const char *name;
	size_t name_length;
	enum wire_type type;
	enum wire_presence presence;
	bool alias;	      /* another name for the row before it; such a row is optional */
	const char *fallback; /* the JSON to print for an absent member */
	bool open;	      /* an object whose unknown members are dropped */
	uint64_t min, max;    /* of an integer or an array's length; a @max of 0 means none */
	double low, high;     /* of a float; both 0 for none */
	const char *const *words;
	const struct wire_field *fields, *each;
	/** Runs once the value is printed. @members are an object's, in the order of @fields. */
	bool (*check)(struct wire_reader *reader, const struct wire_value *value,
		      const struct wire_value *members, pvg_error **err);
	/** For a long array with no `]` inside. It is shown the elements, which end with `]` at
	 * @end. If all are valid and in wire form, it does what their checks would and returns how
	 * many there are. Otherwise it does nothing and returns 0, and they are read as usual. */
	size_t (*shortcut)(struct wire_reader *reader, const char *text, const char *end);
};

#define WIRE_NAME(text) text, sizeof(text) - 1

void wire_reader_init(struct wire_reader *reader);
void wire_reader_clear(struct wire_reader *reader);

/** Appends the wire form of the document @text to the reader's @out. A fault is PVG_EINVALID and
 *  names the member; @out is then as it was. */
PVG_MUST_USE bool wire_read(struct wire_reader *reader, const struct wire_field *shape, void *data,
			    const char *text, size_t length, pvg_error **err);

/** The characters of a printed string. They last until the reader is next used. */
const char *wire_decode(size_t *length, struct wire_reader *reader, const struct wire_value *value);

static inline const char *wire_text(const struct wire_reader *reader,
				    const struct wire_value *value)
{
	return reader->out->str + value->at;
}

/* Printing, in wire-print.c. */

/** g_string_append_len() without the call or the final NUL: rows are made of many small pieces. */
static inline void wire_put(GString *out, const char *bytes, size_t length)
{
	size_t at = out->len;

	if (G_UNLIKELY(out->allocated_len - at <= length))
		g_string_set_size(out, at + length);
	memcpy(out->str + at, bytes, length);
	out->len = at + length;
}

#define WIRE_PUT(out, literal) wire_put(out, literal, sizeof(literal) - 1)

struct pvg_sink wire_sink(GString *out);
/** Prints a key or string token, with its quotes. */
void wire_put_string(GString *out, const struct pvg_token *token);
/** Prints, compact and in the order given, the value that starts with the scanned token @first. */
PVG_MUST_USE bool wire_put_ordered(GString *out, struct pvg_scanner *scanner,
				   const struct pvg_token *first, pvg_error **err);
/** Prints as one string the text among a message's parts, whose `[` has been scanned. */
PVG_MUST_USE bool wire_put_parts(GString *out, struct pvg_scanner *scanner, pvg_error **err);
