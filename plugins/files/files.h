/* Verifiers for any directory: its lock, and what covers its files. */
#pragma once

#include <glib.h>
#include <provgate.h>

#define LOCK_TYPE "provgate.lock.v1"
#define MAX_LOCK_SIZE (UINT64_C(1) << 30)

extern const struct pvg_verifier files_lock, files_format, files_weights, files_coverage,
	files_no_pickle;
