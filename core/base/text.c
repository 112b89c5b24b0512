/* Printing text that came from anywhere, and finding the word that was meant. */
#include <string.h>

#include "base.h"

#define LINE_WIDTH 80
#define UTF16_STEP (1 << 20)

static bool is_unsafe(gunichar c)
{
	const bool control = c < 0x20 || (c >= 0x7f && c <= 0x9f);
	const bool separator_or_direction = c == 0x061c || c == 0x200e || c == 0x200f ||
					    (c >= 0x2028 && c <= 0x202e) ||
					    (c >= 0x2066 && c <= 0x2069);
	return control || separator_or_direction;
}

size_t pvg_bom_length(const char *text, size_t length)
{
	return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

bool pvg_is_utf16(const char *bytes, size_t length)
{
	return length >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
}

bool pvg_utf16_convert(const struct pvg_sink *sink, const char *bytes, size_t length,
		       pvg_error **err)
{
	const char *encoding = *bytes == '\xff' ? "UTF-16LE" : "UTF-16BE";

	for (gsize at = 2, used = 0, converted; at < length; at += used) {
		g_autofree char *piece = g_convert(bytes + at, (gssize)MIN(length - at, UTF16_STEP),
						   "UTF-8", encoding, &used, &converted, NULL);
		if (!piece || used == 0)
			return pvg_fail(err, PVG_EINVALID, "is not valid %s at byte %zu", encoding,
					at + used + 1);
		if (!sink->write(sink->data, piece, converted, err))
			return false;
	}
	return true;
}

bool pvg_text_decode(char **out, const char *bytes, size_t length, pvg_error **err)
{
	const size_t mark = pvg_bom_length(bytes, length);
	g_autoptr(GString) text = g_string_new(NULL);
	bool valid = true;

	if (pvg_is_utf16(bytes, length))
		valid = pvg_utf16_convert(PVG_STRING_SINK(text), bytes, length, NULL);
	else if (length)
		g_string_append_len(text, bytes + mark, (gssize)(length - mark));
	if (!valid || !g_utf8_validate_len(text->str, text->len, NULL))
		return pvg_fail(err, PVG_EINVALID, "is not UTF-8 text; save it as UTF-8");
	*out = g_string_free(pvg_steal(&text), false);
	return true;
}

char *pvg_escape(const char *text, size_t length)
{
	GString *out = g_string_sized_new(length);
	for (const char *at = text, *end = text + length; at < end;) {
		const gunichar c = g_utf8_get_char_validated(at, end - at);
		if (!g_unichar_validate(c)) {
			g_string_append_printf(out, "\\x%02x", (uint8_t)*at++);
			continue;
		}
		if (c == '\n')
			g_string_append(out, "\\n");
		else if (is_unsafe(c))
			g_string_append_printf(out, c < 0x80 ? "\\x%02x" : "\\u%04x", c);
		else
			g_string_append_unichar(out, c);
		at = g_utf8_next_char(at);
	}
	return g_string_free(out, false);
}

void pvg_print(const struct pvg_printer *printer, enum pvg_style style, const char *format, ...)
{
	static const char *const colours[] = {
		[PVG_GOOD] = "32",  [PVG_WARNING] = "33", [PVG_BAD] = "1;31",
		[PVG_STRONG] = "1", [PVG_FAINT] = "2",
	};
	g_autofree char *text = PVG_FORMATTED(format);
	g_autofree char *escaped = pvg_escape(text, strlen(text));
	if (printer->colour && style != PVG_PLAIN)
		fprintf(printer->file, "\033[%sm%s\033[0m", colours[style], escaped);
	else
		fputs(escaped, printer->file);
}

void pvg_print_line(const struct pvg_printer *printer, const char *format, ...)
{
	g_autofree char *text = PVG_FORMATTED(format);
	pvg_print(printer, PVG_PLAIN, "%s", text);
	fputc('\n', printer->file);
}

void pvg_print_wrapped(const struct pvg_printer *printer, size_t column, const char *text)
{
	for (size_t used = column; *text; text += strspn(text, " ")) {
		const size_t length = strcspn(text, " ");
		if (used > column && used + 1 + length > LINE_WIDTH) {
			fprintf(printer->file, "\n%*s", (int)column, "");
			used = column;
		}
		const char *space = used > column ? " " : "";
		pvg_print(printer, PVG_PLAIN, "%s%.*s", space, (int)length, text);
		used += strlen(space) + length;
		text += length;
	}
	fputc('\n', printer->file);
}

#define COMPARED_LENGTH 64
#define SHORTEST_ABBREVIATION 3
#define LISTED_WORDS 12

/* Levenshtein distance, ignoring ASCII case. */
static size_t distance(const char *a, const char *b)
{
	const size_t rows = strnlen(a, COMPARED_LENGTH), columns = strnlen(b, COMPARED_LENGTH);
	size_t row[COMPARED_LENGTH + 1];
	for (size_t j = 0; j <= columns; j++)
		row[j] = j;
	for (size_t i = 1; i <= rows; i++) {
		size_t diagonal = row[0]++;
		for (size_t j = 1; j <= columns; j++) {
			const size_t changed =
				diagonal + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]));
			const size_t inserted = MIN(row[j], row[j - 1]) + 1;
			diagonal = row[j];
			row[j] = MIN(changed, inserted);
		}
	}
	return row[columns];
}

static bool is_swapped(const char *a, const char *b)
{
	size_t i = 0;
	while (a[i] && a[i] == b[i])
		i++;
	if (!a[i] || !b[i] || a[i] != b[i + 1] || b[i] != a[i + 1])
		return false;
	return strcmp(a + i + 2, b + i + 2) == 0;
}

/* Two letters that changed places count as one slip, and so does a word that was cut short, as
 * `prod` for `production`. */
static size_t slips(const char *typed, const char *word)
{
	const size_t apart = is_swapped(typed, word) ? 1 : distance(typed, word);
	const bool cut = strlen(typed) >= SHORTEST_ABBREVIATION && g_str_has_prefix(word, typed);
	return cut ? MIN(apart, 1) : apart;
}

const char *pvg_nearest(const char *word, const char *const *words)
{
	const char *nearest = NULL;
	size_t least = SIZE_MAX;
	for (; words && *words; words++) {
		const size_t apart = slips(word, *words);
		if (apart < least) {
			least = apart;
			nearest = *words;
		}
	}
	return nearest;
}

const char *pvg_meant(const char *word, const char *const *words)
{
	const char *nearest = pvg_nearest(word, words);
	if (!nearest)
		return NULL;
	/* Dashes, or a first part such as `model.`, make no word that shares them likelier. */
	size_t shared = strspn(word, "-");
	const char *dot = strchr(word, '.');
	if (dot && strncmp(word, nearest, dot + 1 - word) == 0)
		shared = dot + 1 - word;
	/* Any further, and it is another word: `pull` is no slip for `push`. */
	return slips(word, nearest) <= (strnlen(word + shared, COMPARED_LENGTH) + 1) / 3 ? nearest
											 : NULL;
}

bool pvg_fail_unknown(pvg_error **err, const char *what, const char *word, const char *const *words)
{
	const char *meant = pvg_meant(word, words);
	if (meant)
		return pvg_fail(err, PVG_EUSAGE, "unknown %s `%s`; did you mean `%s`?", what, word,
				meant);
	if (*word == '-' || !words || !*words || g_strv_length((char **)words) > LISTED_WORDS)
		return pvg_fail(err, PVG_EUSAGE, "unknown %s `%s`", what, word);
	g_autofree char *all = g_strjoinv(", ", (char **)words);
	return pvg_fail(err, PVG_EUSAGE, "unknown %s `%s`; use one of: %s", what, word, all);
}

bool pvg_is_short_name(const char *name)
{
	enum { LONGEST = 63 };
	const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-");
	return g_ascii_isalnum(name[0]) && !name[length] && length <= LONGEST;
}

bool pvg_duration_parse(int64_t *out, const char *text, pvg_error **err)
{
	static const char units[] = "smhd";
	static const int64_t seconds[] = { 1, 60, 3600, 86400 };
	const int64_t longest = INT64_C(100) * 365 * 86400;
	const size_t digits = text ? strspn(text, "0123456789") : 0;
	const bool has_one_unit = digits && digits <= 12 && text[digits] && !text[digits + 1];
	const char *unit = has_one_unit ? strchr(units, text[digits]) : NULL;
	*out = unit ? g_ascii_strtoll(text, NULL, 10) * seconds[unit - units] : 0;
	if (unit && *out <= longest)
		return true;
	return pvg_fail(
		err, PVG_EINVALID,
		"a duration is a whole number and s, m, h or d, such as 90m, up to 100 years");
}
