/* Notices, by which one request tells a watcher which of many slots may have changed. A notice is
 * an empty key, `notices/<time>.<sequence>.<slot>`, written just before the event. It decides
 * nothing: a watcher also goes round all slots, in case one is lost or a writer's clock is
 * far off. */
#include <inttypes.h>
#include <string.h>

#include "slot.h"

#define NOTICE_KEYS "notices/"
/* How far a writer's clock may be behind a watcher's. */
#define RECENT_SECONDS 300
/* Far longer, since the clock of whoever clears them may be off too. */
#define KEPT_SECONDS 3600

static char *key_at(int64_t seconds_ago)
{
	return pvg_sequence_key(NOTICE_KEYS,
				(uint64_t)MAX(g_get_real_time() / G_USEC_PER_SEC - seconds_ago, 0));
}

void notice_post(const slot_handle *slot, uint64_t sequence)
{
	if (store_is_local(slot->store))
		return;
	g_autofree char *start = key_at(0),
			*key = g_strdup_printf("%s.%" PRIu64 ".%s", start, sequence, slot->name);
	G_GNUC_UNUSED const bool posted = pvg_store_put_key(slot->store, key, "", NULL);
}

static enum pvg_walk take_notice(void *latest, const struct pvg_entry *entry)
{
	g_auto(GStrv) parts = g_strsplit(entry->key, ".", 3);
	guint64 sequence = 0;
	if (g_strv_length(parts) < 3 || !slot_check_name(parts[2], NULL) ||
	    !g_ascii_string_to_unsigned(parts[1], 10, 1, G_MAXUINT64, &sequence, NULL))
		return PVG_WALK_ON;
	const uint64_t *known = g_hash_table_lookup(latest, parts[2]);
	if (!known || *known < sequence)
		g_hash_table_insert(latest, g_strdup(parts[2]),
				    g_memdup2(&sequence, sizeof sequence));
	return PVG_WALK_ON;
}

bool notices_read(GHashTable *latest, pvg_store *store, pvg_error **err)
{
	g_autofree char *after = key_at(RECENT_SECONDS);
	return pvg_storage_list(pvg_store_storage(store), NOTICE_KEYS, after, take_notice, latest,
				err);
}

struct clearing {
	pvg_storage *storage;
	const char *first_kept;
	GPtrArray *keys;
};

static enum pvg_walk take_if_old(void *data, const struct pvg_entry *entry)
{
	const struct clearing *clearing = data;
	if (strcmp(entry->key, clearing->first_kept) >= 0)
		return PVG_WALK_STOP;
	g_ptr_array_add(clearing->keys, g_strdup(entry->key));
	return PVG_WALK_ON;
}

static bool remove_notice(void *data, size_t index, pvg_error **err)
{
	const struct clearing *clearing = data;
	return pvg_storage_remove(clearing->storage, clearing->keys->pdata[index], err);
}

void notices_clear(pvg_store *store)
{
	if (store_is_local(store))
		return;
	g_autofree char *first_kept = key_at(KEPT_SECONDS);
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	struct clearing clearing = { pvg_store_storage(store), first_kept, keys };
	PVG_AUTO(pvg_error) ignored = NULL;
	if (pvg_storage_list(clearing.storage, NOTICE_KEYS, "", take_if_old, &clearing, &ignored))
		(void)!pvg_parallel_try(pvg_store_threads(store, keys->len), keys->len,
					remove_notice, &clearing, &ignored);
}
