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
	FILE *file;
	char *buffer; /* getline()'s */
	size_t capacity;
	char *text; /* the present line, trimmed */
	uint64_t line;
	char *section;
	pvg_error *error;
};

/* Text pasted from a page has no-break spaces, and files joined by `cat` have byte-order marks.
 * inih also takes a vertical tab for indentation. */
static bool is_blank(const char *character)
{
	const gunichar code = g_utf8_get_char(character);
	return g_unichar_isspace(code) || code == 0xfeff || code == '\v';
}

/* In place. */
static char *trim(char *text)
{
	while (is_blank(text))
		text = g_utf8_next_char(text);
	for (char *end = strchr(text, '\0'); end > text && is_blank(end = g_utf8_prev_char(end));)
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

/* fgets() for inih, but for two things. Indentation is dropped, since inih would take it for the
 * continuation of a value. And of a line longer than inih's buffer it gets only the start, since
 * it would take the rest for another line. */
static char *next_line(char *buffer, int capacity, void *data)
{
	struct reader *reader = data;
	if (reader->error || getline(&reader->buffer, &reader->capacity, reader->file) < 0)
		return NULL;
	reader->text = trim(reader->buffer);
	reader->line++;
	if (strchr(reader->text, '\r'))
		pvg_error_set(&reader->error, PVG_EUSAGE,
			      "lines must end in LF or CRLF, not in CR");
	else if (strlen(reader->text) > MAX_LINE)
		pvg_error_set(&reader->error, PVG_EUSAGE, "the line is longer than %d bytes",
			      MAX_LINE);
	else
		note_heading(reader, reader->text);
	g_strlcpy(buffer, reader->text, (size_t)capacity);
	return reader->error ? NULL : buffer;
}

/* Takes the quotes and a comment off *@value, in place. */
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
		if (!close || !strchr("#;", *trim(close + strlen(quotes[i][1]))))
			return pvg_fail(err, PVG_EUSAGE,
					"has a quote that does not close at its end");
		*close = '\0';
		return true;
	}
	for (char *mark = *value; (mark = strpbrk(mark, "#;")); mark++) {
		if (mark > *value && !g_ascii_isspace(mark[-1]))
			continue;
		if (*mark == '#' && !strchr(" \t#", mark[1]))
			return pvg_fail(err, PVG_EUSAGE,
					"may go on at `#`: put it in quotes, or start the comment "
					"with `# `");
		*mark = '\0';
		break;
	}
	*value = trim(*value);
	return true;
}

static bool check_value(const char *value, pvg_error **err)
{
	if (!*value)
		return pvg_fail(err, PVG_EUSAGE, "has no value");
	/* Taken as it stands, such a path would make a directory named `~` or `$HOME`. */
	if (strchr("~$", *value) || strstr(value, "/$") || strstr(value, "${"))
		return pvg_fail(err, PVG_EUSAGE,
				"must be written in full: `~` and variables are not expanded");
	return true;
}

/* Only a section's plugin knows which keys are lists, so pvg_config_validate() judges repeats. */
static bool add_setting(const struct reader *reader, const char *key, const char *value,
			pvg_error **err)
{
	const char *earlier = pvg_config_get(reader->context, reader->section, key);
	if (earlier && !*reader->section)
		return pvg_fail(err, PVG_EUSAGE, "is set twice");
	g_autofree char *all = earlier ? g_strjoin(", ", earlier, value, NULL) : g_strdup(value);
	if (strlen(all) > MAX_LINE)
		return pvg_fail(err, PVG_EUSAGE, "is longer than %d bytes in all", MAX_LINE);
	pvg_config_add(reader->context, reader->section, key, all, reader->line);
	return true;
}

/* inih has found a setting. Its own copies of the section and the value may be cut short. */
static int take_setting(void *data, const char *cut_section, const char *name,
			const char *cut_value)
{
	struct reader *reader = data;
	g_autofree char *own_name = g_strdup(name);
	const char *key = trim(own_name);
	char *value = trim(strpbrk(reader->text, "=:") + 1);
	if (!unwrap(&value, &reader->error) || !check_value(value, &reader->error) ||
	    !add_setting(reader, key, value, &reader->error))
		pvg_error_prefix(&reader->error, "`%s` ", key);
	return 1;
}

static bool parse(pvg_context *context, const pvg_view *view, pvg_error **err)
{
	g_autofree char *text = NULL;
	if (!pvg_text_decode(&text, view->bytes, view->length, err))
		return false;
	FILE *file = fmemopen(text, strlen(text), "r");
	if (!file)
		return pvg_fail(err, PVG_EIO, "cannot read it: %m");
	struct reader reader = { .context = context, .file = file, .section = g_strdup("") };
	const int bad_line = ini_parse_stream(next_line, &reader, take_setting, &reader);
	fclose(file);
	free(reader.buffer);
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
