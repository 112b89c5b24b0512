/* Reading an `hf://` URL. */
#include "hf.h"

#include <provgate/shape.h>
#include <provgate/storage.h>
#include <string.h>

#define MAX_NAME 96

bool hf_is_hex(const char *text, size_t length)
{
	return text && strspn(text, "0123456789abcdef") == length && !text[length];
}

static bool is_name(const char *name)
{
	return strlen(name) <= MAX_NAME &&
	       g_regex_match_simple("^(?!.*(--|\\.\\.))\\w([\\w.-]*\\w)?\\z", name, G_REGEX_RAW, 0);
}

static bool fail_url(const char *why, pvg_error **err)
{
	pvg_error_set(err, PVG_EUSAGE, "a Hub URL %s", why);
	return pvg_hint(err, "write hf://OWNER/NAME, or hf://OWNER/NAME@REVISION/PATH");
}

/* A slash ends a revision, but for those of pull requests and conversions. */
static size_t revision_length(const char *text)
{
	size_t start = 0;
	if (g_str_has_prefix(text, "refs/pr/"))
		start = strlen("refs/pr/");
	else if (g_str_has_prefix(text, "refs/convert/"))
		start = strlen("refs/convert/");
	return start + strcspn(text + start, "/");
}

bool hf_reference_parse(hf_reference *out, const char *location, pvg_error **err)
{
	*out = (hf_reference){ 0 };
	if (g_str_has_prefix(location, "models/"))
		location += strlen("models/");
	g_autofree char *owner = g_strndup(location, strcspn(location, "/"));
	if (g_strv_contains(PVG_WORDS("datasets", "spaces", "kernels", "buckets", "model",
				      "dataset", "space", "kernel", "bucket"),
			    owner))
		return fail_url("must name a model: datasets, spaces, kernels and buckets are not "
				"read, and the type is written `models/` or left out",
				err);
	const char *rest = location + strlen(owner);
	if (!*rest++)
		return fail_url("needs both an owner and a name", err);
	g_autofree char *name = g_strndup(rest, strcspn(rest, "/@"));
	if (!is_name(owner) || !is_name(name) || g_str_has_suffix(name, ".git"))
		return fail_url("has an owner or a name that the Hub does not allow", err);
	out->repository = g_strconcat(owner, "/", name, NULL);
	rest += strlen(name);

	if (*rest == '@') {
		const char *end = rest + 1 + revision_length(rest + 1);
		out->revision = g_uri_unescape_segment(rest + 1, end, NULL);
		rest = end;
	} else {
		out->revision = g_strdup("main");
	}
	if (!out->revision || !pvg_is_key(out->revision))
		return fail_url("has an empty or malformed revision", err);

	out->path = g_strdup(rest + (*rest == '/'));
	for (size_t end = strlen(out->path); end > 0 && out->path[end - 1] == '/'; end--)
		out->path[end - 1] = '\0';
	if (*out->path && !pvg_is_key(out->path))
		return fail_url("has an empty, `.` or `..` part in its path", err);
	return true;
}

void hf_reference_clear(hf_reference *reference)
{
	g_free(reference->repository);
	g_free(reference->revision);
	g_free(reference->path);
}
