/* Sorts the keys of an object in place, in time that is linear in their bytes. */
#include "members.h"

#define FEW 24	    /* members that are quicker to sort by insertion */
#define BUCKETS 257 /* the end of a key, then each byte */

enum fault pvg_key_resolve(struct member *member, struct members *members, const struct lexeme *key)
{
	if (!members->scratch)
		members->scratch = g_string_new(NULL);

	GString *value = members->scratch;
	pvg_string_resolve(value, key->text, key->length, members->dialect);
	if (value->len >= INT32_MAX)
		return TOO_LONG;
	if (members->dialect == PVG_CANONICAL && memchr(value->str, 0, value->len))
		return NUL_IN_KEY;
	member->key = g_memdup2(value->str, value->len + 1);
	member->length = value->len;
	member->owned = true;
	return NO_FAULT;
}

static void insertion_sort(struct member *items, size_t count, size_t same)
{
	for (size_t next = 1; next < count; next++) {
		const struct member moved = items[next];
		size_t hole = next;

		for (; hole && member_compare(&items[hole - 1], &moved, same) > 0; hole--)
			items[hole] = items[hole - 1];
		items[hole] = moved;
	}
}

/* Groups the members by their byte at @index. Bucket b then lies from bounds[b] to bounds[b + 1].
 * Returns the largest bucket. */
static size_t distribute(size_t bounds[BUCKETS + 1], struct member *items, size_t count,
			 size_t index)
{
	size_t next[BUCKETS] = { 0 }, largest = 0;

	for (struct member *item = items; item < items + count; item++) {
		item->bucket = index < item->length ? 1 + (uint8_t)item->key[index] : 0;
		next[item->bucket]++;
	}
	bounds[0] = 0;
	for (size_t b = 0; b < BUCKETS; b++) {
		largest = next[b] > next[largest] ? b : largest;
		bounds[b + 1] = bounds[b] + next[b];
	}
	memcpy(next, bounds, sizeof next);
	for (size_t b = 0; b < BUCKETS; b++)
		while (next[b] < bounds[b + 1]) {
			struct member *from = &items[next[b]], *to = &items[next[from->bucket]++];
			const struct member moved = *from;

			*from = *to;
			*to = moved;
		}
	return largest;
}

/* Whether all the keys have the same eight bytes at @index. */
static bool share_word(const struct member *items, size_t count, size_t index)
{
	for (const struct member *item = items; item < items + count; item++)
		if (item->length < index + 8 ||
		    load8(item->key + index) != load8(items->key + index))
			return false;
	return true;
}

/* It recurses only into the smaller buckets, so its depth is logarithmic. */
static void radix_sort(struct member *items, size_t count, size_t same)
{
	for (; count > FEW; same++) {
		while (share_word(items, count, same))
			same += 8;

		size_t bounds[BUCKETS + 1];
		const size_t largest = distribute(bounds, items, count, same);

		for (size_t b = 1; b < BUCKETS; b++)
			if (b != largest && bounds[b + 1] - bounds[b] > 1)
				radix_sort(items + bounds[b], bounds[b + 1] - bounds[b], same + 1);
		if (!largest) /* keys that have ended are equal */
			return;
		items += bounds[largest];
		count = bounds[largest + 1] - bounds[largest];
	}
	insertion_sort(items, count, same);
}

size_t pvg_keys_sort(struct members *members, size_t first)
{
	size_t repeat = SIZE_MAX;

	if (members->count - first < 2)
		return repeat;

	struct member *kept = members->items + first, *const end = members->items + members->count;
	radix_sort(kept, end - kept, 0);
	for (const struct member *item = kept + 1; item < end; item++) {
		if (item->length != kept->length || member_compare(item, kept, 0) != 0) {
			*++kept = *item;
			continue;
		}
		kept->place = MAX(kept->place, item->place);
		repeat = MIN(repeat, kept->place);
		member_release(item);
	}
	members->count = kept + 1 - members->items;
	return repeat;
}

void pvg_keys_clear(struct members *members)
{
	members_pop(members, 0);
	g_free(members->items);
	if (members->scratch)
		g_string_free(members->scratch, true);
	*members = (struct members){ .dialect = members->dialect };
}
