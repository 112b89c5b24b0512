/* Reads a text of lines on every core, a batch at a time, and passes the batches through stages
 * that see them in order. The heap holds one batch for each thread. */
#pragma once

#include <provgate/context.h>

#define LINES_STAGES 3

struct line {
	const char *text;
	size_t length; /* without the LF */
	bool ended;    /* by an LF */
};

/** Whole lines. */
struct lines {
	const char *at, *end;
	uint64_t count; /* of those that lines_next() gave */
};

bool lines_next(struct line *out, struct lines *lines);
/** Drops the spaces, tabs, CRs and form feeds at both ends. */
void line_trim(struct line *line);
/** The length of the UTF-8 byte-order mark that @text starts with, or 0. */
size_t lines_bom(const char *text, size_t length);

struct lines_job {
	void *data;
	/** What one thread needs for the batch that it holds. */
	void *(*worker_new)(void *data);
	void (*worker_free)(void *worker);
	/** Takes every line of @batch. A failure is put down to the last line that it took. */
	bool (*read)(void *worker, struct lines *batch, pvg_error **err);
	/** Each is NULL, or runs for one batch at a time, in order. Different stages overlap.
	 *  @before is the number of lines before the batch. */
	bool (*stages[LINES_STAGES])(void *worker, uint64_t before, pvg_error **err);
};

/** Stops at the first batch that fails, and gives its error. */
PVG_MUST_USE bool lines_run(pvg_context *context, const struct lines_job *job, const char *text,
			    size_t length, pvg_error **err);
