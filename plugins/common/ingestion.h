/* The SFT ingestion record, `kiln.sft-ingestion.v1`: which rows of a corpus were kept. */
#pragma once

#include <provgate/digest.h>
#include <provgate/io.h>

#define INGESTION_SCHEMA "kiln.sft-ingestion.v1"

/** `kept_corpus_sha256` for rows that have these hashes. */
pvg_digest ingestion_corpus_digest(pvg_context *context, const pvg_digest *rows, size_t count);

/** A document with an ingestion record in it. A row costs no JSON object, since there may be
 *  millions. */
typedef struct ingestion {
	json_object *document;
	json_object *record; /* part of it, with both lists of rows left empty; NULL if absent */
	pvg_digest *rows;    /* the hashes of the kept rows */
	size_t count;
	uint64_t *rejected; /* the indexes of the others */
	size_t rejections;
} ingestion;

/** Parses a JSON object. The member names of @place, which ends with NULL, lead to the record. */
PVG_MUST_USE bool ingestion_parse(ingestion **out, const pvg_view *text, const char *const *place,
				  pvg_error **err);
/** Checks the record's shape, its counts, the order of rejected rows and the corpus digest. A
 *  fault is PVG_EINVALID; the caller adds the file and the member. */
PVG_MUST_USE bool ingestion_check(pvg_context *context, const ingestion *self, pvg_error **err);
/** Both steps, for a whole `sft_ingestion.json`. */
PVG_MUST_USE bool ingestion_read(ingestion **out, pvg_context *context, const pvg_view *text,
				 pvg_error **err);
void ingestion_free(ingestion *self);
PVG_DEFINE_AUTO(ingestion, ingestion_free)
