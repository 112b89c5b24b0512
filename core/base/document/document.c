/* Reads JSON and YAML files as JSON text, which is then parsed or canonicalised. */
#include "from-yaml.h"

#include <provgate/document.h>
#include <provgate/json.h>
#include <string.h>

#include "../base.h"

/* A file as JSON text, in which every value is on the line that it has in the file. */
typedef struct {
	const char *text;
	size_t length;
	char *converted; /* from YAML, or NULL */
} source;

struct document {
	pvg_document public;
	char *text;
	size_t length;
};

static void source_clear(source *self)
{
	g_free(self->converted);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(source, source_clear)

static bool has_extension(const char *path, const char *extension)
{
	const char *dot = strrchr(path, '.');
	return dot && g_ascii_strcasecmp(dot, extension) == 0;
}

static bool is_named_yaml(const char *path)
{
	return has_extension(path, ".yaml") || has_extension(path, ".yml");
}

bool pvg_is_document(const char *path)
{
	return has_extension(path, ".json") || is_named_yaml(path);
}

/* YAML would read the NaN or the None of a faulty JSON file as a string, without a word. */
static bool is_yaml(const pvg_text *text)
{
	size_t first = 0;

	if (pvg_is_document(text->name))
		return is_named_yaml(text->name);
	while (first < text->length && g_ascii_isspace(text->bytes[first]))
		first++;
	return first == text->length || text->bytes[first] != '{';
}

static bool source_open(source *self, const pvg_text *text, pvg_error **err)
{
	*self = (source){ text->bytes, text->length };
	if (!is_yaml(text))
		return true;

	GString *json = g_string_new(NULL);
	const bool converted = pvg_yaml_to_json(json, text->bytes, text->length, err);
	self->length = json->len;
	self->text = self->converted = g_string_free(json, FALSE);
	return converted || pvg_locate(err, text->name, 0);
}

/* The JSON that YAML became has the file's lines, but not its columns. */
static bool source_blame(const source *self, const char *path, pvg_error **err)
{
	char *column = self->converted && err && (*err)->pointer
			       ? g_strrstr((*err)->message, " (column ")
			       : NULL;

	if (column)
		*column = '\0';
	return pvg_locate(err, path, 0);
}

static bool parse(pvg_document **out, const pvg_text *text, uint32_t flags, pvg_error **err)
{
	g_auto(source) file = { 0 };
	if (!source_open(&file, text, err))
		return false;

	struct document *self = g_new(struct document, 1);
	*self = (struct document){ { g_strdup(text->name) },
				   g_memdup2(file.text, file.length),
				   file.length };
	PVG_AUTO(pvg_document) document = &self->public;
	if (!pvg_json_parse(&document->root, self->length ? self->text : "", self->length, flags,
			    err))
		return source_blame(&file, text->name, err);
	*out = pvg_steal(&document);
	return true;
}

bool pvg_document_read(pvg_document **out, const pvg_text *text, pvg_error **err)
{
	return parse(out, text, PVG_JSON_EXACT, err);
}

/* The text with null for each NaN or Infinity that Python wrote as a value; NULL to leave it be. */
static char *without_non_finite(const pvg_text *text)
{
	g_autoptr(GRegex) outside_strings =
		g_regex_new("\"(?:[^\"\\\\]++|\\\\.)*+\"?(*SKIP)(*FAIL)|"
			    "(?<=[\\s:,[])(?:NaN|-?Infinity)(?=\\s*[],}])",
			    G_REGEX_RAW, 0, NULL);
	if (memchr(text->bytes, '\0', text->length))
		return NULL;
	return g_regex_replace_literal(outside_strings, text->bytes, (gssize)text->length, 0,
				       "null", 0, NULL);
}

bool pvg_document_read_results(pvg_document **out, const pvg_text *text, pvg_error **err)
{
	g_autofree char *finite = is_yaml(text) ? NULL : without_non_finite(text);
	return parse(out, finite ? &(pvg_text){ text->name, finite, strlen(finite) } : text,
		     PVG_JSON_EXACT | PVG_JSON_BOUNDED, err);
}

bool pvg_document_load(pvg_document **out, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_text) text = NULL;
	PVG_AUTO(pvg_document) document = NULL;
	if (!pvg_text_open(&text, path, NULL, PVG_SETTINGS_LIMIT, err) ||
	    !pvg_document_read(&document, text, err) || !pvg_text_check(text, err))
		return false;
	*out = pvg_steal(&document);
	return true;
}

void pvg_document_free(pvg_document *document)
{
	if (!document)
		return;
	g_free(((struct document *)document)->text);
	g_free((char *)document->path);
	json_object_put(document->root);
	g_free(document);
}

/* With @scanner before a value, moves it to before that value's member or element @step, and gives
 * the place where that starts; NULL if there is none. */
static const char *descend(struct pvg_scanner *scanner, const char *step)
{
	struct pvg_token token;
	guint64 index;
	if (!pvg_scanner_next(&token, scanner, NULL))
		return NULL;
	if (token.kind == PVG_TOKEN_OBJECT) {
		while (pvg_scanner_next(&token, scanner, NULL) && token.kind == PVG_TOKEN_KEY) {
			if (pvg_token_is(&token, step))
				return token.text;
			if (!pvg_scanner_skip(NULL, scanner, NULL))
				break;
		}
	} else if (token.kind == PVG_TOKEN_ARRAY &&
		   g_ascii_string_to_unsigned(step, 10, 0, G_MAXUINT64, &index, NULL)) {
		for (;; index--) {
			struct pvg_scanner ahead = *scanner;
			if (!pvg_scanner_next(&token, &ahead, NULL) ||
			    token.kind == PVG_TOKEN_ARRAY_END)
				break;
			if (index == 0)
				return token.text;
			if (!pvg_scanner_skip(NULL, scanner, NULL))
				break;
		}
	}
	return NULL;
}

uint64_t pvg_document_line(const pvg_document *document, const char *pointer)
{
	const struct document *self = (const struct document *)document;
	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, self->text, self->length);

	const char *place = self->text;
	while (g_ascii_isspace(*place))
		place++;
	g_auto(GStrv) steps = g_strsplit(pointer ? pointer : "", "/", -1);
	for (size_t i = 1; steps[0] && steps[i]; i++) {
		g_autoptr(GString) step = g_string_new(steps[i]);
		g_string_replace(step, "~1", "/", 0);
		g_string_replace(step, "~0", "~", 0);
		const char *found = descend(&scanner, step->str);
		if (!found)
			break;
		place = found;
	}

	uint64_t line = 1;
	for (const char *c = self->text; c < place; c++)
		line += *c == '\n';
	return line;
}

bool pvg_document_check(const pvg_document *document, const struct pvg_field *shape,
			pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_shape_check(document->root, shape, &error))
		return true;
	pvg_error_locate(&error, document->path,
			 pvg_document_line(document, error ? error->pointer : NULL));
	return pvg_forward(err, &error);
}

bool pvg_document_canonicalize(const char *path, const struct pvg_sink *sink, pvg_error **err)
{
	PVG_AUTO(pvg_text) text = NULL;
	g_auto(source) file = { 0 };
	if (!pvg_text_open(&text, path, NULL, UINT64_MAX, err) || !source_open(&file, text, err))
		return false;
	if (file.converted) { /* the file need not stay in memory beside its JSON */
		if (!pvg_text_check(text, err))
			return false;
		pvg_text_free(pvg_steal(&text));
	}

	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, file.text, file.length);
	if (!pvg_scanner_canonicalize(&scanner, PVG_CANONICAL, sink, err) ||
	    !pvg_scanner_finish(&scanner, err) || (text && !pvg_text_check(text, err)))
		return source_blame(&file, path, err);
	return true;
}
