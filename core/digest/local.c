/* Hashing local files. Each thread keeps its lanes full of pieces: segments of files that have
 * hints, and whole files that have none. Once a thread has had to wait for bytes, readers fetch
 * ahead of it: the next windows of the pieces in the lanes, and the start of the pieces to come. */
#include "../base/view.h"
#include "readers.h"

#include <stdlib.h>
#include <string.h>

/* Less work than this does not repay timing the kernels. */
#define LANES_WORTH (UINT64_C(256) << 10)
/* How far readers run ahead, in bytes and in pieces. That is page cache, and no buffer. */
#define BYTES_AHEAD (UINT64_C(80) << 20)
#define PIECES_AHEAD (3 * PVG_MAX_WAITING)
/* A thread adds to the batch's count of bytes, which all share, only this often. */
#define COUNT_STEP (UINT64_C(256) << 10)

/* Once a thread has found this many small files at hand, it takes them in runs. Their records lie
 * side by side, and two cores that took turns would fight over the same lines of cache. */
#define PIECES_BEFORE_RUNS 256
#define RUN 32

struct file {
	struct pvg_feed feed;
	size_t first_piece;    /* pieces are numbered through the whole batch */
	atomic_size_t pending; /* segments that have yet to end */
	size_t linked;	       /* segments that are known to have ended in a true state */
};

struct crew {
	struct pvg_batch *batch;
	struct pvg_task *tasks;
	struct file *files; /* one for each task */
	size_t count, pieces;
	uint32_t threads, width;
	uint32_t spare; /* readers that run from the start, on CPUs that have no piece to hash */
	struct pvg_readers *readers;
	atomic_size_t next_piece;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake;
	struct pvg_piece given[PVG_MAX_LANES]; /* by a busy thread, to those that are idle */
	size_t given_count;
	uint32_t busy;
	atomic_uint idle;
	size_t next_ahead;		    /* the first piece that readers have not heard of */
	struct pvg_read_request last_ahead; /* what they heard last */
};

struct worker {
	struct crew *crew;
	struct pvg_piece lanes[PVG_MAX_LANES];
	size_t full;
	size_t next_piece, end_of_run; /* the pieces that it has taken and not begun */
	size_t taken;
	uint64_t uncounted;
	struct pvg_wait_watch watch;
};

static struct file *file_of(const struct crew *crew, const struct pvg_task *task)
{
	return &crew->files[task - crew->tasks];
}

static struct file *file_with_piece(const struct crew *crew, size_t piece)
{
	/* Each file has at least one piece, which leaves little to search among small files. */
	size_t low = piece - MIN(piece, crew->pieces - crew->count);
	size_t high = MIN(piece, crew->count - 1);

	while (low < high) {
		const size_t middle = (low + high + 1) / 2;

		if (crew->files[middle].first_piece <= piece)
			low = middle;
		else
			high = middle - 1;
	}
	return &crew->files[low];
}

static bool medium_is_slow(const struct crew *crew)
{
	return crew->readers->threads.waiting;
}

/* Tells the readers of the first windows of the pieces that no thread has taken yet. */
static void ask_for_next_pieces(struct crew *crew)
{
	const size_t taken = crew->next_piece;

	pthread_mutex_lock(&crew->lock);
	for (crew->next_ahead = MAX(crew->next_ahead, taken); crew->next_ahead < crew->pieces;
	     crew->next_ahead++) {
		struct file *file = file_with_piece(crew, crew->next_ahead);
		const struct pvg_task *task = file->feed.task;
		const uint64_t stride = task->guide ? task->guide->stride : task->job->size;
		const uint64_t start = (crew->next_ahead - file->first_piece) * stride;
		const size_t ahead = crew->next_ahead - taken;

		if (ahead >= PIECES_AHEAD || ahead * MIN(stride, PVG_WINDOW) >= BYTES_AHEAD)
			break;
		/* Short segments share a window, which is asked for once. */
		if (crew->last_ahead.feed == &file->feed && start < crew->last_ahead.to)
			continue;
		const uint64_t from = stride < PVG_WINDOW ? start - start % PVG_WINDOW : start;
		crew->last_ahead =
			(struct pvg_read_request){ &file->feed, from, pvg_window_end(start) };
		pvg_readers_ask(crew->readers, crew->last_ahead);
	}
	pthread_mutex_unlock(&crew->lock);
}

/* The fewer pieces are in the lanes, the further ahead each must be read. */
static void ask_for_next_windows(struct crew *crew, struct pvg_piece *piece)
{
	const size_t in_lanes = MIN(crew->pieces, (size_t)crew->threads * crew->width);
	const uint64_t depth = medium_is_slow(crew) ? BYTES_AHEAD / in_lanes : 2 * PVG_WINDOW;
	const uint64_t limit = MIN(piece->end, piece->ready + depth);

	for (piece->asked = MAX(piece->asked, piece->ready); piece->asked < limit;) {
		const struct pvg_read_request request = {
			&file_of(crew, piece->task)->feed, piece->asked,
			MIN(piece->end, pvg_window_end(piece->asked))
		};

		pvg_readers_ask(crew->readers, request);
		piece->asked = request.to;
	}
}

/* Deals with a piece that has ended. After a file's last one, follows the links; at one that
 * does not hold, puts the next segment in its place to be hashed again, and returns true. */
static bool end_piece(struct crew *crew, struct pvg_piece *piece)
{
	struct pvg_task *task = piece->task;
	struct file *file = file_of(crew, task);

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
	pvg_feed_end(&file->feed);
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

	if (worker->full == 0)
		return true;
	if (worker->full == crew->width || crew->idle)
		return false;
	const uint64_t done = crew->batch->done;
	return load_of(worker) * crew->threads < crew->batch->total - done;
}

static size_t length_of_run(const struct worker *worker)
{
	const struct crew *crew = worker->crew;

	if (worker->taken < PIECES_BEFORE_RUNS || medium_is_slow(crew))
		return 1;
	/* Small files come last. */
	return file_with_piece(crew, worker->next_piece - 1)->feed.task->job->size <
			       PVG_VIEW_COPY_MAX
		       ? RUN
		       : 1;
}

static bool take_new_piece(struct worker *worker)
{
	struct crew *crew = worker->crew;

	if (worker->next_piece == worker->end_of_run) {
		if (crew->next_piece >= crew->pieces)
			return false;
		const size_t length = length_of_run(worker);
		worker->next_piece = atomic_fetch_add(&crew->next_piece, length);
		worker->end_of_run = MIN(worker->next_piece + length, crew->pieces);
		worker->next_piece = MIN(worker->next_piece, crew->pieces);
	}
	if (worker->next_piece == worker->end_of_run)
		return false;
	const size_t piece = worker->next_piece++;
	const struct file *file = file_with_piece(crew, piece);
	worker->lanes[worker->full++] = pvg_task_piece(file->feed.task, piece - file->first_piece);
	worker->taken++;
	if (medium_is_slow(crew))
		ask_for_next_pieces(crew);
	return true;
}

/* For a thread with empty lanes: waits for a share of another's. Fails when the batch is over. */
static bool take_given_pieces(struct worker *worker)
{
	struct crew *crew = worker->crew;

	pthread_mutex_lock(&crew->lock);
	crew->busy--;
	crew->idle++;
	while (!crew->given_count && crew->busy)
		pthread_cond_wait(&crew->wake, &crew->lock);
	crew->idle--;
	worker->full = crew->given_count;
	crew->given_count = 0;
	memcpy(worker->lanes, crew->given, worker->full * sizeof *crew->given);
	if (worker->full)
		crew->busy++;
	else
		pthread_cond_broadcast(&crew->wake);
	pthread_mutex_unlock(&crew->lock);
	return worker->full > 0;
}

static bool fill_lanes(struct worker *worker)
{
	while (wants_more(worker) && take_new_piece(worker))
		continue;
	return worker->full > 0 || take_given_pieces(worker);
}

static void share_lanes(struct worker *worker)
{
	struct crew *crew = worker->crew;

	if (!crew->idle || worker->full < 2 || load_of(worker) < PVG_THREAD_WORTH)
		return;
	pthread_mutex_lock(&crew->lock);
	if (crew->idle && crew->given_count == 0) {
		crew->given_count = worker->full / 2;
		worker->full -= crew->given_count;
		memcpy(crew->given, worker->lanes + worker->full,
		       crew->given_count * sizeof *crew->given);
		pthread_cond_signal(&crew->wake);
	}
	pthread_mutex_unlock(&crew->lock);
}

static void leave_window(struct crew *crew, struct pvg_piece *piece)
{
	const struct pvg_read_request request = { &file_of(crew, piece->task)->feed, piece->window,
						  .unmap = true };

	piece->window = piece->position;
	if (!pvg_feed_pass(request.feed, request.from, piece->position))
		return;
	if (crew->spare && !medium_is_slow(crew))
		pvg_readers_ask(crew->readers, request);
	else
		pvg_feed_unmap(request.feed, request.from);
}

static void start_readers(struct worker *worker)
{
	struct crew *crew = worker->crew;
	const uint64_t requests =
		crew->pieces + (crew->batch->total - crew->batch->done) / PVG_WINDOW;

	pvg_threads_start_waiting(&crew->readers->threads, MIN(requests - 1, PVG_MAX_WAITING));
	/* The pieces that this thread holds but has not begun are needed first. */
	for (size_t i = 0; i < worker->full; i++)
		ask_for_next_windows(crew, &worker->lanes[i]);
	ask_for_next_pieces(crew);
}

static void enter_window(struct worker *worker, struct pvg_piece *piece)
{
	struct crew *crew = worker->crew;
	struct pvg_feed *feed = &file_of(crew, piece->task)->feed;

	leave_window(crew, piece);
	if (medium_is_slow(crew)) {
		ask_for_next_windows(crew, piece);
		pvg_feed_fill(feed, piece);
		return;
	}
	pvg_wait_watch_begin(&worker->watch);
	pvg_feed_fill(feed, piece);
	if (pvg_wait_watch_end(&worker->watch))
		start_readers(worker);
	else if (crew->spare)
		ask_for_next_windows(crew, piece);
}

static void step_lanes(struct worker *worker)
{
	struct crew *crew = worker->crew;

	for (size_t i = 0; i < worker->full; i++)
		if (worker->lanes[i].position == worker->lanes[i].ready)
			enter_window(worker, &worker->lanes[i]);
	worker->uncounted += pvg_pieces_step(worker->lanes, worker->full);
	if (worker->uncounted >= COUNT_STEP) {
		pvg_batch_count(crew->batch, worker->uncounted);
		worker->uncounted = 0;
	}
	for (size_t i = worker->full; i-- > 0;) {
		struct pvg_piece *piece = &worker->lanes[i];

		if (piece->position < piece->end)
			continue;
		leave_window(crew, piece);
		if (!end_piece(crew, piece))
			*piece = worker->lanes[--worker->full];
	}
}

static void work(void *data, size_t index)
{
	struct crew *crew = data;
	struct worker worker = { .crew = crew };

	pthread_mutex_lock(&crew->lock);
	crew->busy++;
	pthread_mutex_unlock(&crew->lock);
	while (fill_lanes(&worker)) {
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

/* Small files keep their order, so only the few others need sorting. */
static void sort_tasks(struct pvg_task *tasks, size_t count)
{
	size_t first_small = count;

	for (size_t i = count; i-- > 0;) {
		if (tasks[i].job->size >= PVG_VIEW_COPY_MAX)
			continue;
		const struct pvg_task small = tasks[i];
		tasks[i] = tasks[--first_small];
		tasks[first_small] = small;
	}
	qsort(tasks, first_small, sizeof *tasks, longest_first);
}

void pvg_run_local(struct pvg_batch *batch, struct pvg_task *tasks, size_t count)
{
	g_autofree struct file *files = g_new(struct file, count);
	struct pvg_readers readers;
	struct crew crew = { .batch = batch,
			     .tasks = tasks,
			     .files = files,
			     .count = count,
			     .readers = &readers,
			     .lock = PTHREAD_MUTEX_INITIALIZER,
			     .wake = PTHREAD_COND_INITIALIZER };
	const uint32_t cpus = pvg_batch_threads(batch, count);

	sort_tasks(tasks, count);
	for (size_t i = 0; i < count; i++) {
		files[i] =
			(struct file){ .first_piece = crew.pieces, .pending = tasks[i].segments };
		crew.pieces += tasks[i].segments;
	}
	crew.threads = MIN(cpus, crew.pieces);
	crew.spare = MIN(cpus - crew.threads, crew.threads);
	crew.width = 1;
	if (crew.pieces > 1 && batch->total >= LANES_WORTH)
		crew.width = pvg_lanes_width(batch->engine);
	for (size_t i = 0; i < count; i++)
		pvg_feed_init(&files[i].feed, &tasks[i], crew.threads);

	pvg_readers_init(&readers);
	pvg_threads_start(&readers.threads, crew.spare);
	pvg_parallel(crew.threads, crew.threads, work, &crew);
	pvg_readers_stop(&readers);
}
