/* Which kernel to run for how many full lanes, and hashing many messages on them.
 *
 * The best kernel differs between makers and between generations of one maker, so the kernels are
 * timed here and not ranked in a table. A disturbed timing can cost only speed. */
#include "sha256.h"

#include <glib.h>
#include <time.h>

/* The fastest round counts. The first ones also wake a CPU's wide units. */
#define TUNING_ROUNDS 8
#define TUNING_BLOCKS 16

/* Runs @kernel on the first @count lanes, and on nothing of value in its others. */
static void run_kernel(const struct pvg_kernel *kernel, struct pvg_sha256_state *const *states,
		       const uint8_t *const *bytes, size_t count, size_t blocks)
{
	struct pvg_sha256_state unwanted = { 0 }, *all_states[PVG_MAX_LANES];
	const uint8_t *all_bytes[PVG_MAX_LANES];

	if (count >= kernel->lanes) {
		kernel->compress(states, bytes, blocks);
		return;
	}
	for (size_t i = 0; i < kernel->lanes; i++) {
		all_states[i] = i < count ? states[i] : &unwanted;
		all_bytes[i] = bytes[i < count ? i : 0];
	}
	kernel->compress(all_states, all_bytes, blocks);
}

static uint64_t nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t time_kernel(const struct pvg_kernel *kernel)
{
	static const uint8_t zeros[TUNING_BLOCKS * PVG_SHA256_BLOCK];
	uint64_t best = UINT32_MAX;

	for (int round = 0; round < TUNING_ROUNDS; round++) {
		uint64_t start = nanoseconds();

		run_kernel(kernel, NULL, (const uint8_t *[]){ zeros }, 0, TUNING_BLOCKS);
		uint64_t taken = nanoseconds() - start;
		best = MIN(best, taken);
	}
	return best;
}

/* Finds the cheapest way to cover each number of lanes, as one makes change with coins. */
static void tune(pvg_engine *engine)
{
	uint64_t cost[PVG_MAX_LANES + 1] = { 0 };

	for (const struct pvg_kernel *const *next = engine->kernels; *next; next++) {
		const struct pvg_kernel *kernel = *next;

		if (kernel->lanes == 0 || kernel->lanes > PVG_MAX_LANES)
			continue;
		uint64_t price = time_kernel(kernel);
		for (uint32_t full = 1; full <= PVG_MAX_LANES; full++) {
			uint64_t total = price + cost[full - MIN(full, kernel->lanes)];

			if (!engine->plan[full] || total <= cost[full]) {
				engine->plan[full] = kernel;
				cost[full] = total;
			}
		}
	}
	engine->width = engine->plan[PVG_MAX_LANES]->lanes;
}

uint32_t pvg_lanes_width(pvg_engine *engine)
{
	if (!engine->kernels)
		return 1;
	if (!engine->tuned) {
		pthread_mutex_lock(&engine->tuning);
		if (!engine->tuned)
			tune(engine);
		engine->tuned = true;
		pthread_mutex_unlock(&engine->tuning);
	}
	return engine->width;
}

void pvg_lanes_advance(const pvg_engine *engine, struct pvg_sha256_state *const *states,
		       const uint8_t *const *bytes, size_t count, size_t blocks)
{
	for (size_t done = 0; done < count && blocks;) {
		size_t left = count - done;
		const struct pvg_kernel *kernel =
			left > 1 ? engine->plan[left] : engine->kernels[0];

		run_kernel(kernel, states + done, bytes + done, left, blocks);
		done += kernel->lanes;
	}
}

/* One message of pvg_sha256_many(): its whole blocks in place, then its padded end. */
struct message {
	struct pvg_sha256_state state;
	const uint8_t *next;
	size_t blocks, last_blocks;
	pvg_digest *out;
	uint8_t last[2 * PVG_SHA256_BLOCK];
};

static void start_message(struct message *message, pvg_digest *out, const struct pvg_span *span)
{
	message->state = pvg_sha256_initial;
	message->out = out;
	message->next = span->length ? span->bytes : message->last;
	message->blocks = span->length / PVG_SHA256_BLOCK;
	message->last_blocks = pvg_sha256_pad(
		message->last, message->next + message->blocks * PVG_SHA256_BLOCK, span->length);
}

/* Moves on by @blocks, and tells whether there is more. */
static bool step_message(struct message *message, size_t blocks)
{
	message->next += blocks * PVG_SHA256_BLOCK;
	message->blocks -= blocks;
	if (message->blocks == 0) {
		message->next = message->last;
		message->blocks = message->last_blocks;
		message->last_blocks = 0;
	}
	if (message->blocks == 0)
		*message->out = pvg_sha256_export(&message->state);
	return message->blocks != 0;
}

void pvg_sha256_many(pvg_digest *out, pvg_context *context, const struct pvg_span *messages,
		     size_t count)
{
	pvg_engine *engine = pvg_context_engine(context);

	if (!engine->kernels || (count < PVG_MAX_LANES && !engine->tuned)) {
		for (size_t i = 0; i < count; i++)
			out[i] = pvg_sha256(context, messages[i].bytes, messages[i].length);
		return;
	}

	struct message lanes[PVG_MAX_LANES];
	struct pvg_sha256_state *states[PVG_MAX_LANES];
	const uint8_t *bytes[PVG_MAX_LANES];
	size_t width = pvg_lanes_width(engine), started = 0, blocks = 0, full;

	for (size_t i = 0; i < width; i++)
		lanes[i].blocks = 0;
	do {
		size_t shortest = SIZE_MAX;

		full = 0;
		for (struct message *lane = lanes; lane < lanes + width; lane++) {
			if (!lane->blocks || !step_message(lane, blocks)) {
				if (started == count)
					continue;
				start_message(lane, &out[started], &messages[started]);
				step_message(lane, 0);
				started++;
			}
			states[full] = &lane->state;
			bytes[full++] = lane->next;
			shortest = MIN(shortest, lane->blocks);
		}
		blocks = shortest;
		pvg_lanes_advance(engine, states, bytes, full, blocks);
	} while (full);
}
