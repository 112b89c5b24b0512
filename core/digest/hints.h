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
