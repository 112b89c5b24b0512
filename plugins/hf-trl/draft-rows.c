/* Writes a new export's train.jsonl and ingestion receipt, and the manifest's `data`. */
#include "draft.h"

#include <inttypes.h>

#include "common/ingestion.h"
#include "corpus.h"
#include "documents.h"
#include "operations.h"
#include "shelf.h"

#define FLUSH_SIZE (256 << 10)

/* The receipt has a line for each row, so it is printed in pieces and never as JSON objects. */
struct receipt {
	GString *text;
	pvg_hash *hash;
	uint64_t size;
	int fd;
};

static bool flush(struct receipt *receipt, size_t threshold, pvg_error **err)
{
	size_t length = receipt->text->len;

	if (length < threshold)
		return true;
	pvg_hash_update(receipt->hash, receipt->text->str, length);
	receipt->size += length;
	receipt->text->len = 0;
	return pvg_write_all(receipt->fd, receipt->text->str, length, err);
}

static bool print_kept(struct receipt *receipt, const corpus *rows, pvg_error **err)
{
	g_string_append(receipt->text, ",\n  \"kept_row_hashes\": [");
	for (guint i = 0; i < rows->hashes->len; i++) {
		struct pvg_digest_text hash =
			pvg_digest_format(&g_array_index(rows->hashes, pvg_digest, i));

		if (i > 0)
			WIRE_PUT(receipt->text, ",");
		WIRE_PUT(receipt->text, "\n    \"");
		wire_put(receipt->text, hash.text, sizeof hash.text - 1);
		WIRE_PUT(receipt->text, "\"");
		if (!flush(receipt, FLUSH_SIZE, err))
			return false;
	}
	g_string_append(receipt->text, "\n  ]");
	return true;
}

static bool print_rejected(struct receipt *receipt, const corpus *rows, pvg_error **err)
{
	g_string_append(receipt->text, ",\n  \"rejected_rows\": [");
	for (guint i = 0; i < rows->rejected->len; i++) {
		const struct sft_rejection *row =
			&g_array_index(rows->rejected, struct sft_rejection, i);

		g_string_append_printf(receipt->text,
				       "%s\n    {\n      \"row_index\": %" PRIu64
				       ",\n      \"row_sha256\": \"%s\",\n      \"reason\": "
				       "\"%s\"\n    }",
				       i > 0 ? "," : "", row->index, PVG_DIGEST_TEXT(&row->hash),
				       sft_reason_name(row->reason));
		if (!flush(receipt, FLUSH_SIZE, err))
			return false;
	}
	g_string_append(receipt->text, rows->rejected->len > 0 ? "\n  ]" : "]");
	return true;
}

static const char *source_name(const request *asked)
{
	if (asked->inline_rows)
		return "inline";
	if (asked->dataset)
		return "named_dataset";
	return asked->sft ? "dataset_path" : asked->dataset_path;
}

static void set_counts(json_object *object, const corpus *rows)
{
	pvg_json_set_u64(object, "rows_read", rows->rows + rows->rejected->len);
	pvg_json_set_u64(object, "rows_kept", rows->rows);
	pvg_json_set_u64(object, "rows_rejected", rows->rejected->len);
}

/* The receipt as far as its lists. */
static GString *receipt_head(const request *asked, const corpus *rows)
{
	PVG_AUTO(json_object) head = json_object_new_object();
	size_t length;

	pvg_json_set_string(head, "schema", INGESTION_SCHEMA);
	pvg_json_set_string(head, "source", source_name(asked));
	if (!asked->inline_rows) {
		g_autofree char *locator = g_utf8_make_valid(
			asked->dataset ? asked->dataset : asked->dataset_path, -1);

		pvg_json_set_string(head, "source_locator", locator);
	}
	pvg_json_set_string(head, "invalid_row_policy", asked->skip ? "skip" : "fail");
	set_counts(head, rows);

	g_autofree char *text = pvg_json_print(&length, head, PVG_JSON_PRETTY);
	return g_string_new_len(text, length - strlen("\n}"));
}

static bool add_selection(const struct draft *draft, const corpus *rows, pvg_error **err)
{
	json_object *selection =
		pvg_json_set(draft->data, "sft_selection", json_object_new_object());
	g_autoptr(GString) text = receipt_head(draft->request, rows);
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(draft->context);
	PVG_AUTO_FD fd = -1;

	if (!file_create(&fd, draft->directory, INGESTION_RECEIPT, err))
		return false;

	struct receipt receipt = { text, hash, 0, fd };
	if (!print_kept(&receipt, rows, err) || !print_rejected(&receipt, rows, err))
		return false;
	g_string_append_printf(text, ",\n  \"kept_corpus_sha256\": \"%s\"\n}",
			       PVG_DIGEST_TEXT(&rows->digest));
	if (!flush(&receipt, 0, err) || !file_sync(fd, INGESTION_RECEIPT, err))
		return false;

	pvg_digest digest = pvg_sha256_finish(hash);
	pvg_json_set_string(selection, "invalid_row_policy",
			    draft->request->skip ? "skip" : "fail");
	pvg_json_set_string(selection, "label_policy", LABEL_POLICY);
	set_counts(selection, rows);
	pvg_json_set_digest(selection, "kept_corpus_sha256", &rows->digest);
	pvg_json_set(selection, "ingestion_receipt",
		     documents_file_new(INGESTION_RECEIPT, receipt.size, &digest));
	return true;
}

/* What is wrong with the file as a whole, where that explains why its first row is. */
static const char *advice_on(const char *text, size_t length)
{
	size_t bom = lines_bom(text, length);
	struct lines lines = { text + bom, text + length };
	struct line line;

	if (!lines_next(&line, &lines))
		return NULL;
	line_trim(&line);
	if (line.length >= 2 && memcmp(line.text, "\x1f\x8b", 2) == 0)
		return "the file is compressed; unpack it with gunzip";
	if (memchr(text, '\0', MIN(length, 4)))
		return "the file seems to be UTF-16 or UTF-32; save it as UTF-8";
	if (line.length > 0 && line.text[0] == '[')
		return "the file seems to be one JSON array; put each row on a line with jq -c "
		       "'.[]'";
	if (line.length == 1 && line.text[0] == '{')
		return "the rows seem to span lines; put each on one line with jq -c .";
	if (memmem(line.text, line.length, "}\r{", 3))
		return "the lines seem to end in CR alone; save the file with LF or CRLF";
	return NULL;
}

static bool refuse_rows(const struct draft *draft, const struct corpus_request *reading,
			const char *path, pvg_error **err)
{
	if (!err || (*err)->code == PVG_EIO)
		return false;
	if (!path) {
		if ((*err)->line > 0)
			pvg_error_prefix(err,
					 "%s[%" PRIu64 "]: ", request_inline_name(draft->request),
					 (*err)->line - 1);
		(*err)->line = 0;
		return pvg_named(err, INVALID_REQUEST);
	}

	const char *advice = advice_on(reading->text, reading->length);
	if (!advice && draft->request->sft && (*err)->line > 0)
		advice = "correct the row, or leave such rows out with the invalid-row policy skip";
	if (advice)
		pvg_error_hint(err, "%s", advice);
	pvg_error_locate(err, path, 0);
	return pvg_named(err, INVALID_REQUEST);
}

static bool check_not_empty(const corpus *rows, pvg_error **err)
{
	if (rows->rows > 0)
		return true;
	if (rows->rejected->len == 0)
		return pvg_fail(err, PVG_EINVALID, "there are no rows");
	return pvg_fail(
		err, PVG_EINVALID, "all %u rows were rejected, the first as %s",
		rows->rejected->len,
		sft_reason_name(g_array_index(rows->rejected, struct sft_rejection, 0).reason));
}

bool draft_add_rows(const struct draft *draft, const pvg_view *source, const char *path,
		    pvg_error **err)
{
	const request *asked = draft->request;
	PVG_AUTO(grpo_rules) rules =
		asked->sft ? NULL : grpo_rules_new(draft->context, draft->manifest);
	PVG_AUTO(corpus) rows = NULL;
	PVG_AUTO_FD fd = -1;

	if (!file_create(&fd, draft->directory, DATASET, err))
		return false;

	struct corpus_request reading = {
		.context = draft->context,
		.text = source ? source->bytes : asked->inline_rows->str,
		.length = source ? source->length : asked->inline_rows->len,
		.exact = source && !asked->sft,
		.skip_rejected = asked->skip,
		.typed = !source,
		.output = fd,
	};
	if (!corpus_read(&rows, &reading, rules, err) || (source && !pvg_view_check(source, err)) ||
	    !check_not_empty(rows, err))
		return refuse_rows(draft, &reading, path, err);

	pvg_json_set_string(draft->data, "source_name", source_name(asked));
	pvg_json_set_string(draft->data, "format", asked->sft ? SFT_FORMAT : GRPO_FORMAT);
	pvg_json_set_u64(draft->data, "row_count", rows->rows);
	pvg_json_set_digest(draft->data, "ordered_corpus_sha256", &rows->digest);
	pvg_json_set(draft->data, "dataset",
		     documents_file_new(DATASET, rows->size, &rows->file_digest));
	if (!asked->sft)
		pvg_json_set_string(draft->data, "rollout_provenance_schema", ROLLOUT_SCHEMA);
	return (!asked->sft || add_selection(draft, rows, err)) && file_sync(fd, DATASET, err);
}
