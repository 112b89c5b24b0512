/* The YAML 1.2 core schema: which unquoted scalars are not strings, and how JSON spells them. */
#include "from-yaml.h"

#include <errno.h>
#include <inttypes.h>
#include <provgate/shape.h>
#include <string.h>

#include "../json/bytes.h"

#define DIGITS "0123456789"

static const struct {
	const char *const *spellings;
	const char *json; /* NULL if JSON has no such value */
} words[] = {
	{ PVG_WORDS("", "~", "null", "Null", "NULL"), "null" },
	{ PVG_WORDS("true", "True", "TRUE"), "true" },
	{ PVG_WORDS("false", "False", "FALSE"), "false" },
	{ PVG_WORDS(".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF",
		    "-.inf", "-.Inf", "-.INF"),
	  NULL },
};

static bool refuse_number(const char *text, const char *cause, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "%.40s %s", text, cause);
	return pvg_hint(err, "write null, or put it in quotes to keep it as text");
}

static const char *after_digits(const char *text)
{
	while (is_digit(*text))
		text++;
	return text;
}

static bool is_run(const char *text, const char *alphabet)
{
	return *text && !text[strspn(text, alphabet)];
}

/* @text is `0o` or `0x`, and digits. */
static bool append_in_base(GString *json, const char *text, guint base, pvg_error **err)
{
	errno = 0;
	const uint64_t value = g_ascii_strtoull(text + 2, NULL, base);
	if (errno)
		return refuse_number(text, "is an integer out of range (-2^63 to 2^64-1)", err);
	g_string_append_printf(json, "%" PRIu64, value);
	return true;
}

/* False if @text is no decimal number. YAML allows `+1`, `01`, `.5` and `1.`; JSON allows none. */
static bool append_decimal(GString *json, const char *text)
{
	const char *whole = text + (*text == '+' || *text == '-'), *point = after_digits(whole);
	const char *fraction = point + (*point == '.'), *exponent = after_digits(fraction);
	if (point == whole && exponent == fraction)
		return false;
	if (*exponent &&
	    (g_ascii_tolower(*exponent) != 'e' ||
	     !is_run(exponent + 1 + (exponent[1] == '+' || exponent[1] == '-'), DIGITS)))
		return false;

	while (*whole == '0')
		whole++;
	if (*text == '-' && *whole)
		put_byte(json, '-');
	if (whole == point)
		put_byte(json, '0');
	put(json, whole, fraction - whole);
	if (fraction > point && exponent == fraction)
		put_byte(json, '0');
	put(json, fraction, strlen(fraction));
	return true;
}

bool pvg_yaml_resolve(GString *json, const char *text, pvg_error **err)
{
	if (append_decimal(json, text) || !strchr("0~nNtTfF.+-", *text))
		return true;
	if (g_str_has_prefix(text, "0o") && is_run(text + 2, "01234567"))
		return append_in_base(json, text, 8, err);
	if (g_str_has_prefix(text, "0x") && is_run(text + 2, DIGITS "abcdefABCDEF"))
		return append_in_base(json, text, 16, err);
	for (size_t i = 0; i < G_N_ELEMENTS(words) && strnlen(text, 6) < 6; i++) {
		if (!g_strv_contains(words[i].spellings, text))
			continue;
		if (!words[i].json)
			return refuse_number(text, "is NaN or Infinity, which JSON cannot hold",
					     err);
		g_string_append(json, words[i].json);
		break;
	}
	return true;
}
