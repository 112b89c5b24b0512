/* A job while it runs: its segments, the links between them, and the batch that it is part of. */
#pragma once

#include "hints.h"

#include <glib.h>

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
	struct pvg_sha256_state *ends; /* where each segment ended */
	pvg_hash *hash;		       /* in place of states, if the hasher has no kernels */
};

/** A segment on its way through a lane. It holds whole blocks only. */
struct pvg_piece {
	struct pvg_task *task;
	size_t segment;
	uint64_t position, end;
	/* Set by whoever has the bytes: those from @position to @ready are at @bytes. */
	uint64_t ready;
	const uint8_t *bytes;
	struct pvg_sha256_state state;
	bool seen; /* it is being hashed again, and the observers have had its bytes */

	/* For a local file. */
	uint8_t *buffer;
	uint64_t mapped_from;
	bool errand; /* not to be hashed: a copy, for an idle thread to map ahead of */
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

/** Advances all of @pieces side by side, until one runs out of bytes or passes a new hint. */
void pvg_pieces_step(struct pvg_piece *pieces, size_t count);
/** Counts @bytes as done, and now and then reports progress. */
void pvg_batch_count(struct pvg_batch *batch, uint64_t bytes);
void pvg_batch_report(const struct pvg_batch *batch, uint64_t done);

/* Each runs, and ends, an array of tasks. */
void pvg_run_local(struct pvg_batch *batch, struct pvg_task *tasks, size_t count);
void pvg_run_remote(struct pvg_batch *batch, struct pvg_task *tasks, size_t count);
