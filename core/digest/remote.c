/* Hashing bytes that are far away. Readers fetch large chunks at once and take turns to join them
 * to the file's chain, so each byte is fetched once whatever the hints say. While it waits for its
 * turn, a reader hashes the segments that its chunk holds from their hints. */
#include "task.h"

/* A longer segment spans chunks, and is hashed only in turn. */
#define MAX_CHUNK (2 * PVG_REMOTE_CHUNK)
/* After this many failures in a row the storage is gone, and each further try would only wait. */
#define MAX_FAILURES (2 * PVG_REMOTE_READERS)

struct transfer {
	struct pvg_task *task;
	uint64_t turn;		/* where the chunk whose turn it is starts */
	struct pvg_piece chain; /* true, and at @turn */
	bool linked;		/* the chain's segment started from its hint */
	atomic_bool failed;
};

struct chunk {
	struct transfer *transfer;
	uint64_t from, to;
	const uint8_t *bytes;
};

struct readers {
	pthread_mutex_t lock;
	pthread_cond_t turned;
	struct transfer *next, *end;
	uint64_t position; /* of the next chunk in @next */
	uint32_t width;
	atomic_uint failures; /* of the medium, since the last answer */
};

/* Whole segments where they fit, and then as many as can share the lanes. */
static uint64_t chunk_length(const struct pvg_task *task)
{
	if (!task->guide || task->guide->stride > MAX_CHUNK)
		return PVG_REMOTE_CHUNK;
	uint64_t stride = task->guide->stride;
	uint64_t segments = MAX(PVG_REMOTE_CHUNK / stride, PVG_MAX_LANES);
	return stride * MIN(segments, MAX_CHUNK / stride);
}

static bool take_chunk(struct chunk *out, struct readers *readers)
{
	pthread_mutex_lock(&readers->lock);
	struct transfer *transfer = readers->next;
	bool any = transfer < readers->end;
	if (any) {
		uint64_t size = transfer->task->job->size, from = readers->position;
		uint64_t to =
			transfer->failed ? size : MIN(size, from + chunk_length(transfer->task));

		*out = (struct chunk){ transfer, from, to };
		readers->position = to == size ? 0 : to;
		readers->next += to == size;
	}
	pthread_mutex_unlock(&readers->lock);
	return any;
}

static bool holds(const struct chunk *chunk, size_t segment)
{
	const pvg_hints *guide = chunk->transfer->task->guide;

	return guide && segment < guide->count && segment * guide->stride >= chunk->from &&
	       (segment + 1) * guide->stride <= chunk->to;
}

/* Hashes what the chunk has of @pieces, which must be equally much. */
static void feed(struct pvg_piece *pieces, size_t count, const struct chunk *chunk)
{
	for (size_t i = 0; i < count; i++) {
		pieces[i].bytes = chunk->bytes + (pieces[i].position - chunk->from);
		pieces[i].ready = MIN(pieces[i].end, chunk->to);
	}
	do
		pvg_pieces_step(pieces, count);
	while (pieces[0].position < pieces[0].ready);
}

static void hash_from_hints(const struct chunk *chunk, uint32_t width)
{
	struct pvg_task *task = chunk->transfer->task;
	size_t segment = task->guide ? chunk->from / task->guide->stride : 0;

	while (holds(chunk, segment)) {
		struct pvg_piece pieces[PVG_MAX_LANES];
		size_t count = 0;

		do
			pieces[count++] = pvg_task_piece(task, segment++);
		while (count < width && holds(chunk, segment));
		feed(pieces, count, chunk);
	}
}

static void join_chain(const struct chunk *chunk)
{
	struct transfer *transfer = chunk->transfer;
	struct pvg_task *task = transfer->task;
	struct pvg_piece *chain = &transfer->chain;

	if (chunk->from == 0) {
		*chain = pvg_task_piece(task, 0);
		transfer->linked = true;
	}
	for (;;) {
		bool hashed = holds(chunk, chain->segment);

		if (hashed && !transfer->linked)
			task->batch->total += chain->end - chain->position;
		if (!hashed || !transfer->linked) {
			chain->seen = hashed;
			feed(chain, 1, chunk);
			if (chain->position < chain->end || chain->segment + 1 == task->segments)
				return;
		}
		transfer->linked = pvg_task_link(chain, task, chain->segment);
	}
}

static void wait_for_turn(struct readers *readers, const struct chunk *chunk)
{
	pthread_mutex_lock(&readers->lock);
	while (chunk->transfer->turn != chunk->from)
		pthread_cond_wait(&readers->turned, &readers->lock);
	pthread_mutex_unlock(&readers->lock);
}

static void pass_turn(struct readers *readers, const struct chunk *chunk)
{
	pthread_mutex_lock(&readers->lock);
	chunk->transfer->turn = chunk->to;
	pthread_cond_broadcast(&readers->turned);
	pthread_mutex_unlock(&readers->lock);
}

static bool fetch(void *buffer, struct readers *readers, const struct chunk *chunk, pvg_error **err)
{
	const struct pvg_job *job = chunk->transfer->task->job;

	if (readers->failures >= MAX_FAILURES)
		return pvg_fail(err, PVG_EIO, "was not read, because the %d reads before it failed",
				MAX_FAILURES);
	bool read = job->source->read(job->data, buffer, chunk->to - chunk->from, chunk->from, err);
	if (!read && (*err)->code == PVG_EIO)
		readers->failures++;
	else
		readers->failures = 0;
	return read;
}

static void read_chunks(void *data, size_t index)
{
	struct readers *readers = data;
	/* Only the pages that a chunk fills take memory. */
	g_autofree uint8_t *buffer = g_malloc(MAX_CHUNK);
	struct chunk chunk;

	while (take_chunk(&chunk, readers)) {
		struct transfer *transfer = chunk.transfer;
		struct pvg_job *job = transfer->task->job;
		PVG_AUTO(pvg_error) error = NULL;

		chunk.bytes = buffer;
		if (chunk.to > chunk.from && !transfer->failed) {
			if (fetch(buffer, readers, &chunk, &error))
				hash_from_hints(&chunk, readers->width);
			else
				transfer->failed = true;
		}
		wait_for_turn(readers, &chunk);
		if (!job->error)
			job->error = pvg_steal(&error);
		if (!transfer->failed)
			join_chain(&chunk);
		if (chunk.to == job->size)
			pvg_task_end(transfer->task, transfer->chain.bytes);
		pass_turn(readers, &chunk);
	}
}

void pvg_run_remote(struct pvg_batch *batch, struct pvg_task *tasks, size_t count)
{
	g_autofree struct transfer *transfers = g_new0(struct transfer, count);
	struct readers readers = { .lock = PTHREAD_MUTEX_INITIALIZER,
				   .turned = PTHREAD_COND_INITIALIZER,
				   .next = transfers,
				   .end = transfers + count,
				   .width = pvg_lanes_width(batch->engine) };
	uint32_t threads = MIN(count + batch->total / PVG_REMOTE_CHUNK, PVG_REMOTE_READERS);

	for (size_t i = 0; i < count; i++)
		transfers[i].task = &tasks[i];
	pvg_parallel(threads, threads, read_chunks, &readers);
}
