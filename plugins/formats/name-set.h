/* A set of borrowed strings. It is json-c's table, whose hash has a random seed: a file could
 * choose names that all collide in GLib's. */
#pragma once

#include <provgate/base.h>

typedef struct lh_table name_set;

static inline name_set *name_set_new(size_t expected)
{
	return lh_kchar_table_new((int)(expected + expected / 2 + expected / 16 + 16), NULL);
}

static inline void name_set_free(name_set *set)
{
	if (set)
		lh_table_free(set);
}
PVG_DEFINE_AUTO(name_set, name_set_free)

static inline bool name_set_has(name_set *set, const char *name)
{
	return lh_table_lookup_entry(set, name) != NULL;
}

/** Returns whether @name is new. */
static inline bool name_set_add(name_set *set, const char *name)
{
	const unsigned long hash = lh_get_hash(set, name);

	if (lh_table_lookup_entry_w_hash(set, name, hash))
		return false;
	lh_table_insert_w_hash(set, name, NULL, hash, 0);
	return true;
}
