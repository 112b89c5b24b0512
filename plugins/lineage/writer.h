/* Appends to an adapter's log and reseals it: durably, and one writer at a time.
 *
 * The two files cannot change together. So before an append, its place in the log is noted in a
 * third file. The next writer, if it finds that note and a log that does not match the seal, takes
 * the unfinished append back. */
#pragma once

#include "chain.h"

typedef struct writer {
	pvg_context *context;
	char *root, *name; /* of the real directory */
	char *seal_path, *log_path, *note_path;
	int lock;

	pvg_view *log; /* NULL if there is none */
	bool has_seal; /* on the disk */
	struct seal seal;
	struct text seal_text;

	/* What writer_check() found in the log. */
	pvg_digest digest;
	struct log_summary summary;
} writer;

/** Waits for the lock on @directory, and mends what a killed writer left. */
PVG_MUST_USE bool writer_open(writer **out, pvg_context *context, const char *directory,
			      pvg_error **err);
void writer_free(writer *self);
PVG_DEFINE_AUTO(writer, writer_free)

/** Gives an adapter that has no seal this one, whose hash is yet to be filled in. */
PVG_MUST_USE bool writer_adopt(writer *self, json_object *seal, pvg_error **err);
/** Fails unless the log matches the seal, or with @any_hash is at least valid. */
PVG_MUST_USE bool writer_check(writer *self, bool any_hash, pvg_error **err);
/** After writer_check(): appends @line, which has its LF, and seals the whole log with *@sealed.
 *  After a failure the log still matches the seal. */
PVG_MUST_USE bool writer_append(pvg_digest *sealed, writer *self, const GString *line, bool request,
				pvg_error **err);
