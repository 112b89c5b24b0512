/* The lines of a text in memory. */
#pragma once

#include <provgate/base.h>

struct line {
	const char *text;
	size_t length; /* without the LF */
	bool ended;    /* by an LF */
};

struct lines {
	const char *at, *end;
	uint64_t count; /* of those that lines_next() gave */
};

bool lines_next(struct line *out, struct lines *lines);
/** Drops a byte-order mark, which joined files have on any line, and then the spaces, tabs, CRs and
 *  form feeds at both ends. */
void line_trim(struct line *line);
