/* Turns libyaml's events into JSON text. libyaml delivers repeated keys, tags, aliases and second
 * documents without a word, so they are refused here. */
#include "from-yaml.h"

#include <provgate/json.h>
#include <string.h>
#include <yaml.h>

#include "../internal.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_event_t, yaml_event_delete)

struct converter {
	yaml_parser_t *parser;
	const char *text;
	size_t length;
	GString *json;
	size_t line; /* where @json ends, from 0 as libyaml counts */
};

/* libyaml's words for the commonest slips say nothing of their cause. */
static const struct {
	const char *words, *hint;
} hints[] = {
	{ "tab character", "indent with spaces, not tabs" },
	{ "cannot start any token",
	  "indent with spaces, not tabs, and quote a value that starts with "
	  "`@`, `%` or a backtick" },
	{ "scanning an alias", "put a value that starts with `*` in quotes" },
	{ "mapping values are not allowed",
	  "check the indentation, and quote a value that holds `: `" },
	{ "expected key", "check the indentation" },
	{ "expected ':'", "write `name: value`, with a space after the colon" },
	{ "unknown escape", "use single quotes for text with backslashes" },
	{ "UTF-8", "save the file as UTF-8" },
};

static uint64_t line_at(const char *text, size_t offset)
{
	uint64_t line = 1;
	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

static bool next(yaml_event_t *event, struct converter *c, pvg_error **err)
{
	const yaml_parser_t *parser = c->parser;
	if (yaml_parser_parse(c->parser, event))
		return true;
	if (!parser->problem)
		return pvg_fail(err, PVG_EIO, "out of memory while reading YAML");
	g_autofree char *cause = g_strjoin(" ", parser->problem, parser->context, NULL);
	pvg_error_set(err, PVG_EINVALID, "invalid YAML: %s", cause);
	for (size_t i = 0; i < G_N_ELEMENTS(hints); i++)
		if (strstr(cause, hints[i].words))
			pvg_error_hint(err, "%s", hints[i].hint);
	if (parser->error == YAML_READER_ERROR)
		return pvg_locate(err, NULL,
				  line_at(c->text, MIN(parser->problem_offset, c->length)));
	/* A scanner's fault, such as an open quote, is where its token began. */
	bool in_token = parser->error == YAML_SCANNER_ERROR && parser->context &&
			!strstr(cause, "tab character");
	return pvg_locate(err, NULL,
			  (in_token ? parser->context_mark : parser->problem_mark).line + 1);
}

static bool refuse(const yaml_event_t *event, const char *cause, const char *hint, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "%s", cause);
	pvg_error_hint(err, "%s", hint);
	return pvg_locate(err, NULL, event->start_mark.line + 1);
}

static bool is_tagged(const yaml_event_t *event)
{
	return (event->type == YAML_SCALAR_EVENT && event->data.scalar.tag) ||
	       (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.tag) ||
	       (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.tag);
}

/* Refuses a node that is not plain data, and moves the JSON to the node's line. */
static bool begin_node(struct converter *c, const yaml_event_t *event, pvg_error **err)
{
	if (event->type == YAML_ALIAS_EVENT)
		return refuse(event, "a YAML alias (`*name`) is not allowed",
			      "write the value out, or quote text that starts with `*`", err);
	if (is_tagged(event))
		return refuse(event, "a YAML tag (`!name`) is not allowed",
			      "remove the tag, or quote text that starts with `!`", err);
	for (; c->line < event->start_mark.line; c->line++)
		g_string_append_c(c->json, '\n');
	return true;
}

static bool write_string(struct converter *c, const yaml_event_t *event, pvg_error **err)
{
	const struct pvg_sink sink = pvg_string_sink(c->json);

	return pvg_json_write_string(&sink, (const char *)event->data.scalar.value,
				     event->data.scalar.length, err);
}

static bool write_scalar(struct converter *c, const yaml_event_t *event, pvg_error **err)
{
	size_t before = c->json->len;
	if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	    !pvg_yaml_resolve(c->json, (const char *)event->data.scalar.value, err))
		return pvg_locate(err, NULL, event->start_mark.line + 1);
	return c->json->len > before || write_string(c, event, err);
}

/* A key is its text as written, so `0: cat` is `"0": "cat"`. */
static bool write_key(struct converter *c, const yaml_event_t *event, GHashTable *seen,
		      pvg_error **err)
{
	if (!begin_node(c, event, err))
		return false;
	if (event->type != YAML_SCALAR_EVENT)
		return refuse(event, "a key is a list or a mapping, which JSON cannot hold",
			      "quote text that starts with `{` or `[`", err);
	const char *key = (const char *)event->data.scalar.value;
	if (strlen(key) != event->data.scalar.length)
		return refuse(event, "a key holds U+0000", "remove it", err);
	if (!g_hash_table_add(seen, g_strdup(key))) {
		g_autofree char *cause = g_strdup_printf("repeated key \"%s\"", key);
		return refuse(event, cause, "keep one of the two", err);
	}
	if (!write_string(c, event, err))
		return false;
	g_string_append_c(c->json, ':');
	return true;
}

static bool write_node(struct converter *c, const yaml_event_t *event, uint32_t depth,
		       pvg_error **err);

static bool write_next_node(struct converter *c, uint32_t depth, pvg_error **err)
{
	g_auto(yaml_event_t) event = { 0 };
	return next(&event, c, err) && write_node(c, &event, depth, err);
}

static bool write_collection(struct converter *c, bool mapping, uint32_t depth, pvg_error **err)
{
	g_autoptr(GHashTable) seen =
		mapping ? g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) : NULL;
	g_string_append_c(c->json, mapping ? '{' : '[');
	for (bool first = true;; first = false) {
		g_auto(yaml_event_t) event = { 0 };
		if (!next(&event, c, err))
			return false;
		if (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT)
			break;
		if (!first)
			g_string_append_c(c->json, ',');
		if (mapping ? !write_key(c, &event, seen, err) || !write_next_node(c, depth, err)
			    : !write_node(c, &event, depth, err))
			return false;
	}
	g_string_append_c(c->json, mapping ? '}' : ']');
	return true;
}

static bool write_node(struct converter *c, const yaml_event_t *event, uint32_t depth,
		       pvg_error **err)
{
	if (!begin_node(c, event, err))
		return false;
	if (event->type == YAML_SCALAR_EVENT)
		return write_scalar(c, event, err);
	/* This also bounds libyaml's time, which is quadratic in the depth. */
	if (depth == PVG_JSON_MAX_DEPTH)
		return refuse(event, "nesting is deeper than " G_STRINGIFY(PVG_JSON_MAX_DEPTH),
			      "flatten the document", err);
	return write_collection(c, event->type == YAML_MAPPING_START_EVENT, depth + 1, err);
}

static bool write_stream(struct converter *c, pvg_error **err)
{
	for (bool found = false;;) {
		g_auto(yaml_event_t) event = { 0 };
		if (!next(&event, c, err))
			return false;
		if (event.type == YAML_STREAM_END_EVENT)
			return found || pvg_fail(err, PVG_EINVALID,
						 "the file is empty: it holds no "
						 "YAML document");
		if (event.type != YAML_DOCUMENT_START_EVENT)
			continue;
		if (found)
			return refuse(&event, "a second YAML document starts here",
				      "keep one document in a file", err);
		found = true;
		if (!write_next_node(c, 0, err))
			return false;
	}
}

/* libyaml follows YAML 1.1 in taking these three for line breaks, which it folds: the data would
 * differ from what a YAML 1.2 reader sees. */
static bool check_line_breaks(const char *text, size_t length, pvg_error **err)
{
	static const char *const breaks[] = { "\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9" };
	for (size_t i = 0; i < G_N_ELEMENTS(breaks); i++) {
		const char *at = memmem(text, length, breaks[i], strlen(breaks[i]));
		if (!at)
			continue;
		gunichar code = g_utf8_get_char(breaks[i]);
		pvg_error_set(err, PVG_EINVALID, "YAML readers disagree on a raw U+%04X", code);
		pvg_error_hint(err, "write \\u%04X inside double quotes", code);
		return pvg_locate(err, NULL, line_at(text, (size_t)(at - text)));
	}
	return true;
}

bool pvg_yaml_to_json(GString *json, const char *text, size_t length, pvg_error **err)
{
	g_auto(yaml_parser_t) parser = { 0 };
	if (!check_line_breaks(text, length, err))
		return false;
	if (!yaml_parser_initialize(&parser))
		return pvg_fail(err, PVG_EIO, "out of memory while reading YAML");
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
	return write_stream(&(struct converter){ &parser, text, length, json, 0 }, err);
}
