/* Numbers a tokenizer's tokens as the `tokenizers` library does, and digests them. */
#include <provgate/formats/vocabulary.h>

#include <provgate/json.h>

#include "formats/tokenizer.h"
#include <provgate/formats/kiln.h>
#include <provgate/formats/weights.h>

struct map {
	GArray *tokens;	 /* struct token, each text once */
	uint64_t *slots; /* open addressing: a hash, then a position in @tokens plus one */
	size_t mask;
	uint64_t seed, next; /* @next is the id that an added token gets */
};

static uint32_t hash_text(uint64_t seed, const struct token *token)
{
	uint64_t hash = seed;

	for (size_t i = 0; i < token->length; i++)
		hash = (hash ^ (uint8_t)token->text[i]) * UINT64_C(0x100000001b3);
	return (uint32_t)((hash * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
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
static void map_index(struct map *map)
{
	struct token *tokens = (void *)map->tokens->data;
	size_t kept = 0;

	for (size_t i = 0; i < map->tokens->len; i++) {
		struct token *earlier = map_claim(map, &tokens[i], kept);

		if (earlier)
			earlier->id = tokens[i].id;
		else
			tokens[kept++] = tokens[i];
	}
	g_array_set_size(map->tokens, kept);
}

static void map_add(struct map *map, struct token token)
{
	if (token.length && !map_claim(map, &token, map->tokens->len)) {
		token.id = (uint32_t)map->next++;
		g_array_append_val(map->tokens, token);
	}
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
	PVG_AUTO(pvg_hash) hash = pvg_kiln_hash_new(context, "kiln.tokenizer-vocab.v1");
	g_autoptr(GString) batch = g_string_new(NULL);

	if (!in_order(tokens, count))
		qsort(tokens, count, sizeof *tokens, by_id);
	pvg_kiln_hash_u64(hash, count);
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
	for (size_t i = 0; i < entries->len; i++) {
		json_object *content =
			pvg_json_get(g_array_index(entries, struct numbered, i).entry, "content");

		if (!json_object_is_type(content, json_type_string))
			return pvg_fail(err, PVG_EINVALID, TOKENIZER_NO_CONTENT);
		map_add(map, (struct token){ json_object_get_string(content),
					     (uint32_t)json_object_get_string_len(content) });
	}
	return true;
}

bool pvg_vocabulary_digest(struct pvg_vocabulary *out, pvg_context *context, const char *text,
			   size_t length, json_object *config, pvg_error **err)
{
	__attribute__((cleanup(tokenizer_clear))) struct tokenizer tokenizer = { 0 };
	json_object *decoder = pvg_json_get(config, "added_tokens_decoder");
	bool extended = json_object_is_type(decoder, json_type_object);

	if (!tokenizer_read(&tokenizer, text, length, err))
		return false;
	size_t listed = tokenizer.tokens->len;
	size_t most = listed + tokenizer.added->len +
		      (extended ? (size_t)json_object_object_length(decoder) : 0);
	size_t room = (size_t)2 << g_bit_storage(most);
	g_autofree uint64_t *slots = g_new0(uint64_t, room);
	/* With the time as its seed, no file is slow on every run. */
	struct map map = { tokenizer.tokens, slots, room - 1, (uint64_t)g_get_monotonic_time() };

	map_index(&map);
	map.next = tokenizer.numbered ? listed : map.tokens->len;
	for (size_t i = 0; i < tokenizer.added->len; i++)
		map_add(&map, g_array_index(tokenizer.added, struct token, i));
	out->count = map.tokens->len;
	if (extended && !extend(&map, decoder, err))
		return pvg_prefix(err, "added_tokens_decoder of tokenizer_config.json: ");
	struct token *tokens = (void *)map.tokens->data;
	out->extended = out->plain = digest_tokens(context, tokens, out->count);
	if (map.tokens->len > out->count)
		out->extended = digest_tokens(context, tokens, map.tokens->len);
	return true;
}

bool pvg_vocabulary_digest_file(struct pvg_vocabulary *out, pvg_context *context,
				const pvg_file *tokenizer, json_object *config, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;

	if (!pvg_weights_check_not_pointer(tokenizer, err) ||
	    !pvg_file_view(&view, tokenizer, PVG_TOKENIZER_MAX_SIZE, err) ||
	    !pvg_vocabulary_digest(out, context, view->bytes, view->length, config, err) ||
	    !pvg_view_check(view, err))
		return pvg_locate(err, tokenizer->path, 0);
	return true;
}
