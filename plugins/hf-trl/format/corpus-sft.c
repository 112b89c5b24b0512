/* An SFT corpus: which rows are kept, and the hash of each. */
#include "batches.h"

#define MAX_ROWS 100000000

struct reading {
	const struct corpus *corpus;
	enum sft_policy policy;
	bool (*take)(void *data, const struct sft_row *row, pvg_error **err);
	void *data;
	uint64_t rows;
};

/* The arrays have an element for each row. */
struct batch {
	struct reading *reading;
	GString *preimages;
	GArray *reasons; /* enum sft_reason */
	GArray *spans;	 /* struct pvg_span; @preimages may move, so at first only the lengths */
	GArray *hashes;	 /* pvg_digest */
};

static void *batch_new(void *reading)
{
	const struct batch batch = { reading, g_string_new(NULL),
				     g_array_new(false, false, sizeof(enum sft_reason)),
				     g_array_new(false, false, sizeof(struct pvg_span)),
				     g_array_new(false, false, sizeof(pvg_digest)) };

	return g_memdup2(&batch, sizeof batch);
}

static void batch_free(void *data)
{
	struct batch *batch = data;

	g_string_free(batch->preimages, true);
	g_array_unref(batch->reasons);
	g_array_unref(batch->spans);
	g_array_unref(batch->hashes);
	g_free(batch);
}

static bool read_row(void *data, struct row_parser *parser, const struct line *row, pvg_error **err)
{
	struct batch *batch = data;
	enum sft_policy policy = batch->reading->policy;
	bool exact = batch->reading->corpus->exact;
	size_t start = parser->out->len, preimage = batch->preimages->len;
	struct sft_verdict verdict;
	bool parsed = sft_row_read(&verdict, batch->preimages, parser, row->text, row->length,
				   policy == SFT_SKIP ? NULL : err);

	if (!parsed && (exact || policy == SFT_SKIP_TYPED))
		return false;
	if (exact)
		verdict.reason = SFT_KEPT;
	if (verdict.reason != SFT_KEPT && policy == SFT_FAIL) {
		if (parsed)
			pvg_error_set(err, PVG_EINVALID, "%s", verdict.cause);
		return pvg_prefix(err, "rejected as %s: ", sft_reason_name(verdict.reason));
	}
	if (verdict.reason != SFT_KEPT)
		parser->out->len = start;

	struct pvg_span span = { .length = batch->preimages->len - preimage };
	g_array_append_val(batch->spans, span);
	g_array_append_val(batch->reasons, verdict.reason);
	return true;
}

static void hash_rows(void *data)
{
	struct batch *batch = data;
	struct pvg_span *spans = (struct pvg_span *)batch->spans->data;
	const char *preimage = batch->preimages->str;

	for (guint i = 0; i < batch->spans->len; preimage += spans[i++].length)
		spans[i].bytes = preimage;
	g_array_set_size(batch->hashes, batch->spans->len);
	pvg_sha256_many((pvg_digest *)batch->hashes->data, batch->reading->corpus->context, spans,
			batch->spans->len);
}

static bool fold(void *data, struct lines *rows, pvg_error **err)
{
	struct batch *batch = data;
	struct reading *reading = batch->reading;

	for (guint i = 0; i < batch->reasons->len; i++) {
		const struct sft_row row = { ++reading->rows,
					     g_array_index(batch->reasons, enum sft_reason, i),
					     g_array_index(batch->hashes, pvg_digest, i) };

		if (!reading->take(reading->data, &row, err))
			return false;
	}
	batch->preimages->len = 0;
	g_array_set_size(batch->reasons, 0);
	g_array_set_size(batch->spans, 0);
	return true;
}

bool corpus_read_sft(const struct corpus *corpus, enum sft_policy policy,
		     bool (*take)(void *data, const struct sft_row *row, pvg_error **err),
		     void *data, pvg_error **err)
{
	static const struct batch_format format = { MAX_ROWS, batch_new, batch_free,
						    read_row, hash_rows, fold };

	return batches_run(corpus, &format, &(struct reading){ corpus, policy, take, data }, err);
}
