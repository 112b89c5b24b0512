/* Parts of the record that need no whole log read: one event with its report (`audit show`), a page
 * of events, and where one release has been live. */
#include <inttypes.h>
#include <stdatomic.h>

#include "operations.h"

#define USUAL_PAGE 50
#define LONGEST_PAGE 1000

static GHashTable *causes_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

/* Fails unless @later, which may be empty, followed @event. */
static bool check_link(const slot_handle *slot, const log_event *event, const log_event *later,
		       pvg_error **err)
{
	if (!later->sequence ||
	    pvg_json_is(later->json, "previous", PVG_DIGEST_TEXT(&event->fingerprint)))
		return true;
	return fail_log(err, &slot->log,
			"event %" PRIu64 " is not the one that event %" PRIu64 " followed",
			event->sequence, later->sequence);
}

static bool read_numbered(log_event *out, const slot_handle *slot, uint64_t sequence,
			  pvg_error **err)
{
	g_auto(log_event) later = { 0 };
	if (!sequence || sequence > slot->head.sequence)
		return fail_no_event(err, slot, sequence);
	if (sequence < slot->head.sequence && !slot_read(&later, slot, sequence + 1, err))
		return false;
	return slot_read(out, slot, sequence, err) && check_link(slot, out, &later, err);
}

/* Sets `revoked` to what has since been revoked of the event's release or its signers. */
static bool add_revocation(json_object *output, pvg_context *context, pvg_error **err)
{
	PVG_AUTO(revocations) revoked = NULL;
	const struct revocation *revocation = NULL;
	if (!revocations_open(&revoked, context, REVOCATIONS_READ_ONLY, err) ||
	    !revocations_match_stored(&revocation, revoked,
				      pvg_json_string(output, "event/subject"), err))
		return false;
	if (!revocation)
		revocation = revocations_match_signer(revoked, pvg_json_get(output, "report"));
	pvg_json_set(output, "revoked", revocation_describe(revoked, revocation));
	return true;
}

static bool run_show(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	g_auto(log_event) event = { 0 };
	uint64_t sequence = 0;
	if (!slot_open_existing(&slot, call->context, pvg_json_string(call->input, "slot"), err))
		return false;
	if (pvg_json_u64(&sequence, call->input, "sequence")
		    ? !read_numbered(&event, slot, sequence, err)
		    : !slot_live_event(&event, slot, err))
		return false;
	json_object *report = NULL;
	if (pvg_json_get(event.json, "report") &&
	    !event_document(&report, slot, &event, "report", err))
		return false;
	g_autoptr(GHashTable) causes = causes_new();
	call->output = json_object_new_object();
	pvg_json_set(call->output, "event", event_explain(slot, &event, causes));
	pvg_json_set(call->output, "report", report);
	if (!pvg_json_true(call->input, "revocations") ||
	    !pvg_json_is(event.json, "outcome", "activated"))
		return true;
	return add_revocation(call->output, call->context, err);
}

static void print_show(const struct pvg_printer *printer, json_object *output)
{
	event_print(printer, pvg_json_get(output, "event"));
	if (pvg_json_get(output, "report"))
		pvg_report_print(printer, pvg_json_get(output, "report"));
}

const struct pvg_operation audit_show_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "audit.show",
	.summary = "Print one event and the report that it was decided on",
	.example = "provgate audit show prod 7",
	.parameters = PVG_PARAMETERS(
		&slot_parameter,
		PVG_PARAMETER("sequence", PVG_COUNT, .positional = true, .metavar = "SEQUENCE",
			      .help = "the event's number; else the one that is live"),
		PVG_PARAMETER("revocations", PVG_FLAG, .hidden = true,
			      .help = "of a pass, also tell whether a revocation has undone it")),
	.formats = PVG_FORMATS({ "text", print_show }),
	.run = run_show,
};

struct page {
	const slot_handle *slot;
	uint64_t newest;
	log_event *events;
};

static bool read_of_page(void *data, size_t index, pvg_error **err)
{
	const struct page *page = data;
	return log_fetch(&page->events[index], &page->slot->log, page->newest - index, err);
}

static bool run_events(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	uint64_t limit = 0, before = UINT64_MAX;
	pvg_json_u64(&before, call->input, "before");
	if (!read_limit(&limit, call, USUAL_PAGE, err) ||
	    !slot_open_existing(&slot, call->context, pvg_json_string(call->input, "slot"), err))
		return false;
	const uint64_t newest = MIN(MAX(before, 1) - 1, slot->head.sequence);
	const size_t count = MIN(MIN(limit, LONGEST_PAGE), newest);
	g_autofree log_event *events = g_new0(log_event, count + 1);
	bool read = pvg_parallel_try(pvg_store_threads(slot->store, count), count, read_of_page,
				     &(struct page){ slot, newest, events }, err);

	g_autoptr(GHashTable) causes = causes_new();
	call->output = json_object_new_object();
	json_object *list = pvg_json_set(call->output, "events", json_object_new_array());
	for (size_t i = 0; read && i < count; i++) {
		read = i == 0 || check_link(slot, &events[i], &events[i - 1], err);
		pvg_json_append(list, event_explain(slot, &events[i], causes));
	}
	for (size_t i = 0; i < count; i++)
		event_clear(&events[i]);
	pvg_json_set(call->output, "next",
		     newest > count ? json_object_new_uint64(newest - count + 1) : NULL);
	pvg_json_set_u64(call->output, "total", slot->head.sequence);
	return read;
}

const struct pvg_operation audit_events_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "audit.events",
	.summary = "List a page of a slot's events, newest first",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		&slot_parameter,
		PVG_PARAMETER("before", PVG_COUNT, .help = "the `next` of the page before"),
		&limit_parameter),
	.run = run_events,
};

/* One time that the release went live. */
struct appearance {
	const char *slot;
	uint64_t sequence, ended_by; /* 0 while it lasts */
	int64_t from;
	json_object *described;
};

struct search {
	pvg_context *context;
	const GPtrArray *names;
	pvg_digest release;
	GArray **found; /* of struct appearance, for each slot */
	GArray *all;
	bool one_slot;
	atomic_size_t last; /* the slots after this one need no search */
};

static bool search_slot(void *data, size_t index, pvg_error **err)
{
	struct search *search = data;
	const char *name = search->names->pdata[index];
	PVG_AUTO(slot_handle) slot = NULL;
	if (index > search->last)
		return true;
	if (!slot_new(&slot, search->context, name, err))
		return false;
	g_autoptr(GArray) periods = slot_periods(slot, &search->release, err);
	if (!periods)
		return false;
	search->found[index] = g_array_new(false, false, sizeof(struct appearance));
	const struct period *all = (const void *)periods->data;
	for (guint i = 0; i < periods->len; i++) {
		if (!pvg_digest_equal(&all[i].release, &search->release))
			continue;
		const struct appearance one = { name, all[i].sequence,
						i + 1 < periods->len ? all[i + 1].sequence : 0,
						all[i].from };
		g_array_append_val(search->found[index], one);
	}
	if (search->one_slot && search->found[index]->len)
		search->last = index;
	return true;
}

/* What is live now comes first, and then the newest. */
static int compare_appearances(const void *a, const void *b)
{
	const struct appearance *one = a, *other = b;
	if (!one->ended_by != !other->ended_by)
		return one->ended_by ? 1 : -1;
	return (one->from < other->from) - (one->from > other->from);
}

static bool describe_appearance(void *data, size_t index, pvg_error **err)
{
	const struct search *search = data;
	struct appearance *one = &g_array_index(search->all, struct appearance, index);
	PVG_AUTO(slot_handle) slot = NULL;
	g_auto(log_event) event = { 0 };
	g_auto(log_event) end = { 0 };
	if (!slot_new(&slot, search->context, one->slot, err) ||
	    !slot_read(&event, slot, one->sequence, err) ||
	    !slot_read(&end, slot, one->ended_by, err))
		return false;
	one->described = json_object_new_object();
	for (const char *const *key =
		     PVG_WORDS("slot", "sequence", "label", "action", "outcome", "actor", "reason");
	     *key; key++)
		pvg_json_set(one->described, *key, json_object_get(pvg_json_get(event.json, *key)));
	pvg_json_set_string(one->described, "from", pvg_json_string(event.json, "time"));
	pvg_json_set_string(one->described, "until", pvg_json_string(end.json, "time"));
	return true;
}

static bool list_appearances(json_object *output, struct search *search, uint64_t limit,
			     pvg_error **err)
{
	const pvg_store *store = pvg_context_store(search->context, NULL);
	const size_t slots = search->names->len;
	g_autofree GArray **found = search->found = g_new0(GArray *, slots + 1);
	g_autoptr(GArray) all = search->all = g_array_new(false, false, sizeof(struct appearance));
	bool done =
		pvg_parallel_try(pvg_store_threads(store, slots), slots, search_slot, search, err);
	for (size_t i = 0; i < slots; i++) {
		if (!found[i])
			continue;
		if (!search->one_slot || !all->len)
			g_array_append_vals(all, found[i]->data, found[i]->len);
		g_array_unref(found[i]);
	}
	g_array_sort(all, compare_appearances);
	const size_t count = MIN(all->len, limit);
	done = done && pvg_parallel_try(pvg_store_threads(store, count), count, describe_appearance,
					search, err);
	json_object *live = pvg_json_set(output, "live", json_object_new_array());
	for (size_t i = 0; i < count; i++)
		pvg_json_append(live, g_array_index(all, struct appearance, i).described);
	pvg_json_set_u64(output, "total", all->len);
	return done;
}

static bool run_release(struct pvg_call *call, pvg_error **err)
{
	struct search search = { .context = call->context,
				 .one_slot = pvg_json_true(call->input, "one_slot"),
				 .last = SIZE_MAX };
	PVG_AUTO(revocations) revoked = NULL;
	const struct revocation *revocation = NULL;
	uint64_t limit = 0;
	if (!read_limit(&limit, call, USUAL_PAGE, err) ||
	    !release_resolve(&search.release, call->context,
			     pvg_json_string(call->input, "fingerprint"), err))
		return false;
	const char *fingerprint = PVG_DIGEST_TEXT(&search.release);
	g_autoptr(GPtrArray) names = slot_names(call->context, NULL, err);
	if (!names || !revocations_open(&revoked, call->context, REVOCATIONS_READ_ONLY, err) ||
	    !revocations_match_stored(&revocation, revoked, fingerprint, err))
		return false;
	search.names = names;
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "fingerprint", fingerprint);
	pvg_json_set(call->output, "revoked", revocation_describe(revoked, revocation));
	return list_appearances(call->output, &search, limit, err);
}

const struct pvg_operation audit_release_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "audit.release",
	.summary = "Tell where a release is or was live, and whether it is revoked",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("fingerprint", PVG_TEXT, .positional = true, .required = true),
		PVG_PARAMETER("one_slot", PVG_FLAG,
			      .help = "tell only of the first slot, by name, that has had it"),
		&limit_parameter),
	.run = run_release,
};
