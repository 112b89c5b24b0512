/* A job while it runs: its segments, the links between them, and the batch that it is part of. */
#pragma once

#include "hints.h"

#include <glib.h>

/** Less work than this, in bytes, does not repay starting a thread. */
#define PVG_THREAD_WORTH (UINT64_C(1) << 20)

struct pvg_batch {
	pvg_context *context;
	pvg_engine *engine;
	_Atomic uint64_t done, total; /* bytes; a segment that is hashed again adds to both */
};

enum pvg_hints_origin { PVG_FROM_OFFER, PVG_FROM_DIGEST, PVG_FROM_PLACE };

struct pvg_task {
	struct pvg_batch *batch;
	struct pvg_job *job;
	pvg_hints *guide; /* the untrusted hints that divide the file, or NULL */
	enum pvg_hints_origin origin;
	bool misled; /* a link did not hold */
	size_t segments;
	struct pvg_sha256_state *ends,
		last_end; /* where each segment but the last ended, and that */
	pvg_hash *hash;	  /* in place of states, if the hasher has no kernels */
};

/** A segment on its way through a lane. It holds whole blocks only. */
struct pvg_piece {
	struct pvg_task *task;
	size_t segment;
	uint64_t position, end;
	/* Set by whoever has the bytes: those from @position to @ready are at @bytes. A file of
	 * up to 16 KiB is there whole, with its tail. */
	uint64_t ready;
	const uint8_t *bytes;
	struct pvg_sha256_state state;
	bool seen;	/* it is being hashed again, and the observers have had its bytes */
	uint64_t shown; /* else how far they have had them; that may be ahead of @position */

	/* For a local file: where its window starts, and how far readers were asked to go. */
	uint64_t window, asked;
};

/** Finds the job's hints. Every task that is started is ended, once. */
void pvg_task_start(struct pvg_task *task, struct pvg_batch *batch, struct pvg_job *job);
/** Sets the job's results, unless it has an error. The last segment must have started from a true
 *  state, and @tail holds the bytes after it. */
void pvg_task_end(struct pvg_task *task, const uint8_t *tail);

/** A segment, from the state that its hint gives. */
struct pvg_piece pvg_task_piece(struct pvg_task *task, size_t segment);
/** Gives the piece after @segment, from the state in which @segment ended, and tells whether
 *  that is the state that its hint gave. @segment must have started from a true state. */
bool pvg_task_link(struct pvg_piece *next, struct pvg_task *task, size_t segment);

/** Advances all of @pieces side by side, until one runs out of bytes or passes a new hint.
 *  Gives the number of bytes hashed, for the caller to count. */
uint64_t pvg_pieces_step(struct pvg_piece *pieces, size_t count);
/** Counts @bytes as done, and now and then reports progress. */
void pvg_batch_count(struct pvg_batch *batch, uint64_t bytes);
void pvg_batch_report(const struct pvg_batch *batch, uint64_t done);

/** On how many CPUs it pays to hash the batch, which has @files files. */
uint32_t pvg_batch_threads(const struct pvg_batch *batch, size_t files);

/* Each runs, and ends, an array of tasks. */
void pvg_run_local(struct pvg_batch *batch, struct pvg_task *tasks, size_t count);
void pvg_run_streams(struct pvg_batch *batch, struct pvg_task *tasks, size_t count);
