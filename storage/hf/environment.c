/* The endpoint, the token and the cache, found as `huggingface_hub` finds them. */
#include "hf.h"

#include <http-client/client.h>
#include <provgate/document.h>
#include <string.h>

#define MAX_SMALL_FILE (16 << 10)

/* The first of @names that is set and not empty. */
static const char *variable(const char *const *names)
{
	for (; *names; names++) {
		const char *value = g_getenv(*names);
		if (value && *value)
			return value;
	}
	return NULL;
}

static bool is_true(const char *value)
{
	g_autofree char *lower = g_ascii_strdown(value ? value : "", -1);
	return g_strv_contains(PVG_WORDS("1", "on", "yes", "true"), lower);
}

/* The path in one of @names, else @fallback, which it takes over. */
static char *path_variable(const char *const *names, char *fallback)
{
	const char *value = variable(names);
	if (!value)
		return fallback;
	g_free(fallback);
	if (g_str_has_prefix(value, "~/"))
		return g_build_filename(g_get_home_dir(), value + 1, NULL);
	return g_strdup(value);
}

static char *below_home(const char *name)
{
	g_autofree char *home =
		path_variable(PVG_WORDS("HF_HOME"),
			      g_build_filename(g_get_user_cache_dir(), "huggingface", NULL));
	return g_build_filename(home, name, NULL);
}

/* A small file's text without the white space around it. *@out stays NULL if there is no file. */
static bool read_word(char **out, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_text) text = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_text_open(&text, path, NULL, MAX_SMALL_FILE, &error))
		*out = g_strstrip(g_strndup(text->length ? text->bytes : "", text->length));
	else if (error->code != PVG_ENOTFOUND)
		return pvg_forward(err, &error) || pvg_recode(err, PVG_EUSAGE);
	return true;
}

bool hf_find_endpoint(char **out, pvg_error **err)
{
	const char *given = variable(PVG_WORDS("HF_ENDPOINT"));
	if (given && !http_is_endpoint(given))
		return pvg_fail(err, PVG_EUSAGE,
				"$HF_ENDPOINT must be like https://HOST, with no user, password or "
				"query");
	*out = g_strdup(given ? given : "https://huggingface.co");
	for (size_t end = strlen(*out); (*out)[end - 1] == '/'; end--)
		(*out)[end - 1] = '\0';
	return true;
}

bool hf_find_token(char **out, pvg_error **err)
{
	if (is_true(g_getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
		return true;
	const char *given = variable(PVG_WORDS("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"));
	g_autofree char *token = g_strstrip(g_strdup(given ? given : ""));
	g_autofree char *path = NULL;
	if (!*token) {
		path = path_variable(PVG_WORDS("HF_TOKEN_PATH"), below_home("token"));
		g_clear_pointer(&token, g_free);
		if (!read_word(&token, path, err))
			return false;
	}
	for (const char *at = token; at && *at; at++)
		if (!g_ascii_isgraph(*at))
			return pvg_fail(err, PVG_EUSAGE,
					"the token in %s is not one word of printable ASCII",
					path ? path : "$HF_TOKEN");
	if (token && *token)
		*out = pvg_steal(&token);
	return true;
}

bool hf_is_offline(void)
{
	return is_true(variable(PVG_WORDS("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")));
}

bool hf_find_cached(char **out, const hf_reference *reference, pvg_error **err)
{
	g_autofree char *cache = path_variable(PVG_WORDS("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"),
					       below_home("hub"));
	g_auto(GStrv) names = g_strsplit(reference->repository, "/", 2);
	g_autofree char *entry = g_strdup_printf("%s/models--%s--%s", cache, names[0], names[1]);
	g_autofree char *ref = g_build_filename(entry, "refs", reference->revision, NULL);
	g_autofree char *commit = NULL;
	if (hf_is_hex(reference->revision, 40))
		commit = g_strdup(reference->revision);
	else if (!read_word(&commit, ref, err))
		return false;

	g_autofree char *path = NULL;
	if (hf_is_hex(commit, 40))
		path = g_build_filename(entry, "snapshots", commit, reference->path, NULL);
	if (!path || !g_file_test(path, G_FILE_TEST_EXISTS)) {
		pvg_error_set(err, PVG_EIO, "the cache %s does not have it, and the Hub is off",
			      cache);
		return pvg_hint(err, "unset $HF_HUB_OFFLINE and $TRANSFORMERS_OFFLINE");
	}
	*out = pvg_steal(&path);
	return true;
}
