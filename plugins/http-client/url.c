/* Questions about URLs. libcurl parses them, so that what is checked is what it connects to. */
#include "client.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

static char *part_of(CURLU *url, CURLUPart part)
{
	char *text = NULL;
	curl_url_get(url, part, &text, CURLU_NO_DEFAULT_PORT);
	char *copy = g_strdup(text);
	curl_free(text);
	return copy;
}

static bool has_part(CURLU *url, CURLUPart part)
{
	g_autofree char *text = part_of(url, part);
	return text != NULL;
}

/* NULL unless it is an http or https URL. @reference may be NULL. */
static CURLU *parse(const char *base, const char *reference)
{
	g_autoptr(CURLU) url = curl_url();
	if (curl_url_set(url, CURLUPART_URL, base, 0) != CURLUE_OK)
		return NULL;
	if (reference && curl_url_set(url, CURLUPART_URL, reference, 0) != CURLUE_OK)
		return NULL;
	g_autofree char *scheme = part_of(url, CURLUPART_SCHEME);
	if (g_strcmp0(scheme, "http") != 0 && g_strcmp0(scheme, "https") != 0)
		return NULL;
	return pvg_steal(&url);
}

char *http_origin(const char *text)
{
	g_autoptr(CURLU) url = parse(text, NULL);
	if (!url)
		return NULL;
	g_autofree char *scheme = part_of(url, CURLUPART_SCHEME);
	g_autofree char *host = part_of(url, CURLUPART_HOST);
	g_autofree char *port = part_of(url, CURLUPART_PORT);
	return g_strconcat(scheme, "://", host, port ? ":" : NULL, port, NULL);
}

bool http_same_origin(const char *a, const char *b)
{
	g_autofree char *one = http_origin(a);
	g_autofree char *other = http_origin(b);
	return one && other && g_ascii_strcasecmp(one, other) == 0;
}

bool http_is_loopback(const char *text)
{
	g_autoptr(CURLU) url = parse(text, NULL);
	g_autofree char *host = url ? part_of(url, CURLUPART_HOST) : NULL;
	uint8_t address[4];
	if (!host)
		return false;
	if (inet_pton(AF_INET, host, address) == 1)
		return address[0] == 127;
	return g_str_equal(host, "[::1]") || g_ascii_strcasecmp(host, "localhost") == 0;
}

bool http_is_endpoint(const char *text)
{
	g_autoptr(CURLU) url = parse(text, NULL);
	return url && !has_part(url, CURLUPART_USER) && !strpbrk(text, "?#");
}

char *http_resolve(const char *base, const char *reference)
{
	g_autoptr(CURLU) url = parse(base, reference);
	return url ? part_of(url, CURLUPART_URL) : NULL;
}

void http_query_add(GString *query, const char *name, const char *value)
{
	if (!value)
		return;
	g_string_append_printf(query, "%s%s=", query->len ? "&" : "", name);
	g_string_append_uri_escaped(query, value, NULL, false);
}

/* The target of `<URL>; rel="next"` among the links of a header. */
static char *next_link(const char *links)
{
	g_autoptr(GRegex) pattern =
		g_regex_new("<([^<>]*+)>[^<]*?;\\s*rel=\"?next\\b", G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	return g_regex_match(pattern, links, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

bool http_next_page(char **out, const http_reply *reply, pvg_error **err)
{
	const char *links = http_header(reply, "link");
	g_autofree char *link = links ? next_link(links) : NULL;
	g_autofree char *url = link ? http_resolve(reply->url, link) : NULL;
	if (link && !(url && http_same_origin(url, reply->url)))
		return pvg_fail(err, PVG_EINVALID, "the listing goes on at another server");
	*out = pvg_steal(&url);
	return true;
}
