/* What a home notes only for its metrics. No verdict depends on these notes, so one that cannot be
 * written or read is no fault. */
#include <fcntl.h>
#include <sys/stat.h>

#include "slot.h"

#define NOTE_CHECK "check"
#define NOTE_REFUSALS "refusals"

static void write_note(const char *path, json_object *note)
{
	g_autofree char *text = pvg_json_print(NULL, note, 0);

	(void)!note_write(path, text, NULL);
}

/* The check's time is the note's mtime, so that a check with the same result waits for no disk. */
void last_check_note(const slot_handle *slot, uint64_t sequence, bool passed)
{
	g_autofree char *path = mark_path(slot, NOTE_CHECK);
	PVG_AUTO(json_object) earlier = note_read(path);
	PVG_AUTO(json_object) note = json_object_new_object();

	pvg_json_set_u64(note, "sequence", sequence);
	pvg_json_set_bool(note, "passed", passed);
	if (!json_object_equal(earlier, note) || utimensat(AT_FDCWD, path, NULL, 0) != 0)
		write_note(path, note);
}

bool last_check_read(bool *passed, uint64_t *time, const slot_handle *slot, uint64_t sequence)
{
	g_autofree char *path = mark_path(slot, NOTE_CHECK);
	PVG_AUTO(json_object) note = note_read(path);
	uint64_t checked = 0;
	struct stat file;

	if (!pvg_json_u64(&checked, note, "sequence") || checked != sequence ||
	    stat(path, &file) != 0)
		return false;
	*passed = pvg_json_true(note, "passed");
	*time = (uint64_t)file.st_mtime;
	return true;
}

struct tally {
	const slot_handle *slot;
	json_object *counts;
	/* The last refusal's, since a job that keeps failing repeats it. */
	json_object *report;
	pvg_digest report_digest;
};

static bool count_event(void *data, const log_event *event, pvg_error **err)
{
	struct tally *tally = data;
	pvg_digest digest;

	/* A walk also sees what is appended meanwhile, which the next scrape counts. */
	if (event->sequence > tally->slot->head.sequence ||
	    !pvg_json_is(event->json, "outcome", "refused") ||
	    !pvg_json_digest(&digest, event->json, "report"))
		return true;
	if (!tally->report || !pvg_digest_equal(&digest, &tally->report_digest)) {
		json_object_put(pvg_steal(&tally->report));
		tally->report_digest = digest;
		if (!event_document(&tally->report, tally->slot, event, "report", err))
			return false;
	}
	g_autoptr(GHashTable) counted = g_hash_table_new(g_str_hash, g_str_equal);
	json_object *targets = pvg_json_get(tally->report, "targets");
	for (size_t t = 0; t < pvg_json_count(targets); t++) {
		json_object *checks = pvg_json_get(pvg_json_at(targets, t), "checks");

		for (size_t i = 0; i < pvg_json_count(checks); i++) {
			const char *verifier = pvg_json_string(pvg_json_at(checks, i), "verifier");

			if (!verifier || !pvg_check_refuses(pvg_json_at(checks, i)) ||
			    !g_hash_table_add(counted, (void *)verifier))
				continue;
			json_object *so_far = json_object_object_get(tally->counts, verifier);
			pvg_json_set_u64(tally->counts, verifier,
					 json_object_get_uint64(so_far) + 1);
		}
	}
	return true;
}

static bool count_after(struct tally *tally, uint64_t sequence, pvg_error **err)
{
	g_auto(log_event) event = { 0 };

	if (!sequence)
		return slot_walk(tally->slot, count_event, tally, err);
	while (sequence++ < tally->slot->head.sequence)
		if (!slot_read(&event, tally->slot, sequence, err) ||
		    !count_event(tally, &event, err))
			return false;
	return true;
}

bool refusals_count(json_object **out, const slot_handle *slot, pvg_error **err)
{
	g_autofree char *path = mark_path(slot, NOTE_REFUSALS);
	PVG_AUTO(json_object) note = note_read(path);
	uint64_t counted = 0;

	if (!pvg_json_u64(&counted, note, "sequence") || counted > slot->head.sequence ||
	    !json_object_is_type(pvg_json_get(note, "counts"), json_type_object)) {
		json_object_put(note);
		note = json_object_new_object();
		pvg_json_set(note, "counts", json_object_new_object());
		counted = 0;
	}
	struct tally tally = { slot, pvg_json_get(note, "counts") };
	const bool done = count_after(&tally, counted, err);
	json_object_put(tally.report);
	if (!done)
		return false;
	if (counted < slot->head.sequence) {
		pvg_json_set_u64(note, "sequence", slot->head.sequence);
		write_note(path, note);
	}
	*out = json_object_get(tally.counts);
	return true;
}
