/* Reads the shallow XML documents that S3 sends. */
#include "s3.h"

#include <string.h>

struct reader {
	json_object *document, *items;
	json_object *item; /* the open `Contents` or `Upload` element, or NULL */
	GString *text;
	size_t depth;
};

static void on_start(GMarkupParseContext *parser, const char *name, const char **attributes,
		     const char **values, void *data, GError **error)
{
	struct reader *reader = data;
	reader->depth++;
	g_string_truncate(reader->text, 0);
	if (reader->depth == 1)
		pvg_json_set_string(reader->document, "root", name);
	else if (reader->depth == 2 &&
		 (g_str_equal(name, "Contents") || g_str_equal(name, "Upload")))
		reader->item = pvg_json_append(reader->items, json_object_new_object());
}

static void on_end(GMarkupParseContext *parser, const char *name, void *data, GError **error)
{
	struct reader *reader = data;
	const bool flat = g_str_has_suffix(pvg_json_string(reader->document, "root"), "Response");
	/* S3's elements are capitalised, so none can replace "root" or "items". */
	if ((flat || reader->depth == (reader->item ? 3 : 2)) && g_ascii_isupper(*name))
		pvg_json_set_string(reader->item ? reader->item : reader->document, name,
				    reader->text->str);
	if (--reader->depth == 1)
		reader->item = NULL;
}

static void on_text(GMarkupParseContext *parser, const char *text, size_t length, void *data,
		    GError **error)
{
	struct reader *reader = data;
	g_string_append_len(reader->text, text, length);
}

json_object *s3_xml_parse(const char *text, size_t length)
{
	static const GMarkupParser callbacks = { .start_element = on_start,
						 .end_element = on_end,
						 .text = on_text };
	PVG_AUTO(json_object) document = json_object_new_object();
	g_autoptr(GString) pending = g_string_new(NULL);
	struct reader reader = { .document = document,
				 .items = pvg_json_set(document, "items", json_object_new_array()),
				 .text = pending };
	g_autoptr(GMarkupParseContext) parser =
		g_markup_parse_context_new(&callbacks, G_MARKUP_TREAT_CDATA_AS_TEXT, &reader, NULL);
	if (!g_markup_parse_context_parse(parser, text, length, NULL) ||
	    !g_markup_parse_context_end_parse(parser, NULL))
		return NULL;
	return pvg_steal(&document);
}
