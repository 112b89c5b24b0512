/* Rules about a file's name alone. */
#include <fnmatch.h>
#include <string.h>

#include "../base/json/unicode.h"
#include "target.h"

static bool starts_with_parts(const char *path, const char *parts)
{
	const size_t length = strlen(parts);
	return strncmp(path, parts, length) == 0 && (!path[length] || path[length] == '/');
}

/* NULL after the last. */
static const char *next_part(const char *part)
{
	const char *slash = strchr(part, '/');
	return slash ? slash + 1 : NULL;
}

static char *without_trailing_slashes(const char *path)
{
	size_t length = strlen(path);
	while (length > 1 && path[length - 1] == '/')
		length--;
	return g_strndup(path, length);
}

char *pvg_path_parent(const char *path)
{
	g_autofree char *bare = without_trailing_slashes(path);
	return g_path_get_dirname(bare);
}

bool pvg_tree_leaves_out(const char *path)
{
	static const char *const at_the_top[] = {
		PVG_LOCK_FILE, PVG_SIGNATURE_FILE,   ".git",	   ".gitattributes", ".gitignore",
		".github",     ".cache/huggingface", "lost+found",
	};
	for (size_t i = 0; i < G_N_ELEMENTS(at_the_top); i++)
		if (path[0] == at_the_top[i][0] && starts_with_parts(path, at_the_top[i]))
			return true;
	for (const char *part = path; part; part = next_part(part))
		if (g_str_has_prefix(part, "._") || starts_with_parts(part, ".DS_Store") ||
		    starts_with_parts(part, "Thumbs.db"))
			return true;
	return false;
}

char *pvg_nfc(const char *text)
{
	g_autoptr(GString) normal = g_string_new(text);
	pvg_make_nfc(normal);
	return g_strndup(normal->str, normal->len);
}

const char *pvg_path_normalize(char **out, const char *path)
{
	*out = NULL;
	const char *at = path;
	while (*at >= ' ' && *at <= '~')
		at++;
	if (!*at)
		return NULL;
	if (!g_utf8_validate(at, -1, NULL))
		return "has a name that is not UTF-8";
	for (; *at; at = g_utf8_next_char(at))
		if (g_unichar_iscntrl(g_utf8_get_char(at)))
			return "has a control character in its name";

	g_autofree char *normal = pvg_nfc(path);
	if (strcmp(normal, path) != 0)
		*out = pvg_steal(&normal);
	return NULL;
}

static bool glob_excludes(const char *path, const char *glob)
{
	g_autofree char *bare = g_str_has_suffix(glob, "/") ? without_trailing_slashes(glob) : NULL;
	const char *pattern = bare ? bare : glob;
	const bool anchored = strchr(pattern, '/') != NULL;
	const char *start = pattern + (g_str_has_prefix(pattern, "./") ? 2 : pattern[0] == '/');
	for (const char *part = path; part; part = next_part(part)) {
		if (fnmatch(start, part, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
			return true;
		if (anchored)
			break;
	}
	return false;
}

bool pvg_path_excluded(const char *path, const char *const *globs)
{
	for (; globs && *globs; globs++)
		if (glob_excludes(path, *globs))
			return true;
	return false;
}

char *pvg_path_below(const char *place, const char *path)
{
	if (!place || !*place)
		return path && *path ? g_strdup(path) : NULL;
	return g_strconcat(place, path && *path ? "/" : NULL, path, NULL);
}
