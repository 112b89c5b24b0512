/* The inside of hints, and their cache. */
#pragma once

#include "sha256.h"

struct pvg_hints {
	uint64_t stride; /* a multiple of the block size */
	size_t count;
	struct pvg_sha256_state states[]; /* [i] is the state after (i + 1) * stride bytes */
};

/** Room for the hints of a file of @size bytes, which alone fixes the stride. */
pvg_hints *pvg_hints_new(uint64_t size);
/** What is of use in @hints for a file of @size bytes: no state past its end, and no segment too
 *  short to be worth a lane. NULL if that leaves nothing, or if @hints is NULL. */
pvg_hints *pvg_hints_fit(const pvg_hints *hints, uint64_t size);
/** The length of the longest segment: what must be hashed serially. @fitted may be NULL. */
uint64_t pvg_hints_longest(const pvg_hints *fitted, uint64_t size);
/** Whether @fitted, which may be NULL, divides the file about as well as new hints would. */
bool pvg_hints_suffice(const pvg_hints *fitted, uint64_t size);

/* The cache. A failure is silent, since it costs only time. */

/** The key for a job's @place. The other keys are the files' own digests. */
pvg_digest pvg_cache_key(pvg_context *context, const char *place);
pvg_hints *pvg_cache_find(pvg_context *context, pvg_digest key);
void pvg_cache_keep(pvg_context *context, pvg_digest key, const pvg_hints *hints);
