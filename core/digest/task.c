/* One job's arithmetic, wherever its bytes come from.
 *
 * Segment 0 starts from the standard state. If each segment ends in the state that the next one
 * started from, the work done is the serial computation. So a digest only ever comes from a chain
 * of links that were checked here, and lengths only from the job's size. */
#include "task.h"

#include <string.h>

#define PROGRESS_STEP (UINT64_C(8) << 20)
/* Opening and reading a file takes as long as hashing this much. */
#define FILE_COST (UINT64_C(16) << 10)
/* With this much in each lane, all of it is still in the core's own cache when observers get it. */
#define OBSERVED_STEP (UINT64_C(16) << 10)

static void consider(struct pvg_task *task, const pvg_hints *hints, enum pvg_hints_origin origin)
{
	uint64_t size = task->job->size;
	PVG_AUTO(pvg_hints) fitted = pvg_hints_fit(hints, size);

	if (pvg_hints_longest(fitted, size) < pvg_hints_longest(task->guide, size)) {
		pvg_hints_free(task->guide);
		task->guide = pvg_steal(&fitted);
		task->origin = origin;
	}
}

static void consider_cached(struct pvg_task *task, pvg_digest key, enum pvg_hints_origin origin)
{
	if (pvg_hints_suffice(task->guide, task->job->size))
		return;
	PVG_AUTO(pvg_hints) hints = pvg_cache_find(task->batch->context, key);
	consider(task, hints, origin);
}

void pvg_task_start(struct pvg_task *task, struct pvg_batch *batch, struct pvg_job *job)
{
	*task = (struct pvg_task){ .batch = batch, .job = job };
	job->error = NULL;
	job->hints = NULL;
	job->unmappable = false;
	job->differs_from = job->differs_to = 0;
	if (batch->engine->kernels && job->size >= PVG_HINTS_MIN_SIZE) {
		job->hints = pvg_hints_new(job->size);
		consider(task, job->offered, PVG_FROM_OFFER);
		if (job->likely)
			consider_cached(task, *job->likely, PVG_FROM_DIGEST);
		if (job->place)
			consider_cached(task, pvg_cache_key(batch->context, job->place),
					PVG_FROM_PLACE);
	}
	task->segments = task->guide ? task->guide->count + 1 : 1;
	task->ends = g_new(struct pvg_sha256_state, task->segments - 1);
	batch->total += job->size;
}

struct pvg_piece pvg_task_piece(struct pvg_task *task, size_t segment)
{
	uint64_t size = task->job->size, stride = task->guide ? task->guide->stride : 0;
	bool last = segment + 1 == task->segments;

	if (!task->batch->engine->kernels)
		task->hash = pvg_sha256_new(task->batch->context);
	return (struct pvg_piece){
		.task = task,
		.segment = segment,
		.position = segment * stride,
		.ready = segment * stride,
		.window = segment * stride,
		.shown = segment * stride,
		.end = last ? size - size % PVG_SHA256_BLOCK : (segment + 1) * stride,
		.state = task->guide && segment ? task->guide->states[segment - 1]
						: pvg_sha256_initial,
	};
}

/* Hints found by place describe this file, and so say nothing of the one that was expected. */
static void blame(struct pvg_task *task, uint64_t from, uint64_t to)
{
	if (task->origin != PVG_FROM_PLACE && !task->misled && from < to) {
		task->job->differs_from = from;
		task->job->differs_to = to;
	}
}

bool pvg_task_link(struct pvg_piece *next, struct pvg_task *task, size_t segment)
{
	*next = pvg_task_piece(task, segment + 1);
	if (memcmp(&next->state, &task->ends[segment], sizeof next->state) == 0)
		return true;
	blame(task, next->position - task->guide->stride, next->position);
	task->misled = true;
	next->state = task->ends[segment];
	return false;
}

static uint64_t steppable(const struct pvg_piece *piece)
{
	const pvg_hints *made = piece->task->job->hints;
	uint64_t length = piece->ready - piece->position;

	if (piece->task->job->observer_count)
		length = MIN(length, OBSERVED_STEP);
	return made ? MIN(length, made->stride - piece->position % made->stride) : length;
}

static void show(const struct pvg_job *job, const uint8_t *bytes, size_t length, uint64_t offset)
{
	for (size_t i = 0; length && i < job->observer_count; i++)
		job->observers[i].see(job->observers[i].data, bytes, length, offset);
}

static bool is_shown_whole(const struct pvg_job *job)
{
	return job->size >= PVG_SHA256_BLOCK && job->size <= OBSERVED_STEP;
}

/* A step ends with the shortest lane, so it may be a single block. Observers are shown more than
 * that, and a small file at once with its tail, or they would have to read a file's start again. */
static void show_step(struct pvg_piece *piece, uint64_t length)
{
	const struct pvg_job *job = piece->task->job;
	const uint64_t from = piece->shown;

	if (!job->observer_count || piece->seen || length == 0 || from >= piece->position + length)
		return;
	piece->shown = is_shown_whole(job) ? job->size : MIN(piece->ready, from + OBSERVED_STEP);
	show(job, piece->bytes + (from - piece->position), piece->shown - from, from);
}

/* A segment that started from a false state is hashed again, which overwrites what it wrote. */
static void move_on(struct pvg_piece *piece, uint64_t length)
{
	pvg_hints *made = piece->task->job->hints;

	piece->position += length;
	piece->bytes += length;
	if (made && length && piece->position % made->stride == 0)
		made->states[piece->position / made->stride - 1] = piece->state;
	if (piece->position < piece->end)
		return;
	if (piece->segment + 1 < piece->task->segments)
		piece->task->ends[piece->segment] = piece->state;
	else
		piece->task->last_end = piece->state;
}

uint64_t pvg_pieces_step(struct pvg_piece *pieces, size_t count)
{
	struct pvg_batch *batch = pieces[0].task->batch;
	struct pvg_sha256_state *states[PVG_MAX_LANES] = { NULL };
	const uint8_t *bytes[PVG_MAX_LANES] = { NULL };
	uint64_t length = UINT64_MAX;

	for (size_t i = 0; i < count; i++) {
		states[i] = &pieces[i].state;
		bytes[i] = pieces[i].bytes;
		length = MIN(length, steppable(&pieces[i]));
	}
	if (batch->engine->kernels)
		pvg_lanes_advance(batch->engine, states, bytes, count, length / PVG_SHA256_BLOCK);
	for (size_t i = 0; i < count; i++) {
		if (pieces[i].task->hash)
			pvg_hash_update(pieces[i].task->hash, pieces[i].bytes, length);
		show_step(&pieces[i], length);
		move_on(&pieces[i], length);
	}
	return length * count;
}

uint32_t pvg_batch_threads(const struct pvg_batch *batch, size_t files)
{
	const uint64_t worthwhile = (batch->total + files * FILE_COST) / PVG_THREAD_WORTH;

	return CLAMP(worthwhile, 1, batch->engine->settings.jobs);
}

void pvg_batch_count(struct pvg_batch *batch, uint64_t bytes)
{
	uint64_t before = atomic_fetch_add(&batch->done, bytes);

	if (before / PROGRESS_STEP != (before + bytes) / PROGRESS_STEP)
		pvg_batch_report(batch, before + bytes);
}

void pvg_batch_report(const struct pvg_batch *batch, uint64_t done)
{
	const struct pvg_engine_settings *settings = &batch->engine->settings;

	if (settings->progress)
		settings->progress(settings->progress_data, done, batch->total);
}

static void keep_hints(const struct pvg_task *task)
{
	const struct pvg_job *job = task->job;
	pvg_context *context = task->batch->context;
	bool served = !task->misled && pvg_hints_suffice(task->guide, job->size);

	/* Whoever claims this digest next may know the file by another place. */
	if (!served || (task->origin == PVG_FROM_PLACE && job->likely &&
			pvg_digest_equal(job->likely, &job->digest)))
		pvg_cache_keep(context, job->digest, job->hints);
	if (!served && job->place)
		pvg_cache_keep(context, pvg_cache_key(context, job->place), job->hints);
}

static void set_results(struct pvg_task *task, const uint8_t *tail)
{
	struct pvg_job *job = task->job;
	const size_t rest = job->size % PVG_SHA256_BLOCK;

	if (!is_shown_whole(job))
		show(job, tail, rest, job->size - rest);
	if (task->hash) {
		pvg_hash_update(task->hash, tail, rest);
		job->digest = pvg_sha256_finish(task->hash);
		return;
	}
	job->digest = pvg_sha256_close(task->batch->engine, task->last_end, tail, job->size);
	/* The expected digest is the last segment's link. */
	if (task->guide && job->likely && !pvg_digest_equal(job->likely, &job->digest))
		blame(task, task->guide->count * task->guide->stride, job->size);
	if (job->hints)
		keep_hints(task);
}

void pvg_task_end(struct pvg_task *task, const uint8_t *tail)
{
	struct pvg_job *job = task->job;

	if (job->error) {
		pvg_hints_free(pvg_steal(&job->hints));
		job->differs_from = job->differs_to = 0;
	} else {
		set_results(task, tail);
	}
	if (job->source->ended)
		job->source->ended(job);
	pvg_hints_free(task->guide);
	pvg_hash_free(task->hash);
	g_free(task->ends);
}
