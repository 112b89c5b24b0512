/* Reads the parameters of Content-Type and Content-Disposition (RFC 9110, 5.6.6). Neither GLib nor
 * libmicrohttpd offers this; libsoup and GMime do, but would bring Kerberos or GnuPG with them. */
#include "header.h"

#include <glib.h>
#include <string.h>

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

/* What follows @word at the start of @text, blanks aside; NULL if it starts otherwise. */
static const char *after_word(const char *text, const char *word)
{
	text = skip_blanks(text);
	if (g_ascii_strncasecmp(text, word, strlen(word)) != 0)
		return NULL;
	return skip_blanks(text + strlen(word));
}

bool header_is(const char *value, const char *word)
{
	const char *rest = value ? after_word(value, word) : NULL;

	return rest && (*rest == '\0' || *rest == ';');
}

/* Appends the token or quoted string at @at to @out, and returns its end. */
static const char *read_value(GString *out, const char *at)
{
	if (*at != '"') {
		const size_t length = strcspn(at, "; \t");

		g_string_append_len(out, at, length);
		return at + length;
	}
	for (at++; *at && *at != '"'; at++) {
		if (*at == '\\' && at[1])
			at++;
		g_string_append_c(out, *at);
	}
	return at;
}

char *header_parameter(const char *value, const char *name)
{
	for (const char *at = strchr(value, ';'); at; at = strchr(at, ';')) {
		const char *rest = after_word(++at, name);

		at += strcspn(at, "=;");
		if (*at != '=')
			continue;
		const bool wanted = rest == at;
		g_autoptr(GString) text = g_string_new(NULL);
		at = read_value(text, skip_blanks(at + 1));
		if (wanted)
			return g_strdup(text->str);
	}
	return NULL;
}
