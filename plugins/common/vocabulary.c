/* Digests a tokenizer's vocabulary straight from the text: real files hold 250,000 tokens, and
 * tokens may hold U+0000, which the keys of a JSON object cannot. */
#include "common/vocabulary.h"

#include <glib.h>
#include <provgate/json.h>

#include "common/kiln.h"
#include "common/weights.h"

struct token {
	const char *text;
	uint32_t length, id;
};

struct map {
	GArray *tokens;	    /* struct token, each text once */
	GPtrArray *decoded; /* the texts that had escapes */
	uint64_t *slots;    /* open addressing: a hash, then a position in @tokens plus one */
	size_t mask;
	uint64_t seed, next; /* @next is the id that an added token gets */
};

static void map_clear(struct map *map)
{
	g_array_unref(map->tokens);
	g_ptr_array_unref(map->decoded);
	g_free(map->slots);
}

static uint32_t hash_text(uint64_t seed, const struct token *token)
{
	uint64_t hash = seed;

	for (size_t i = 0; i < token->length; i++)
		hash = (hash ^ (uint8_t)token->text[i]) * UINT64_C(0x100000001b3);
	return (uint32_t)((hash * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

/* Makes room for @count tokens; the slots are empty until then. */
static void map_reserve(struct map *map, size_t count)
{
	map->mask = ((size_t)2 << g_bit_storage(count)) - 1;
	map->slots = g_new0(uint64_t, map->mask + 1);
}

/* The earlier token with the text of @token; or NULL, and then @position is noted as its place. */
static struct token *map_claim(struct map *map, const struct token *token, size_t position)
{
	uint64_t hash = hash_text(map->seed, token);
	size_t i = hash & map->mask;

	for (; map->slots[i]; i = (i + 1) & map->mask) {
		if (map->slots[i] >> 32 != hash)
			continue;
		struct token *other =
			&g_array_index(map->tokens, struct token, (uint32_t)map->slots[i] - 1);
		if (other->length == token->length &&
		    !memcmp(other->text, token->text, token->length))
			return other;
	}
	map->slots[i] = hash << 32 | (position + 1);
	return NULL;
}

/* Indexes the model's own tokens. Of a repeated one, the last id stands. */
static void map_index(struct map *map, size_t added)
{
	struct token *tokens = (void *)map->tokens->data;
	size_t kept = 0;

	map_reserve(map, map->tokens->len + added);
	for (size_t i = 0; i < map->tokens->len; i++) {
		struct token *earlier = map_claim(map, &tokens[i], kept);

		if (earlier)
			earlier->id = tokens[i].id;
		else
			tokens[kept++] = tokens[i];
	}
	g_array_set_size(map->tokens, kept);
}

/* @entry, which must outlive the map, is an added token: an object with a `content`. */
static bool map_add(struct map *map, json_object *entry, pvg_error **err)
{
	json_object *content = pvg_json_get(entry, "content");

	if (!json_object_is_type(content, json_type_string))
		return pvg_fail(err, PVG_EINVALID, "an added token has no string content");
	struct token token = { json_object_get_string(content),
			       (uint32_t)json_object_get_string_len(content), (uint32_t)map->next };
	if (token.length && !map_claim(map, &token, map->tokens->len)) {
		g_array_append_val(map->tokens, token);
		map->next++;
	}
	return true;
}

static void append(struct map *map, const struct pvg_token *text, uint64_t id)
{
	struct token token = { text->text, (uint32_t)text->length, (uint32_t)id };

	if (text->escaped) {
		char *decoded = g_malloc(text->length);

		token.length = (uint32_t)pvg_token_decode(decoded, text);
		token.text = decoded;
		g_ptr_array_add(map->decoded, decoded);
	}
	g_array_append_val(map->tokens, token);
}

static bool read_ids(struct map *map, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token key, value;
	uint64_t id;

	while (pvg_scanner_next(&key, scanner, err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return true;
		if (!pvg_scanner_next(&value, scanner, err))
			return false;
		if (!pvg_token_u64(&id, &value) || id > UINT32_MAX)
			return pvg_fail(err, PVG_EINVALID,
					"model/vocab: the id of \"%.*s\" is not a 32-bit integer",
					(int)MIN(key.length, 80), key.text);
		append(map, &key, id);
	}
	return false;
}

/* A Unigram model lists [token, score], and the position is the id. */
static bool read_scores(struct map *map, struct pvg_scanner *scanner, pvg_error **err)
{
	static const enum pvg_token_kind row[] = { PVG_TOKEN_ARRAY, PVG_TOKEN_STRING,
						   PVG_TOKEN_NUMBER, PVG_TOKEN_ARRAY_END };
	struct pvg_token token;

	for (size_t i = 0; pvg_scanner_next(&token, scanner, err);
	     i = (i + 1) % G_N_ELEMENTS(row)) {
		if (i == 0 && token.kind == PVG_TOKEN_ARRAY_END)
			return true;
		if (token.kind != row[i])
			return pvg_fail(err, PVG_EINVALID,
					"model/vocab: an entry is not [token, score]");
		if (token.kind == PVG_TOKEN_STRING)
			append(map, &token, map->next++);
	}
	return false;
}

/* What is wanted of tokenizer.json. */
struct reading {
	struct map *map;
	json_object *added;
	unsigned vocabularies, lists;
};

typedef bool member_reader(struct reading *reading, const struct pvg_token *key,
			   struct pvg_scanner *scanner, pvg_error **err);

static bool read_object(struct reading *reading, member_reader *read_member,
			struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token token;

	if (!pvg_scanner_next(&token, scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "a tokenizer and its model must be objects");
	while (pvg_scanner_next(&token, scanner, err)) {
		if (token.kind == PVG_TOKEN_OBJECT_END)
			return true;
		if (!read_member(reading, &token, scanner, err))
			return false;
	}
	return false;
}

static bool read_model_member(struct reading *reading, const struct pvg_token *key,
			      struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token token;

	if (!pvg_token_is(key, "vocab"))
		return pvg_scanner_skip(NULL, scanner, err);
	if (reading->vocabularies++)
		return pvg_fail(err, PVG_EINVALID, "model/vocab is repeated");
	if (!pvg_scanner_next(&token, scanner, err))
		return false;
	if (token.kind == PVG_TOKEN_OBJECT)
		return read_ids(reading->map, scanner, err);
	if (token.kind == PVG_TOKEN_ARRAY)
		return read_scores(reading->map, scanner, err);
	return pvg_fail(err, PVG_EINVALID, "model/vocab must be an object or an array");
}

static bool read_top_member(struct reading *reading, const struct pvg_token *key,
			    struct pvg_scanner *scanner, pvg_error **err)
{
	if (pvg_token_is(key, "model"))
		return read_object(reading, read_model_member, scanner, err);
	if (!pvg_token_is(key, "added_tokens"))
		return pvg_scanner_skip(NULL, scanner, err);
	if (reading->lists++)
		return pvg_fail(err, PVG_EINVALID, "added_tokens is repeated");
	if (!pvg_scanner_value(&reading->added, scanner, 0, err))
		return false;
	return !reading->added || json_object_is_type(reading->added, json_type_array) ||
	       pvg_fail(err, PVG_EINVALID, "added_tokens must be an array");
}

static int by_id(const void *left, const void *right)
{
	const struct token *a = left, *b = right;

	if (a->id != b->id)
		return a->id < b->id ? -1 : 1;
	int order = memcmp(a->text, b->text, MIN(a->length, b->length));
	return order ? order : (a->length > b->length) - (a->length < b->length);
}

static bool in_order(const struct token *tokens, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (by_id(&tokens[i - 1], &tokens[i]) > 0)
			return false;
	return true;
}

/* Digests the first @count tokens. Those that follow stay where they are. */
static pvg_digest digest_tokens(pvg_context *context, struct token *tokens, size_t count)
{
	PVG_AUTO(pvg_hash) hash = kiln_hash_new(context, "kiln.tokenizer-vocab.v1");
	g_autoptr(GString) batch = g_string_new(NULL);

	if (!in_order(tokens, count))
		qsort(tokens, count, sizeof *tokens, by_id);
	kiln_hash_u64(hash, count);
	for (size_t i = 0; i < count; i++) {
		uint32_t head[] = { GUINT32_TO_LE(tokens[i].id), GUINT32_TO_LE(tokens[i].length),
				    0 };

		g_string_append_len(batch, (const char *)head, sizeof head);
		g_string_append_len(batch, tokens[i].text, tokens[i].length);
		if (batch->len >= 32768 || i + 1 == count) {
			pvg_hash_update(hash, batch->str, batch->len);
			g_string_truncate(batch, 0);
		}
	}
	return pvg_sha256_finish(hash);
}

struct numbered {
	uint64_t number;
	json_object *entry;
};

static int by_number(const void *left, const void *right)
{
	const struct numbered *a = left, *b = right;

	return (a->number > b->number) - (a->number < b->number);
}

static bool extend(struct map *map, json_object *decoder, pvg_error **err)
{
	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct numbered));
	struct json_object_iter member;

	json_object_object_foreachC(decoder, member) {
		struct numbered entry = { .entry = member.val };

		if (!g_ascii_string_to_unsigned(member.key, 10, 0, UINT64_MAX, &entry.number, NULL))
			return pvg_fail(err, PVG_EINVALID, "the key \"%.80s\" is not a number",
					member.key);
		g_array_append_val(entries, entry);
	}
	g_array_sort(entries, by_number);
	for (size_t i = 0; i < entries->len; i++)
		if (!map_add(map, g_array_index(entries, struct numbered, i).entry, err))
			return false;
	return true;
}

static bool digest_map(struct vocabulary *out, pvg_context *context, struct map *map,
		       json_object *added, json_object *decoder, pvg_error **err)
{
	bool extended = json_object_is_type(decoder, json_type_object);

	map_index(map, pvg_json_count(added) +
			       (extended ? (size_t)json_object_object_length(decoder) : 0));
	map->next = MAX(map->next, map->tokens->len);
	for (size_t i = 0; i < pvg_json_count(added); i++)
		if (!map_add(map, pvg_json_at(added, i), err))
			return false;
	out->count = map->tokens->len;
	if (extended && !extend(map, decoder, err))
		return pvg_prefix(err, "added_tokens_decoder of tokenizer_config.json: ");
	struct token *tokens = (void *)map->tokens->data;
	out->extended = out->plain = digest_tokens(context, tokens, out->count);
	if (map->tokens->len > out->count)
		out->extended = digest_tokens(context, tokens, map->tokens->len);
	return true;
}

bool vocabulary_digest(struct vocabulary *out, pvg_context *context, const char *text,
		       size_t length, json_object *config, pvg_error **err)
{
	__attribute__((cleanup(map_clear))) struct map map = {
		.tokens = g_array_new(false, false, sizeof(struct token)),
		.decoded = g_ptr_array_new_with_free_func(g_free),
		.seed = (uint64_t)g_get_monotonic_time(), /* no file is slow on every run */
	};
	struct reading reading = { .map = &map };
	struct pvg_scanner scanner;

	pvg_scanner_init(&scanner, text, length);
	bool read = read_object(&reading, read_top_member, &scanner, err) &&
		    pvg_scanner_finish(&scanner, err);
	PVG_AUTO(json_object) added = reading.added;
	if (!read)
		return false;
	if (!reading.vocabularies)
		return pvg_fail(err, PVG_EINVALID, "the tokenizer has no model/vocab");
	return digest_map(out, context, &map, added, pvg_json_get(config, "added_tokens_decoder"),
			  err);
}

bool vocabulary_digest_file(struct vocabulary *out, pvg_context *context, const pvg_file *tokenizer,
			    json_object *config, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;

	if (!weights_check_not_pointer(tokenizer, err) ||
	    !pvg_file_view(&view, tokenizer, TOKENIZER_MAX_SIZE, err) ||
	    !vocabulary_digest(out, context, view->bytes, view->length, config, err) ||
	    !pvg_view_check(view, err))
		return pvg_locate(err, tokenizer->path, 0);
	return true;
}
