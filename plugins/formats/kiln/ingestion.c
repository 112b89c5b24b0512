/* Checks an SFT ingestion record, whether embedded in a receipt or in a file of its own. */
#include <provgate/formats/ingestion.h>

#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>

#include <provgate/formats/kiln.h>

#define ROW_HASHES "kept_row_hashes"
#define REJECTED "rejected_rows"
#define CORPUS_DOMAIN "kiln.sft-kept-corpus.v1"
#define DIGEST_LENGTH 71
#define REST_MAX_SIZE (UINT64_C(64) << 20)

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
	{ "schema", PVG_STRING, .one_of = PVG_WORDS(PVG_INGESTION_SCHEMA) },
	{ "source", PVG_STRING,
	  .one_of = PVG_WORDS("inline", "dataset_path", "named_dataset", "corrections", "recipe",
			      "rust_api") },
	{ "source_locator", PVG_KILN_NOT_BLANK, .optional = true },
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

static void hash_row(pvg_hash *corpus, const char *digest)
{
	/* Unlike Kiln's other lengths, this one is big-endian. */
	char framed[8 + DIGEST_LENGTH] = { [7] = DIGEST_LENGTH };

	memcpy(framed + 8, digest, DIGEST_LENGTH);
	pvg_hash_update(corpus, framed, sizeof framed);
}

pvg_digest pvg_ingestion_corpus_digest(pvg_context *context, const pvg_digest *rows, size_t count)
{
	PVG_AUTO(pvg_hash) corpus = pvg_kiln_hash_new(context, CORPUS_DOMAIN);

	for (size_t i = 0; i < count; i++)
		hash_row(corpus, PVG_DIGEST_TEXT(&rows[i]));
	return pvg_sha256_finish(corpus);
}

static bool check_count(json_object *record, const char *member, uint64_t listed, pvg_error **err)
{
	uint64_t count = 0;

	pvg_json_u64(&count, record, member);
	return count == listed ||
	       pvg_fail(err, PVG_EINVALID, "%s is %" PRIu64 ", but the record lists %" PRIu64,
			member, count, listed);
}

bool pvg_ingestion_check(const pvg_ingestion *self, pvg_error **err)
{
	uint64_t count = self->count, rejections = self->rejections;
	json_object *record = self->record;

	if (!pvg_shape_check(record, &record_shape, err) ||
	    !check_count(record, "rows_kept", count, err) ||
	    !check_count(record, "rows_rejected", rejections, err) ||
	    !check_count(record, "rows_read", count + rejections, err))
		return false;
	if (self->misplaced || self->last_rejected > count + rejections)
		return pvg_fail(err, PVG_EINVALID,
				"rejected_rows: row_index %" PRIu64
				" is out of order or past rows_read",
				self->misplaced ?: self->last_rejected);
	return pvg_kiln_check_digest(record, "kept_corpus_sha256", &self->corpus, err);
}

/* A first pass, which finds the two lists of rows and copies the text around them. */
struct outline {
	struct pvg_scanner scanner;
	struct pvg_token hashes, rejected; /* of no length if absent */
	GString *rest;
	const char *copied; /* up to here */
};

static bool copy_up_to(struct outline *self, const char *end, pvg_error **err)
{
	if (self->rest->len + (size_t)(end - self->copied) > REST_MAX_SIZE)
		return pvg_fail(err, PVG_EINVALID,
				"is too large: the limit is %" PRIu64 " bytes besides " ROW_HASHES
				" and " REJECTED,
				REST_MAX_SIZE);
	g_string_append_len(self->rest, self->copied, end - self->copied);
	return true;
}

static bool outline_member(struct outline *self, const struct pvg_token *key, bool in_record,
			   pvg_error **err)
{
	bool hashes = pvg_token_is(key, ROW_HASHES);
	struct pvg_token value;

	if (!pvg_scanner_skip(&value, &self->scanner, err))
		return false;
	if (!in_record || value.kind != PVG_TOKEN_ARRAY || !(hashes || pvg_token_is(key, REJECTED)))
		return true;
	*(hashes ? &self->hashes : &self->rejected) = value;
	if (!copy_up_to(self, value.text + 1, err))
		return false;
	self->copied = value.text + value.length - 1;
	return true;
}

/* Passes over an object that has been opened, and through which @place leads to the record. */
static bool outline_object(struct outline *self, const char *const *place, pvg_error **err)
{
	struct pvg_token key;

	while (pvg_scanner_next(&key, &self->scanner, err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return true;
		bool leads = *place && pvg_token_is(&key, *place) &&
			     pvg_scanner_take(&self->scanner, PVG_TOKEN_OBJECT);
		if (!(leads ? outline_object(self, place + 1, err)
			    : outline_member(self, &key, !*place, err)))
			return false;
	}
	return false;
}

static bool read_outline(json_object **out, struct outline *self, const pvg_view *text,
			 const char *const *place, pvg_error **err)
{
	g_autoptr(GString) rest = g_string_new(NULL);
	struct pvg_token token;

	*self = (struct outline){ .rest = rest, .copied = text->bytes };
	pvg_scanner_init(&self->scanner, text->bytes, text->length);
	if (!pvg_scanner_next(&token, &self->scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "must be a JSON object");
	if (!outline_object(self, place, err) || !pvg_scanner_finish(&self->scanner, err) ||
	    !copy_up_to(self, text->bytes + text->length, err) || !pvg_view_check(text, err))
		return false;
	if (pvg_json_parse(out, rest->str, rest->len, PVG_JSON_BOUNDED, err))
		return true;
	if (err && self->copied != text->bytes)
		(*err)->line = 0; /* it does not count the lines of the lists */
	return false;
}

bool pvg_ingestion_parse_outline(json_object **out, const pvg_view *text, const char *const *place,
				 pvg_error **err)
{
	struct outline outline;

	return read_outline(out, &outline, text, place, err);
}

/* False for a list that is absent. */
static bool open_list(struct pvg_scanner *scanner, const struct pvg_token *list)
{
	pvg_scanner_init(scanner, list->length ? list->text : "", list->length);
	return pvg_scanner_take(scanner, PVG_TOKEN_ARRAY);
}

static bool read_hashes(pvg_ingestion *self, GArray *rows, pvg_context *context,
			const struct pvg_token *list, pvg_error **err)
{
	PVG_AUTO(pvg_hash) corpus = pvg_kiln_hash_new(context, CORPUS_DOMAIN);
	char text[6 * DIGEST_LENGTH]; /* every character may be a \u escape */
	struct pvg_scanner scanner;
	struct pvg_token token;
	pvg_digest digest;

	for (bool present = open_list(&scanner, list); present; self->count++) {
		if (!pvg_scanner_next(&token, &scanner, err))
			return false;
		if (token.kind == PVG_TOKEN_ARRAY_END)
			break;
		if (token.kind != PVG_TOKEN_STRING || token.length > sizeof text ||
		    !pvg_digest_parse(&digest, text, pvg_token_decode(text, &token)))
			return pvg_fail(err, PVG_EINVALID, ROW_HASHES "/%zu is not a digest",
					self->count);
		hash_row(corpus, text);
		if (rows)
			g_array_append_val(rows, digest);
	}
	self->corpus = pvg_sha256_finish(corpus);
	return true;
}

static bool read_rejections(pvg_ingestion *self, const struct pvg_token *list, pvg_error **err)
{
	struct pvg_scanner scanner;

	for (bool present = open_list(&scanner, list);
	     present && !pvg_scanner_take(&scanner, PVG_TOKEN_ARRAY_END); self->rejections++) {
		PVG_AUTO(json_object) row = NULL;
		uint64_t previous = self->last_rejected;

		if (!pvg_scanner_value(&row, &scanner, PVG_JSON_BOUNDED, err) ||
		    !pvg_shape_check(row, &rejection, err))
			return pvg_prefix(err, REJECTED "/%zu: ", self->rejections);
		pvg_json_u64(&self->last_rejected, row, "row_index");
		if (self->last_rejected <= previous && !self->misplaced)
			self->misplaced = self->last_rejected;
	}
	return true;
}

static bool parse(pvg_ingestion **out, GArray *rows, pvg_context *context, const pvg_view *text,
		  const char *const *place, pvg_error **err)
{
	PVG_AUTO(pvg_ingestion) self = g_new0(pvg_ingestion, 1);
	struct outline lists;

	if (!read_outline(&self->document, &lists, text, place, err))
		return false;
	if (!read_hashes(self, rows, context, &lists.hashes, err) ||
	    !read_rejections(self, &lists.rejected, err) || !pvg_view_check(text, err)) {
		if (err)
			(*err)->line = 0; /* it counts from the start of the list */
		return false;
	}
	for (self->record = self->document; *place; place++)
		self->record = pvg_json_get(self->record, *place);
	*out = pvg_steal(&self);
	return true;
}

bool pvg_ingestion_parse(pvg_ingestion **out, pvg_context *context, const pvg_view *text,
			 const char *const *place, pvg_error **err)
{
	return parse(out, NULL, context, text, place, err);
}

bool pvg_ingestion_read(pvg_ingestion **out, pvg_context *context, const pvg_view *text,
			pvg_error **err)
{
	g_autoptr(GArray) rows = g_array_new(false, false, sizeof(pvg_digest));
	PVG_AUTO(pvg_ingestion) self = NULL;

	if (!parse(&self, rows, context, text, (const char *const[]){ NULL }, err) ||
	    !pvg_ingestion_check(self, err))
		return false;
	self->rows = g_array_steal(rows, NULL);
	*out = pvg_steal(&self);
	return true;
}

void pvg_ingestion_free(pvg_ingestion *self)
{
	if (!self)
		return;
	json_object_put(self->document);
	g_free(self->rows);
	g_free(self);
}
