/* Writes a new export's train.jsonl, and says where in its source a row is at fault. */
#include <inttypes.h>

#include "draft.h"
#include "hf-trl/format/documents.h"
#include "jsonl.h"
#include "operations.h"
#include "writer.h"

static bool refuse_rows(const request *asked, const struct corpus *corpus, pvg_error **err)
{
	if ((*err)->code == PVG_EIO)
		return false;

	const char *advice = asked->array ? NULL : jsonl_advice(corpus->text, corpus->length);
	if (!advice && asked->sft && !asked->skip && (*err)->line > 0)
		advice = "correct the row, or leave such rows out with the invalid-row policy skip";
	if (advice)
		pvg_error_hint(err, "%s", advice);
	if (asked->array && (*err)->line > 0) {
		pvg_error_prefix(err, "%s[%" PRIu64 "]: ", asked->array, (*err)->line - 1);
		(*err)->line = 0;
	}
	if (asked->path)
		pvg_error_locate(err, asked->path, 0);
	return pvg_named(err, INVALID_REQUEST);
}

bool draft_add_rows(const struct draft *draft, pvg_error **err)
{
	const request *asked = draft->request;
	PVG_AUTO(writer) file = NULL;
	pvg_digest digest;
	uint64_t rows;

	if (!writer_open(&file, draft->context, draft->directory, DATASET, err))
		return false;

	const struct corpus corpus = {
		.context = draft->context,
		.text = asked->file ? asked->file->bytes : asked->inline_rows->str,
		.length = asked->file ? asked->file->length : asked->inline_rows->len,
		.exact = asked->file && !asked->sft,
		.sinks = { { writer_hash, file }, { writer_store, file } },
	};
	if (!(asked->sft ? draft_add_selection(&rows, &digest, draft, &corpus, err)
			 : corpus_read_grpo(&rows, &digest, &corpus, draft->manifest, err)) ||
	    (asked->file && !pvg_view_check(asked->file, err)))
		return refuse_rows(asked, &corpus, err);

	pvg_json_set_string(draft->data, "source_name", request_source_name(asked));
	pvg_json_set_string(draft->data, "format", asked->sft ? SFT_FORMAT : GRPO_FORMAT);
	pvg_json_set_u64(draft->data, "row_count", rows);
	pvg_json_set_digest(draft->data, "ordered_corpus_sha256", &digest);
	if (!asked->sft)
		pvg_json_set_string(draft->data, "rollout_provenance_schema", ROLLOUT_SCHEMA);
	return writer_declare(file, draft->data, "dataset", err);
}
