/* Reads the signed statement, and refuses lists of files that could mean two things. */
#include "oms.h"

#include <inttypes.h>
#include <provgate/storage.h>
#include <provgate/tree.h>
#include <string.h>

#define RETIRED_PREDICATE_TYPE "https://model_signing/Digests/v0.1"
#define DEFAULT_SHARD_SIZE 1000000000
#define MAX_NAME 4096

static bool is_text(json_object *value, pvg_error **err)
{
	return pvg_json_string(value, "") || pvg_fail(err, PVG_EINVALID, "holds U+0000");
}

/* model_signing writes it as a float. */
static bool is_shard_size(json_object *value, pvg_error **err)
{
	double size = json_object_get_double(value);
	return (size >= 1 && size <= 0x1p53 && size == (double)(uint64_t)size) ||
	       pvg_fail(err, PVG_EINVALID, "is not a whole number above 0");
}

static const struct pvg_field name_shape = { .type = PVG_STRING,
					     .max = MAX_NAME,
					     .check = is_text };

static const struct pvg_field serialization_fields[] = {
	{ "method", PVG_STRING, .one_of = PVG_WORDS("files", "shards") },
	{ "hash_type", PVG_STRING, .one_of = PVG_WORDS("sha256", "blake2b", "blake3") },
	{ "allow_symlinks", PVG_BOOL },
	{ "shard_size", PVG_NUMBER, .optional = true, .check = is_shard_size },
	{ "ignore_paths", PVG_ARRAY, .optional = true, .each = &name_shape },
	{ 0 },
};

static const struct pvg_field predicate_fields[] = {
	{ "serialization", PVG_OBJECT, .open = true, .fields = serialization_fields },
	{ "resources", OMS_LIST(0, 0, { "name", PVG_STRING, .max = MAX_NAME, .check = is_text },
				{ "algorithm", PVG_STRING }, { "digest", PVG_STRING }) },
	{ 0 },
};

static const struct pvg_field statement_shape = { OMS_OBJECT(
	{ "_type", PVG_STRING, .one_of = PVG_WORDS(OMS_STATEMENT_TYPE) },
	{ "predicateType", PVG_STRING, .one_of = PVG_WORDS(OMS_PREDICATE_TYPE) },
	{ "subject", OMS_LIST(1, 1, { "digest", OMS_OBJECT({ "sha256", PVG_STRING }) }) },
	{ "predicate", PVG_OBJECT, .open = true, .fields = predicate_fields }) };

static bool read_hex(uint8_t *out, size_t length, const char *text)
{
	if (!text || strlen(text) != 2 * length)
		return false;
	for (size_t i = 0; i < length; i++) {
		int high = g_ascii_xdigit_value(text[2 * i]);
		int low = g_ascii_xdigit_value(text[2 * i + 1]);
		if (high < 0 || low < 0)
			return false;
		out[i] = high << 4 | low;
	}
	return true;
}

/* Takes a final `:NUMBER` off @name. */
static bool cut_number(uint64_t *out, char *name)
{
	char *colon = strrchr(name, ':');
	if (!colon)
		return false;
	*colon = '\0';
	return g_ascii_string_to_unsigned(colon + 1, 10, 0, INT64_MAX, out, NULL);
}

static uint64_t shard_size(const oms_signature *signature)
{
	json_object *size =
		pvg_json_get(signature->statement, "predicate/serialization/shard_size");
	return size ? (uint64_t)json_object_get_double(size) : DEFAULT_SHARD_SIZE;
}

/* The specification names the hash alone; model_signing adds the size of a shard. */
static bool names_algorithm(const oms_signature *signature, json_object *resource)
{
	if (pvg_json_is(resource, "algorithm", signature->algorithm))
		return true;
	g_autofree char *sharded =
		g_strdup_printf("%s-sharded-%" PRIu64, signature->algorithm, shard_size(signature));
	return signature->sharded && pvg_json_is(resource, "algorithm", sharded);
}

/* On failure, returns what is wrong with the resource. */
static const char *read_part(struct oms_part *part, const oms_signature *signature,
			     json_object *resource)
{
	/* A signer lists names as its file system spells them. */
	part->path = pvg_nfc(pvg_json_string(resource, "name"));
	part->end = UINT64_MAX;
	if (signature->sharded &&
	    !(cut_number(&part->end, part->path) && cut_number(&part->start, part->path) &&
	      part->start < part->end))
		return "is not PATH:START:END";
	if (!g_str_equal(part->path, OMS_SINGLE_FILE) && !pvg_is_key(part->path))
		return "is not a plain relative path";
	if (!names_algorithm(signature, resource))
		return "has another algorithm than the serialization's hash_type";
	if (!read_hex(part->digest, signature->digest_length, pvg_json_string(resource, "digest")))
		return "has a malformed digest";
	return NULL;
}

static void clear_part(void *part)
{
	g_free(((struct oms_part *)part)->path);
}

static bool read_parts(oms_signature *signature, pvg_context *context, pvg_error **err)
{
	json_object *resources = pvg_json_get(signature->statement, "predicate/resources");
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(context);
	for (size_t i = 0; i < pvg_json_count(resources); i++) {
		json_object *resource = pvg_json_at(resources, i);
		struct oms_part part = { 0 };
		const char *fault = read_part(&part, signature, resource);
		if (fault || pvg_tree_leaves_out(part.path))
			clear_part(&part);
		else
			g_array_append_val(signature->parts, part);
		if (fault)
			return pvg_fail(err, PVG_EINVALID, "the resource \"%s\" %s",
					pvg_json_string(resource, "name"), fault);
		pvg_hash_update(hash, part.digest, signature->digest_length);
	}

	pvg_digest root = pvg_sha256_finish(hash);
	json_object *subject = pvg_json_at(pvg_json_get(signature->statement, "subject"), 0);
	if (!pvg_json_is(subject, "digest/sha256", PVG_DIGEST_HEX(&root)))
		return pvg_fail(err, PVG_EINVALID,
				"the subject's digest is not that of the resources, which is %s",
				PVG_DIGEST_HEX(&root));
	return signature->parts->len > 0 || pvg_fail(err, PVG_EINVALID, "it signs no file");
}

static int compare_parts(const void *left, const void *right)
{
	const struct oms_part *a = left, *b = right;
	int order = strcmp(a->path, b->path);
	return order ? order : (a->start > b->start) - (a->start < b->start);
}

static bool check_parts(oms_signature *signature, pvg_error **err)
{
	g_array_sort(signature->parts, compare_parts);
	for (size_t i = 0; i < signature->parts->len; i++) {
		const struct oms_part *part = oms_part_at(signature, i);
		uint64_t reached =
			i > 0 && g_str_equal(part[-1].path, part->path) ? part[-1].end : 0;
		if (part->start < reached)
			return pvg_fail(err, PVG_EINVALID, "it lists \"%s\" twice", part->path);
		if (part->start > reached)
			return pvg_fail(err, PVG_EINVALID,
					"no shard of \"%s\" starts at byte %" PRIu64, part->path,
					reached);
		if (oms_ignores(signature, part->path))
			return pvg_fail(err, PVG_EINVALID, "it both signs and ignores \"%s\"",
					part->path);
	}
	return true;
}

static void read_ignored(oms_signature *signature)
{
	json_object *paths =
		pvg_json_get(signature->statement, "predicate/serialization/ignore_paths");
	for (size_t i = 0; i < pvg_json_count(paths); i++) {
		g_autofree char *path = pvg_nfc(pvg_json_string(pvg_json_at(paths, i), ""));
		/* `./a/` is `a`, and `.` is the empty path, which lies above all others. */
		g_autofree char *clean = g_canonicalize_filename(path, "/");
		if (*path != '/' && !g_str_has_prefix(path, "../") && !g_str_equal(path, ".."))
			g_hash_table_add(signature->ignored, g_strdup(clean + 1));
	}
}

static bool read_statement(oms_signature *signature, pvg_context *context, pvg_error **err)
{
	size_t length;
	const char *text = g_bytes_get_data(signature->envelope->payload, &length);
	if (!pvg_json_parse(&signature->statement, length ? text : "", length, 0, err))
		return false;
	if (pvg_json_is(signature->statement, "predicateType", RETIRED_PREDICATE_TYPE))
		return pvg_fail(
			err, PVG_EINVALID,
			"the retired format of model_signing 0.2 is unsupported: sign it again");
	if (!pvg_shape_check(signature->statement, &statement_shape, err))
		return false;

	json_object *serialization = pvg_json_get(signature->statement, "predicate/serialization");
	signature->algorithm = pvg_json_string(serialization, "hash_type");
	signature->digest_length = g_str_equal(signature->algorithm, "blake2b") ? 64 : 32;
	signature->sharded = pvg_json_is(serialization, "method", "shards");
	read_ignored(signature);
	return read_parts(signature, context, err) && check_parts(signature, err);
}

static bool read_layers(oms_signature *signature, pvg_context *context, const pvg_file *file,
			pvg_error **err)
{
	PVG_AUTO(json_object) bundle = NULL;
	return pvg_file_json(&bundle, file, OMS_MAX_SIZE, PVG_JSON_BOM, err) &&
	       oms_envelope_new(&signature->envelope, bundle, err) &&
	       (read_statement(signature, context, err) || pvg_prefix(err, "signed statement: "));
}

bool oms_signature_read(oms_signature **out, pvg_context *context, const pvg_file *file,
			pvg_error **err)
{
	PVG_AUTO(oms_signature) signature = g_new0(oms_signature, 1);
	signature->parts = g_array_new(false, false, sizeof(struct oms_part));
	g_array_set_clear_func(signature->parts, clear_part);
	signature->ignored = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	PVG_AUTO(pvg_error) error = NULL;
	if (!read_layers(signature, context, file, &error)) {
		if (error->code == PVG_EINVALID)
			pvg_error_hint(&error, "fetch the signature again, or have the model's "
					       "author run `provgate sign`");
		pvg_error_locate(&error, file->path, 0);
		return pvg_forward(err, &error);
	}
	*out = pvg_steal(&signature);
	return true;
}

void oms_signature_free(oms_signature *signature)
{
	if (!signature)
		return;
	oms_envelope_free(signature->envelope);
	json_object_put(signature->statement);
	g_array_unref(signature->parts);
	g_hash_table_unref(signature->ignored);
	g_free(signature);
}

bool oms_ignores(const oms_signature *signature, const char *path)
{
	g_autofree char *above = g_strdup(path);
	while (!g_hash_table_contains(signature->ignored, above)) {
		if (!*above)
			return false;
		char *slash = strrchr(above, '/');
		*(slash ? slash : above) = '\0';
	}
	return true;
}

bool oms_file_digest(pvg_digest *out, const oms_signature *signature, size_t index)
{
	const struct oms_part *part = oms_part_at(signature, index);
	bool more = index + 1 < signature->parts->len && part[1].start > 0;
	memcpy(out->bytes, part->digest, sizeof out->bytes);
	return g_str_equal(signature->algorithm, "sha256") && part->start == 0 && !more;
}

void oms_offer_hints(const oms_signature *signature, const pvg_digest *digest, const pvg_file *file)
{
	json_object *all = pvg_json_get(signature->statement, "predicate/" OMS_HINTS);
	json_object *hints = file->size >= PVG_HINTS_MIN_SIZE
				     ? pvg_json_get(all, PVG_DIGEST_TEXT(digest))
				     : NULL;
	if (hints)
		pvg_file_offer_hints(file, pvg_hints_from_json(hints));
}
