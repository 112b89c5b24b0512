/* The rules of a teacher's identity, its canonical bytes and its fingerprint form. */
#include "identity.h"

#include <glib.h>
#include <inttypes.h>
#include <provgate/text.h>
#include <string.h>

#include <provgate/formats/kiln.h>

#define FINGERPRINT_PREFIX "kiln-teacher-v1."
#define MAX_FINGERPRINT_BYTES 6144
#define MAX_CANONICAL_BYTES 4096
#define MAX_TOKENS (1 << 24)

static bool check_hex(json_object *value, pvg_error **err)
{
	pvg_digest digest;
	return pvg_digest_parse_hex(&digest, json_object_get_string(value),
				    json_object_get_string_len(value)) ||
	       pvg_fail(err, PVG_EINVALID,
			"must be 64 lower-case hex digits, with no `sha256:` prefix");
}

#define NAME PVG_KILN_TEXT(256)
#define HEX PVG_STRING, .check = check_hex

/* Both tables are in canonical order. */
static const struct pvg_field adapter_fields[] = {
	{ "name", NAME },
	{ "weights_sha256", HEX },
	{ "config_sha256", HEX },
	{ NULL },
};

static const struct pvg_field identity_fields[] = {
	{ "schema", PVG_STRING, .one_of = PVG_WORDS("kiln.teacher-identity.v1") },
	{ "protocol", PVG_STRING,
	  .one_of = PVG_WORDS("vllm.prompt-logprobs.numeric-token-ids.causal.v1") },
	{ "served_model_id", NAME },
	{ "base_model_sha256", HEX },
	{ "tokenizer_vocab_sha256", HEX },
	{ "tokenizer_config_sha256", HEX },
	{ "adapter", PVG_OBJECT, .optional = true, .fields = adapter_fields },
	{ "vocab_size", PVG_U64, .min = 1, .max = MAX_TOKENS },
	{ "max_top_k", PVG_U64, .min = 1, .max = 65536 },
	{ "max_model_len", PVG_U64, .min = 1, .max = MAX_TOKENS },
	{ "max_prompt_logprob_candidates", PVG_U64, .min = 1, .max = 1000000 },
	{ "logprobs_mode", PVG_STRING, .one_of = PVG_WORDS("raw_logprobs") },
	{ "implementation", NAME },
	{ "inference_config_sha256", HEX },
	{ NULL },
};

static json_object *in_order(json_object *value, const struct pvg_field *fields)
{
	json_object *copy = json_object_new_object();
	for (const struct pvg_field *field = fields; field->name; field++) {
		json_object *member = pvg_json_get(value, field->name);
		pvg_json_set(copy, field->name,
			     member && field->fields ? in_order(member, field->fields)
						     : json_object_get(member));
	}
	return copy;
}

static bool check_limits(json_object *value, pvg_error **err)
{
	uint64_t vocab_size = identity_number(value, "vocab_size");
	uint64_t top_k = identity_number(value, "max_top_k");
	uint64_t row = MIN(top_k + 1, vocab_size);
	if (top_k > vocab_size)
		return pvg_fail(err, PVG_EINVALID,
				"max_top_k (%" PRIu64 ") exceeds vocab_size (%" PRIu64 ")", top_k,
				vocab_size);
	if (identity_number(value, "max_prompt_logprob_candidates") < row)
		return pvg_fail(err, PVG_EINVALID,
				"max_prompt_logprob_candidates must be at least %" PRIu64
				", to hold one row of max_top_k + 1 tokens",
				row);
	return true;
}

bool identity_new(json_object **out, json_object *value, pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT, .fields = identity_fields };
	if (!pvg_shape_check(value, &shape, err) || !check_limits(value, err))
		return false;
	*out = in_order(value, identity_fields);
	return true;
}

bool identity_parse(json_object **out, const pvg_view *view, pvg_error **err)
{
	PVG_AUTO(json_object) value = NULL;
	g_autofree char *text = NULL;
	return pvg_text_decode(&text, view->bytes, view->length, err) &&
	       pvg_json_parse(&value, text, strlen(text), PVG_JSON_BOUNDED, err) &&
	       identity_new(out, value, err);
}

bool identity_with_adapter(json_object **out, json_object *identity, json_object *adapter,
			   pvg_error **err)
{
	PVG_AUTO(json_object) copy = in_order(identity, identity_fields);
	pvg_json_set(copy, "adapter", json_object_get(adapter));
	return identity_new(out, copy, err);
}

pvg_digest identity_revision(pvg_context *context, json_object *identity)
{
	return pvg_kiln_hash_json(context, identity, 0);
}

pvg_digest identity_digest(json_object *identity, const char *path)
{
	pvg_digest digest = { 0 };
	const char *hex = pvg_json_string(identity, path);
	if (hex)
		pvg_digest_parse_hex(&digest, hex, strlen(hex));
	return digest;
}

uint64_t identity_number(json_object *identity, const char *member)
{
	uint64_t value = 0;
	return pvg_json_u64(&value, identity, member) ? value : 0;
}

bool identity_has_vocabulary(json_object *identity, const struct pvg_vocabulary *vocabulary)
{
	pvg_digest claimed = identity_digest(identity, "tokenizer_vocab_sha256");
	return pvg_digest_equal(&claimed, &vocabulary->plain) ||
	       pvg_digest_equal(&claimed, &vocabulary->extended);
}

/* GLib's decoder skips what it does not know, so the spelling is checked here: there is only one
 * for any bytes. */
static bool decode_base64url(GByteArray **out, const char *text, size_t length, pvg_error **err)
{
	g_autoptr(GString) standard = g_string_sized_new(length + 3);
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '=')
			return pvg_fail(err, PVG_EINVALID, "has `=` padding, which is not allowed");
		if (!g_ascii_isalnum(text[i]) && text[i] != '-' && text[i] != '_')
			return pvg_fail(err, PVG_EINVALID, "has a character outside base64url");
		g_string_append_c(standard, text[i] == '-' ? '+' : text[i] == '_' ? '/' : text[i]);
	}
	if (!length || length % 4 == 1)
		return pvg_fail(err, PVG_EINVALID, "is empty or cut short");
	while (standard->len % 4)
		g_string_append_c(standard, '=');
	gsize size = 0;
	guchar *bytes = g_base64_decode(standard->str, &size);
	*out = g_byte_array_new_take(bytes, size);
	g_autofree char *again = g_base64_encode(bytes, size);
	if (strcmp(again, standard->str) != 0)
		return pvg_fail(err, PVG_EINVALID, "has unused bits set in its last character");
	return size <= MAX_CANONICAL_BYTES ||
	       pvg_fail(err, PVG_EINVALID, "holds more than %d bytes", MAX_CANONICAL_BYTES);
}

static bool split_fingerprint(GByteArray **payload, pvg_digest *digest, const char *text,
			      size_t length, pvg_error **err)
{
	const size_t prefix = strlen(FINGERPRINT_PREFIX);
	if (length > MAX_FINGERPRINT_BYTES)
		return pvg_fail(err, PVG_EINVALID, "the fingerprint is longer than %d bytes",
				MAX_FINGERPRINT_BYTES);
	if (length < prefix || memcmp(text, FINGERPRINT_PREFIX, prefix) != 0) {
		pvg_error_set(err, PVG_EINVALID,
			      "the fingerprint does not start with `" FINGERPRINT_PREFIX
			      "`, so it carries no identity");
		return pvg_hint(err, IDENTITY_LAUNCHER_HINT);
	}
	const char *start = text + prefix, *end = text + length;
	const char *dot = memchr(start, '.', end - start);
	if (!dot || memchr(dot + 1, '.', end - dot - 1))
		return pvg_fail(err, PVG_EINVALID,
				"the fingerprint must have exactly three parts between dots");
	if (!pvg_digest_parse_hex(digest, dot + 1, end - dot - 1))
		return pvg_fail(err, PVG_EINVALID,
				"the fingerprint's third part must be 64 lower-case hex digits");
	return decode_base64url(payload, start, dot - start, err) ||
	       pvg_prefix(err, "the fingerprint's second part ");
}

bool identity_from_fingerprint(json_object **out, pvg_context *context, const char *text,
			       size_t length, pvg_error **err)
{
	g_autoptr(GByteArray) payload = NULL;
	pvg_digest stated;
	if (!split_fingerprint(&payload, &stated, text, length, err))
		return false;
	pvg_digest actual = pvg_sha256(context, payload->data, payload->len);
	if (!pvg_digest_equal(&stated, &actual))
		return pvg_fail(
			err, PVG_EINVALID,
			"the fingerprint's digest does not match its identity: it states %s, "
			"but the identity hashes to %s",
			PVG_DIGEST_HEX(&stated), PVG_DIGEST_HEX(&actual));

	PVG_AUTO(json_object) value = NULL;
	PVG_AUTO(json_object) identity = NULL;
	if (!pvg_json_parse(&value, (const char *)payload->data, payload->len, 0, err) ||
	    !identity_new(&identity, value, err))
		return pvg_prefix(err, "the identity in the fingerprint: ");
	pvg_digest canonical = identity_revision(context, identity);
	if (!pvg_digest_equal(&canonical, &actual))
		return pvg_fail(err, PVG_EINVALID,
				"the identity in the fingerprint is not in canonical form: its "
				"member order, white space or escapes differ");
	*out = pvg_steal(&identity);
	return true;
}
