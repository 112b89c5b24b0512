/* Prints json-c objects as Kiln would, and through that in canonical form. */
#include "canonical.h"
#include "unicode.h"
#include <json-c/json.h>
#include <math.h>
#include <provgate/json.h>

/* Beside the public flags: write NaN and Infinity so that the scanner will refuse them. */
#define NAME_NON_FINITE (1U << 31)

static void print_value(GString *out, json_object *value, uint32_t flags, size_t depth);

static bool drives_terminals(uint32_t code)
{
	return (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

static void escape_safely(GString *out, const char *text, size_t length)
{
	const char *const end = text + length;

	for (const char *at = text; at < end;) {
		uint32_t code = (uint8_t)*at;
		const size_t size = code < 0x80 ? 1 : read_utf8(&code, at, end);

		if (size && !drives_terminals(code)) {
			at += size;
			continue;
		}
		pvg_string_escape(out, text, at - text);
		if (size)
			g_string_append_printf(out, "\\u%04x", code);
		else
			g_string_append(out, "\ufffd");
		text = at += MAX(size, 1);
	}
	pvg_string_escape(out, text, end - text);
}

static void print_string(GString *out, const char *text, size_t length, uint32_t flags)
{
	put_byte(out, '"');
	(flags & PVG_JSON_SAFE ? escape_safely : pvg_string_escape)(out, text, length);
	put_byte(out, '"');
}

static void print_integer(GString *out, json_object *value)
{
	const int64_t integer = json_object_get_int64(value);
	uint64_t rest = integer < 0 ? -(uint64_t)integer : json_object_get_uint64(value);
	char digits[20], *first = digits + sizeof digits;

	if (integer < 0)
		put_byte(out, '-');
	do
		*--first = '0' + rest % 10;
	while (rest /= 10);
	put(out, first, digits + sizeof digits - first);
}

static void print_double(GString *out, double value, uint32_t flags)
{
	char text[PVG_NUMBER_SIZE];

	if (flags & NAME_NON_FINITE && !isfinite(value))
		g_string_append(out, isnan(value) ? "NaN" : "Infinity");
	else
		put(out, text, pvg_format_double(text, value));
}

static void break_line(GString *out, uint32_t flags, size_t depth)
{
	if (flags & PVG_JSON_PRETTY) {
		put_byte(out, '\n');
		memset(reserve(out, 2 * depth), ' ', 2 * depth);
		out->len += 2 * depth;
	}
}

static void print_array(GString *out, json_object *array, uint32_t flags, size_t depth)
{
	const size_t count = json_object_array_length(array);

	put_byte(out, '[');
	for (size_t i = 0; i < count; i++) {
		if (i)
			put_byte(out, ',');
		break_line(out, flags, depth + 1);
		print_value(out, json_object_array_get_idx(array, i), flags, depth + 1);
	}
	if (count)
		break_line(out, flags, depth);
	put_byte(out, ']');
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const json_object_iter *)a)->key, ((const json_object_iter *)b)->key);
}

static void print_object(GString *out, json_object *object, uint32_t flags, size_t depth)
{
	g_autofree json_object_iter *members =
		g_new(json_object_iter, json_object_object_length(object) + 1);
	json_object_iter member;
	size_t count = 0;

	json_object_object_foreachC(object, member)
		members[count++] = member;
	if (flags & PVG_JSON_SORTED)
		qsort(members, count, sizeof *members, by_key);
	put_byte(out, '{');
	for (size_t i = 0; i < count; i++) {
		if (i)
			put_byte(out, ',');
		break_line(out, flags, depth + 1);
		print_string(out, members[i].key, strlen(members[i].key), flags);
		put(out, ": ", flags & PVG_JSON_PRETTY ? 2 : 1);
		print_value(out, members[i].val, flags, depth + 1);
	}
	if (count)
		break_line(out, flags, depth);
	put_byte(out, '}');
}

static void print_value(GString *out, json_object *value, uint32_t flags, size_t depth)
{
	switch (json_object_get_type(value)) {
	case json_type_null:
		g_string_append(out, "null");
		break;
	case json_type_boolean:
		g_string_append(out, json_object_get_boolean(value) ? "true" : "false");
		break;
	case json_type_int:
		print_integer(out, value);
		break;
	case json_type_double:
		print_double(out, json_object_get_double(value), flags);
		break;
	case json_type_string:
		print_string(out, json_object_get_string(value), json_object_get_string_len(value),
			     flags);
		break;
	case json_type_array:
		print_array(out, value, flags, depth);
		break;
	case json_type_object:
		print_object(out, value, flags, depth);
		break;
	}
}

/* Hands the text over, with a final NUL. */
static char *release(size_t *length, GString *text)
{
	if (length)
		*length = text->len;
	text->str[text->len] = '\0';
	return g_string_free(text, false);
}

char *pvg_json_print(size_t *length, json_object *value, uint32_t flags)
{
	GString *out = g_string_new(NULL);

	print_value(out, value, flags, 0);
	return release(length, out);
}

static bool collect(void *data, const void *bytes, size_t length, pvg_error **err)
{
	put(data, bytes, length);
	return true;
}

char *pvg_json_print_canonical(size_t *length, json_object *value, pvg_error **err)
{
	size_t size;
	g_autofree char *printed = pvg_json_print(&size, value, NAME_NON_FINITE);
	g_autoptr(GString) out = g_string_sized_new(size);
	struct pvg_scanner scanner;

	pvg_scanner_init(&scanner, printed, size);
	if (!pvg_scanner_canonicalize(&scanner, PVG_CANONICAL, &(struct pvg_sink){ collect, out },
				      err)) {
		if (err)
			(*err)->line = 0; /* the caller never saw that text */
		return NULL;
	}
	return release(length, g_steal_pointer(&out));
}
