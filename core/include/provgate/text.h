/* Text for people. Everything printed through here has its control characters, direction
 * overrides and invalid bytes escaped, so an artifact cannot drive a terminal. */
#ifndef PROVGATE_TEXT_H
#define PROVGATE_TEXT_H

#include <provgate/base.h>
#include <stdio.h>

struct pvg_printer {
	FILE *file;
	bool colour;
	bool quiet; /* print only what went wrong, and what a script reads */
};

enum pvg_style { PVG_PLAIN, PVG_GOOD, PVG_WARNING, PVG_BAD, PVG_STRONG, PVG_FAINT };

/** Prints escaped text and no newline. */
PVG_API PVG_PRINTF(3, 4) void pvg_print(const struct pvg_printer *printer, enum pvg_style style,
					const char *format, ...);
/** Prints escaped text and a newline. */
PVG_API PVG_PRINTF(2, 3) void pvg_print_line(const struct pvg_printer *printer, const char *format,
					     ...);
/** Prints escaped text from @column, where the line stands, and a newline. It breaks at spaces to
 *  fit 80 columns, and goes on at @column. */
PVG_API void pvg_print_wrapped(const struct pvg_printer *printer, size_t column, const char *text);
/** Prints any JSON value as indented `name: value` lines. */
PVG_API void pvg_print_value(const struct pvg_printer *printer, json_object *value);
/** A text format that prints the output's `fingerprint` alone, for scripts. */
PVG_API void pvg_print_fingerprint(const struct pvg_printer *printer, json_object *output);
/** 3 if @text starts with the UTF-8 byte-order mark, else 0. */
PVG_API size_t pvg_bom_length(const char *text, size_t length);
/** Whether @bytes start with a UTF-16 byte-order mark. */
PVG_API bool pvg_is_utf16(const char *bytes, size_t length);
/** Writes such text to @sink as UTF-8 with no mark, a piece at a time. A fault is PVG_EINVALID. */
PVG_API PVG_MUST_USE bool pvg_utf16_convert(const struct pvg_sink *sink, const char *bytes,
					    size_t length, pvg_error **err);
/** A text file's @bytes as UTF-8 with a final NUL and no byte-order mark. UTF-16 with a mark, as
 *  Windows saves it, is converted. Fails with PVG_EINVALID on anything else, and on U+0000. */
PVG_API PVG_MUST_USE bool pvg_text_decode(char **out, const char *bytes, size_t length,
					  pvg_error **err);
/** Reads a duration such as `90m` or `30d` as seconds. Fails with PVG_EINVALID, also for NULL. */
PVG_API PVG_MUST_USE bool pvg_duration_parse(int64_t *seconds, const char *text, pvg_error **err);
/** Whether @name suits a key, a file and a URL alike, as the name of a slot must. */
PVG_API bool pvg_is_short_name(const char *name);
#define PVG_SHORT_NAME_RULE \
	"up to 63 of a-z, 0-9, `.`, `_` and `-`, starting with a letter or digit"
/** The secret in @text, such as a bearer token: one word of printable ASCII, without a byte-order
 *  mark or the white space around it. Fails with PVG_EUSAGE, and no message shows the secret. */
PVG_API PVG_MUST_USE bool pvg_secret_parse(char **out, const char *text, size_t length,
					   pvg_error **err);
/** The same for the file at @path. */
PVG_API PVG_MUST_USE bool pvg_secret_read(char **out, const char *path, pvg_error **err);
/** @text as pvg_print() would print it. */
PVG_API char *pvg_escape(const char *text, size_t length);

/** A longer text matches no pattern: the matcher's memory can grow with every byte. */
#define PVG_MAX_MATCHED 4096
/** Refuses a POSIX extended pattern that is costly, or that other dialects read in another way. */
PVG_API PVG_MUST_USE bool pvg_pattern_check(const char *pattern, pvg_error **err);
/** Whether @pattern, which has passed that, matches all of @text. */
PVG_API bool pvg_pattern_matches(const char *pattern, const char *text);

/** The word of @words (which ends with NULL) that @word most resembles; NULL if there are none. */
PVG_API const char *pvg_nearest(const char *word, const char *const *words);
/** Sets the PVG_EUSAGE error "unknown @what `@word`", naming one of @words if it is near.
 *  Returns false. */
PVG_API bool pvg_fail_unknown(pvg_error **err, const char *what, const char *word,
			      const char *const *words);

#endif
