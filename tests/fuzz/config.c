/* Whatever a configuration holds, it is read or is a usage error that names the file. */
#include "fuzz.h"

static bool holds(const char *bytes, size_t length, const char *word)
{
	return memmem(bytes, length, word, strlen(word)) != NULL;
}

void fuzz_config(const char *path, const char *bytes, size_t length)
{
	const struct pvg_context_options options = { .size = sizeof options,
						     .config = path,
						     .no_cache = true };
	PVG_AUTO(pvg_context) context = NULL;
	PVG_AUTO(pvg_error) error = NULL;

	/* These two choose code to load, which is not the reader's business. */
	if (holds(bytes, length, "plugin_path") || holds(bytes, length, "hasher"))
		return;
	fuzz_put(path, bytes, length);
	if (!pvg_context_new(&context, &options, &error)) {
		g_assert_true(error->code == PVG_EUSAGE);
		g_assert_true(error->path && g_str_has_suffix(error->path, path));
		return;
	}
	const char *url = pvg_config_get(context, "store", "url");
	if (url)
		g_assert_true(*url && g_utf8_validate(url, -1, NULL) && !strpbrk(url, "\r\n"));
}
