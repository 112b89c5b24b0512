/* Reads the signed statement, and refuses lists of files that could mean two things. */
#include "oms.h"

#include <inttypes.h>
#include <provgate/storage.h>
#include <provgate/tree.h>
#include <string.h>

#define RETIRED_PREDICATE_TYPE "https://model_signing/Digests/v0.1"
#define DEFAULT_SHARD_SIZE 1000000000
#define MAX_NAME 4096
#define MAX_IGNORED 2000000
#define MAX_HINTS_SIZE (64 << 10) /* of one file's; true ones are smaller */

/* model_signing writes it as a float. */
static bool is_shard_size(json_object *value, pvg_error **err)
{
	double size = json_object_get_double(value);
	return (size >= 1 && size <= 0x1p53 && size == (double)(uint64_t)size) ||
	       pvg_fail(err, PVG_EINVALID, "is not a whole number above 0");
}

static const struct pvg_field name_shape = { .type = PVG_STRING, .max = MAX_NAME };

static const struct pvg_field serialization_fields[] = {
	{ "method", PVG_STRING, .one_of = PVG_WORDS("files", "shards") },
	{ "hash_type", PVG_STRING, .one_of = PVG_WORDS("sha256", "blake2b", "blake3") },
	{ "allow_symlinks", PVG_BOOL },
	{ "shard_size", PVG_NUMBER, .optional = true, .check = is_shard_size },
	{ "ignore_paths", PVG_ARRAY, .optional = true, .max = MAX_IGNORED, .each = &name_shape },
	{ 0 },
};

static const struct pvg_field predicate_fields[] = {
	{ "serialization", PVG_OBJECT, .open = true, .fields = serialization_fields },
	/* These two grow with the model, and are read from the text. */
	{ "resources", PVG_ANY },
	{ OMS_HINTS, PVG_ANY, .optional = true },
	{ 0 },
};

static const struct pvg_field statement_shape = { OMS_OBJECT(
	{ "_type", PVG_STRING, .one_of = PVG_WORDS(OMS_STATEMENT_TYPE) },
	{ "predicateType", PVG_STRING, .one_of = PVG_WORDS(OMS_PREDICATE_TYPE) },
	{ "subject", OMS_LIST(1, 1, { "name", PVG_STRING, .optional = true },
			      { "digest", OMS_OBJECT({ "sha256", PVG_STRING }) }) },
	{ "predicate", PVG_OBJECT, .open = true, .fields = predicate_fields }) };

enum { NAME, ALGORITHM, DIGEST, RESOURCE_MEMBERS };

/* Reads an element of `resources`. */
static bool read_resource(struct pvg_token members[RESOURCE_MEMBERS], struct pvg_scanner *scanner,
			  pvg_error **err)
{
	static const char *const names[] = { "name", "algorithm", "digest" };
	struct pvg_token key;
	if (!pvg_scanner_take(scanner, PVG_TOKEN_OBJECT))
		return pvg_fail(err, PVG_EINVALID, "must be an object");
	while (pvg_scanner_next(&key, scanner, err) && key.kind == PVG_TOKEN_KEY) {
		size_t i = 0;
		while (i < RESOURCE_MEMBERS && !pvg_token_is(&key, names[i]))
			i++;
		if (i < RESOURCE_MEMBERS && members[i].text)
			return pvg_fail(err, PVG_EINVALID, "repeated key \"%s\"", names[i]);
		if (i == RESOURCE_MEMBERS ? !pvg_scanner_skip(NULL, scanner, err)
					  : !pvg_scanner_next(&members[i], scanner, err))
			return false;
		if (i < RESOURCE_MEMBERS && members[i].kind != PVG_TOKEN_STRING)
			return pvg_fail(err, PVG_EINVALID, "%s must be a string", names[i]);
	}
	for (size_t i = 0; i < RESOURCE_MEMBERS; i++)
		if (!members[i].text)
			return pvg_fail(err, PVG_EINVALID, "%s is missing", names[i]);
	return true;
}

/* The string's characters, which last until @room is used again. */
static char *decode(GString *room, const struct pvg_token *token)
{
	g_string_set_size(room, token->length);
	return g_string_truncate(room, pvg_token_decode(room->str, token))->str;
}

static bool read_hex(uint8_t *out, size_t length, const GString *text)
{
	pvg_digest piece;
	if (text->len != 2 * length)
		return false;
	for (size_t at = 0; at < length; at += sizeof piece) {
		if (!pvg_digest_parse_hex(&piece, text->str + 2 * at, 2 * sizeof piece))
			return false;
		memcpy(out + at, piece.bytes, sizeof piece);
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

/* On failure, returns what is wrong with the resource. */
static const char *read_part(struct oms_part *part, const oms_signature *signature,
			     const struct pvg_token *members, GString *room)
{
	char *name = decode(room, &members[NAME]);
	if (room->len > MAX_NAME)
		return "has a name past the limit of " G_STRINGIFY(MAX_NAME) " bytes";
	if (strlen(name) != room->len)
		return "has U+0000 in its name";
	part->end = UINT64_MAX;
	if (signature->sharded && !(cut_number(&part->end, name) &&
				    cut_number(&part->start, name) && part->start < part->end))
		return "is not PATH:START:END";
	if (!g_str_equal(name, OMS_SINGLE_FILE) && !pvg_is_key(name))
		return "is not a plain relative path";
	/* A signer lists names as its file system spells them. */
	g_autofree char *normal = g_str_is_ascii(name) ? NULL : pvg_nfc(name);
	part->path = g_string_chunk_insert(signature->texts, normal ? normal : name);

	/* The specification names the hash alone; model_signing adds the size of a shard. */
	if (!pvg_token_is(&members[ALGORITHM], signature->algorithm) &&
	    !(signature->sharded && pvg_token_is(&members[ALGORITHM], signature->sharded)))
		return "has another algorithm than the serialization's hash_type";
	decode(room, &members[DIGEST]);
	return read_hex(part->digest, signature->digest_length, room) ? NULL
								      : "has a malformed digest";
}

/* Starts @scanner inside the container that the outline left as text at @path, if there is one. */
static bool enter(struct pvg_scanner *scanner, const oms_signature *signature, const char *path,
		  enum pvg_token_kind kind)
{
	size_t length;
	const char *text = g_bytes_get_data(signature->envelope->payload, &length);
	uint64_t offset;
	if (!pvg_json_u64(&offset, signature->statement, path))
		return false;
	pvg_scanner_init(scanner, text + offset, length - offset);
	return pvg_scanner_take(scanner, kind);
}

static bool read_parts(oms_signature *signature, pvg_context *context, pvg_error **err)
{
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(context);
	g_autoptr(GString) room = g_string_new(NULL);
	struct pvg_scanner scanner;
	if (!enter(&scanner, signature, "predicate/resources", PVG_TOKEN_ARRAY))
		return pvg_fail(err, PVG_EINVALID, "predicate/resources: must be an array");
	for (size_t i = 0; !pvg_scanner_take(&scanner, PVG_TOKEN_ARRAY_END); i++) {
		struct pvg_token members[RESOURCE_MEMBERS] = { 0 };
		struct oms_part part = { 0 };
		if (!read_resource(members, &scanner, err))
			return pvg_prefix(err, "predicate/resources/%zu: ", i);
		const char *fault = read_part(&part, signature, members, room);
		if (fault)
			return pvg_fail(err, PVG_EINVALID, "the resource \"%.300s\" %s",
					decode(room, &members[NAME]), fault);
		if (!pvg_tree_leaves_out(part.path))
			g_array_append_val(signature->parts, part);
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
			g_hash_table_add(signature->ignored,
					 g_string_chunk_insert(signature->texts, clean + 1));
	}
}

/* Hints need no trust, so whatever cannot be one is passed over. */
static void find_hints(oms_signature *signature)
{
	struct pvg_scanner scanner;
	struct pvg_token key, value;
	pvg_digest digest;
	if (!enter(&scanner, signature, "predicate/" OMS_HINTS, PVG_TOKEN_OBJECT))
		return;
	while (pvg_scanner_next(&key, &scanner, NULL) && key.kind == PVG_TOKEN_KEY &&
	       pvg_scanner_skip(&value, &scanner, NULL))
		if (pvg_digest_parse(&digest, key.text, key.length) &&
		    value.length <= MAX_HINTS_SIZE)
			g_hash_table_insert(
				signature->hints,
				g_string_chunk_insert(signature->texts, PVG_DIGEST_TEXT(&digest)),
				g_memdup2(&value, sizeof value));
}

static void read_method(oms_signature *signature)
{
	json_object *serialization = pvg_json_get(signature->statement, "predicate/serialization");
	json_object *size = pvg_json_get(serialization, "shard_size");
	signature->algorithm = pvg_json_string(serialization, "hash_type");
	signature->digest_length = g_str_equal(signature->algorithm, "blake2b") ? 64 : 32;
	if (pvg_json_is(serialization, "method", "shards"))
		signature->sharded =
			g_strdup_printf("%s-sharded-%.0f", signature->algorithm,
					size ? json_object_get_double(size) : DEFAULT_SHARD_SIZE);
}

static bool is_retired(const char *text, size_t length)
{
	const struct pvg_field shape = { OMS_OBJECT({ "predicateType", PVG_STRING }) };
	PVG_AUTO(json_object) statement = NULL;
	return oms_outline(&statement, text, length, &shape, NULL) &&
	       pvg_json_is(statement, "predicateType", RETIRED_PREDICATE_TYPE);
}

static bool read_statement(oms_signature *signature, pvg_context *context, pvg_error **err)
{
	size_t length;
	const char *text = g_bytes_get_data(signature->envelope->payload, &length);
	if (is_retired(text, length))
		return pvg_fail(
			err, PVG_EINVALID,
			"the retired format of model_signing 0.2 is unsupported: sign it again");
	if (!oms_outline(&signature->statement, text, length, &statement_shape, err) ||
	    !pvg_shape_check(signature->statement, &statement_shape, err))
		return false;
	read_method(signature);
	read_ignored(signature);
	find_hints(signature);
	return read_parts(signature, context, err) && check_parts(signature, err);
}

bool oms_signature_read(oms_signature **out, pvg_context *context, const pvg_file *file,
			pvg_error **err)
{
	PVG_AUTO(oms_signature) signature = g_new0(oms_signature, 1);
	signature->parts = g_array_new(false, false, sizeof(struct oms_part));
	signature->ignored = g_hash_table_new(g_str_hash, g_str_equal);
	signature->hints = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	signature->texts = g_string_chunk_new(MAX_NAME);

	if (oms_envelope_read(&signature->envelope, file, err) &&
	    (read_statement(signature, context, err) || pvg_prefix(err, "signed statement: "))) {
		*out = pvg_steal(&signature);
		return true;
	}
	if (err && (*err)->code == PVG_EINVALID)
		pvg_error_hint(err, "fetch the signature again, or have the model's author run "
				    "`provgate sign`");
	return pvg_locate(err, file->path, 0);
}

void oms_signature_free(oms_signature *signature)
{
	if (!signature)
		return;
	oms_envelope_free(signature->envelope);
	json_object_put(signature->statement);
	g_free(signature->sharded);
	g_array_unref(signature->parts);
	g_hash_table_unref(signature->ignored);
	g_hash_table_unref(signature->hints);
	g_string_chunk_free(signature->texts);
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
	const struct pvg_token *text =
		file->size >= PVG_HINTS_MIN_SIZE
			? g_hash_table_lookup(signature->hints, PVG_DIGEST_TEXT(digest))
			: NULL;
	PVG_AUTO(json_object) hints = NULL;
	if (text && pvg_json_parse(&hints, text->text, text->length, 0, NULL))
		pvg_file_offer_hints(file, pvg_hints_from_json(hints));
}
