/* The SFT ingestion record, `kiln.sft-ingestion.v1`: which rows of a corpus were kept. */
#pragma once

#include <provgate/digest.h>
#include <provgate/io.h>

#define INGESTION_SCHEMA "kiln.sft-ingestion.v1"

/** `kept_corpus_sha256` for rows that have these hashes. */
pvg_digest ingestion_corpus_digest(pvg_context *context, const pvg_digest *rows, size_t count);

/** Checks the shape, the counts, the order of rejected rows and the corpus digest. A fault is
 *  PVG_EINVALID; the caller adds the file and the member. */
PVG_MUST_USE bool ingestion_check(pvg_context *context, json_object *record, pvg_error **err);

/** A record that was read from text. A row's hash costs its 32 bytes and no JSON object. */
typedef struct ingestion {
	json_object *record; /* with both its lists empty */
	pvg_digest *rows;    /* `rows_kept` of them */
	size_t count;
} ingestion;

/** Parses a whole `sft_ingestion.json` and checks it as above. */
PVG_MUST_USE bool ingestion_read(ingestion **out, pvg_context *context, const pvg_view *text,
				 pvg_error **err);
void ingestion_free(ingestion *self);
PVG_DEFINE_AUTO(ingestion, ingestion_free)
