/* Notices, by which one request tells a watcher which of many slots may have changed. A notice is
 * an empty key, `notices/<time>.<sequence>.<slot>`, written just before the event. It decides
 * nothing: a watcher also goes round all slots, in case one is lost or a writer's clock is far off.
 */
#include <inttypes.h>

#include "slot.h"

#define NOTICE_KEYS "notices/"
/* How far a writer's clock may be behind a watcher's. */
#define RECENT_SECONDS 300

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
