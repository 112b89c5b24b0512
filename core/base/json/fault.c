/* Turns a fault into an error: the cause, the place and the remedy. The scanner keeps no lines or
 * keys, so that valid text does not pay for them; they are found here by reading the text again. */
#include "lexer.h"
#include <inttypes.h>
#include <provgate/json.h>

#define LONGEST_STEP 4096 /* bytes of a key that a pointer names */

struct wording {
	const char *cause, *remedy;
};

static const struct wording wordings[] = {
	[WANT_VALUE] = { "expected a JSON value", NULL },
	[WANT_KEY] = { "expected a key in double quotes", NULL },
	[WANT_COLON] = { "expected ':' after the key", NULL },
	[WANT_ARRAY_COMMA] = { "expected ',' or ']'", NULL },
	[WANT_OBJECT_COMMA] = { "expected ',' or '}'", NULL },
	[WANT_END] = { "text after the JSON value", "keep one value; put several in an array" },
	[WANT_DIGIT] = { "expected a digit in the number", NULL },
	[LEADING_ZERO] = { "a number has a leading zero", "drop the zero, or write a string" },
	[HUGE_NUMBER] = { "the number overflows a double", "write it as a string" },
	[HUGE_INTEGER] = { "the integer is out of range (-2^63 to 2^64-1)",
			   "write it as a string" },
	[RAW_CONTROL] = { "a raw control character in a string",
			  "write it as an escape, such as \\n or \\t, or close the string" },
	[BAD_ESCAPE] = { "an invalid escape in a string", "write a backslash as \\\\" },
	[LONE_SURROGATE] = { "a lone surrogate in a \\u escape",
			     "half of a character was lost: restore it, or remove the escape" },
	[BAD_UTF8] = { "invalid UTF-8", "save the file as UTF-8" },
	[TOO_DEEP] = { "nesting deeper than " G_STRINGIFY(PVG_JSON_MAX_DEPTH) " levels", NULL },
	[NUL_IN_KEY] = { "a key holds U+0000", NULL },
	[REPEATED_KEY] = { "repeated key", "keep only one of the two" },
	[TOO_LONG] = { "a key or string of 2 GiB or more", NULL },
	[MANY_VALUES] = { "more than the limit of " G_STRINGIFY(PVG_JSON_MAX_VALUES) " values",
			  NULL },
	[MANY_OBJECTS] = { "more than the limit of " G_STRINGIFY(PVG_JSON_MAX_OBJECTS) " objects",
			   NULL },
};

#define NOT_FINITE \
	"write null or a string instead; in Python, json.dump(..., allow_nan=False) finds these"
#define PYTHON_REPR "write the file with json.dump(), not str() or print()"

/* What people and programs write in place of JSON, by the text at a fault of grammar. */
static const struct {
	const char *text;
	struct wording wording;
} mistakes[] = {
	{ "NaN", { "NaN is not a JSON number", NOT_FINITE } },
	{ "nan", { "NaN is not a JSON number", NOT_FINITE } },
	{ "Infinity", { "Infinity is not a JSON number", NOT_FINITE } },
	{ "-Infinity", { "-Infinity is not a JSON number", NOT_FINITE } },
	{ "\xef\xbb\xbf", { "a byte-order mark (BOM)", "save the file as UTF-8 without a BOM" } },
	{ "//", { "JSON has no comments", "remove the comment" } },
	{ "/*", { "JSON has no comments", "remove the comment" } },
	{ "#", { "JSON has no comments", "remove the comment" } },
	{ "'", { "single quotes are not JSON", "use double quotes" } },
	{ "\u201c", { "curly quotes are not JSON", "use straight double quotes" } },
	{ "\xc2\xa0", { "a no-break space (U+00A0)", "use a plain space" } },
	{ "True", { "True is not JSON", PYTHON_REPR } },
	{ "False", { "False is not JSON", PYTHON_REPR } },
	{ "None", { "None is not JSON", PYTHON_REPR } },
	{ "```", { "a Markdown code fence", "remove the lines that start with ```" } },
	{ "<<<<<<<", { "a merge conflict marker", "resolve the conflict" } },
	{ "version https://git-lfs", { "a Git LFS pointer, not JSON", "run `git lfs pull`" } },
	{ "\x1f\x8b", { "gzip data, not JSON", "decompress the file" } },
};

static bool starts_with(const char *at, const char *end, const char *text)
{
	return (size_t)(end - at) >= strlen(text) && memcmp(at, text, strlen(text)) == 0;
}

static bool is_utf16(const char *start, const char *end)
{
	return starts_with(start, end, "\xff\xfe") || starts_with(start, end, "\xfe\xff") ||
	       (end - start >= 2 && !start[0] != !start[1]);
}

static struct wording diagnose(enum fault fault, const char *start, const char *at, const char *end)
{
	const char *before = at;

	while (before > start && is_space(before[-1]))
		before--;
	if (at - start < 2 && is_utf16(start, end))
		return (struct wording){ "the text is UTF-16 or UTF-32", "save the file as UTF-8" };
	if (at == end && before == start)
		return (struct wording){ "empty text where JSON was expected", NULL };
	if (at == end || fault == OPEN_STRING)
		return (struct wording){ at == end ? "the JSON ends too early"
						   : "the JSON ends inside a string",
					 "the text may be cut short: write or copy it again" };
	if (fault > WANT_END)
		return wordings[fault];
	if (before > start && before[-1] == ',' && (*at == '}' || *at == ']'))
		return (struct wording){ "a trailing comma",
					 "remove the comma before the bracket" };
	if (fault == WANT_END && *at == '{' && at[-1] == '\n')
		return (struct wording){
			"several values, as in JSON Lines, where one is wanted",
			"give the one line that you mean, or put them in an array"
		};
	for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++)
		if (starts_with(at, end, mistakes[i].text))
			return mistakes[i].wording;
	return wordings[fault];
}

/* One step of a JSON Pointer: the member or element that is being read. */
struct step {
	struct pvg_token key;
	uint64_t index;
	bool object;
};

static void append_step(GString *pointer, const struct step *step)
{
	if (!step->object) {
		g_string_append_printf(pointer, "/%" PRIu64, step->index);
	} else if (step->key.text) {
		struct pvg_token start = step->key;
		char key[LONGEST_STEP];

		start.length = MIN(start.length, sizeof key);
		const size_t length = pvg_token_decode(key, &start);

		g_string_append_c(pointer, '/');
		for (size_t i = 0; i < length; i++)
			if (key[i] == '~' || key[i] == '/' || !key[i])
				g_string_append(pointer, !key[i]	 ? "\\u0000"
							 : key[i] == '~' ? "~0"
									 : "~1");
			else
				g_string_append_c(pointer, key[i]);
	}
}

static char *pointer_at(const char *start, const char *at, const char *end)
{
	struct step steps[PVG_JSON_MAX_DEPTH + 1] = { 0 };
	struct pvg_scanner scanner;
	struct pvg_token token;
	size_t depth = 0;

	pvg_scanner_init(&scanner, start, end - start);
	while (pvg_scanner_next(&token, &scanner, NULL) && token.kind != PVG_TOKEN_END) {
		if (token.kind == PVG_TOKEN_KEY)
			steps[depth].key = token;
		if (scanner.at > at)
			break;
		depth = scanner.state[DEPTH];
		if (token.kind == PVG_TOKEN_OBJECT || token.kind == PVG_TOKEN_ARRAY) {
			steps[depth] = (struct step){ .object = token.kind == PVG_TOKEN_OBJECT };
		} else if (token.kind != PVG_TOKEN_KEY) {
			steps[depth].key.text = NULL;
			steps[depth].index++;
		}
	}
	GString *pointer = g_string_new(NULL);
	for (size_t i = 1; i <= depth; i++)
		append_step(pointer, &steps[i]);
	return g_string_free(pointer, false);
}

void pvg_json_fault(pvg_error **err, enum fault fault, const char *start, const char *at,
		    const char *end)
{
	if (!err)
		return;

	const struct wording wording = diagnose(fault, start, at, end);
	const char *line_start = start;
	uint64_t line = 1, column = 1;

	for (const char *next; (next = memchr(line_start, '\n', at - line_start)); line++)
		line_start = next + 1;
	for (const char *c = line_start; c < at; c++)
		column += (*c & 0xc0) != 0x80;

	char *pointer = pointer_at(start, at, end);
	if (*pointer && fault != TOO_DEEP)
		pvg_error_set(err, PVG_EINVALID, "%s at %.200s (column %" PRIu64 ")", wording.cause,
			      pointer, column);
	else
		pvg_error_set(err, PVG_EINVALID, "%s (column %" PRIu64 ")", wording.cause, column);
	(*err)->line = line;
	(*err)->pointer = pointer;
	if (wording.remedy)
		pvg_error_hint(err, "%s", wording.remedy);
}
