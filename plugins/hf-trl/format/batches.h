/* Reads a corpus a batch of lines at a time. The heap holds one batch for each thread. The first
 * batch is done before any other starts, so it may settle what the others only read. */
#pragma once

#include "corpus.h"
#include "lines.h"

/** One kind of row. A `batch` is what one thread keeps of the rows that it holds. */
struct batch_format {
	uint64_t max_rows;
	void *(*batch_new)(void *data);
	void (*batch_free)(void *batch);
	/** Appends the row in Kiln's form to @parser's output, or nothing to leave the row out. */
	bool (*read)(void *batch, struct row_parser *parser, const struct line *row,
		     pvg_error **err);
	/** NULL, or runs after a batch's last row. */
	void (*finish)(void *batch);
	/** Runs for one batch at a time, in order, and empties it. @rows are its printed rows. */
	bool (*fold)(void *batch, struct lines *rows, pvg_error **err);
};

/** Stops at the first batch that fails, and gives its error. */
PVG_MUST_USE bool batches_run(const struct corpus *corpus, const struct batch_format *format,
			      void *data, pvg_error **err);
