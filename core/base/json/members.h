/* The keys of the objects that are open, as one stack, and their canonical order. */
#pragma once

#include "unicode.h"

struct member {
	const char *key; /* decoded, and normalised if the dialect does that */
	size_t place;	 /* the user's; it grows from one member to the next */
	uint32_t length;
	uint16_t bucket; /* while sorting */
	bool owned;	 /* @key is a copy, not a piece of the text */
};

/** Start with zeros but for @dialect. */
struct members {
	enum pvg_dialect dialect;
	struct member *items;
	size_t count, capacity;
	GString *scratch;
};

/** Gives @member a copy of the value of @key. */
enum fault pvg_key_resolve(struct member *member, struct members *members,
			   const struct lexeme *key);
/** Sorts the members from @first on. Of each repeated key it keeps the last, and returns the place
 *  of one such; otherwise SIZE_MAX. */
size_t pvg_keys_sort(struct members *members, size_t first);
void pvg_keys_clear(struct members *members);

HOT enum fault members_push(struct members *members, const struct lexeme *key, size_t place)
{
	if (G_UNLIKELY(key->length >= INT32_MAX))
		return TOO_LONG;
	if (G_UNLIKELY(members->count == members->capacity)) {
		members->capacity = MAX(32, 2 * members->capacity);
		members->items = g_renew(struct member, members->items, members->capacity);
	}
	struct member *member = &members->items[members->count++];

	*member = (struct member){ .key = key->text, .length = key->length, .place = place };
	if (G_LIKELY(!(key->flags & ESCAPED) && string_is_canonical(key, members->dialect)))
		return NO_FAULT;
	const struct lexeme copy = *key; /* so that the caller's can stay in registers */
	return pvg_key_resolve(member, members, &copy);
}

HOT void member_release(const struct member *member)
{
	if (G_UNLIKELY(member->owned))
		g_free((char *)(uintptr_t)member->key);
}

/** Drops the members from @first on. */
HOT void members_pop(struct members *members, size_t first)
{
	for (size_t i = first; i < members->count; i++)
		member_release(&members->items[i]);
	members->count = first;
}

/** Compares two keys whose first @same bytes are equal. */
HOT int member_compare(const struct member *a, const struct member *b, size_t same)
{
	const size_t common = MIN(a->length, b->length);

	if (same < common && a->key[same] != b->key[same])
		return (uint8_t)a->key[same] - (uint8_t)b->key[same];
	const int order = memcmp(a->key + same, b->key + same, common - same);
	return order ? order : (a->length > b->length) - (a->length < b->length);
}
