/* The log, `replay.jsonl`: a line for each training request and each outcome. */
#pragma once

#include <glib.h>
#include <provgate/digest.h>
#include <provgate/io.h>
#include <provgate/scanner.h>
#include <stdatomic.h>

#define LOG_FILE "replay.jsonl"
#define LOG_MAX_SEEDS 1000

/** Start with zeros. */
struct log_summary {
	uint64_t requests;
	uint64_t *seeds;	  /* of the first LOG_MAX_SEEDS requests; the caller frees it */
	struct pvg_token last_id; /* the last request's, which lasts as long as the text */
};

/** Counts, after those of @summary, the requests of @later. */
void log_summary_add(struct log_summary *summary, const struct log_summary *later);

/** Checks every line and adds each request, as Kiln prints it, to @hash. A fault is PVG_EINVALID
 *  and has its line. */
PVG_MUST_USE bool log_read(struct log_summary *summary, const pvg_view *log, pvg_hash *hash,
			   pvg_error **err);

/* A log that Kiln wrote is *verbatim*: each request's line is its hashed form, but for the `type`.
 * For such a log, the next two together do the work of log_read(), and can run side by side. */

/** True only if every line is valid and the log is verbatim. */
bool log_is_verbatim(struct log_summary *summary, const pvg_view *log);
/** Adds the requests to @hash as if the log were verbatim. Gives up once *@in_vain is set. */
void log_hash_verbatim(pvg_hash *hash, const pvg_view *log, const atomic_bool *in_vain);
/** Whole lines from the offset @from on, for one call of log_is_verbatim(). Short lines take longer
 *  to check than to hash, so they come in many slices; after a long one, the slice is all
 *  the rest. */
pvg_view log_slice(const pvg_view *log, size_t from);
