/* The AWS_* variables, and the profiles of `~/.aws`. */
#include "credentials.h"

#include <provgate/document.h>
#include <string.h>

bool s3_variable(char **out, const char *const *names, pvg_error **err)
{
	for (; *names; names++) {
		const char *value = getenv(*names);
		if (!value || !*value)
			continue;
		for (const char *c = value; *c; c++)
			if (g_ascii_iscntrl(*c))
				return pvg_fail(err, PVG_EUSAGE,
						"$%s holds a control character, such as the "
						"carriage return of a file with CRLF line ends",
						*names);
		*out = g_strdup(value);
		break;
	}
	return true;
}

/* Whether @header, which follows a `[`, names @section. Spaces and quotes around a profile's name
 * do not count. */
static bool is_section(const char *header, const char *section)
{
	g_autofree char *name = g_strstrip(g_strndup(header, strcspn(header, "]")));
	if (!g_str_has_prefix(name, "profile ") || !g_str_has_prefix(section, "profile "))
		return g_str_equal(name, section);
	return g_str_equal(g_strstrip(g_strdelimit(name + strlen("profile "), "\"'", ' ')),
			   section + strlen("profile "));
}

/* These files are Python's dialect of INI, with session tokens on lines too long for inih, `;`
 * comments that GKeyFile refuses, and indented settings that belong to the line above. */
json_object *s3_profile_parse(const char *text, const char *section)
{
	g_auto(GStrv) lines = g_strsplit_set(text, "\r\n", -1);
	json_object *settings = NULL;
	bool inside = false;
	size_t key_indent = SIZE_MAX;
	for (char **each = lines; *each; each++) {
		const size_t indent = strspn(*each, " \t");
		char *line = *each + indent, *equals = strchr(line, '=');
		if (!*line || *line == '#' || *line == ';')
			continue;
		if (*line == '[') {
			inside = is_section(line + 1, section);
			key_indent = SIZE_MAX;
			if (inside && !settings)
				settings = json_object_new_object();
		} else if (inside && equals && indent <= key_indent) {
			g_autofree char *key = g_strstrip(g_ascii_strdown(line, equals - line));
			key_indent = indent;
			if (*g_strstrip(equals + 1))
				pvg_json_set_string(settings, key, equals + 1);
		}
	}
	return settings;
}

static bool read_file(char **out, const char *variable, const char *name, pvg_error **err)
{
	const char *given = g_getenv(variable);
	g_autofree char *path = NULL;
	if (!given || !*given)
		path = g_build_filename(g_get_home_dir(), ".aws", name, NULL);
	else if (g_str_has_prefix(given, "~/"))
		path = g_build_filename(g_get_home_dir(), given + 1, NULL);
	else
		path = g_strdup(given);

	/* /dev/null is the usual way to turn one off. */
	PVG_AUTO(pvg_text) text = NULL;
	if (g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
	    !pvg_text_open(&text, path, NULL, PVG_SETTINGS_LIMIT, err))
		return pvg_recode(err, PVG_EUSAGE);
	*out = text && text->length ? g_strndup(text->bytes, text->length) : g_strdup("");
	return true;
}

bool s3_profile_read(json_object **out, pvg_error **err)
{
	g_autofree char *given = NULL;
	g_autofree char *credentials = NULL;
	g_autofree char *config = NULL;
	if (!s3_variable(&given, PVG_WORDS("AWS_PROFILE", "AWS_DEFAULT_PROFILE"), err) ||
	    !read_file(&credentials, "AWS_SHARED_CREDENTIALS_FILE", "credentials", err) ||
	    !read_file(&config, "AWS_CONFIG_FILE", "config", err))
		return false;

	const char *name = given ? given : "default";
	g_autofree char *section = g_strconcat("profile ", name, NULL);
	json_object *profile = *out = json_object_new_object();
	json_object *keys =
		pvg_json_set(profile, "credentials", s3_profile_parse(credentials, name));
	json_object *settings = s3_profile_parse(config, section);
	if (!settings && g_str_equal(name, "default"))
		settings = s3_profile_parse(config, name);
	pvg_json_set(profile, "config", settings);
	pvg_json_set_bool(profile, "unknown", given && !keys && !settings);
	return true;
}
