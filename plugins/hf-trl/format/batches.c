/* Reads batches of lines on several threads, then folds them and feeds each sink in order. */
#include "batches.h"

#include <inttypes.h>
#include <provgate/context.h>
#include <provgate/fold.h>
#include <provgate/text.h>

/* With what is printed of it, a batch stays in a core's own cache from one step to the next. */
#define BATCH_SIZE (256 << 10)
#define EXCERPT 24 /* bytes of a row that a message shows */

enum step { FOLD, FIRST_SINK, STEPS = FIRST_SINK + CORPUS_SINKS };

struct run {
	const struct corpus *corpus;
	const struct batch_format *format;
	void *data;
	uint64_t lines, rows; /* of the batches that have been folded */
	const char *at, *end; /* the text that no batch has taken */
	bool only_one;
};

struct item {
	struct run *run;
	struct row_parser parser;
	void *batch;
	struct lines lines;
	uint64_t rows;
	pvg_error *error; /* from reading it, in a line whose number is not known yet */
};

/* Names what editors do to a file, which would otherwise show as a puzzling difference. */
static bool check_exact(const struct line *line, pvg_error **err)
{
	const char *cause = NULL;

	if (pvg_bom_length(line->text, line->length))
		cause = "the line starts with a byte-order mark";
	else if (line->length > 0 && line->text[line->length - 1] == '\r')
		cause = "the line ends in CRLF, not LF";
	else if (line->length == 0)
		cause = "the line is blank";
	else if (!line->ended)
		cause = "the last row has no final LF";
	if (!cause)
		return true;
	pvg_error_set(err, PVG_EINVALID, "%s", cause);
	return pvg_hint(err, "a digest covers these exact bytes: use the file as it was written, "
			     "with one row and an LF on every line");
}

static bool check_spelling(const char *text, size_t length, const char *parser, size_t row_length,
			   pvg_error **err)
{
	size_t same = 0;

	if (length == row_length && memcmp(text, parser, length) == 0)
		return true;
	while (same < MIN(length, row_length) && text[same] == parser[same])
		same++;

	size_t from = same - MIN(same, EXCERPT / 2);
	g_autofree char *has = g_utf8_make_valid(text + from, MIN(length - from, EXCERPT));
	g_autofree char *wants = g_utf8_make_valid(parser + from, MIN(row_length - from, EXCERPT));
	return pvg_fail(
		err, PVG_EINVALID,
		"the row is not as Kiln prints it: at byte %zu it has `%s` in place of `%s`",
		same + 1, has, wants);
}

static bool read_line(struct item *item, struct line *line, pvg_error **err)
{
	bool exact = item->run->corpus->exact;
	GString *out = item->parser.out;
	size_t start = out->len;

	if (line->length >= CORPUS_MAX_ROW)
		return pvg_fail(err, PVG_EINVALID, "the row is larger than the limit of %d MiB",
				CORPUS_MAX_ROW >> 20);
	if (!exact)
		line_trim(line);
	else if (!check_exact(line, err))
		return false;
	if (line->length == 0)
		return true;
	item->rows++;
	if (!item->run->format->read(item->batch, &item->parser, line, err) ||
	    (exact &&
	     !check_spelling(line->text, line->length, out->str + start, out->len - start, err)))
		return false;
	/* Defaults can make a row longer, and what is written must verify. */
	if (out->len - start >= CORPUS_MAX_ROW)
		return pvg_fail(err, PVG_EINVALID,
				"the row prints as more than the limit of %d MiB",
				CORPUS_MAX_ROW >> 20);
	if (out->len > start)
		ROW_PUT(out, "\n");
	return true;
}

static bool take_batch(void *memory, void *data)
{
	struct item *item = memory;
	struct run *run = data;

	if (run->at == run->end || (run->only_one && run->at != run->corpus->text))
		return false;
	const char *last = run->at + MIN(run->end - run->at, BATCH_SIZE) - 1;
	const char *feed = memchr(last, '\n', MIN(run->end - last, CORPUS_MAX_ROW));
	/* A line that has no end within reach is too long, and is refused as it is. */
	const char *end = feed ? feed + 1 : last + MIN(run->end - last, CORPUS_MAX_ROW);

	item->lines = (struct lines){ run->at, end };
	run->at = end;
	return true;
}

/* After a failure, the last line that was counted is the one at fault. */
static bool read_batch(void *memory, void *data, pvg_error **unused)
{
	struct item *item = memory;
	struct run *run = data;
	struct line line;

	if (!item->run) {
		item->run = run;
		item->batch = run->format->batch_new(run->data);
		row_parser_init(&item->parser);
	}
	item->parser.out->len = item->rows = 0;
	while (lines_next(&line, &item->lines))
		if (!read_line(item, &line, &item->error))
			return true;
	if (run->format->finish)
		run->format->finish(item->batch);
	return true;
}

static bool fold_batch(void *memory, uint32_t step, void *data, pvg_error **err)
{
	struct item *item = memory;
	struct run *run = data;
	const GString *out = item->parser.out;

	if (step != FOLD) {
		const struct pvg_sink *sink = &run->corpus->sinks[step - FIRST_SINK];

		return !sink->write || sink->write(sink->data, out->str, out->len, err);
	}
	run->lines += item->lines.count;
	run->rows += item->rows;
	if (item->error) {
		item->error->line = run->lines;
		return pvg_forward(err, &item->error);
	}
	if (run->rows > run->format->max_rows)
		return pvg_fail(err, PVG_EINVALID, "there are more rows than the limit of %" PRIu64,
				run->format->max_rows);
	return run->format->fold(item->batch, &(struct lines){ out->str, out->str + out->len },
				 err);
}

static void clear_batch(void *memory, void *data)
{
	struct item *item = memory;

	if (!item->run)
		return;
	row_parser_clear(&item->parser);
	item->run->format->batch_free(item->batch);
	pvg_error_free(item->error);
}

bool batches_run(const struct corpus *corpus, const struct batch_format *format, void *data,
		 pvg_error **err)
{
	struct run run = { corpus,
			   format,
			   data,
			   .at = corpus->text,
			   .end = corpus->text + corpus->length,
			   .only_one = true };
	struct pvg_fold fold = { .size = sizeof fold,
				 .threads = 1,
				 .steps = STEPS,
				 .item_size = sizeof(struct item),
				 .take = take_batch,
				 .compute = read_batch,
				 .fold = fold_batch,
				 .clear = clear_batch };

	if (!pvg_fold_run(&fold, &run, err))
		return false;
	run.only_one = false;
	fold.threads = MIN(pvg_context_jobs(corpus->context), corpus->length / BATCH_SIZE + 1);
	if (!pvg_fold_run(&fold, &run, err))
		return false;
	return run.rows > 0 || pvg_fail(err, PVG_EINVALID, "there are no rows");
}
