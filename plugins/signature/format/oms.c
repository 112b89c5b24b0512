/* Reads an OMS statement, and refuses lists of files that could mean two things. */
#include "format.h"

#include <inttypes.h>
#include <provgate/formats/shards.h>
#include <provgate/storage.h>
#include <provgate/tree.h>
#include <string.h>

#define DEFAULT_SHARD_SIZE 1000000000
#define MAX_NAME 4096
#define MAX_IGNORED 2000000

/* model_signing writes it as a float. */
static bool is_shard_size(json_object *value, pvg_error **err)
{
	double size = json_object_get_double(value);
	if (size < 1 || size > 0x1p53 || size != (double)(uint64_t)size)
		return pvg_fail(err, PVG_EINVALID, "is not a whole number above 0");
	return true;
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
	/* These grow with the model, and are read from the text. */
	{ "resources", PVG_ANY },
	{ OMS_HINTS, PVG_ANY, .optional = true },
	{ OMS_BASE_MODEL, PVG_ANY, .optional = true },
	{ 0 },
};

static const struct pvg_field statement_shape = { OPEN_OBJECT(
	{ "_type", PVG_STRING, .one_of = PVG_WORDS(STATEMENT_TYPE) },
	{ "predicateType", PVG_STRING, .one_of = PVG_WORDS(OMS_PREDICATE_TYPE) },
	{ "subject", LIST_OF(1, 1, { "name", PVG_STRING, .optional = true },
			     { "digest", OPEN_OBJECT({ "sha256", PVG_STRING }) }) },
	{ "predicate", PVG_OBJECT, .open = true, .fields = predicate_fields }) };

enum { NAME, ALGORITHM, DIGEST, RESOURCE_MEMBERS };

/* Reads an element of `resources`. */
static bool read_resource(struct pvg_token members[RESOURCE_MEMBERS], struct pvg_scanner *scanner,
			  pvg_error **err)
{
	static const char *const names[] = { "name", "algorithm", "digest", NULL };
	struct pvg_members each =
		PVG_MEMBERS_OF(scanner, names, .required = RESOURCE_MEMBERS, .open = true);
	for (size_t row; pvg_members_next(&row, &each, err);) {
		if (row == PVG_MEMBERS_END)
			return true;
		if (!pvg_scanner_next(&members[row], scanner, err))
			return false;
		if (members[row].kind != PVG_TOKEN_STRING)
			return pvg_fail(err, PVG_EINVALID, "%s must be a string", names[row]);
	}
	return false;
}

/* The string's characters, which last until @buffer is used again. */
static char *decode(GString *buffer, const struct pvg_token *token)
{
	g_string_set_size(buffer, token->length);
	return g_string_truncate(buffer, pvg_token_decode(buffer->str, token))->str;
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
static const char *read_part(struct oms_part *part, const oms_statement *statement,
			     const struct pvg_token *members, GString *buffer)
{
	char *name = decode(buffer, &members[NAME]);
	if (buffer->len > MAX_NAME)
		return "has a name past the limit of " G_STRINGIFY(MAX_NAME) " bytes";
	if (strlen(name) != buffer->len)
		return "has U+0000 in its name";
	part->end = UINT64_MAX;
	if (statement->sharded && !(cut_number(&part->end, name) &&
				    cut_number(&part->start, name) && part->start < part->end))
		return "is not PATH:START:END";
	if (!g_str_equal(name, OMS_SINGLE_FILE) && !pvg_is_key(name))
		return "is not a plain relative path";
	/* A signer lists names as its file system spells them. */
	g_autofree char *normal = g_str_is_ascii(name) ? NULL : pvg_nfc(name);
	part->path = g_string_chunk_insert(statement->texts, normal ? normal : name);

	/* The specification names the hash alone; model_signing adds the size of a shard. */
	if (!pvg_token_is(&members[ALGORITHM], statement->algorithm) &&
	    !(statement->sharded && pvg_token_is(&members[ALGORITHM], statement->sharded)))
		return "has another algorithm than the serialization's hash_type";
	decode(buffer, &members[DIGEST]);
	return read_hex(part->digest, statement->digest_length, buffer) ? NULL
									: "has a malformed digest";
}

/* Starts @scanner inside the container that the outline left as text at @path, if there is one. */
static bool enter(struct pvg_scanner *scanner, const oms_statement *statement, const char *path,
		  enum pvg_token_kind kind)
{
	size_t length;
	const char *text = g_bytes_get_data(statement->payload, &length);
	return outline_seek(scanner, statement->outline, path, text, length) &&
	       pvg_scanner_take(scanner, kind);
}

static bool read_parts(oms_statement *statement, pvg_context *context, pvg_error **err)
{
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(context);
	g_autoptr(GString) buffer = g_string_new(NULL);
	struct pvg_scanner scanner;
	if (!enter(&scanner, statement, "predicate/resources", PVG_TOKEN_ARRAY))
		return pvg_fail(err, PVG_EINVALID, "predicate/resources: must be an array");
	for (size_t i = 0; !pvg_scanner_take(&scanner, PVG_TOKEN_ARRAY_END); i++) {
		struct pvg_token members[RESOURCE_MEMBERS] = { 0 };
		struct oms_part part = { 0 };
		if (!read_resource(members, &scanner, err))
			return pvg_prefix(err, "predicate/resources/%zu: ", i);
		const char *fault = read_part(&part, statement, members, buffer);
		if (fault)
			return pvg_fail(err, PVG_EINVALID, "the resource \"%.300s\" %s",
					decode(buffer, &members[NAME]), fault);
		if (!pvg_tree_leaves_out(part.path))
			g_array_append_val(statement->parts, part);
		pvg_hash_update(hash, part.digest, statement->digest_length);
	}

	pvg_digest root = pvg_sha256_finish(hash);
	json_object *subject = pvg_json_at(pvg_json_get(statement->outline, "subject"), 0);
	if (!pvg_json_is(subject, "digest/sha256", PVG_DIGEST_HEX(&root)))
		return pvg_fail(err, PVG_EINVALID,
				"the subject's digest is not that of the resources, which is %s",
				PVG_DIGEST_HEX(&root));
	return statement->parts->len > 0 || pvg_fail(err, PVG_EINVALID, "it signs no file");
}

static int compare_parts(const void *left, const void *right)
{
	const struct oms_part *a = left, *b = right;
	int order = strcmp(a->path, b->path);
	return order ? order : (a->start > b->start) - (a->start < b->start);
}

static bool check_parts(oms_statement *statement, pvg_error **err)
{
	g_array_sort(statement->parts, compare_parts);
	for (size_t i = 0; i < statement->parts->len; i++) {
		const struct oms_part *part = oms_part_at(statement, i);
		uint64_t reached =
			i > 0 && g_str_equal(part[-1].path, part->path) ? part[-1].end : 0;
		if (part->start < reached)
			return pvg_fail(err, PVG_EINVALID, "it lists \"%s\" twice", part->path);
		if (part->start > reached)
			return pvg_fail(err, PVG_EINVALID,
					"no shard of \"%s\" starts at byte %" PRIu64, part->path,
					reached);
		if (oms_ignores(statement, part->path))
			return pvg_fail(err, PVG_EINVALID, "it both signs and ignores \"%s\"",
					part->path);
	}
	return true;
}

static void read_ignored(oms_statement *statement)
{
	json_object *paths =
		pvg_json_get(statement->outline, "predicate/serialization/ignore_paths");
	for (size_t i = 0; i < pvg_json_count(paths); i++) {
		g_autofree char *path = pvg_nfc(pvg_json_string(pvg_json_at(paths, i), ""));
		/* `./a/` is `a`, and `.` is the empty path, which lies above all others. */
		g_autofree char *clean = g_canonicalize_filename(path, "/");
		if (*path != '/' && !g_str_has_prefix(path, "../") && !g_str_equal(path, ".."))
			g_hash_table_add(statement->ignored,
					 g_string_chunk_insert(statement->texts, clean + 1));
	}
}

/* Hints need no trust, so whatever cannot be one is passed over. */
static void find_hints(oms_statement *statement)
{
	struct pvg_scanner scanner;
	struct pvg_token key, value;
	pvg_digest digest;
	if (!enter(&scanner, statement, "predicate/" OMS_HINTS, PVG_TOKEN_OBJECT))
		return;
	while (pvg_scanner_next(&key, &scanner, NULL) && key.kind == PVG_TOKEN_KEY &&
	       pvg_scanner_skip(&value, &scanner, NULL))
		if (pvg_digest_parse(&digest, key.text, key.length) &&
		    value.length <= PVG_HINTS_MAX_TEXT)
			g_hash_table_insert(
				statement->hints,
				g_string_chunk_insert(statement->texts, PVG_DIGEST_TEXT(&digest)),
				g_memdup2(&value, sizeof value));
}

static void read_method(oms_statement *statement)
{
	json_object *serialization = pvg_json_get(statement->outline, "predicate/serialization");
	json_object *size = pvg_json_get(serialization, "shard_size");
	statement->algorithm = pvg_json_string(serialization, "hash_type");
	statement->digest_length = g_str_equal(statement->algorithm, "blake2b") ? 64 : 32;
	if (pvg_json_is(serialization, "method", "shards"))
		statement->sharded =
			g_strdup_printf("%s-sharded-%.0f", statement->algorithm,
					size ? json_object_get_double(size) : DEFAULT_SHARD_SIZE);
}

bool oms_statement_read(oms_statement **out, pvg_context *context, GBytes *payload, pvg_error **err)
{
	PVG_AUTO(oms_statement) statement = g_new0(oms_statement, 1);
	statement->payload = g_bytes_ref(payload);
	statement->parts = g_array_new(false, false, sizeof(struct oms_part));
	statement->ignored = g_hash_table_new(g_str_hash, g_str_equal);
	statement->hints = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	statement->texts = g_string_chunk_new(MAX_NAME);

	size_t length;
	const char *text = g_bytes_get_data(payload, &length);
	if (!outline_read(&statement->outline, text, length, &statement_shape, err) ||
	    !pvg_shape_check(statement->outline, &statement_shape, err))
		return false;
	read_method(statement);
	read_ignored(statement);
	find_hints(statement);
	struct pvg_scanner scanner;
	if (outline_seek(&scanner, statement->outline, "predicate/" OMS_BASE_MODEL, text, length) &&
	    (!pvg_scanner_value(&statement->base_model, &scanner, PVG_JSON_BOUNDED, err) ||
	     !pvg_shards_manifest_check(context, statement->base_model, err)))
		return pvg_prefix(err, OMS_BASE_MODEL ": ");
	if (!read_parts(statement, context, err) || !check_parts(statement, err))
		return false;
	*out = pvg_steal(&statement);
	return true;
}

void oms_statement_free(oms_statement *statement)
{
	if (!statement)
		return;
	g_bytes_unref(statement->payload);
	json_object_put(statement->outline);
	json_object_put(statement->base_model);
	g_free(statement->sharded);
	g_array_unref(statement->parts);
	g_hash_table_unref(statement->ignored);
	g_hash_table_unref(statement->hints);
	g_string_chunk_free(statement->texts);
	g_free(statement);
}

bool oms_ignores(const oms_statement *statement, const char *path)
{
	g_autofree char *above = g_strdup(path);
	while (!g_hash_table_contains(statement->ignored, above)) {
		if (!*above)
			return false;
		char *slash = strrchr(above, '/');
		*(slash ? slash : above) = '\0';
	}
	return true;
}

bool oms_file_digest(pvg_digest *out, const oms_statement *statement, size_t index)
{
	const struct oms_part *part = oms_part_at(statement, index);
	bool more = index + 1 < statement->parts->len && part[1].start > 0;
	memcpy(out->bytes, part->digest, sizeof out->bytes);
	return g_str_equal(statement->algorithm, "sha256") && part->start == 0 && !more;
}

void oms_offer_hints(const oms_statement *statement, const pvg_digest *digest, const pvg_file *file)
{
	const struct pvg_token *text =
		file->size >= PVG_HINTS_MIN_SIZE
			? g_hash_table_lookup(statement->hints, PVG_DIGEST_TEXT(digest))
			: NULL;
	PVG_AUTO(json_object) hints = NULL;
	if (text && pvg_json_parse(&hints, text->text, text->length, 0, NULL))
		pvg_file_offer_hints(file, pvg_hints_from_json(hints));
}
