/* The YAML 1.2 core schema: which unquoted scalars are not strings, and how JSON spells them. */
#include "from-yaml.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <provgate/shape.h>
#include <string.h>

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

static bool is_run(const char *text, const char *alphabet)
{
	return *text && !text[strspn(text, alphabet)];
}

static bool append_integer(GString *json, const char *text, const char *digits, guint base,
			   pvg_error **err)
{
	bool negative = *text == '-';
	errno = 0;
	uint64_t value = g_ascii_strtoull(digits, NULL, base);
	if (errno || (negative && value > UINT64_C(1) << 63))
		return refuse_number(text, "is an integer out of range (-2^63 to 2^64-1)", err);
	g_string_append_printf(json, "%s%" PRIu64, negative && value ? "-" : "", value);
	return true;
}

/* YAML allows `+1.5`, `01.5`, `.5` and `1.`; JSON allows none of them. */
static bool append_float(GString *json, const char *text, const char *whole, pvg_error **err)
{
	const char *point = whole + strspn(whole, DIGITS);
	const char *fraction = point + (*point == '.');
	const char *exponent = fraction + strspn(fraction, DIGITS);
	if (point == whole && exponent == fraction)
		return true;
	if (*exponent &&
	    (g_ascii_tolower(*exponent) != 'e' ||
	     !is_run(exponent + 1 + (exponent[1] == '+' || exponent[1] == '-'), DIGITS)))
		return true;
	if (!isfinite(g_ascii_strtod(text, NULL)))
		return refuse_number(text, "overflows a double", err);

	whole += strspn(whole, "0");
	if (*text == '-')
		g_string_append_c(json, '-');
	if (whole == point)
		g_string_append_c(json, '0');
	g_string_append_len(json, whole, point - whole);
	g_string_append(json, exponent == fraction ? ".0" : ".");
	g_string_append(json, fraction);
	return true;
}

bool pvg_yaml_resolve(GString *json, const char *text, pvg_error **err)
{
	const char *digits = text + (*text == '+' || *text == '-');
	if (is_run(digits, DIGITS))
		return append_integer(json, text, digits, 10, err);
	if (g_str_has_prefix(text, "0o") && is_run(text + 2, "01234567"))
		return append_integer(json, text, text + 2, 8, err);
	if (g_str_has_prefix(text, "0x") && is_run(text + 2, DIGITS "abcdefABCDEF"))
		return append_integer(json, text, text + 2, 16, err);
	for (size_t i = 0; i < G_N_ELEMENTS(words) && strnlen(text, 6) < 6; i++) {
		if (!g_strv_contains(words[i].spellings, text))
			continue;
		if (!words[i].json)
			return refuse_number(text, "is NaN or Infinity, which JSON cannot hold",
					     err);
		g_string_append(json, words[i].json);
		return true;
	}
	return append_float(json, text, digits, err);
}
