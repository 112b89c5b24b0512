/* The POSIX extended patterns of `matches`, kept to what glibc handles in bounded time and memory.
 */
#include <locale.h>
#include <regex.h>
#include <string.h>

#include "policy.h"

/* regcomp() writes every `{m,n}` out, and its memory grows with the square of the result. */
#define MAX_PARTS 1024

/* Moves *@at from after a `[` to after its `]`. */
static bool check_brackets(const char **at, pvg_error **err)
{
	const char *c = *at + (**at == '^');
	for (c += *c == ']'; *c && *c != ']'; c++) {
		if (*c & 0x80)
			return pvg_fail(err, PVG_EINVALID,
					"brackets match one byte; write other letters as (a|b)");
		if (*c == '\\' && c[1] && strchr("dDsSwW", c[1]))
			return pvg_fail(err, PVG_EINVALID,
					"in brackets, \\%c is no class; write [0-9], [[:space:]] "
					"or [[:alnum:]_]",
					c[1]);
		if (*c == '[' && c[1] && strchr(":.=", c[1]) && strchr(c, ']'))
			c = strchr(c, ']');
	}
	*at = c + (*c == ']');
	return true;
}

/* Moves *@at from after a `{` to its `}`, and gives how many copies that makes. */
static uint64_t copies(const char **at)
{
	char *end = NULL;
	const uint64_t least = MIN(g_ascii_strtoull(*at, &end, 10), MAX_PARTS);
	const uint64_t most = *end == ',' ? g_ascii_strtoull(end + 1, &end, 10) : 0;
	*at = end;
	return CLAMP(most, least + (end[-1] == ','), MAX_PARTS + 1);
}

/* Refuses what other dialects read in another way, and counts the parts with repeats written out.
 */
static bool check_cost(const char *at, pvg_error **err)
{
	uint64_t opened_at[MAX_PARTS + 1], parts = 0, last = 0; /* where the last atom starts */
	for (size_t depth = 0; *at && parts <= MAX_PARTS;) {
		const char c = *at++;
		if (c == '\\' && g_ascii_isalnum(*at) && !strchr("bBsSwW", *at))
			return pvg_fail(err, PVG_EINVALID, "POSIX has no \\%c%s", *at,
					*at == 'd' ? "; write [0-9] for a digit" : "");
		if (c == '[' && !check_brackets(&at, err))
			return false;
		at += c == '\\' && *at;
		if (c == '{') {
			const uint64_t count = copies(&at);
			parts = last + (parts - last) * MAX(count, 1);
			at += *at == '}';
			continue;
		}
		if (c == '+')
			parts += parts - last;
		else if (c == '(')
			opened_at[depth++] = parts;
		else if (c == ')' && depth)
			last = opened_at[--depth];
		else if (c != '*' && c != '?')
			last = parts;
		parts++;
	}
	return parts <= MAX_PARTS ||
	       pvg_fail(err, PVG_EINVALID,
			"it has more than %d parts once its repeats are written out", MAX_PARTS);
}

/* Sets *@whole to whether all of @text matches. re_match() tries only at the start, where regexec()
 * would try at every byte. */
static bool run(bool *whole, const char *pattern, const char *text, pvg_error **err)
{
	/* The locale of a program that embeds the library must not change what [a-z] means. */
	const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), before = uselocale(plain);
	regex_t compiled;
	const int code = regcomp(&compiled, pattern, REG_EXTENDED);
	if (code == 0) {
		const regoff_t length = (regoff_t)strlen(text);
		*whole = re_match(&compiled, text, length, 0, NULL) == length;
		regfree(&compiled);
	} else {
		char why[128];
		regerror(code, &compiled, why, sizeof why);
		pvg_error_set(err, PVG_EINVALID, "%s", why);
	}
	uselocale(before);
	freelocale(plain);
	return code == 0;
}

bool pvg_pattern_check(json_object *value, pvg_error **err)
{
	const char *pattern = json_object_get_string(value);
	bool whole = false;
	return (check_cost(pattern, err) && run(&whole, pattern, "", err)) ||
	       pvg_prefix(err, "not a usable POSIX extended pattern: ");
}

bool pvg_pattern_matches(const char *pattern, const char *text)
{
	bool whole = false;
	return strlen(text) <= PVG_MAX_MATCHED && run(&whole, pattern, text, NULL) && whole;
}
