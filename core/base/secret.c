/* Reads a bearer token as people save one. */
#include <provgate/text.h>

#include <glib.h>
#include <provgate/io.h>
#include <string.h>

enum { MAX_FILE_BYTES = 16 << 10 };

/* An empty token is refused, not taken for none: it is usually a secret that failed to arrive. */
bool pvg_secret_parse(char **out, const char *text, size_t length, pvg_error **err)
{
	g_autofree char *copy = g_strndup(length ? text : "", length);
	const bool has_nul = strlen(copy) != length;
	const char *token = g_strstrip(copy + pvg_bom_length(copy, strlen(copy)));
	const char *end = token;

	while (g_ascii_isgraph(*end))
		end++;
	if (has_nul || *end)
		return pvg_fail(err, PVG_EUSAGE, "the token is not one word of printable ASCII");
	if (end == token)
		return pvg_fail(err, PVG_EUSAGE, "the token is empty");
	*out = g_strdup(token);
	return true;
}

bool pvg_secret_read(char **out, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_view) file = NULL;

	if (!pvg_view_open(&file, path, MAX_FILE_BYTES, err))
		return pvg_recode(err, PVG_EUSAGE);
	return pvg_secret_parse(out, file->bytes, file->length, err) || pvg_locate(err, path, 0);
}
