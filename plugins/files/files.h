/* Verifiers for any directory: its lock, the digests that its source lists, and what covers its
 * files. */
#pragma once

#include <glib.h>
#include <provgate.h>

#define LOCK_TYPE "provgate.lock.v1"
#define MAX_LOCK_SIZE (UINT64_C(1) << 30)

extern const struct pvg_verifier files_lock, files_format, files_weights, files_coverage,
	files_no_pickle, source_digests;

/** The record of a base model in the lock that @target has, if @tree has no weights that differ
 * from that lock's. Else NULL, with a text added to @warnings if there was a record. */
json_object *files_earlier_base_model(json_object *warnings, const pvg_target *target,
				      const pvg_tree *tree);

/** The globs of the call's `exclude`, and those of its `policy`. NULL after a failure. */
GStrv files_excludes(const struct pvg_call *call, pvg_error **err);
#define FILES_EXCLUDE_PARAMETERS                                                                \
	PVG_PARAMETER("exclude", PVG_LIST, .metavar = "GLOB", .help = "leave these files out"), \
		PVG_PARAMETER("policy", PVG_TEXT, .local = true, .metavar = "NAME|FILE",        \
			      .help = "also leave out what this policy excludes")
