/* Base64 and hex. */
#include "format.h"

#include <string.h>

#define DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* GLib's decoder skips what it does not know, so two readers could see different payloads. DSSE
 * allows the URL-safe alphabet, and its writers often leave the padding out. */
static bool measure(size_t *digits, bool *url_safe, const char *text)
{
	*digits = strspn(text, DIGITS "+/");
	*url_safe = text[*digits] == '-' || text[*digits] == '_';
	if (*url_safe)
		*digits = strspn(text, DIGITS "-_");
	size_t padding = strspn(text + *digits, "=");
	if (text[*digits + padding] || *digits % 4 == 1)
		return false;
	return padding == 0 || (padding <= 2 && (*digits + padding) % 4 == 0);
}

GBytes *base64_decode(const char *text)
{
	size_t digits, length;
	bool url_safe;
	if (!measure(&digits, &url_safe, text))
		return NULL;
	g_autofree char *standard = NULL;
	if (url_safe || (digits % 4 != 0 && !text[digits])) {
		standard = g_strconcat(text, text[digits] ? "" : &"==="[(digits + 3) % 4], NULL);
		g_strdelimit(g_strdelimit(standard, "-", '+'), "_", '/');
	}
	void *bytes = g_base64_decode(standard ? standard : text, &length);
	return g_bytes_new_take(bytes, length);
}

GBytes *base64_decode_lines(const char *text)
{
	g_auto(GStrv) lines = g_strsplit_set(text, JSON_SPACE, -1);
	g_autofree char *joined = g_strjoinv("", lines);
	return base64_decode(joined);
}

bool base64_check(json_object *value, pvg_error **err)
{
	size_t digits;
	bool url_safe;
	if (!measure(&digits, &url_safe, json_object_get_string(value)))
		return pvg_fail(err, PVG_EINVALID, "is not base64 on one line");
	return true;
}

GBytes *base64_member(json_object *object, const char *path)
{
	const char *text = pvg_json_string(object, path);
	GBytes *bytes = text ? base64_decode(text) : NULL;
	return bytes ? bytes : g_bytes_new_static("", 0);
}

char *base64_encode(GBytes *bytes)
{
	return g_base64_encode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

char *hex_encode(const uint8_t *bytes, size_t length)
{
	GString *text = g_string_sized_new(2 * length);
	for (size_t i = 0; i < length; i++)
		g_string_append_printf(text, "%02x", bytes[i]);
	return g_string_free(text, false);
}

bool bytes_are(GBytes *bytes, const void *other, size_t length)
{
	if (g_bytes_get_size(bytes) != length)
		return false;
	return length == 0 || memcmp(g_bytes_get_data(bytes, NULL), other, length) == 0;
}
