/* The SFT ingestion record, `kiln.sft-ingestion.v1`: which rows of a corpus were kept. */
#ifndef PROVGATE_FORMATS_INGESTION_H
#define PROVGATE_FORMATS_INGESTION_H

#include <provgate/digest.h>
#include <provgate/io.h>

#define PVG_INGESTION_SCHEMA "kiln.sft-ingestion.v1"

/** `kept_corpus_sha256` for rows that have these hashes. */
PVG_API pvg_digest pvg_ingestion_corpus_digest(pvg_context *context, const pvg_digest *rows,
					       size_t count);

/** A document with an ingestion record in it. Its rows, which may be millions, cost no memory. */
typedef struct pvg_ingestion {
	json_object *document;
	json_object *record; /* part of it, with both lists of rows left empty; NULL if absent */
	size_t count;	     /* of the kept rows */
	pvg_digest corpus;   /* what they hash to */
	pvg_digest *rows;    /* their hashes, from pvg_ingestion_read() alone */
	size_t rejections;
	uint64_t last_rejected, misplaced; /* indexes: the last, and the first out of order; or 0 */
} pvg_ingestion;

/** Parses a JSON object. The member names of @place, which ends with NULL, lead to the record. */
PVG_API PVG_MUST_USE bool pvg_ingestion_parse(pvg_ingestion **out, pvg_context *context,
					      const pvg_view *text, const char *const *place,
					      pvg_error **err);
/** Only the @document of that. The rows need be no more than JSON. */
PVG_API PVG_MUST_USE bool pvg_ingestion_parse_outline(json_object **out, const pvg_view *text,
						      const char *const *place, pvg_error **err);
/** Checks the record's shape, its counts, the order of rejected rows and the corpus digest. A
 *  fault is PVG_EINVALID; the caller adds the file and the member. */
PVG_API PVG_MUST_USE bool pvg_ingestion_check(const pvg_ingestion *self, pvg_error **err);
/** Parses and checks a whole `sft_ingestion.json`, and keeps its @rows. */
PVG_API PVG_MUST_USE bool pvg_ingestion_read(pvg_ingestion **out, pvg_context *context,
					     const pvg_view *text, pvg_error **err);
PVG_API void pvg_ingestion_free(pvg_ingestion *self);
PVG_DEFINE_AUTO(pvg_ingestion, pvg_ingestion_free)

#endif
