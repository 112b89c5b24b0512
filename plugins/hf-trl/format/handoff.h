/* A directory of the HF/TRL handoff, in any of its four forms, and the checks on it. The verifiers
 * and the operations both make these checks. A fault is PVG_EINVALID and names the file. */
#pragma once

#include <provgate/target.h>
#include <pthread.h>

#include "documents.h"

enum handoff_kind {
	HANDOFF_EXPORT = 1 << 0,
	HANDOFF_COMPLETED = 1 << 1,
	HANDOFF_ENVELOPE = 1 << 2,
	HANDOFF_IMPORTED = 1 << 3,
};

#define HANDOFF_WITH_CORPUS (HANDOFF_EXPORT | HANDOFF_COMPLETED)
#define HANDOFF_WITH_RESULT (HANDOFF_COMPLETED | HANDOFF_ENVELOPE | HANDOFF_IMPORTED)

/** A file that some kinds hold. The list ends with a NULL @path. */
extern const struct handoff_file {
	const char *path;
	unsigned kinds;
	uint64_t limit;	    /* on its size in an envelope that is imported */
	const char *member; /* that declares it; NULL for the three documents */
	bool of_result;	    /* the member is the result's, not the export's */
} handoff_files[];

typedef struct handoff {
	pvg_target *target; /* borrowed */
	pvg_context *context;
	enum handoff_kind kind;
	json_object *export;
	json_object *result, *receipt; /* NULL until they are read */

	/* See handoff_start_corpus(). */
	bool reading;
	pthread_t reader;
	pvg_error *corpus_error;
} handoff;

/** Reads and checks the export manifest, and tells the kind from the files that are there. */
PVG_MUST_USE bool handoff_open(handoff **out, pvg_target *target, pvg_error **err);
void handoff_free(handoff *self);
PVG_DEFINE_AUTO(handoff, handoff_free)

enum handoff_kind handoff_kind_of(const pvg_target *target);
/** "export", "completed", "envelope" or "imported". */
const char *handoff_kind_name(enum handoff_kind kind);
PVG_MUST_USE bool handoff_check_kind(const handoff *self, enum handoff_kind kind, pvg_error **err);
/** Fails if the file is missing. */
const pvg_file *handoff_find(const handoff *self, const char *path, pvg_error **err);
/** What the manifests say of @file. False if this handoff does not hold it, if it is a document,
 *  or if it is the result's and that has not been read. */
bool handoff_declares(pvg_digest *digest, uint64_t *size, const handoff *self,
		      const struct handoff_file *file);

/** Read and check the result manifest, and after it the import receipt. */
PVG_MUST_USE bool handoff_read_result(handoff *self, pvg_error **err);
PVG_MUST_USE bool handoff_read_receipt(handoff *self, pvg_error **err);
/** That there is no link, no special file, and no file that this kind does not hold. */
PVG_MUST_USE bool handoff_check_layout(const handoff *self, pvg_error **err);
PVG_MUST_USE bool handoff_check_vocabulary(const handoff *self, pvg_error **err);

/** The rows, and for SFT their receipt and template. A large file without hints is hashed on one
 *  core, so the first function lets the check run meanwhile; the second then waits for it. */
void handoff_start_corpus(handoff *self);
PVG_MUST_USE bool handoff_check_corpus(handoff *self, pvg_error **err);
/** That a TRL template marks the spans to train on. */
PVG_MUST_USE bool handoff_check_template(const char *text, size_t length, pvg_error **err);
/** That the adapter is one that Kiln can load onto the exported model. */
PVG_MUST_USE bool handoff_check_peft(const handoff *self, pvg_error **err);

/** Opens an export, a completed run or an envelope, which must be a @kind. Makes every check above
 *  but the last, and compares each file with what is declared of it. */
PVG_MUST_USE bool handoff_verify(handoff **out, pvg_target *target, enum handoff_kind kind,
				 pvg_error **err);
