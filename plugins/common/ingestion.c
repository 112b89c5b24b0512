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

static const struct pvg_field record_fields[] = {
	{ "schema", PVG_STRING, .one_of = PVG_WORDS(INGESTION_SCHEMA) },
	{ "source", PVG_STRING,
	  .one_of = PVG_WORDS("inline", "dataset_path", "named_dataset", "corrections", "recipe",
			      "rust_api") },
	{ "source_locator", KILN_NOT_BLANK, .optional = true },
	{ "invalid_row_policy", PVG_STRING, .one_of = PVG_WORDS("fail", "skip") },
	{ "rows_read", PVG_U64 },
	{ "rows_kept", PVG_U64, .min = 1 },
	{ "rows_rejected", PVG_U64 },
	{ ROW_HASHES, PVG_ARRAY },
	{ REJECTED, PVG_ARRAY },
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

bool ingestion_check(pvg_context *context, const ingestion *self, pvg_error **err)
{
	uint64_t count = self->count, rejections = self->rejections, previous = 0, index = 0;
	json_object *record = self->record;

	if (!pvg_shape_check(record, &record_shape, err) ||
	    !check_count(record, "rows_kept", count, err) ||
	    !check_count(record, "rows_rejected", rejections, err) ||
	    !check_count(record, "rows_read", count + rejections, err))
		return false;
	for (size_t i = 0; i < rejections; i++, previous = index) {
		index = self->rejected[i];
		if (index <= previous || index > count + rejections)
			return pvg_fail(err, PVG_EINVALID,
					"rejected_rows: row_index %" PRIu64
					" is out of order or past rows_read",
					index);
	}
	pvg_digest corpus = ingestion_corpus_digest(context, self->rows, count);
	return kiln_check_digest(record, "kept_corpus_sha256", &corpus, err);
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
		uint64_t index = 0;

		if (token.kind == PVG_TOKEN_ARRAY_END) {
			*scanner = ahead;
			return true;
		}
		if (!pvg_scanner_value(&row, scanner, 0, err) ||
		    !pvg_shape_check(row, &rejection, err))
			return pvg_prefix(err, REJECTED "/%u: ", rejected->len);
		pvg_json_u64(&index, row, "row_index");
		g_array_append_val(rejected, index);
	}
	return false;
}

struct reader {
	struct pvg_scanner scanner;
	GArray *rows, *rejected;
};

/* Passes over the next token only if it is of that @kind. */
static bool take(struct reader *reader, enum pvg_token_kind kind)
{
	struct pvg_scanner ahead = reader->scanner;
	struct pvg_token token;

	if (!pvg_scanner_next(&token, &ahead, NULL) || token.kind != kind)
		return false;
	reader->scanner = ahead;
	return true;
}

static bool read_members(json_object *object, struct reader *reader, const char *const *place,
			 pvg_error **err);

static bool read_value(json_object **out, struct reader *reader, const char *name,
		       const char *const *place, pvg_error **err)
{
	bool hashes = g_str_equal(name, ROW_HASHES);

	if (*place && g_str_equal(name, *place) && take(reader, PVG_TOKEN_OBJECT)) {
		*out = json_object_new_object();
		return read_members(*out, reader, place + 1, err);
	}
	if (*place || (!hashes && !g_str_equal(name, REJECTED)) || !take(reader, PVG_TOKEN_ARRAY))
		return pvg_scanner_value(out, &reader->scanner, 0, err);
	*out = json_object_new_array();
	return hashes ? read_hashes(reader->rows, &reader->scanner, err)
		      : read_rejections(reader->rejected, &reader->scanner, err);
}

/* Fills in an object that has been opened, and through which @place leads to the record. */
static bool read_members(json_object *object, struct reader *reader, const char *const *place,
			 pvg_error **err)
{
	struct pvg_token key;

	while (pvg_scanner_next(&key, &reader->scanner, err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return true;
		g_autofree char *name = g_malloc(key.length + 1);
		size_t length = pvg_token_decode(name, &key);
		PVG_AUTO(json_object) value = NULL;

		name[length] = '\0';
		if (strlen(name) != length || json_object_object_get_ex(object, name, NULL))
			return pvg_fail(err, PVG_EINVALID,
					"the key \"%.80s\" is repeated or holds U+0000", name);
		if (!read_value(&value, reader, name, place, err))
			return false;
		pvg_json_set(object, name, pvg_steal(&value));
	}
	return false;
}

static bool read_document(json_object *document, struct reader *reader, const char *const *place,
			  pvg_error **err)
{
	struct pvg_token token;

	if (!pvg_scanner_next(&token, &reader->scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "must be a JSON object");
	return read_members(document, reader, place, err) &&
	       pvg_scanner_finish(&reader->scanner, err);
}

bool ingestion_parse(ingestion **out, const pvg_view *text, const char *const *place,
		     pvg_error **err)
{
	PVG_AUTO(ingestion) self = g_new0(ingestion, 1);
	struct reader reader = { .rows = g_array_new(false, false, sizeof(pvg_digest)),
				 .rejected = g_array_new(false, false, sizeof(uint64_t)) };

	self->document = json_object_new_object();
	pvg_scanner_init(&reader.scanner, text->bytes, text->length);
	bool read = read_document(self->document, &reader, place, err);
	self->count = reader.rows->len;
	self->rows = (void *)g_array_free(reader.rows, false);
	self->rejections = reader.rejected->len;
	self->rejected = (void *)g_array_free(reader.rejected, false);
	if (!read || !pvg_view_check(text, err))
		return false;
	for (self->record = self->document; *place; place++)
		self->record = pvg_json_get(self->record, *place);
	*out = pvg_steal(&self);
	return true;
}

bool ingestion_read(ingestion **out, pvg_context *context, const pvg_view *text, pvg_error **err)
{
	PVG_AUTO(ingestion) self = NULL;

	if (!ingestion_parse(&self, text, (const char *const[]){ NULL }, err) ||
	    !ingestion_check(context, self, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}

void ingestion_free(ingestion *self)
{
	if (!self)
		return;
	json_object_put(self->document);
	g_free(self->rows);
	g_free(self->rejected);
	g_free(self);
}
