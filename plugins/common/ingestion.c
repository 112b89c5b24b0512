/* Checks an SFT ingestion record, whether embedded in a receipt or in a file of its own. */
#include "common/ingestion.h"

#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>

#include "common/kiln.h"

#define ROW_HASHES "kept_row_hashes"
#define REJECTED "rejected_rows"
#define DIGEST_LENGTH 71

static const struct pvg_field rejection_fields[] = {
	{ "row_index", PVG_U64, .min = 1 },
	{ "row_sha256", PVG_DIGEST },
	{ "reason", PVG_STRING,
	  .one_of = PVG_WORDS("invalid_json", "empty_messages", "invalid_role",
			      "tokenization_error") },
	{ 0 },
};

static const struct pvg_field rejection = { .type = PVG_OBJECT, .fields = rejection_fields };
static const struct pvg_field row_hash = { .type = PVG_DIGEST };

static const struct pvg_field record_fields[] = {
	{ "schema", PVG_STRING, .one_of = PVG_WORDS(INGESTION_SCHEMA) },
	{ "source", PVG_STRING,
	  .one_of = PVG_WORDS("inline", "dataset_path", "named_dataset", "corrections", "recipe",
			      "rust_api") },
	{ "source_locator", KILN_NOT_BLANK, .optional = true },
	{ "invalid_row_policy", PVG_STRING, .one_of = PVG_WORDS("fail", "skip") },
	{ "rows_read", PVG_U64 },
	{ "rows_kept", PVG_U64 },
	{ "rows_rejected", PVG_U64 },
	{ ROW_HASHES, PVG_ARRAY, .each = &row_hash },
	{ REJECTED, PVG_ARRAY, .each = &rejection },
	{ "kept_corpus_sha256", PVG_DIGEST },
	{ 0 },
};

static const struct pvg_field record_shape = { .type = PVG_OBJECT, .fields = record_fields };

pvg_digest ingestion_corpus_digest(pvg_context *context, const pvg_digest *rows, size_t count)
{
	PVG_AUTO(pvg_hash) hash = kiln_hash_new(context, "kiln.sft-kept-corpus.v1");
	/* Unlike Kiln's other lengths, this one is big-endian. */
	char framed[8 + DIGEST_LENGTH] = { [7] = DIGEST_LENGTH };

	for (size_t i = 0; i < count; i++) {
		memcpy(framed + 8, PVG_DIGEST_TEXT(&rows[i]), DIGEST_LENGTH);
		pvg_hash_update(hash, framed, sizeof framed);
	}
	return pvg_sha256_finish(hash);
}

static bool check_count(json_object *record, const char *member, uint64_t listed, pvg_error **err)
{
	uint64_t count = 0;

	pvg_json_u64(&count, record, member);
	return count == listed ||
	       pvg_fail(err, PVG_EINVALID, "%s is %" PRIu64 ", but the record lists %" PRIu64,
			member, count, listed);
}

static void note_rejection(GArray *rejected, json_object *row)
{
	uint64_t index = 0;

	pvg_json_u64(&index, row, "row_index");
	g_array_append_val(rejected, index);
}

/* The rules beyond the shape. @rejected has the index of each such row. */
static bool check_rows(pvg_context *context, json_object *record, const pvg_digest *rows,
		       size_t count, const GArray *rejected, pvg_error **err)
{
	uint64_t rejections = rejected->len, previous = 0, index = 0;

	if (!check_count(record, "rows_kept", count, err) ||
	    !check_count(record, "rows_rejected", rejections, err) ||
	    !check_count(record, "rows_read", count + rejections, err))
		return false;
	for (size_t i = 0; i < rejections; i++, previous = index) {
		index = g_array_index(rejected, uint64_t, i);
		if (index <= previous || index > count + rejections)
			return pvg_fail(err, PVG_EINVALID,
					"rejected_rows: row_index %" PRIu64
					" is out of order or past rows_read",
					index);
	}
	pvg_digest corpus = ingestion_corpus_digest(context, rows, count);
	return kiln_check_digest(record, "kept_corpus_sha256", &corpus, err);
}

bool ingestion_check(pvg_context *context, json_object *record, pvg_error **err)
{
	json_object *hashes = pvg_json_get(record, ROW_HASHES);
	json_object *rejections = pvg_json_get(record, REJECTED);
	g_autoptr(GArray) rejected = g_array_new(false, false, sizeof(uint64_t));
	size_t count = pvg_json_count(hashes);

	if (!pvg_shape_check(record, &record_shape, err))
		return false;
	g_autofree pvg_digest *rows = g_new(pvg_digest, count);
	for (size_t i = 0; i < count; i++)
		pvg_json_digest(&rows[i], pvg_json_at(hashes, i), "");
	for (size_t i = 0; i < pvg_json_count(rejections); i++)
		note_rejection(rejected, pvg_json_at(rejections, i));
	return check_rows(context, record, rows, count, rejected, err);
}

static bool token_digest(pvg_digest *out, const struct pvg_token *token)
{
	char decoded[6 * DIGEST_LENGTH]; /* every character may be a \u escape */

	if (token->kind != PVG_TOKEN_STRING || token->length > sizeof decoded)
		return false;
	return pvg_digest_parse(out, decoded, pvg_token_decode(decoded, token));
}

static bool read_hashes(GArray *rows, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token token;
	pvg_digest digest;

	while (pvg_scanner_next(&token, scanner, err)) {
		if (token.kind == PVG_TOKEN_ARRAY_END)
			return true;
		if (!token_digest(&digest, &token))
			return pvg_fail(err, PVG_EINVALID, ROW_HASHES "/%u is not a digest",
					rows->len);
		g_array_append_val(rows, digest);
	}
	return false;
}

static bool read_rejections(GArray *rejected, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token token;

	for (struct pvg_scanner ahead = *scanner; pvg_scanner_next(&token, &ahead, err);
	     ahead = *scanner) {
		PVG_AUTO(json_object) row = NULL;

		if (token.kind == PVG_TOKEN_ARRAY_END) {
			*scanner = ahead;
			return true;
		}
		if (!pvg_scanner_value(&row, scanner, 0, err) ||
		    !pvg_shape_check(row, &rejection, err))
			return pvg_prefix(err, REJECTED "/%u: ", rejected->len);
		note_rejection(rejected, row);
	}
	return false;
}

static bool read_member(json_object *record, GArray *rows, GArray *rejected,
			const struct pvg_token *key, struct pvg_scanner *scanner, pvg_error **err)
{
	g_autofree char *name = g_malloc0(key->length + 1);
	size_t length = pvg_token_decode(name, key);
	json_object *value = NULL;

	name[length] = '\0';
	if (strlen(name) != length || json_object_object_get_ex(record, name, NULL))
		return pvg_fail(err, PVG_EINVALID, "the key \"%.80s\" is repeated or holds U+0000",
				name);
	if (g_str_equal(name, ROW_HASHES) || g_str_equal(name, REJECTED)) {
		struct pvg_token first;

		pvg_json_set(record, name, json_object_new_array());
		if (!pvg_scanner_next(&first, scanner, err))
			return false;
		if (first.kind != PVG_TOKEN_ARRAY)
			return pvg_fail(err, PVG_EINVALID, "%s must be an array", name);
		return g_str_equal(name, REJECTED) ? read_rejections(rejected, scanner, err)
						   : read_hashes(rows, scanner, err);
	}
	if (!pvg_scanner_value(&value, scanner, 0, err))
		return false;
	pvg_json_set(record, name, value);
	return true;
}

static bool read_record(json_object *record, GArray *rows, GArray *rejected, const pvg_view *text,
			pvg_error **err)
{
	struct pvg_scanner scanner;
	struct pvg_token token;

	pvg_scanner_init(&scanner, text->bytes, text->length);
	if (!pvg_scanner_next(&token, &scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "the record must be an object");
	while (pvg_scanner_next(&token, &scanner, err)) {
		if (token.kind == PVG_TOKEN_OBJECT_END)
			return pvg_scanner_finish(&scanner, err);
		if (!read_member(record, rows, rejected, &token, &scanner, err))
			return false;
	}
	return false;
}

bool ingestion_read(ingestion **out, pvg_context *context, const pvg_view *text, pvg_error **err)
{
	PVG_AUTO(ingestion) self = g_new0(ingestion, 1);
	GArray *rows = g_array_new(false, false, sizeof(pvg_digest));
	g_autoptr(GArray) rejected = g_array_new(false, false, sizeof(uint64_t));

	self->record = json_object_new_object();
	bool read = read_record(self->record, rows, rejected, text, err);
	self->count = rows->len;
	self->rows = (void *)g_array_free(rows, false);
	if (!read || !pvg_view_check(text, err) ||
	    !pvg_shape_check(self->record, &record_shape, err) ||
	    !check_rows(context, self->record, self->rows, self->count, rejected, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}

void ingestion_free(ingestion *self)
{
	if (!self)
		return;
	json_object_put(self->record);
	g_free(self->rows);
	g_free(self);
}
