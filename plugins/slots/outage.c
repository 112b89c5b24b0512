/* What a home keeps of the event that it serves, for a time when the store cannot be reached. */
#include "slot.h"

#include <string.h>

/* The home's copy of the served event, its policy and its report. */
#define NOTE_KEPT "kept"

/* The copy counts only if it is the event that this home noted when it switched. */
static bool read_kept_event(log_event *out, const slot_handle *slot, json_object *kept)
{
	const char *text = pvg_json_string(kept, "event");
	struct mark served;
	if (!text || !mark_read(&served, slot, MARK_SERVED, NULL))
		return false;
	const pvg_digest digest = pvg_sha256(slot->context, text, strlen(text));
	PVG_AUTO(json_object) json = NULL;
	uint64_t sequence = 0;
	if (!pvg_json_parse(&json, text, strlen(text), 0, NULL) ||
	    !pvg_json_u64(&sequence, json, "sequence"))
		return false;
	/* A later note is of a switch that never reached the log, as when the outage began. */
	if (served.sequence == sequence && !pvg_digest_equal(&digest, &served.fingerprint))
		return false;
	return event_parse(out, &slot->log, sequence, text, strlen(text), NULL);
}

void slot_keep_for_outage(const slot_handle *slot, const log_event *event)
{
	if (!pvg_store_mirror(slot->store) || slot->outage || !event_active(event))
		return;
	g_autofree char *text = NULL;
	g_autofree char *path = mark_path(slot, NOTE_KEPT);
	PVG_AUTO(json_object) kept = note_read(path);
	if (!pvg_json_canonical(&text, NULL, NULL, slot->context, event->json, NULL) ||
	    pvg_json_is(kept, "event", text))
		return;
	PVG_AUTO(json_object) note = json_object_new_object();
	pvg_json_set_string(note, "event", text);
	for (const char *const *key = PVG_WORDS("policy", "report"); *key; key++) {
		json_object *document = NULL;
		if (!event_document(&document, slot, event, *key, NULL))
			return;
		pvg_json_set(note, *key, document);
	}
	g_autofree char *bytes = pvg_json_print(NULL, note, 0);
	/* After a failure, the next check tries again. */
	G_GNUC_UNUSED const bool written = note_write(path, bytes, NULL);
}

bool slot_fall_back(slot_handle *slot, pvg_error **outage, pvg_error **err)
{
	if ((*outage)->code != PVG_EIO || !pvg_store_mirror(slot->store) || slot->outage)
		return pvg_forward(err, outage);
	g_autofree char *path = mark_path(slot, NOTE_KEPT);
	slot->kept = note_read(path);
	slot_read_link(slot);
	if (!read_kept_event(&slot->head, slot, slot->kept) || !slot_in_step(slot))
		return pvg_forward(err, outage);
	slot->outage = pvg_steal(outage);
	return true;
}
