/* Hashing local files. Each thread keeps its lanes full of pieces: segments of files that have
 * hints, and whole files that have none. */
#include "../base/view.h"
#include "feed.h"

#include <stdlib.h>
#include <string.h>

/* Memory cannot feed more threads, and each may hold a copied file in every lane. */
#define MAX_THREADS 32
/* Less work than these does not repay starting a thread, or timing the kernels. */
#define THREAD_WORTH (UINT64_C(1) << 20)
#define LANES_WORTH (UINT64_C(256) << 10)
/* Opening and reading a file takes as long as hashing this much. */
#define FILE_COST (UINT64_C(16) << 10)

struct file {
	struct pvg_feed feed;
	atomic_size_t pending; /* segments and errands that have yet to end */
	size_t linked;	       /* segments that are known to have ended in a true state */
};

struct crew {
	struct pvg_batch *batch;
	struct pvg_task *tasks;
	struct file *files; /* one for each task */
	size_t count;
	uint32_t threads, width;
	bool scouted; /* there are more threads than pieces */

	pthread_mutex_t lock;
	pthread_cond_t wake;
	size_t next_task, next_segment;
	struct pvg_piece given[PVG_MAX_LANES]; /* by a busy thread, to those that are idle */
	size_t given_count;
	atomic_uint idle;
	atomic_size_t unfinished; /* tasks */
};

struct worker {
	struct crew *crew;
	struct pvg_piece lanes[PVG_MAX_LANES];
	size_t full;
};

static struct file *file_of(const struct crew *crew, const struct pvg_task *task)
{
	return &crew->files[task - crew->tasks];
}

static void end_file(struct crew *crew, struct pvg_task *task)
{
	pvg_feed_end(&file_of(crew, task)->feed, task);
	if (--crew->unfinished == 0) {
		pthread_mutex_lock(&crew->lock);
		pthread_cond_broadcast(&crew->wake);
		pthread_mutex_unlock(&crew->lock);
	}
}

/* Deals with a piece that has ended. After a file's last one, follows the links; at one that
 * does not hold, puts the next segment in its place to be hashed again, and returns true. */
static bool end_piece(struct crew *crew, struct pvg_piece *piece)
{
	struct pvg_task *task = piece->task;
	struct file *file = file_of(crew, task);

	g_aligned_free(piece->buffer);
	if (--file->pending > 0)
		return false;
	while (!file->feed.failed && file->linked + 1 < task->segments) {
		if (!pvg_task_link(piece, task, file->linked++)) {
			piece->seen = true;
			file->pending = 1;
			crew->batch->total += piece->end - piece->position;
			return true;
		}
	}
	end_file(crew, task);
	return false;
}

static uint64_t load_of(const struct worker *worker)
{
	uint64_t load = 0;

	for (size_t i = 0; i < worker->full; i++)
		load += worker->lanes[i].end - worker->lanes[i].position;
	return load;
}

/* Each lane that is filled slows the others. So a thread stops at its share of what is left,
 * and the longest file does not crawl among short ones that another thread could take. */
static bool wants_more(const struct worker *worker)
{
	const struct crew *crew = worker->crew;
	uint64_t done = crew->batch->done, left = crew->batch->total - done;

	return worker->full == 0 || (worker->full < crew->width && !crew->idle &&
				     load_of(worker) * crew->threads < left);
}

/* With @wait, fails only when the batch is over. */
static bool take_piece(struct pvg_piece *out, struct crew *crew, bool wait)
{
	bool taken = false;

	pthread_mutex_lock(&crew->lock);
	while (wait && !crew->given_count && crew->next_task == crew->count && crew->unfinished) {
		crew->idle++;
		pthread_cond_wait(&crew->wake, &crew->lock);
		crew->idle--;
	}
	if (crew->given_count) {
		*out = crew->given[--crew->given_count];
		taken = true;
	} else if (crew->next_task < crew->count) {
		struct pvg_task *task = &crew->tasks[crew->next_task];

		*out = pvg_task_piece(task, crew->next_segment++);
		if (crew->next_segment == task->segments) {
			crew->next_task++;
			crew->next_segment = 0;
		}
		taken = true;
	}
	pthread_mutex_unlock(&crew->lock);
	return taken;
}

static void fill_lanes(struct worker *worker)
{
	struct crew *crew = worker->crew;
	struct pvg_piece piece;

	while (wants_more(worker) && take_piece(&piece, crew, worker->full == 0)) {
		if (piece.errand) {
			pvg_feed_map_ahead(&file_of(crew, piece.task)->feed, &piece);
			pvg_feed_unmap_behind(&file_of(crew, piece.task)->feed, &piece);
		}
		if (!piece.errand || end_piece(crew, &piece))
			worker->lanes[worker->full++] = piece;
	}
}

static void share_lanes(struct worker *worker)
{
	struct crew *crew = worker->crew;

	if (!crew->idle || worker->full < 2 || load_of(worker) < THREAD_WORTH)
		return;
	pthread_mutex_lock(&crew->lock);
	if (crew->idle && crew->given_count == 0) {
		crew->given_count = worker->full / 2;
		worker->full -= crew->given_count;
		memcpy(crew->given, worker->lanes + worker->full,
		       crew->given_count * sizeof *crew->given);
		pthread_cond_broadcast(&crew->wake);
	}
	pthread_mutex_unlock(&crew->lock);
}

/* A thread that has one lane has nothing to share but the work of mapping. */
static bool give_errand(struct crew *crew, const struct pvg_piece *piece)
{
	if (!crew->idle || piece->ready == piece->end)
		return false;
	pthread_mutex_lock(&crew->lock);
	bool given = crew->given_count < MIN(crew->idle, G_N_ELEMENTS(crew->given));
	if (given) {
		file_of(crew, piece->task)->pending++;
		crew->given[crew->given_count] = *piece;
		crew->given[crew->given_count++].errand = true;
		pthread_cond_signal(&crew->wake);
	}
	pthread_mutex_unlock(&crew->lock);
	return given;
}

/* Moves a piece that has used up its bytes on to the next ones, if it has any. */
static void turn_page(struct crew *crew, struct pvg_piece *piece)
{
	struct pvg_feed *feed = &file_of(crew, piece->task)->feed;

	if (piece->position < piece->end || !piece->bytes)
		pvg_feed_fill(feed, piece, crew->scouted);
	if (pvg_feed_is_mapped(feed) && !give_errand(crew, piece))
		pvg_feed_unmap_behind(feed, piece);
	piece->mapped_from = piece->position;
}

static void step_lanes(struct worker *worker)
{
	struct crew *crew = worker->crew;

	for (size_t i = 0; i < worker->full; i++)
		if (worker->lanes[i].position == worker->lanes[i].ready)
			turn_page(crew, &worker->lanes[i]);
	pvg_pieces_step(worker->lanes, worker->full);
	for (size_t i = worker->full; i-- > 0;) {
		struct pvg_piece *piece = &worker->lanes[i];

		if (piece->position < piece->end)
			continue;
		turn_page(crew, piece);
		if (!end_piece(crew, piece))
			*piece = worker->lanes[--worker->full];
	}
}

static void work(void *crew, size_t index)
{
	struct worker worker = { .crew = crew };

	for (fill_lanes(&worker); worker.full; fill_lanes(&worker)) {
		share_lanes(&worker);
		step_lanes(&worker);
	}
}

/* Long serial stretches start first, so that none is left to run alone at the end. */
static int longest_first(const void *left, const void *right)
{
	const struct pvg_task *a = left, *b = right;
	uint64_t a_length = pvg_hints_longest(a->guide, a->job->size) / PVG_VIEW_COPY_MAX;
	uint64_t b_length = pvg_hints_longest(b->guide, b->job->size) / PVG_VIEW_COPY_MAX;

	if (a_length != b_length)
		return a_length > b_length ? -1 : 1;
	return (a->job > b->job) - (a->job < b->job);
}

void pvg_run_local(struct pvg_batch *batch, struct pvg_task *tasks, size_t count)
{
	g_autofree struct file *files = g_new(struct file, count);
	struct crew crew = { .batch = batch,
			     .tasks = tasks,
			     .files = files,
			     .count = count,
			     .lock = PTHREAD_MUTEX_INITIALIZER,
			     .wake = PTHREAD_COND_INITIALIZER,
			     .unfinished = count };
	uint64_t pieces = 0, worthwhile = (batch->total + count * FILE_COST) / THREAD_WORTH;

	qsort(tasks, count, sizeof *tasks, longest_first);
	for (size_t i = 0; i < count; i++) {
		files[i] = (struct file){ PVG_FEED_INIT, .pending = tasks[i].segments };
		pieces += tasks[i].segments;
	}
	uint32_t allowed = MIN(batch->engine->settings.jobs, MAX_THREADS);
	crew.threads = CLAMP(MIN(worthwhile, 2 * pieces), 1, allowed);
	crew.scouted = crew.threads > pieces;
	crew.width = pieces > 1 && batch->total >= LANES_WORTH ? pvg_lanes_width(batch->engine) : 1;
	pvg_parallel(crew.threads, crew.threads, work, &crew);
}
