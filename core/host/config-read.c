/* Reading the INI configuration through inih, without its silent misreadings. */
#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host.h"

#define MAX_CONFIG_SIZE (1 << 20)
#define MAX_LINE (32 << 10)

struct reader {
	pvg_context *context;
	char *rest; /* NULL after the last line */
	uint64_t line;
	char *section;
	pvg_error *error;
};

/* Debian's inih takes its buffer's size, 200 bytes by default, from this variable. */
__attribute__((constructor)) static void allow_long_lines(void)
{
	ini_max_line = MAX(ini_max_line, MAX_LINE + 1);
}

/* In place. Unlike g_strstrip(), it also drops the no-break spaces of text pasted from a page. */
static char *trim(char *text)
{
	while (g_unichar_isspace(g_utf8_get_char(text)))
		text = g_utf8_next_char(text);
	for (char *end = strchr(text, '\0');
	     end > text && g_unichar_isspace(g_utf8_get_char(end = g_utf8_prev_char(end)));)
		*end = '\0';
	return text;
}

/* inih cuts long section names and does not tell of empty sections, so headings are noted here. */
static void note_heading(struct reader *reader, const char *line)
{
	const char *close = strchr(line, ']');
	if (line[0] != '[' || !close)
		return;
	const char *rest = close + 1 + strspn(close + 1, " \t");
	if (*rest && !strchr(";#", *rest))
		pvg_error_set(&reader->error, PVG_EUSAGE, "text follows the section's heading");

	g_autofree char *section = g_strstrip(g_strndup(line + 1, (size_t)(close - line - 1)));
	char *name = section + strcspn(section, " \t");
	if (*name) {
		*name++ = ' ';
		g_strchug(name);
	}
	g_free(reader->section);
	reader->section = pvg_steal(&section);
	pvg_config_add(reader->context, reader->section, NULL, NULL, reader->line);
}

/* Gives inih lines without indentation, which it would take for continuations, and none longer
 * than its buffer, whose tail it would take for another line. */
static char *next_line(char *buffer, int capacity, void *data)
{
	struct reader *reader = data;
	if (!reader->rest || reader->error)
		return NULL;
	const char *line = trim(strsep(&reader->rest, "\n"));
	reader->line++;

	const bool comment = line[0] == ';' || line[0] == '#';
	if (strchr(line, '\r'))
		pvg_error_set(&reader->error, PVG_EUSAGE,
			      "lines must end in LF or CRLF, not in CR");
	else if (g_strlcpy(buffer, comment ? "" : line, (size_t)capacity) >= (size_t)capacity)
		pvg_error_set(&reader->error, PVG_EUSAGE, "the line is longer than %d bytes",
			      capacity - 1);
	else
		note_heading(reader, line);
	return reader->error ? NULL : buffer;
}

/* Takes the quotes and a `#` comment off *@value, in place. inih has taken a `;` comment off. */
static bool unwrap(char **value, pvg_error **err)
{
	static const char *const quotes[][2] = {
		{ "\"", "\"" }, { "'", "'" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" }
	};
	for (size_t i = 0; i < G_N_ELEMENTS(quotes); i++) {
		if (!g_str_has_prefix(*value, quotes[i][0]))
			continue;
		*value += strlen(quotes[i][0]);
		char *close = strstr(*value, quotes[i][1]);
		if (!close || !strchr("#", *trim(close + strlen(quotes[i][1]))))
			return pvg_fail(
				err, PVG_EUSAGE,
				"has a quote that does not close at its end, or before a ` ;`");
		*close = '\0';
		return true;
	}
	for (char *hash = *value; (hash = strchr(hash, '#')); hash++) {
		if (hash > *value && !g_ascii_isspace(hash[-1]))
			continue;
		if (!strchr(" \t#", hash[1]))
			return pvg_fail(err, PVG_EUSAGE,
					"may go on at `#`: put it in quotes, or start the comment "
					"with `# `");
		*hash = '\0';
		break;
	}
	*value = trim(*value);
	return true;
}

static bool check_value(const char *value, pvg_error **err)
{
	/* To inih, `key =; comment` has no comment. */
	if (!*value || *value == ';')
		return pvg_fail(err, PVG_EUSAGE, "has no value");
	/* Taken as it stands, such a path would make a directory named `~` or `$HOME`. */
	if (strchr("~$", *value) || strstr(value, "/$") || strstr(value, "${"))
		return pvg_fail(err, PVG_EUSAGE,
				"must be written in full: `~` and variables are not expanded");
	return true;
}

static int take_setting(void *data, const char *cut_section, const char *name, const char *text)
{
	struct reader *reader = data;
	g_autofree char *own_name = g_strdup(name), *own_text = g_strdup(text);
	char *key = trim(own_name), *value = trim(own_text);
	if (pvg_config_get(reader->context, reader->section, key))
		pvg_error_set(&reader->error, PVG_EUSAGE, "is set twice");
	else if (unwrap(&value, &reader->error) && check_value(value, &reader->error))
		pvg_config_add(reader->context, reader->section, key, value, reader->line);
	pvg_error_prefix(&reader->error, "`%s` ", key);
	return 1;
}

static bool parse(pvg_context *context, const pvg_view *view, pvg_error **err)
{
	g_autofree char *text = NULL;
	if (!pvg_text_decode(&text, view->bytes, view->length, err))
		return false;
	struct reader reader = { .context = context, .rest = text, .section = g_strdup("") };
	const int bad_line = ini_parse_stream(next_line, &reader, take_setting, &reader);
	g_free(reader.section);
	if (reader.error) {
		pvg_error_move(err, &reader.error);
		return pvg_locate(err, NULL, reader.line);
	}
	if (bad_line) {
		pvg_error_set(err, PVG_EUSAGE, "expected `[section]` or `key = value`");
		return pvg_locate(err, NULL, (uint64_t)bad_line);
	}
	return true;
}

/* A file that cannot be looked at counts as present: passing over it could unbind a slot. */
static bool may_exist(const char *path)
{
	return path && (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
			(errno != ENOENT && errno != ENOTDIR));
}

static char *choose_file(const char *asked)
{
	static const char system_file[] = SYSCONFDIR "/provgate/provgate.ini";
	const char *named = asked ? asked : getenv("PROVGATE_CONFIG");
	if (named && *named)
		return g_canonicalize_filename(named, NULL);
	g_autofree char *own = pvg_xdg_path("XDG_CONFIG_HOME", ".config", "provgate.ini");
	if (may_exist(own))
		return pvg_steal(&own);
	return may_exist(system_file) ? g_strdup(system_file) : NULL;
}

bool pvg_config_read(pvg_context *context, const char *path, pvg_error **err)
{
	context->settings = json_object_new_object();
	context->config_path = choose_file(path);
	if (!context->config_path || strcmp(context->config_path, "/dev/null") == 0)
		return true;

	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_view_open(&view, context->config_path, MAX_CONFIG_SIZE, &error) &&
	    parse(context, view, &error))
		return true;
	if (error->code != PVG_EIO)
		error->code = PVG_EUSAGE;
	pvg_error_locate(&error, context->config_path, 0);
	return pvg_forward(err, &error);
}
