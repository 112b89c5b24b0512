/* Checks an export's train.jsonl against what its manifest and its ingestion receipt say. */
#include <inttypes.h>
#include <provgate/context.h>
#include <provgate/json.h>

#include "corpus.h"
#include "handoff.h"
#include <provgate/formats/ingestion.h>

#define TEMPLATE_MAX_SIZE (UINT64_C(16) << 20)

static bool view(pvg_view **out, const handoff *self, const char *path, uint64_t limit,
		 pvg_error **err)
{
	const pvg_file *file = handoff_find(self, path, err);

	return file && pvg_file_view(out, file, limit, err);
}

static bool has_tag(const char *text, size_t length, const char *word)
{
	for (int form = 0; form < 4; form++) {
		g_autofree char *tag = g_strdup_printf("{%%%s %s %s%%}", form & 1 ? "-" : "", word,
						       form & 2 ? "-" : "");

		if (memmem(text, length, tag, strlen(tag)))
			return true;
	}
	return false;
}

bool handoff_check_template(const char *text, size_t length, pvg_error **err)
{
	if (has_tag(text, length, "generation") && has_tag(text, length, "endgeneration"))
		return true;
	pvg_error_set(err, PVG_EINVALID,
		      "the template lacks a {%% generation %%} or an {%% endgeneration %%} tag, so "
		      "it marks nothing to train on");
	pvg_error_hint(err, "use the training variant of the model's chat template");
	return pvg_locate(err, TRL_TEMPLATE, 0);
}

static bool check_receipt(pvg_ingestion **out, const handoff *self, pvg_error **err)
{
	static const char *const shared[] = { "invalid_row_policy", "rows_read", "rows_kept",
					      "rows_rejected", "kept_corpus_sha256" };
	json_object *data = pvg_json_get(self->export, "data");
	PVG_AUTO(pvg_view) text = NULL;

	if (!view(&text, self, INGESTION_RECEIPT, UINT64_MAX, err) ||
	    !pvg_ingestion_read(out, self->context, text, err))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(shared); i++)
		if (!documents_agree((*out)->record, shared[i], pvg_json_get(data, "sft_selection"),
				     shared[i], "the manifest's", err))
			return false;
	return documents_agree((*out)->record, "source", data, "source_name", "the manifest's",
			       err);
}

static struct corpus exact_corpus(const handoff *self, const pvg_view *text)
{
	return (struct corpus){ self->context, text->bytes, text->length, .exact = true };
}

static bool check_count(const handoff *self, uint64_t rows, pvg_error **err)
{
	uint64_t declared = 0;

	pvg_json_u64(&declared, self->export, "data/row_count");
	return rows == declared ||
	       pvg_fail(err, PVG_EINVALID, "has %" PRIu64 " rows, but row_count is %" PRIu64, rows,
			declared);
}

struct comparison {
	const pvg_ingestion *receipt;
	uint64_t rows;
};

static bool compare_row(void *data, const struct sft_row *row, pvg_error **err)
{
	struct comparison *comparison = data;
	const pvg_ingestion *receipt = comparison->receipt;

	comparison->rows = row->index;
	if (row->index > receipt->count ||
	    pvg_digest_equal(&row->hash, &receipt->rows[row->index - 1]))
		return true;
	pvg_error_set(err, PVG_EINVALID,
		      "the row hashes to %s, but kept_row_hashes of " INGESTION_RECEIPT " has %s",
		      PVG_DIGEST_TEXT(&row->hash), PVG_DIGEST_TEXT(&receipt->rows[row->index - 1]));
	pvg_error_hint(err, "to train on other rows, make a new export");
	return pvg_locate(err, DATASET, row->index);
}

static bool check_sft(const handoff *self, pvg_error **err)
{
	PVG_AUTO(pvg_ingestion) receipt = NULL;
	PVG_AUTO(pvg_view) template = NULL;
	PVG_AUTO(pvg_view) text = NULL;

	if (!view(&template, self, TRL_TEMPLATE, UINT64_MAX, err) ||
	    !handoff_check_template(template->bytes, template->length, err))
		return false;
	if (!check_receipt(&receipt, self, err))
		return pvg_locate(err, INGESTION_RECEIPT, 0);
	if (!view(&text, self, DATASET, UINT64_MAX, err))
		return false;

	const struct corpus corpus = exact_corpus(self, text);
	struct comparison comparison = { receipt };
	return corpus_read_sft(&corpus, SFT_FAIL, compare_row, &comparison, err) &&
	       pvg_view_check(text, err) && check_count(self, comparison.rows, err);
}

static bool check_grpo(const handoff *self, pvg_error **err)
{
	const char *recorded = pvg_json_string(self->export, "data/ordered_corpus_sha256");
	PVG_AUTO(pvg_view) template = NULL;
	PVG_AUTO(pvg_view) text = NULL;
	pvg_digest digest;
	uint64_t rows;

	if (!view(&template, self, CHAT_TEMPLATE, TEMPLATE_MAX_SIZE, err))
		return false;
	if (!g_utf8_validate_len(template->bytes, template->length, NULL)) {
		pvg_error_set(err, PVG_EINVALID, "the template is not UTF-8");
		return pvg_locate(err, CHAT_TEMPLATE, 0);
	}
	if (!view(&text, self, DATASET, GRPO_MAX_SIZE, err))
		return false;

	const struct corpus corpus = exact_corpus(self, text);
	if (!corpus_read_grpo(&rows, &digest, &corpus, self->export, err) ||
	    !pvg_view_check(text, err) || !check_count(self, rows, err))
		return false;
	return g_str_equal(recorded, PVG_DIGEST_TEXT(&digest)) ||
	       pvg_fail(err, PVG_EINVALID,
			"the rows, in this order, hash to %s, but ordered_corpus_sha256 is %s",
			PVG_DIGEST_TEXT(&digest), recorded);
}

static void *read_corpus(void *data)
{
	handoff *self = data;
	pvg_error **err = &self->corpus_error;

	if (!(pvg_json_is(self->export, "task", "sft") ? check_sft : check_grpo)(self, err))
		pvg_error_locate(err, DATASET, 0);
	return NULL;
}

void handoff_start_corpus(handoff *self)
{
	if (pvg_context_jobs(self->context) > 1)
		self->reading = pthread_create(&self->reader, NULL, read_corpus, self) == 0;
}

bool handoff_check_corpus(handoff *self, pvg_error **err)
{
	if (self->reading)
		pthread_join(self->reader, NULL);
	else
		read_corpus(self);
	self->reading = false;
	return !self->corpus_error || pvg_forward(err, &self->corpus_error);
}
