/* Reading an `oci://` URL, and a registry's challenge. */
#include "format.h"

#include <string.h>

#define MAX_REFERENCE 1024
#define NAME_PART "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
#define REFERENCE                                                              \
	"^((?:[A-Za-z0-9][A-Za-z0-9.-]*|\\[[0-9a-fA-F:]+\\])(?::[0-9]{1,5})?)" \
	"/(" NAME_PART "(?:/" NAME_PART ")*)"                                  \
	"(?::([A-Za-z0-9_][A-Za-z0-9_.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?\\z"

static char *group(const GMatchInfo *match, int number)
{
	g_autofree char *text = g_match_info_fetch(match, number);
	return text && *text ? pvg_steal(&text) : NULL;
}

bool oci_reference_parse(oci_reference *out, const char *location, pvg_error **err)
{
	*out = (oci_reference){ 0 };
	g_autoptr(GRegex) pattern = g_regex_new(REFERENCE, G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	if (strlen(location) > MAX_REFERENCE || !g_regex_match(pattern, location, 0, &match)) {
		pvg_error_set(err, PVG_EUSAGE, "a registry URL is malformed");
		return pvg_hint(err,
				"write oci://HOST/NAME:TAG or oci://HOST/NAME@sha256:HEX, with "
				"the name in lower case and no user or password");
	}
	out->host = group(match, 1);
	out->name = group(match, 2);
	out->tag = group(match, 3);
	g_autofree char *digest = group(match, 4);
	out->pinned = digest && pvg_digest_parse(&out->digest, digest, strlen(digest));
	if (!out->tag && !out->pinned)
		out->tag = g_strdup("latest");
	return true;
}

void oci_reference_clear(oci_reference *reference)
{
	g_free(reference->host);
	g_free(reference->name);
	g_free(reference->tag);
}

/* Reads a token or a quoted string, in which commas and escapes may occur. */
static char *take_value(const char **text)
{
	const char *at = *text;
	GString *value = g_string_new(NULL);
	if (*at == '"') {
		for (at++; *at && *at != '"'; at++) {
			at += at[0] == '\\' && at[1];
			g_string_append_c(value, *at);
		}
		at += *at == '"';
	} else {
		g_string_append_len(value, at, strcspn(at, ", \t"));
		at += value->len;
	}
	*text = at;
	return g_string_free(value, false);
}

char *oci_challenge_value(const char *challenge, const char *name)
{
	for (const char *at = challenge; *at;) {
		const char *word = at + strspn(at, ", \t");
		const size_t length = strcspn(word, "=, \t");
		at = word + length;
		if (*at != '=')
			continue;
		at++;
		g_autofree char *value = take_value(&at);
		if (length == strlen(name) && g_ascii_strncasecmp(word, name, length) == 0)
			return pvg_steal(&value);
	}
	return NULL;
}
