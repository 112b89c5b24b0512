#include "digest-set.h"

#include <string.h>

static guint hash_digest(const void *digest)
{
	guint start = 0;
	memcpy(&start, digest, sizeof start);
	return start;
}

static gboolean same_digest(const void *a, const void *b)
{
	return pvg_digest_equal(a, b);
}

GHashTable *digest_set_new(void)
{
	return g_hash_table_new_full(hash_digest, same_digest, g_free, NULL);
}

bool digest_set_add(GHashTable *set, const pvg_digest *digest)
{
	return g_hash_table_add(set, g_memdup2(digest, sizeof *digest));
}
