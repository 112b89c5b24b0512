/* Reading an `oci://` URL, and a registry's challenge. */
#include "format.h"

#include <string.h>

#define MAX_REFERENCE 1024
#define NAME_PART "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
#define HOST "(?<host>(?:[A-Za-z0-9][A-Za-z0-9.-]*|\\[[0-9a-fA-F:]+\\])(?::[0-9]{1,5})?)"
#define VERSION_PART \
	"(?::(?<tag>[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}))?(?:@(?<digest>sha256:[0-9a-f]{64}))?\\z"
#define IN_REGISTRY "^" HOST "/(?<name>" NAME_PART "(?:/" NAME_PART ")*)" VERSION_PART
#define IN_DIRECTORY "^(?<name>.+?)" VERSION_PART

static char *group(const GMatchInfo *match, const char *name)
{
	g_autofree char *text = g_match_info_fetch_named(match, name);
	return text && *text ? pvg_steal(&text) : NULL;
}

static bool parse(oci_reference *out, const char *form, const char *location)
{
	*out = (oci_reference){ 0 };
	g_autoptr(GRegex) pattern = g_regex_new(form, G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	if (strlen(location) > MAX_REFERENCE || !g_regex_match(pattern, location, 0, &match))
		return false;
	out->host = group(match, "host");
	out->name = group(match, "name");
	out->tag = group(match, "tag");
	g_autofree char *digest = group(match, "digest");
	out->pinned = digest && pvg_digest_parse(&out->digest, digest, strlen(digest));
	return true;
}

bool oci_reference_parse(oci_reference *out, const char *location, pvg_error **err)
{
	if (!parse(out, IN_REGISTRY, location)) {
		pvg_error_set(err, PVG_EUSAGE, "a registry URL is malformed");
		return pvg_hint(err,
				"write oci://HOST/NAME:TAG or oci://HOST/NAME@sha256:HEX, with "
				"the name in lower case and no user or password");
	}
	if (!out->tag && !out->pinned)
		out->tag = g_strdup(OCI_DEFAULT_TAG);
	return true;
}

bool oci_path_reference_parse(oci_reference *out, const char *location, pvg_error **err)
{
	return parse(out, IN_DIRECTORY, location) ||
	       pvg_fail(err, PVG_EUSAGE, "write a layout's URL as oci-layout://DIRECTORY[:TAG]");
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
