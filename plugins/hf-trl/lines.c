/* Hands batches of lines to threads, and makes them take turns at each stage. */
#include "lines.h"

#include <glib.h>
#include <pthread.h>
#include <string.h>

/* With what is printed of it, a batch stays in a core's own cache from one stage to the next. */
#define BATCH_SIZE (256 << 10)

struct run {
	const struct lines_job *job;
	pthread_mutex_t lock;
	pthread_cond_t moved;
	const char *at, *end;
	uint64_t taken;
	uint64_t lines;			 /* in the batches that have been counted */
	uint64_t turn[1 + LINES_STAGES]; /* the next batch to be counted, then at each stage */
	pvg_error *error;
};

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
	for (; line->length > 0 && is_padding(line->text[0]); line->length--)
		line->text++;
	while (line->length > 0 && is_padding(line->text[line->length - 1]))
		line->length--;
}

size_t lines_bom(const char *text, size_t length)
{
	return length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

static bool take_batch(struct lines *batch, uint64_t *number, struct run *run)
{
	pthread_mutex_lock(&run->lock);
	bool more = !run->error && run->at < run->end;
	if (more) {
		const char *last = run->at + MIN(run->end - run->at, BATCH_SIZE) - 1;
		const char *feed = memchr(last, '\n', run->end - last);

		*batch = (struct lines){ run->at, feed ? feed + 1 : run->end };
		*number = run->taken++;
		run->at = batch->end;
	}
	pthread_mutex_unlock(&run->lock);
	return more;
}

/* False once another batch has failed. */
static bool begin_turn(struct run *run, size_t step, uint64_t number)
{
	pthread_mutex_lock(&run->lock);
	while (!run->error && run->turn[step] != number)
		pthread_cond_wait(&run->moved, &run->lock);
	bool alive = !run->error;
	pthread_mutex_unlock(&run->lock);
	return alive;
}

/* Takes @error over. */
static void end_turn(struct run *run, size_t step, pvg_error *error)
{
	pthread_mutex_lock(&run->lock);
	run->turn[step]++;
	if (run->error)
		pvg_error_free(error);
	else
		run->error = error;
	pthread_cond_broadcast(&run->moved);
	pthread_mutex_unlock(&run->lock);
}

static void run_batch(struct run *run, void *worker, struct lines *batch, uint64_t number)
{
	PVG_AUTO(pvg_error) error = NULL;
	bool read = run->job->read(worker, batch, &error);

	if (!begin_turn(run, 0, number))
		return;
	uint64_t before = run->lines;
	run->lines += batch->count;
	if (!read)
		error->line = run->lines;
	end_turn(run, 0, pvg_steal(&error));

	for (size_t i = 0; i < LINES_STAGES; i++) {
		if (!run->job->stages[i])
			continue;
		if (!begin_turn(run, 1 + i, number))
			return;
		run->job->stages[i](worker, before, &error);
		end_turn(run, 1 + i, pvg_steal(&error));
	}
}

static void work(void *data, size_t index)
{
	struct run *run = data;
	void *worker = run->job->worker_new(run->job->data);
	struct lines batch;
	uint64_t number;

	while (take_batch(&batch, &number, run))
		run_batch(run, worker, &batch, number);
	run->job->worker_free(worker);
}

bool lines_run(pvg_context *context, const struct lines_job *job, const char *text, size_t length,
	       pvg_error **err)
{
	struct run run = { job, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, text,
			   text + length };
	uint32_t threads = MIN(pvg_context_jobs(context), length / BATCH_SIZE + 1);

	pvg_parallel(threads, threads, work, &run);
	pthread_cond_destroy(&run.moved);
	pthread_mutex_destroy(&run.lock);
	return !run.error || pvg_forward(err, &run.error);
}
