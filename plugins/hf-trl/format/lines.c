/* Splits and trims lines. */
#include "lines.h"

#include <provgate/text.h>
#include <string.h>

bool lines_next(struct line *out, struct lines *lines)
{
	if (lines->at == lines->end)
		return false;

	const char *feed = memchr(lines->at, '\n', lines->end - lines->at);
	*out = (struct line){ lines->at, (feed ? feed : lines->end) - lines->at, feed != NULL };
	lines->at += out->length + out->ended;
	lines->count++;
	return true;
}

static bool is_padding(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\f';
}

void line_trim(struct line *line)
{
	size_t bom = pvg_bom_length(line->text, line->length);

	line->text += bom;
	line->length -= bom;
	for (; line->length > 0 && is_padding(line->text[0]); line->length--)
		line->text++;
	while (line->length > 0 && is_padding(line->text[line->length - 1]))
		line->length--;
}
