/* When each release was live in a slot, from an index that the home keeps of the slot's log. */
#include "slot.h"

/* A long index is written again only once it lacks this share of its events. */
#define RECORDS_PER_UNSAVED 1024

static void add_event(GByteArray *records, const log_event *event)
{
	if (!event_is_change(event))
		return;
	struct period period = {
		.sequence = event->sequence,
		.from = event_microseconds(event),
		.overridden = pvg_json_is(event->json, "outcome", "overridden"),
	};
	pvg_json_digest(&period.release, event->json, "active");
	g_byte_array_append(records, (const uint8_t *)&period, sizeof period);
}

static bool has_release(const log_index *index, const pvg_digest *release)
{
	const struct period *periods = (const void *)index->records->data;
	for (size_t i = 0; i < index->records->len / sizeof *periods; i++)
		if (pvg_digest_equal(&periods[i].release, release))
			return true;
	return false;
}

GArray *slot_periods(const slot_handle *slot, const pvg_digest *release, pvg_error **err)
{
	g_autofree char *name = g_strconcat(slot->name, ".periods", NULL);
	g_auto(log_index) index = { 0 };
	index_open(&index, &slot->log, name, add_event);
	bool grown = false;
	if (!log_has(&grown, &slot->log, index.head.sequence + 1, err))
		return NULL;
	/* Whether a log that differs was rightly replaced is for the note on its head to say. */
	if ((grown || !release || has_release(&index, release)) && !index_check(&index, NULL)) {
		index_reset(&index);
		grown = true;
	}
	if (grown && !index_update(&index, err))
		return NULL;

	const guint count = index.records->len / sizeof(struct period);
	if (index.unsaved > count / RECORDS_PER_UNSAVED)
		index_save(&index, false);
	return g_array_append_vals(g_array_new(false, false, sizeof(struct period)),
				   index.records->data, count);
}

bool slot_time_live(int64_t *seconds, const slot_handle *slot, const pvg_digest *release,
		    pvg_error **err)
{
	g_autoptr(GArray) periods = slot_periods(slot, NULL, err);
	if (!periods)
		return false;
	const int64_t now = g_get_real_time();
	const struct period *all = (const void *)periods->data, *start = NULL;
	*seconds = -1;
	for (guint i = 0; i < periods->len; i++) {
		if (all[i].overridden || !pvg_digest_equal(&all[i].release, release)) {
			start = NULL;
			continue;
		}
		/* Activating the same release again does not end its stretch. */
		if (!start)
			start = &all[i];
		/* A writer's clock may run ahead, but no time has passed that is yet to come. */
		const int64_t until = i + 1 < periods->len ? MIN(all[i + 1].from, now) : now;
		*seconds = MAX(*seconds, MAX(until - start->from, 0) / G_USEC_PER_SEC);
	}
	return true;
}
