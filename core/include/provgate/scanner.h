/* The one strict JSON scanner (RFC 8259, UTF-8, at most 127 levels), and the streaming
 * canonicaliser that it feeds. Faults are PVG_EINVALID, with the line in the error and the column
 * in its message. The text needs no terminator or padding. */
#ifndef PROVGATE_SCANNER_H
#define PROVGATE_SCANNER_H

#include <provgate/base.h>

#define PVG_JSON_MAX_DEPTH 127

enum pvg_token_kind {
	PVG_TOKEN_END, /* the value is complete and only white space followed it */
	PVG_TOKEN_OBJECT,
	PVG_TOKEN_OBJECT_END,
	PVG_TOKEN_ARRAY,
	PVG_TOKEN_ARRAY_END,
	PVG_TOKEN_KEY,
	PVG_TOKEN_STRING,
	PVG_TOKEN_NUMBER,
	PVG_TOKEN_TRUE,
	PVG_TOKEN_FALSE,
	PVG_TOKEN_NULL,
};

/** A piece of the scanned text. A key or string comes without its quotes and is not decoded. */
struct pvg_token {
	enum pvg_token_kind kind;
	bool escaped;  /* a key or string with a backslash in it */
	bool integral; /* a number with no fraction and no exponent */
	const char *text;
	size_t length;
};

/** A position in a text. It owns nothing: keep it on the stack, and copy it to come back. */
struct pvg_scanner {
	const char *start, *at, *end;
	uint64_t state[4]; /* private */
};

PVG_API void pvg_scanner_init(struct pvg_scanner *scanner, const char *text, size_t length);
/** The next token. Checks grammar, escapes, UTF-8 and that a number is finite, but not for
 *  repeated keys. */
PVG_API PVG_MUST_USE bool pvg_scanner_next(struct pvg_token *out, struct pvg_scanner *scanner,
					   pvg_error **err);
/** Passes over the next token only if it is valid and of @kind. */
PVG_API bool pvg_scanner_take(struct pvg_scanner *scanner, enum pvg_token_kind kind);
/** Checks and passes over the next value. @out, if given, spans all of its text, a string's
 *  quotes too, and has the kind of its first token. */
PVG_API PVG_MUST_USE bool pvg_scanner_skip(struct pvg_token *out, struct pvg_scanner *scanner,
					   pvg_error **err);
/** Fails unless the document's value is complete and only white space follows. */
PVG_API PVG_MUST_USE bool pvg_scanner_finish(struct pvg_scanner *scanner, pvg_error **err);
/** Builds the next value as pvg_json_parse() does. */
PVG_API PVG_MUST_USE bool pvg_scanner_value(json_object **out, struct pvg_scanner *scanner,
					    uint32_t flags, pvg_error **err);

/** Reads the scanner's next value, an object, against a table of its members:
 *
 *	struct pvg_members members = PVG_MEMBERS_OF(scanner, PVG_WORDS("path", "size"), .required =
 *2); for (size_t row; pvg_members_next(&row, &members, err);) { if (row == PVG_MEMBERS_END) return
 *true;
 *		... read or skip the value ...
 *	}
 *	return false;
 */
struct pvg_members {
	struct pvg_scanner *scanner;
	/** At most 64 rows, @stride bytes apart. Each starts with its name, and a NULL name ends
	 *  the table: a list of words will do, and so will a table of struct pvg_field. */
	const void *table;
	size_t stride;
	size_t required; /* how many rows, from the first, must be there */
	bool open;	 /* members outside the table are passed over, not refused */
	bool repeats;	 /* a repeated member is shown again, not refused */
	bool opened;	 /* the object's `{` has been read */

	/* Kept by pvg_members_next(). */
	uint64_t seen;	/* a bit for each row */
	size_t unknown; /* how many members were passed over */
	size_t likely;
};

#define PVG_MEMBERS_OF(from, rows, ...) \
	((struct pvg_members){          \
		.scanner = (from), .table = (rows), .stride = sizeof(rows)[0], __VA_ARGS__ })
#define PVG_MEMBERS_END SIZE_MAX

/** Moves to the value of the next member that the table has, and gives its row; or passes the
 *  object's end and gives PVG_MEMBERS_END. */
PVG_API PVG_MUST_USE bool pvg_members_next(size_t *row, struct pvg_members *members,
					   pvg_error **err);

/** Decodes a key or string into @out, which holds token->length bytes. Returns the length. */
PVG_API size_t pvg_token_decode(char *out, const struct pvg_token *token);
/** Whether a key or string decodes to @text. */
PVG_API bool pvg_token_is(const struct pvg_token *token, const char *text);
/** False unless the token is an integer in range: `1.0`, `1e2` and `-0` are not. */
PVG_API bool pvg_token_u64(uint64_t *out, const struct pvg_token *token);
PVG_API bool pvg_token_i64(int64_t *out, const struct pvg_token *token);
/** The nearest double, in any locale. False unless the token is a number and that is finite. */
PVG_API bool pvg_token_double(double *out, const struct pvg_token *token);

enum pvg_dialect {
	/** What fingerprints cover: NFC, LF, 17 digits. A repeated key is a fault. */
	PVG_CANONICAL,
	/** What Kiln hashes: text as it is, shortest floats. The last of a repeated key wins. */
	PVG_KILN,
};

/** Writes the next value, compact and with sorted keys, to @sink. Text that is in that form
 *  already reaches the sink in long runs, uncopied. After a failure, discard what was written. */
PVG_API PVG_MUST_USE bool pvg_scanner_canonicalize(struct pvg_scanner *scanner,
						   enum pvg_dialect dialect,
						   const struct pvg_sink *sink, pvg_error **err);
/** pvg_scanner_skip(), but only if the value is valid and sure to be canonical already. Otherwise
 *  it returns false and the scanner stays where it was. Its memory does not grow with the value. */
PVG_API PVG_MUST_USE bool pvg_scanner_skip_canonical(struct pvg_token *out,
						     struct pvg_scanner *scanner,
						     enum pvg_dialect dialect);

#define PVG_NUMBER_SIZE 32
/** Print a finite number as Kiln does, with a final NUL. Return the length. */
PVG_API size_t pvg_format_double(char out[PVG_NUMBER_SIZE], double value);
PVG_API size_t pvg_format_float(char out[PVG_NUMBER_SIZE], float value);

#endif
