/* Reads the YAML front matter of a model card. It only declares things, so a card that cannot be
 * read gives no facts and no finding. */
#include "model.h"

#define MAX_FRONT_MATTER (1 << 20)

static json_object *parse(const char *text, size_t length)
{
	const pvg_text matter = { "README.yaml", text, length };
	PVG_AUTO(pvg_document) document = NULL;

	return pvg_document_read(&document, &matter, NULL) ? json_object_get(document->root) : NULL;
}

/* The line after the last of the top-level member that starts at @line. */
static const char *end_of_member(const char *line, const char *end)
{
	do
		line = strchr(line, '\n') + 1;
	while (line < end && strchr(" \t\r\n-#", *line));
	return line;
}

/* Cards hold YAML that a strict reader refuses, as when Trainer writes a score of `.nan`. That
 * must not hide the licence. A newline comes before @end. */
static json_object *parse_members(const char *text, const char *end, const char *const *keys)
{
	json_object *card = json_object_new_object();

	for (const char *line = text, *next; line < end; line = next) {
		g_autofree char *key = g_strndup(line, strcspn(line, ": \n"));

		next = end_of_member(line, end);
		if (!g_strv_contains(keys, key))
			continue;
		/* As in Python, the last of a repeated key counts. */
		PVG_AUTO(json_object) member = parse(line, (size_t)(next - line));
		pvg_json_set(card, key, json_object_get(pvg_json_get(member, key)));
	}
	return card;
}

json_object *card_parse_yaml(const char *text, size_t length, const char *const *keys)
{
	json_object *whole = parse(text, length);

	if (whole)
		return whole;
	g_autofree char *lines = g_strdup_printf("%.*s\n", (int)length, text);
	return parse_members(lines, strchr(lines, '\0'), keys);
}

json_object *card_read(model *self, const char *base, const char *const *keys)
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
	return end ? card_parse_yaml(start, (size_t)(end + 1 - start), keys) : NULL;
}
