/* Writes a new SFT export's ingestion receipt. That has a line for each row, so it is printed in
 * pieces and never built. */
#include <inttypes.h>
#include <provgate/json.h>

#include "draft.h"
#include "hf-trl/format/documents.h"
#include "writer.h"
#include <provgate/formats/ingestion.h>

struct selection {
	GArray *kept;	  /* pvg_digest */
	GArray *rejected; /* struct sft_row */
};

static bool take_row(void *data, const struct sft_row *row, pvg_error **err)
{
	const struct selection *rows = data;

	if (row->reason == SFT_KEPT)
		g_array_append_val(rows->kept, row->hash);
	else
		g_array_append_val(rows->rejected, *row);
	return true;
}

static bool print_kept(writer *receipt, const GArray *kept, pvg_error **err)
{
	GString *text = receipt->pending;

	g_string_append(text, ",\n  \"kept_row_hashes\": [");
	for (guint i = 0; i < kept->len; i++) {
		struct pvg_digest_text hash =
			pvg_digest_format(&g_array_index(kept, pvg_digest, i));

		if (i > 0)
			ROW_PUT(text, ",");
		ROW_PUT(text, "\n    \"");
		row_put(text, hash.text, sizeof hash.text - 1);
		ROW_PUT(text, "\"");
		if (!writer_spill(receipt, err))
			return false;
	}
	g_string_append(text, "\n  ]");
	return true;
}

static bool print_rejected(writer *receipt, const GArray *rejected, pvg_error **err)
{
	GString *text = receipt->pending;

	g_string_append(text, ",\n  \"rejected_rows\": [");
	for (guint i = 0; i < rejected->len; i++) {
		const struct sft_row *row = &g_array_index(rejected, struct sft_row, i);

		g_string_append_printf(text,
				       "%s\n    {\n      \"row_index\": %" PRIu64
				       ",\n      \"row_sha256\": \"%s\",\n      \"reason\": "
				       "\"%s\"\n    }",
				       i > 0 ? "," : "", row->index, PVG_DIGEST_TEXT(&row->hash),
				       sft_reason_name(row->reason));
		if (!writer_spill(receipt, err))
			return false;
	}
	g_string_append(text, rejected->len > 0 ? "\n  ]" : "]");
	return true;
}

/* What the receipt and the manifest both say. */
static void set_counts(json_object *object, const request *asked, const struct selection *rows)
{
	pvg_json_set_string(object, "invalid_row_policy", asked->skip ? "skip" : "fail");
	pvg_json_set_u64(object, "rows_read", rows->kept->len + rows->rejected->len);
	pvg_json_set_u64(object, "rows_kept", rows->kept->len);
	pvg_json_set_u64(object, "rows_rejected", rows->rejected->len);
}

/* The receipt as far as its lists. */
static void print_head(writer *receipt, const request *asked, const struct selection *rows)
{
	PVG_AUTO(json_object) head = json_object_new_object();
	size_t length;

	pvg_json_set_string(head, "schema", PVG_INGESTION_SCHEMA);
	pvg_json_set_string(head, "source", request_source_name(asked));
	if (asked->file) {
		g_autofree char *locator = g_utf8_make_valid(
			asked->dataset ? asked->dataset : asked->dataset_path, -1);

		pvg_json_set_string(head, "source_locator", locator);
	}
	set_counts(head, asked, rows);

	g_autofree char *text = pvg_json_print(&length, head, PVG_JSON_PRETTY);
	row_put(receipt->pending, text, length - strlen("\n}"));
}

static bool write_receipt(const struct draft *draft, const struct selection *rows,
			  const pvg_digest *digest, pvg_error **err)
{
	json_object *summary = pvg_json_set(draft->data, "sft_selection", json_object_new_object());
	PVG_AUTO(writer) receipt = NULL;

	if (!writer_open(&receipt, draft->context, draft->directory, INGESTION_RECEIPT, err))
		return false;
	print_head(receipt, draft->request, rows);
	if (!print_kept(receipt, rows->kept, err) || !print_rejected(receipt, rows->rejected, err))
		return false;
	g_string_append_printf(receipt->pending, ",\n  \"kept_corpus_sha256\": \"%s\"\n}",
			       PVG_DIGEST_TEXT(digest));
	set_counts(summary, draft->request, rows);
	pvg_json_set_string(summary, "label_policy", LABEL_POLICY);
	pvg_json_set_digest(summary, "kept_corpus_sha256", digest);
	return writer_declare(receipt, summary, "ingestion_receipt", err);
}

bool draft_add_selection(uint64_t *rows, pvg_digest *digest, const struct draft *draft,
			 const struct corpus *corpus, pvg_error **err)
{
	const request *asked = draft->request;
	enum sft_policy policy = !asked->skip ? SFT_FAIL : asked->file ? SFT_SKIP : SFT_SKIP_TYPED;
	g_autoptr(GArray) kept = g_array_new(false, false, sizeof(pvg_digest));
	g_autoptr(GArray) rejected = g_array_new(false, false, sizeof(struct sft_row));
	struct selection selection = { kept, rejected };

	if (!corpus_read_sft(corpus, policy, take_row, &selection, err))
		return false;
	if (kept->len == 0)
		return pvg_fail(err, PVG_EINVALID, "all %u rows were rejected, the first as %s",
				rejected->len,
				sft_reason_name(g_array_index(rejected, struct sft_row, 0).reason));
	*rows = kept->len;
	*digest =
		pvg_ingestion_corpus_digest(draft->context, (const pvg_digest *)kept->data, *rows);
	return write_receipt(draft, &selection, digest, err);
}
