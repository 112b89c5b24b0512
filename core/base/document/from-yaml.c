/* Turns libyaml's events into JSON text. What the reader of that text refuses in any case, such as
 * a repeated key, is left to it. */
#include "from-yaml.h"

#include <string.h>
#include <yaml.h>

#include "../json/unicode.h"

#define LEAST_COPY_LIMIT (1 << 20)

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_event_t, yaml_event_delete)

struct converter {
	yaml_parser_t *parser;
	const char *text;
	size_t length;
	GString *json;
	size_t line;	     /* where @json ends, from 0 as libyaml counts */
	GHashTable *anchors; /* struct anchor, by name */
	GPtrArray *merged;   /* the value of each `<<`, which may hold anchors */
	size_t copied;	     /* bytes, by aliases and merges */
};

/* Where the JSON of a node with an anchor lies. */
struct anchor {
	const GString *json;
	size_t from, to;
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

/* What text that was pasted from a web page brings along, which is hard to see as the cause. */
static const struct {
	const char *text, *hint;
} pasted[] = {
	{ ":\xc2\xa0", "replace the no-break space (U+00A0) after a colon by a plain space" },
	{ "\n```", "remove the lines that start with ```" },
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
	for (size_t i = 0; i < G_N_ELEMENTS(pasted); i++)
		if (memmem(c->text, c->length, pasted[i].text, strlen(pasted[i].text)))
			pvg_error_hint(err, "%s", pasted[i].hint);
	if (parser->error == YAML_READER_ERROR)
		return pvg_locate(err, NULL,
				  line_at(c->text, MIN(parser->problem_offset, c->length)));
	/* A scanner's fault, such as an open quote, is where its token began. */
	bool in_token = parser->error == YAML_SCANNER_ERROR && parser->context &&
			!strstr(cause, "tab character");
	return pvg_locate(err, NULL,
			  (in_token ? parser->context_mark : parser->problem_mark).line + 1);
}

static bool refuse_node(const yaml_event_t *event, const char *cause, const char *hint,
			pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "%s", cause);
	pvg_error_hint(err, "%s", hint);
	return pvg_locate(err, NULL, event->start_mark.line + 1);
}

/* Refuses a node that is not plain data, and moves the JSON to the node's line. */
static bool begin_node(const char **anchor, struct converter *c, const yaml_event_t *event,
		       pvg_error **err)
{
	const yaml_char_t *name = NULL, *tag = NULL;

	if (event->type == YAML_SCALAR_EVENT) {
		name = event->data.scalar.anchor;
		tag = event->data.scalar.tag;
	} else if (event->type == YAML_SEQUENCE_START_EVENT) {
		name = event->data.sequence_start.anchor;
		tag = event->data.sequence_start.tag;
	} else if (event->type == YAML_MAPPING_START_EVENT) {
		name = event->data.mapping_start.anchor;
		tag = event->data.mapping_start.tag;
	}
	if (tag)
		return refuse_node(event, "a YAML tag (`!name`) is not allowed",
				   "remove the tag, or quote text that starts with `!`; in Python, "
				   "write the file with yaml.safe_dump()",
				   err);
	if ((*anchor = (const char *)name))
		g_hash_table_remove(c->anchors, name);
	for (; c->line < event->start_mark.line; c->line++)
		put_byte(c->json, '\n');
	return true;
}

static void write_string(struct converter *c, const yaml_event_t *event)
{
	put_byte(c->json, '"');
	pvg_string_escape(c->json, (const char *)event->data.scalar.value,
			  event->data.scalar.length);
	put_byte(c->json, '"');
}

static bool write_scalar(struct converter *c, const yaml_event_t *event, pvg_error **err)
{
	const size_t before = c->json->len;
	if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	    !pvg_yaml_resolve(c->json, (const char *)event->data.scalar.value, err))
		return pvg_locate(err, NULL, event->start_mark.line + 1);
	if (c->json->len == before)
		write_string(c, event);
	return true;
}

/* Aliases of aliases grow exponentially. */
static bool count_copy(struct converter *c, const yaml_event_t *event, size_t length,
		       pvg_error **err)
{
	c->copied += length;
	return c->copied <= MAX(LEAST_COPY_LIMIT, c->length) ||
	       refuse_node(event,
			   "aliases and merges copy more than the limit: 1 MiB, or the file's size "
			   "if that is more",
			   "write the values out", err);
}

/* The copy goes on one line, that of the alias. */
static bool write_alias(struct converter *c, const yaml_event_t *event, pvg_error **err)
{
	const struct anchor *anchor = g_hash_table_lookup(c->anchors, event->data.alias.anchor);
	if (!anchor)
		return refuse_node(event, "an alias (`*name`) names no earlier value (`&name`)",
				   "put text that starts with `*` in quotes", err);
	if (!count_copy(c, event, anchor->to - anchor->from, err))
		return false;
	for (size_t i = anchor->from; i < anchor->to; i++)
		if (anchor->json->str[i] != '\n')
			put_byte(c->json, anchor->json->str[i]);
	return true;
}

/* A key is its text as written, so `0: cat` is `"0": "cat"`. */
static bool write_key(struct converter *c, const yaml_event_t *event, pvg_error **err)
{
	const char *anchor;
	if (!begin_node(&anchor, c, event, err))
		return false;
	if (event->type != YAML_SCALAR_EVENT)
		return refuse_node(event, "a key is a list, a mapping or an alias, not text",
				   "quote text that starts with `{`, `[` or `*`", err);
	write_string(c, event);
	put_byte(c->json, ':');
	return true;
}

static bool write_node(struct converter *c, const yaml_event_t *event, uint32_t depth,
		       pvg_error **err);

static bool write_next_node(struct converter *c, uint32_t depth, pvg_error **err)
{
	g_auto(yaml_event_t) event = { 0 };
	return next(&event, c, err) && write_node(c, &event, depth, err);
}

static bool is_merge_key(const yaml_event_t *event)
{
	return event->type == YAML_SCALAR_EVENT && event->data.scalar.plain_implicit &&
	       strcmp((const char *)event->data.scalar.value, "<<") == 0;
}

/* Converts the value of a `<<` aside, to be merged once the mapping's own keys are known. */
static bool read_merged(GString **out, struct converter *c, const yaml_event_t *key, uint32_t depth,
			pvg_error **err)
{
	GString *const json = c->json;
	const size_t line = c->line;

	if (*out)
		return refuse_node(key, "repeated key `<<`", "write `<<: [*first, *second]`", err);
	g_ptr_array_add(c->merged, *out = c->json = g_string_new(NULL));
	const bool read = write_next_node(c, depth, err);
	c->json = json;
	c->line = line;
	return read && count_copy(c, key, (*out)->len, err);
}

static bool write_collection(struct converter *c, const yaml_event_t *start, uint32_t depth,
			     pvg_error **err)
{
	const bool mapping = start->type == YAML_MAPPING_START_EVENT;
	const size_t from = c->json->len;
	GString *merged = NULL;

	/* This also bounds libyaml's time, which is quadratic in the depth. */
	if (depth > PVG_JSON_MAX_DEPTH)
		return refuse_node(start, "nesting is deeper than " G_STRINGIFY(PVG_JSON_MAX_DEPTH),
				   "flatten the document", err);
	put_byte(c->json, mapping ? '{' : '[');
	for (;;) {
		g_auto(yaml_event_t) event = { 0 };
		if (!next(&event, c, err))
			return false;
		if (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT)
			break;
		if (mapping && is_merge_key(&event)) {
			if (!read_merged(&merged, c, &event, depth, err))
				return false;
			continue;
		}
		if (c->json->len > from + 1)
			put_byte(c->json, ',');
		if (mapping ? !write_key(c, &event, err) || !write_next_node(c, depth, err)
			    : !write_node(c, &event, depth, err))
			return false;
	}
	put_byte(c->json, mapping ? '}' : ']');
	return !merged || pvg_yaml_merge(c->json, from, merged, err) ||
	       pvg_locate(err, NULL, start->start_mark.line + 1);
}

static bool write_node(struct converter *c, const yaml_event_t *event, uint32_t depth,
		       pvg_error **err)
{
	const char *name;
	if (!begin_node(&name, c, event, err))
		return false;

	struct anchor anchor = { c->json, c->json->len };
	if (!(event->type == YAML_SCALAR_EVENT	? write_scalar(c, event, err)
	      : event->type == YAML_ALIAS_EVENT ? write_alias(c, event, err)
						: write_collection(c, event, depth + 1, err)))
		return false;
	anchor.to = c->json->len;
	/* An anchor of this name inside the node came later, and so stays. */
	if (name && !g_hash_table_contains(c->anchors, name))
		g_hash_table_insert(c->anchors, g_strdup(name), g_memdup2(&anchor, sizeof anchor));
	return true;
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
			return refuse_node(&event, "a second YAML document starts here",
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

static void free_string(void *string)
{
	g_string_free(string, TRUE);
}

bool pvg_yaml_to_json(GString *json, const char *text, size_t length, pvg_error **err)
{
	g_autoptr(GHashTable) anchors =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(GPtrArray) merged = g_ptr_array_new_with_free_func(free_string);
	g_auto(yaml_parser_t) parser = { 0 };
	if (!check_line_breaks(text, length, err))
		return false;
	if (!yaml_parser_initialize(&parser))
		return pvg_fail(err, PVG_EIO, "out of memory while reading YAML");
	yaml_parser_set_encoding(&parser, YAML_UTF8_ENCODING);
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
	return write_stream(&(struct converter){ &parser, text, length, json, 0, anchors, merged },
			    err);
}
