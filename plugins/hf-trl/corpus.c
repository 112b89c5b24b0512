/* Reads the rows of a corpus batch by batch, and folds them, in order, into its digests and file.
 */
#include "corpus.h"

#include <fcntl.h>
#include <provgate/io.h>

#include "common/ingestion.h"
#include "common/kiln.h"

#define GRPO_DOMAIN "kiln.hf-trl-grpo-corpus.v1"
#define GRPO_MAX_ROWS 10000000
#define GRPO_MAX_ROW (256 << 20)
#define WRITEBACK_STEP (8 << 20)

struct scan {
	const struct corpus_request *request;
	corpus *corpus;
	grpo_rules *rules;
	pvg_hash *ordered, *file;
};

/* One row of a batch. */
struct row {
	size_t length; /* of its hash's preimage, or for GRPO of its wire form */
	enum sft_reason reason;
};

struct worker {
	struct scan *scan;
	GString *out; /* the batch's wire rows; borrowed from the reader */
	GArray *rows;
	grpo_reader *grpo;
	struct wire_reader sft;
	GString *preimages;
	GArray *spans, *hashes;
};

static void *worker_new(void *data)
{
	struct worker *worker = g_new0(struct worker, 1);

	worker->scan = data;
	worker->grpo = worker->scan->rules ? grpo_reader_new(worker->scan->rules) : NULL;
	wire_reader_init(&worker->sft, NULL);
	worker->out = worker->grpo ? grpo_reader_out(worker->grpo) : worker->sft.out;
	worker->rows = g_array_new(false, false, sizeof(struct row));
	worker->preimages = g_string_new(NULL);
	worker->spans = g_array_new(false, false, sizeof(struct pvg_span));
	worker->hashes = g_array_new(false, false, sizeof(pvg_digest));
	return worker;
}

static void worker_free(void *data)
{
	struct worker *worker = data;

	if (worker->grpo)
		grpo_reader_free(worker->grpo);
	wire_reader_clear(&worker->sft);
	g_array_unref(worker->rows);
	g_string_free(worker->preimages, true);
	g_array_unref(worker->spans);
	g_array_unref(worker->hashes);
	g_free(worker);
}

/* Names what editors do to a file, which would otherwise show as a puzzling difference. */
static bool check_exact_line(const struct line *line, pvg_error **err)
{
	const char *cause = NULL;

	if (lines_bom(line->text, line->length))
		cause = "the line starts with a byte-order mark";
	else if (line->length > 0 && line->text[line->length - 1] == '\r')
		cause = "the line ends in CRLF, not LF";
	else if (line->length == 0)
		cause = "the line is blank";
	else if (!line->ended)
		cause = "the last row has no final LF";
	if (!cause)
		return true;
	pvg_error_set(err, PVG_EINVALID, "%s", cause);
	return pvg_hint(err, "a digest covers these exact bytes: use the file as it was written, "
			     "with one row and an LF on every line");
}

/* Ends the row that was printed from @start on. */
static bool finish_row(struct worker *worker, const struct line *line, size_t start,
		       pvg_error **err)
{
	const struct corpus_request *request = worker->scan->request;
	GString *out = worker->out;

	if (request->exact &&
	    !wire_compare(line->text, line->length, out->str + start, out->len - start, err))
		return false;
	WIRE_PUT(out, "\n");
	if (!worker->grpo && request->output < 0)
		out->len = start;
	return true;
}

static bool reject(const struct sft_verdict *verdict, pvg_error **fault, pvg_error **err)
{
	if (*fault)
		pvg_error_move(err, fault);
	else
		pvg_error_set(err, PVG_EINVALID, "%s", verdict->cause);
	return pvg_prefix(err, "rejected as %s: ", sft_reason_name(verdict->reason));
}

static bool read_sft_row(struct worker *worker, const struct line *line, pvg_error **err)
{
	const struct corpus_request *request = worker->scan->request;
	size_t start = worker->out->len, preimage = worker->preimages->len;
	PVG_AUTO(pvg_error) fault = NULL;
	struct sft_verdict verdict;
	bool parsed = sft_row_read(&verdict, worker->preimages, &worker->sft, line->text,
				   line->length, &fault);

	if (!parsed && (request->exact || request->typed))
		return pvg_forward(err, &fault);
	/* What can be trained on depends on the chat template of whoever wrote the export. */
	if (request->exact)
		verdict.reason = SFT_KEPT;
	if (verdict.reason != SFT_KEPT && !request->skip_rejected)
		return reject(&verdict, &fault, err);

	struct row row = { worker->preimages->len - preimage, verdict.reason };
	g_array_append_val(worker->rows, row);
	if (verdict.reason == SFT_KEPT)
		return finish_row(worker, line, start, err);
	worker->out->len = start;
	return true;
}

static bool read_grpo_row(struct worker *worker, const struct line *line, pvg_error **err)
{
	size_t start = worker->out->len;

	if (line->length >= GRPO_MAX_ROW)
		return pvg_fail(err, PVG_EINVALID, "the row is larger than 256 MiB");
	if (!grpo_row_read(worker->grpo, line->text, line->length, err))
		return false;

	struct row row = { worker->out->len - start };
	g_array_append_val(worker->rows, row);
	return finish_row(worker, line, start, err);
}

static void hash_sft_rows(struct worker *worker)
{
	const char *preimage = worker->preimages->str;
	guint count = worker->rows->len;

	g_array_set_size(worker->spans, count);
	g_array_set_size(worker->hashes, count);
	for (guint i = 0; i < count; i++) {
		size_t length = g_array_index(worker->rows, struct row, i).length;

		g_array_index(worker->spans, struct pvg_span, i) =
			(struct pvg_span){ preimage, length };
		preimage += length;
	}
	pvg_sha256_many((pvg_digest *)worker->hashes->data, worker->scan->request->context,
			(const struct pvg_span *)worker->spans->data, count);
}

static bool read_batch(void *data, struct lines *batch, pvg_error **err)
{
	struct worker *worker = data;
	bool exact = worker->scan->request->exact;
	struct line line;

	worker->out->len = worker->preimages->len = 0;
	g_array_set_size(worker->rows, 0);
	while (lines_next(&line, batch)) {
		if (exact && !check_exact_line(&line, err))
			return false;
		if (!exact) {
			/* On any line, since files that were joined keep each one's mark. */
			size_t bom = lines_bom(line.text, line.length);

			line.text += bom;
			line.length -= bom;
			line_trim(&line);
		}
		if (line.length > 0 &&
		    !(worker->grpo ? read_grpo_row : read_sft_row)(worker, &line, err))
			return false;
	}
	if (!worker->grpo)
		hash_sft_rows(worker);
	return true;
}

static bool fold_sft(void *data, uint64_t before, pvg_error **err)
{
	struct worker *worker = data;
	corpus *result = worker->scan->corpus;

	for (guint i = 0; i < worker->rows->len; i++) {
		struct sft_rejection row = { result->rows + result->rejected->len + 1,
					     g_array_index(worker->rows, struct row, i).reason,
					     g_array_index(worker->hashes, pvg_digest, i) };

		if (row.reason == SFT_KEPT)
			g_array_append_val(result->hashes, row.hash);
		else
			g_array_append_val(result->rejected, row);
		result->rows = result->hashes->len;
	}
	return true;
}

static bool fold_grpo(void *data, uint64_t before, pvg_error **err)
{
	struct worker *worker = data;
	struct scan *scan = worker->scan;
	const char *text = worker->out->str;

	if (scan->corpus->rows + worker->rows->len > GRPO_MAX_ROWS)
		return pvg_fail(err, PVG_EINVALID, "there are more than %d rows", GRPO_MAX_ROWS);
	for (guint i = 0; i < worker->rows->len; i++) {
		size_t length = g_array_index(worker->rows, struct row, i).length;

		kiln_hash_u64(scan->ordered, scan->corpus->rows++);
		kiln_hash_sized(scan->ordered, text, length);
		text += length + 1;
	}
	return true;
}

static bool hash_output(void *data, uint64_t before, pvg_error **err)
{
	struct worker *worker = data;

	pvg_hash_update(worker->scan->file, worker->out->str, worker->out->len);
	return true;
}

static bool write_output(void *data, uint64_t before, pvg_error **err)
{
	struct worker *worker = data;
	uint64_t *size = &worker->scan->corpus->size, started = *size / WRITEBACK_STEP;
	int fd = worker->scan->request->output;

	if (!pvg_write_all(fd, worker->out->str, worker->out->len, err))
		return false;
	*size += worker->out->len;
	/* The disk works meanwhile, so that the final fsync has little left to wait for. */
	if (*size / WRITEBACK_STEP > started)
		sync_file_range(fd, started * WRITEBACK_STEP,
				(*size / WRITEBACK_STEP - started) * WRITEBACK_STEP,
				SYNC_FILE_RANGE_WRITE);
	return true;
}

static bool run(corpus **out, struct scan *scan, pvg_error **err)
{
	const struct corpus_request *request = scan->request;
	PVG_AUTO(corpus) result = g_new0(corpus, 1);
	PVG_AUTO(pvg_hash) file = pvg_sha256_new(request->context);
	bool writing = request->output >= 0;
	struct lines_job job = { scan,
				 worker_new,
				 worker_free,
				 read_batch,
				 { scan->rules ? fold_grpo : fold_sft, writing ? hash_output : NULL,
				   writing ? write_output : NULL } };

	result->hashes = g_array_new(false, false, sizeof(pvg_digest));
	result->rejected = g_array_new(false, false, sizeof(struct sft_rejection));
	scan->corpus = result;
	scan->file = file;
	if (!lines_run(request->context, &job, request->text, request->length, err))
		return false;
	result->file_digest = pvg_sha256_finish(file);
	*out = pvg_steal(&result);
	return true;
}

static bool read_sft(corpus **out, const struct corpus_request *request, pvg_error **err)
{
	struct scan scan = { request };

	if (!run(out, &scan, err))
		return false;
	(*out)->digest = ingestion_corpus_digest(
		request->context, (const pvg_digest *)(*out)->hashes->data, (*out)->rows);
	return true;
}

/* Reads the first row on its own, since the threads compare all others with it. */
static bool settle_rules(struct scan *scan, pvg_error **err)
{
	struct lines all = { scan->request->text, scan->request->text + scan->request->length };
	struct line line;

	if (!lines_next(&line, &all))
		return pvg_fail(err, PVG_EINVALID, "there are no rows");

	struct lines first = { line.text, all.at };
	struct worker *worker = worker_new(scan);
	bool settled = read_batch(worker, &first, err);
	worker_free(worker);
	if (!settled && err)
		(*err)->line = 1;
	return settled;
}

static bool read_grpo(corpus **out, const struct corpus_request *request, grpo_rules *rules,
		      pvg_error **err)
{
	PVG_AUTO(pvg_hash) ordered = kiln_hash_new(request->context, GRPO_DOMAIN);
	struct scan scan = { request, .rules = rules, .ordered = ordered };

	if (!settle_rules(&scan, err) || !run(out, &scan, err))
		return false;
	kiln_hash_u64(ordered, (*out)->rows);
	(*out)->digest = pvg_sha256_finish(ordered);
	return true;
}

bool corpus_read(corpus **out, const struct corpus_request *request, grpo_rules *rules,
		 pvg_error **err)
{
	return rules ? read_grpo(out, request, rules, err) : read_sft(out, request, err);
}

void corpus_free(corpus *self)
{
	if (!self)
		return;
	g_array_unref(self->hashes);
	g_array_unref(self->rejected);
	g_free(self);
}
