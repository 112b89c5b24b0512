/* The POSIX extended patterns of `matches`, kept to what glibc handles in bounded time
 * and memory. */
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

/* Moves *@at from after a `{` to after its `}`, and gives how many copies that makes; at
 * least one. */
static uint64_t copies(const char **at)
{
	char *end = NULL;
	const uint64_t least = MIN(g_ascii_strtoull(*at, &end, 10), MAX_PARTS);
	const uint64_t most = *end == ',' ? g_ascii_strtoull(end + 1, &end, 10) : 0;
	*at = end + (*end == '}');
	return CLAMP(most, MAX(least + (end[-1] == ','), 1), MAX_PARTS + 1);
}

/* Moves *@at past one character, escape or bracket expression. Refuses those that other dialects
 * read in another way. */
static bool check_symbol(const char **at, pvg_error **err)
{
	const char c = *(*at)++, next = **at;
	if (c == '\\' && g_ascii_isalnum(next) && !strchr("bBsSwW", next))
		return pvg_fail(err, PVG_EINVALID, "POSIX has no \\%c%s", next,
				next == 'd' ? "; write [0-9] for a digit" : "");
	*at += c == '\\' && next;
	return c != '[' || check_brackets(at, err);
}

static bool is_anchor(const char *at)
{
	return *at == '^' || *at == '$' || (*at == '\\' && at[1] && strchr("bB<>`'", at[1]));
}

/* Counts the parts, with every repeat written out. */
static bool check_cost(const char *at, pvg_error **err)
{
	uint64_t opened_at[MAX_PARTS + 1], parts = 0;
	uint64_t last = 0,
		 after_anchor = 0; /* where the last atom starts, and the last anchor ends */
	for (size_t depth = 0; *at && parts <= MAX_PARTS; parts++) {
		const char c = *at;
		after_anchor = is_anchor(at) ? parts + 1 : after_anchor;
		if (!check_symbol(&at, err))
			return false;
		/* Their copies cost regcomp() exponential time. */
		if (c == '{' && after_anchor > last)
			return pvg_fail(err, PVG_EINVALID,
					"an anchor cannot be repeated with {m,n}");
		if (c == '{' || c == '+')
			parts = last + (parts - last) * (c == '+' ? 2 : copies(&at));
		else if (c == '(')
			opened_at[depth++] = parts;
		else if (c == ')' && depth)
			last = opened_at[--depth];
		else if (c != '*' && c != '?')
			last = parts;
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

bool pvg_pattern_check(const char *pattern, pvg_error **err)
{
	bool whole = false;
	return (check_cost(pattern, err) && run(&whole, pattern, "", err)) ||
	       pvg_prefix(err, "not a usable POSIX extended pattern: ");
}

bool pvg_pattern_matches(const char *pattern, const char *text)
{
	bool whole = false;
	return strlen(text) <= PVG_MAX_MATCHED && run(&whole, pattern, text, NULL) && whole;
}
