/* Reading the INI configuration through inih, without its silent misreadings. */
#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host.h"

#define MAX_CONFIG_SIZE (1 << 20)

struct reader {
	pvg_context *context;
	const char *at, *end;
	uint64_t line;
	const char *section;
	pvg_error *error;
};

static void add_setting(struct reader *reader, const char *key, const char *value)
{
	const struct pvg_setting setting = { g_strdup(reader->section), g_strdup(key),
					     g_strdup(value), reader->line };
	g_array_append_val(reader->context->settings, setting);
	reader->section = setting.section;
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
	reader->section = section;
	add_setting(reader, NULL, NULL);
}

/* Gives inih lines without indentation, which it would take for continuations, and none longer
 * than its buffer, whose tail it would take for another line. */
static char *next_line(char *buffer, int capacity, void *data)
{
	struct reader *reader = data;
	if (reader->at == reader->end || reader->error)
		return NULL;
	const char *newline = memchr(reader->at, '\n', (size_t)(reader->end - reader->at));
	const char *end = newline ? newline : reader->end;
	g_autofree char *line = g_strstrip(g_strndup(reader->at, (size_t)(end - reader->at)));
	reader->at = newline ? newline + 1 : end;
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

/* Taken as it stands, such a path would make a directory named `~` or `$HOME`. */
static bool needs_a_shell(const char *value)
{
	return strchr("~$", *value) && (strchr(value, '/') || value[1] == '{' || !value[1]);
}

static int take_setting(void *data, const char *cut_section, const char *key, const char *value)
{
	struct reader *reader = data;
	if (pvg_config_get(reader->context, reader->section, key))
		pvg_error_set(&reader->error, PVG_EUSAGE, "`%s` is set twice", key);
	else if (!*value)
		pvg_error_set(&reader->error, PVG_EUSAGE, "`%s` has no value", key);
	else if (strchr("\"'", *value) || strstr(value, " #") || strstr(value, "\t#"))
		pvg_error_set(
			&reader->error, PVG_EUSAGE,
			"write the value of `%s` without quotes, and start a comment after it "
			"with ` ;`",
			key);
	else if (g_unichar_isspace(g_utf8_get_char(value)) ||
		 g_unichar_isspace(g_utf8_get_char(g_utf8_prev_char(strchr(value, '\0')))))
		pvg_error_set(
			&reader->error, PVG_EUSAGE,
			"the value of `%s` starts or ends with a no-break or other unusual space",
			key);
	else if (needs_a_shell(value))
		pvg_error_set(&reader->error, PVG_EUSAGE,
			      "`~` and variables are not expanded: write the value of `%s` in full",
			      key);
	else
		add_setting(reader, key, value);
	return 1;
}

static bool parse(pvg_context *context, const pvg_view *view, pvg_error **err)
{
	if (view->length && !g_utf8_validate_len(view->bytes, view->length, NULL))
		return pvg_fail(err, PVG_EUSAGE, "the file is not UTF-8 text; save it as UTF-8");
	struct reader reader = { .context = context,
				 .at = view->bytes + pvg_bom_length(view->bytes, view->length),
				 .end = view->bytes + view->length,
				 .section = "" };
	const int bad_line = ini_parse_stream(next_line, &reader, take_setting, &reader);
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
	context->settings = g_array_new(false, false, sizeof(struct pvg_setting));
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
