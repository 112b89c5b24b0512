/* Reads the YAML front matter of a model card. It only declares things, so a card that cannot be
 * read gives no facts and no finding. */
#include "model.h"

#define MAX_FRONT_MATTER (1 << 20)

json_object *card_read(model *self, const char *base)
{
	const pvg_file *file = model_resolve(NULL, self->target, base, "README.md");
	const size_t length = file ? MIN(file->size, MAX_FRONT_MATTER) : 0;
	g_autofree char *text = g_malloc0(length + 1);
	pvg_error *error = NULL;

	if (length && !pvg_file_read(file, text, length, 0, &error)) {
		model_absorb(self, &error, NULL);
		return NULL;
	}
	const char *start = text + pvg_bom_length(text, length);
	start += strspn(start, " \t\r\n");
	const char *end = g_str_has_prefix(start, "---") ? strstr(start, "\n---") : NULL;
	if (!end)
		return NULL;

	const pvg_text matter = { "README.yaml", start, (size_t)(end + 1 - start) };
	PVG_AUTO(pvg_document) document = NULL;
	return pvg_document_read(&document, &matter, NULL) ? json_object_get(document->root) : NULL;
}
