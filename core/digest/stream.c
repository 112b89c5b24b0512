/* Hashing bytes that pass through buffers: those from a remote source, and those that are being
 * copied. Chunks are read many at once, and then written and joined to the file's chain in order,
 * so each byte is read once whatever the hints say. The thread that has read a chunk also hashes
 * the segments in it from their hints, which leaves only the links to check in order. */
#include "../base/threads.h"
#include "feed.h"

/* A chunk is as many whole segments as fit in this, or one longer segment. */
#define CHUNK (UINT64_C(4608) << 10)
/* A segment longer than this spans chunks, and is hashed only in order. */
#define MAX_CHUNK (2 * CHUNK)
/* Segments come in groups of this many, so that none is left to run in a lane alone. */
#define SEGMENT_GROUP 4
#define PLAIN_CHUNK (UINT64_C(4) << 20) /* where no segments fit */
/* A server spends as much on a request as on sending several MiB. So where one connection is fast,
 * chunks are this many times as long, and fewer fit in the buffers. */
#define FAST_SCALE 3
#define FAST_BYTES_PER_US 100
/* Timing a connection holds the other reads up, which only a large batch repays. */
#define PROBE_CHUNK (UINT64_C(1) << 20)
#define MIN_PROBED_BATCH (UINT64_C(512) << 20)
#define BUFFERS_MAX (UINT64_C(160) << 20)
/* A disk answers so soon that it needs fewer reads in flight, and each new buffer costs faults. */
#define DISK_BUFFERS_MAX (UINT64_C(40) << 20)
/* Opening a connection takes several round trips, which this many chunks repay. */
#define CHUNKS_PER_CONNECTION 8
#define MIN_CONNECTIONS 14
/* Large files that are read side by side, so that several CPUs can hash without hints. */
#define MAX_FILES_AT_ONCE 16
/* After this many failures in a row the storage is gone, and each further try would only wait. */
#define MAX_FAILURES 16

enum step { WRITE, JOIN, STEPS };

struct transfer {
	struct pvg_task *task;
	uint64_t taken;		/* where the next chunk starts */
	struct pvg_piece chain; /* true, and where the next chunk to be joined starts */
	bool linked;		/* the chain's segment started from its hint */
	atomic_bool failed;

	pthread_mutex_t opening; /* of a local file, which its chunks share */
	int fd;
	uint64_t start;
};

struct chunk {
	struct transfer *transfer;
	uint64_t from, to;
	uint8_t *bytes;
	uint64_t capacity;
	pvg_error *error;
};

struct streams {
	struct transfer *next, *end;
	struct transfer *current[MAX_FILES_AT_ONCE];
	size_t at_once, turn;
	uint32_t width;
	uint32_t scale;			  /* of the chunks' length */
	atomic_uint failures;		  /* of the medium, since the last answer */
	_Atomic(const pvg_error *) fatal; /* after a full disk, the rest is futile */
};

static uint64_t chunk_length(const struct pvg_task *task, uint32_t scale)
{
	if (!task->guide)
		return scale * PLAIN_CHUNK;
	if (task->guide->stride > MAX_CHUNK)
		return PLAIN_CHUNK;
	const uint64_t fit = MAX(scale * CHUNK / task->guide->stride, 1);
	return task->guide->stride * (fit < SEGMENT_GROUP ? fit : fit - fit % SEGMENT_GROUP);
}

static bool take_chunk(void *item, void *data)
{
	struct chunk *chunk = item;
	struct streams *streams = data;

	for (size_t tried = 0; tried < streams->at_once; tried++) {
		struct transfer **current = &streams->current[streams->turn++ % streams->at_once];

		if (!*current && streams->next < streams->end)
			*current = streams->next++;
		if (!*current)
			continue;
		struct transfer *transfer = chunk->transfer = *current;
		const uint64_t size = transfer->task->job->size;
		const uint64_t length = chunk_length(transfer->task, streams->scale);
		chunk->from = transfer->taken;
		chunk->to = transfer->taken =
			transfer->failed ? size : MIN(size, chunk->from + length);
		if (chunk->to == size)
			*current = NULL;
		return true;
	}
	return false;
}

static const void *transfer_of(const void *item)
{
	return ((const struct chunk *)item)->transfer;
}

static void free_buffer(void *item, void *data)
{
	g_aligned_free(((struct chunk *)item)->bytes);
}

static void make_room(struct chunk *chunk)
{
	const uint64_t length = MAX(chunk->to - chunk->from, PVG_SHA256_BLOCK);

	if (length <= chunk->capacity)
		return;
	g_aligned_free(chunk->bytes);
	chunk->capacity = length;
	chunk->bytes = g_aligned_alloc(1, length, PVG_SHA256_BLOCK);
}

static bool read_source(const struct chunk *chunk, pvg_error **err)
{
	struct transfer *transfer = chunk->transfer;
	const struct pvg_job *job = transfer->task->job;
	const size_t length = chunk->to - chunk->from;

	if (!job->source->open)
		return !length ||
		       job->source->read(job->data, chunk->bytes, length, chunk->from, err);
	pthread_mutex_lock(&transfer->opening);
	const bool open = transfer->fd >= 0 ||
			  job->source->open(&transfer->fd, &transfer->start, job->data, err);
	pthread_mutex_unlock(&transfer->opening);
	return open &&
	       pvg_read_at(transfer->fd, chunk->bytes, length, transfer->start + chunk->from, err);
}

static bool read_unless_futile(const struct chunk *chunk, struct streams *streams, pvg_error **err)
{
	const pvg_error *fatal = streams->fatal;

	if (fatal)
		return pvg_fail(err, PVG_EIO, "%s", fatal->message);
	if (streams->failures >= MAX_FAILURES)
		return pvg_fail(err, PVG_EIO, "was not read, because the %d reads before it failed",
				MAX_FAILURES);
	const bool read = read_source(chunk, err);
	if (!read && *err && (*err)->code == PVG_EIO)
		streams->failures++;
	else if (streams->failures)
		streams->failures = 0;
	return read;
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
	uint64_t hashed = 0;

	for (size_t i = 0; i < count; i++) {
		pieces[i].bytes = chunk->bytes + (pieces[i].position - chunk->from);
		pieces[i].ready = MIN(pieces[i].end, chunk->to);
	}
	do
		hashed += pvg_pieces_step(pieces, count);
	while (pieces[0].position < pieces[0].ready);
	pvg_batch_count(pieces[0].task->batch, hashed);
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

/* A failure is the file's alone, and does not end the fold. */
static bool read_chunk(void *item, void *data, pvg_error **unused)
{
	struct chunk *chunk = item;
	struct streams *streams = data;

	if (chunk->transfer->failed)
		return true;
	make_room(chunk);
	if (read_unless_futile(chunk, streams, &chunk->error))
		hash_from_hints(chunk, streams->width);
	else
		chunk->transfer->failed = true;
	return true;
}

static void write_chunk(struct chunk *chunk, struct streams *streams)
{
	struct transfer *transfer = chunk->transfer;
	struct pvg_job *job = transfer->task->job;
	PVG_AUTO(pvg_error) error = pvg_steal(&chunk->error);

	if (chunk->to == job->size)
		pvg_close(&transfer->fd);
	if (!job->error)
		job->error = pvg_steal(&error);
	if (transfer->failed || !job->source->write)
		return;
	if (!job->source->write(job->data, chunk->bytes, chunk->to - chunk->from, chunk->from,
				&job->error)) {
		transfer->failed = true;
		streams->fatal = job->error;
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
		const bool hashed = holds(chunk, chain->segment);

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

static bool fold_chunk(void *item, uint32_t step, void *streams, pvg_error **unused)
{
	struct chunk *chunk = item;
	struct transfer *transfer = chunk->transfer;

	if (step == WRITE) {
		write_chunk(chunk, streams);
		return true;
	}
	if (!transfer->failed)
		join_chain(chunk);
	if (chunk->to == transfer->task->job->size)
		pvg_task_end(transfer->task, transfer->chain.bytes);
	return true;
}

/* Takes a short first chunk of @transfer through all steps, with nothing else under way. */
static bool is_fast(struct transfer *transfer, struct streams *streams)
{
	const pvg_hints *guide = transfer->task->guide;
	const bool by_segments = guide && guide->stride <= MAX_CHUNK;
	struct chunk chunk = { transfer, .to = by_segments ? guide->stride : PROBE_CHUNK };
	const int64_t started = g_get_monotonic_time();

	transfer->taken = chunk.to;
	read_chunk(&chunk, streams, NULL);
	const uint64_t microseconds = g_get_monotonic_time() - started;
	for (uint32_t step = 0; step < STEPS; step++)
		fold_chunk(&chunk, step, streams, NULL);
	free_buffer(&chunk, streams);
	return microseconds * FAST_BYTES_PER_US < chunk.to;
}

static uint32_t choose_scale(struct streams *streams)
{
	struct transfer *probed = NULL;
	uint64_t total = 0;

	for (struct transfer *transfer = streams->next; transfer < streams->end; transfer++) {
		const struct pvg_job *job = transfer->task->job;

		if (job->source->open || job->size <= MAX_CHUNK)
			continue;
		total += job->size;
		probed = probed ? probed : transfer;
	}
	return total >= MIN_PROBED_BATCH && is_fast(probed, streams) ? FAST_SCALE : 1;
}

/* The first large file stands for all. It stays open for its chunks, which report any failure. */
static uint64_t room_for_buffers(const struct streams *streams)
{
	for (struct transfer *transfer = streams->next; transfer < streams->end; transfer++) {
		const struct pvg_job *job = transfer->task->job;
		PVG_AUTO(pvg_error) error = NULL;

		if (job->size <= CHUNK)
			continue;
		if (job->source->open &&
		    job->source->open(&transfer->fd, &transfer->start, job->data, &error) &&
		    pvg_is_on_disk(transfer->fd))
			return MAX(DISK_BUFFERS_MAX,
				   MIN(BUFFERS_MAX, streams->at_once * MAX_CHUNK));
		break;
	}
	return BUFFERS_MAX;
}

void pvg_run_streams(struct pvg_batch *batch, struct pvg_task *tasks, size_t count)
{
	g_autofree struct transfer *transfers = g_new(struct transfer, count);
	const uint32_t cpus = pvg_batch_threads(batch, count);
	struct streams streams = { .next = transfers,
				   .end = transfers + count,
				   .at_once = MIN(cpus, MAX_FILES_AT_ONCE),
				   .width = 1 };
	uint64_t chunks = 0, longest = 1;
	bool remote = false;

	for (size_t i = 0; i < count; i++) {
		transfers[i] = (struct transfer){ &tasks[i], .opening = PTHREAD_MUTEX_INITIALIZER,
						  .fd = -1 };
		remote |= !tasks[i].job->source->open;
		if (tasks[i].guide)
			streams.width = pvg_lanes_width(batch->engine);
	}
	streams.scale = choose_scale(&streams);
	for (size_t i = 0; i < count; i++) {
		const uint64_t size = tasks[i].job->size;
		const uint64_t length = chunk_length(&tasks[i], streams.scale);

		chunks += MAX((size + length - 1) / length, 1);
		longest = MAX(longest, MIN(size, length));
	}
	/* Each chunk that is under way may hold a descriptor, as well as a buffer. */
	const uint64_t buffers = MIN(MIN(chunks, room_for_buffers(&streams) / longest),
				     batch->engine->max_descriptors);
	const uint32_t connections =
		CLAMP(chunks / CHUNKS_PER_CONNECTION, MIN_CONNECTIONS, PVG_REMOTE_READS);
	const uint32_t threads = MIN(buffers, remote ? connections : cpus);
	/* With more chunks than threads, one that is late does not hold the other reads up. */
	const struct pvg_fold fold = {
		.size = sizeof fold,
		.threads = threads,
		.items = MIN(buffers, remote ? 2 * threads : threads + 2),
		.waiting_threads = remote ? 0 : MIN(buffers, PVG_MAX_WAITING),
		.steps = STEPS,
		.item_size = sizeof(struct chunk),
		.take = take_chunk,
		.compute = read_chunk,
		.fold = fold_chunk,
		.clear = free_buffer,
		.sequence = transfer_of,
	};
	if (!pvg_fold_run(&fold, &streams, NULL))
		g_assert_not_reached();
}
