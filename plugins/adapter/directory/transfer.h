/* Bulk data of operations that are both commands and routes: a file that a local caller names, or
 * else the call's own input and output. */
#pragma once

#include <provgate/operation.h>

/** `--output FILE`, for an operation that calls transfer_send(). */
#define TRANSFER_OUTPUT_PARAMETER                                           \
	PVG_PARAMETER("output", PVG_TEXT, .local = true, .metavar = "FILE", \
		      .help = "write the .tar.gz there, not to standard output")

/** The file that the input's @member names, opened as *@fd; with `-` or none, the call's input.
 *  Fails with PVG_EUSAGE, saying that @what is needed, on a directory or an unasked terminal. */
PVG_MUST_USE bool transfer_open(struct pvg_stream *out, int *fd, const struct pvg_call *call,
				const char *member, const char *what, pvg_error **err);

/** Packs @directory as @top into the file `output`, which appears whole, or else into the call's
 *  output. A directory that is not there is an unnamed PVG_ENOTFOUND. */
PVG_MUST_USE bool transfer_send(const struct pvg_call *call, const char *directory, const char *top,
				pvg_error **err);
