/* Hands batches of lines to threads, which then take turns to fold them and to feed each sink. */
#include "batches.h"

#include <inttypes.h>
#include <provgate/context.h>
#include <provgate/text.h>
#include <pthread.h>

/* With what is printed of it, a batch stays in a core's own cache from one step to the next. */
#define BATCH_SIZE (256 << 10)
#define EXCERPT 24 /* bytes of a row that a message shows */

enum step { FOLD, FIRST_SINK, STEPS = FIRST_SINK + CORPUS_SINKS };

struct run {
	const struct corpus *corpus;
	const struct batch_format *format;
	void *data;
	uint64_t lines, rows; /* of the batches that have been folded */

	pthread_mutex_t lock; /* over the rest */
	pthread_cond_t moved;
	const char *at, *end;
	uint64_t taken;
	uint64_t turn[STEPS]; /* the next batch at each step */
	pvg_error *error;
};

struct worker {
	struct run *run;
	struct row_parser parser;
	void *batch;
	struct lines lines;
	uint64_t number, rows;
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

static bool read_line(struct worker *worker, struct line *line, pvg_error **err)
{
	bool exact = worker->run->corpus->exact;
	GString *out = worker->parser.out;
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
	worker->rows++;
	if (!worker->run->format->read(worker->batch, &worker->parser, line, err) ||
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

/* After a failure, the last line that was counted is the one at fault. */
static void read_batch(struct worker *worker, pvg_error **err)
{
	struct line line;

	worker->parser.out->len = worker->rows = 0;
	while (lines_next(&line, &worker->lines))
		if (!read_line(worker, &line, err))
			return;
	if (worker->run->format->finish)
		worker->run->format->finish(worker->batch);
}

/* *@err is what reading the batch gave. */
static void fold_batch(struct worker *worker, pvg_error **err)
{
	struct run *run = worker->run;
	const GString *out = worker->parser.out;

	run->lines += worker->lines.count;
	run->rows += worker->rows;
	if (*err)
		(*err)->line = run->lines;
	else if (run->rows > run->format->max_rows)
		pvg_error_set(err, PVG_EINVALID, "there are more rows than the limit of %" PRIu64,
			      run->format->max_rows);
	else
		run->format->fold(worker->batch, &(struct lines){ out->str, out->str + out->len },
				  err);
}

static bool take_batch(struct worker *worker)
{
	struct run *run = worker->run;

	pthread_mutex_lock(&run->lock);
	bool more = !run->error && run->at < run->end;
	if (more) {
		const char *last = run->at + MIN(run->end - run->at, BATCH_SIZE) - 1;
		const char *feed = memchr(last, '\n', MIN(run->end - last, CORPUS_MAX_ROW));
		/* A line that has no end within reach is too long, and is refused as it is. */
		const char *end = feed ? feed + 1 : last + MIN(run->end - last, CORPUS_MAX_ROW);

		worker->lines = (struct lines){ run->at, end };
		worker->number = run->taken++;
		run->at = end;
	}
	pthread_mutex_unlock(&run->lock);
	return more;
}

/* False once another batch has failed. */
static bool begin_turn(const struct worker *worker, enum step step)
{
	struct run *run = worker->run;

	pthread_mutex_lock(&run->lock);
	while (!run->error && run->turn[step] != worker->number)
		pthread_cond_wait(&run->moved, &run->lock);
	bool alive = !run->error;
	pthread_mutex_unlock(&run->lock);
	return alive;
}

static void end_turn(struct run *run, enum step step, pvg_error **error)
{
	pthread_mutex_lock(&run->lock);
	run->turn[step]++;
	if (!run->error)
		run->error = pvg_steal(error);
	pthread_cond_broadcast(&run->moved);
	pthread_mutex_unlock(&run->lock);
}

static void run_batch(struct worker *worker)
{
	const GString *out = worker->parser.out;
	PVG_AUTO(pvg_error) error = NULL;

	read_batch(worker, &error);
	if (!begin_turn(worker, FOLD))
		return;
	fold_batch(worker, &error);
	end_turn(worker->run, FOLD, &error);
	for (size_t i = 0; i < CORPUS_SINKS; i++) {
		const struct pvg_sink *sink = &worker->run->corpus->sinks[i];

		if (!sink->write || !begin_turn(worker, FIRST_SINK + i))
			continue;
		sink->write(sink->data, out->str, out->len, &error);
		end_turn(worker->run, FIRST_SINK + i, &error);
	}
}

static void run_batches(struct run *run, uint64_t most)
{
	struct worker worker = { run, .batch = run->format->batch_new(run->data) };

	row_parser_init(&worker.parser);
	for (; most > 0 && take_batch(&worker); most--)
		run_batch(&worker);
	row_parser_clear(&worker.parser);
	run->format->batch_free(worker.batch);
}

static void work(void *run, size_t index)
{
	run_batches(run, UINT64_MAX);
}

bool batches_run(const struct corpus *corpus, const struct batch_format *format, void *data,
		 pvg_error **err)
{
	struct run run = { corpus,
			   format,
			   data,
			   .lock = PTHREAD_MUTEX_INITIALIZER,
			   .moved = PTHREAD_COND_INITIALIZER,
			   .at = corpus->text,
			   .end = corpus->text + corpus->length };
	uint32_t threads = MIN(pvg_context_jobs(corpus->context), corpus->length / BATCH_SIZE + 1);

	run_batches(&run, 1);
	pvg_parallel(threads, threads, work, &run);
	pthread_cond_destroy(&run.moved);
	pthread_mutex_destroy(&run.lock);
	if (run.error)
		return pvg_forward(err, &run.error);
	return run.rows > 0 || pvg_fail(err, PVG_EINVALID, "there are no rows");
}
