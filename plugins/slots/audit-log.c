/* `audit log`. A log has no bound, so events are passed on as they are read wherever the caller
 * has a place for them. */
#include <inttypes.h>

#include "operations.h"
#include "prunings.h"

/* So much JSON is held back, so that a fault in a log of the usual length is a plain error. */
#define HELD_BACK (8 << 20)
#define MAX_KNOWN_CAUSES 4096

struct listing {
	const struct pvg_call *call;
	const slot_handle *slot; /* whose log is being read; NULL for the revocations */
	GDateTime *since, *until;
	const char *active;
	const char *other; /* the log that is being listed, if it is no slot's */
	bool was_active;
	uint64_t seen, listed; /* of the present list */
	GString *json;	       /* not yet written to the call's `out` */
	GHashTable *causes;    /* report -> cause, of refusals that hold none themselves */
};

json_object *event_explain(const slot_handle *slot, const log_event *event, GHashTable *causes)
{
	json_object *described = event_describe(event);
	const char *report_name = pvg_json_string(event->json, "report");
	if (!pvg_json_is(event->json, "outcome", "refused") || !report_name ||
	    pvg_json_string(event->json, "cause"))
		return described;
	if (!g_hash_table_contains(causes, report_name)) {
		/* `audit verify` tells of a report that is lost. */
		PVG_AUTO(json_object) report = NULL;
		if (g_hash_table_size(causes) >= MAX_KNOWN_CAUSES)
			g_hash_table_remove_all(causes);
		const bool read = event_document(&report, slot, event, "report", NULL);
		g_hash_table_insert(causes, g_strdup(report_name),
				    read ? report_cause(report) : NULL);
	}
	pvg_json_set_string(described, "cause", g_hash_table_lookup(causes, report_name));
	return described;
}

static enum pvg_style style_of(const char *outcome)
{
	if (g_str_equal(outcome, "refused") || g_str_equal(outcome, "revoked"))
		return PVG_BAD;
	return g_str_equal(outcome, "overridden") ? PVG_WARNING : PVG_PLAIN;
}

static void print_pruning(const struct pvg_printer *printer, json_object *event)
{
	uint64_t objects = 0;
	pvg_print(printer, PVG_PLAIN, "%s (prunings) #%-3" PRIu64 " %-10s by %s",
		  pvg_json_string(event, "time"),
		  json_object_get_uint64(pvg_json_get(event, "sequence")),
		  pvg_json_string(event, "action"), pvg_json_string(event, "actor"));
	if (pvg_json_string(event, "releases"))
		pvg_print(printer, PVG_PLAIN, ": the releases listed in %s",
			  pvg_json_string(event, "releases"));
	if (pvg_json_u64(&objects, event, "deleted_objects"))
		pvg_print(printer, PVG_PLAIN, ": %" PRIu64 " objects were deleted", objects);
	fputc('\n', printer->file);
}

void event_print(const struct pvg_printer *printer, json_object *event)
{
	if (pvg_json_is(event, "type", PRUNING_TYPE)) {
		print_pruning(printer, event);
		return;
	}
	const char *action = pvg_json_string(event, "action"),
		   *from = pvg_json_string(event, "promoted_from");
	const char *outcome = pvg_json_string(event, "outcome");
	if (!outcome)
		outcome = g_str_equal(action, "undo") ? "restored" : "revoked";
	pvg_print(printer, PVG_PLAIN, "%s %s #%-3" PRIu64 " %-10s ", pvg_json_string(event, "time"),
		  pvg_json_string(event, "slot") ?: "(revocations)",
		  json_object_get_uint64(pvg_json_get(event, "sequence")),
		  from ? "promote" : action);
	pvg_print(printer, style_of(outcome), "%-11s", outcome);
	pvg_print(printer, PVG_PLAIN, " %s%s", pvg_json_is(event, "kind", "key") ? "key " : "",
		  pvg_json_string(event, "subject") ?: "-");
	if (pvg_json_string(event, "label"))
		pvg_print(printer, PVG_STRONG, " (%s)", pvg_json_string(event, "label"));
	if (from)
		pvg_print(printer, PVG_PLAIN, " from %s", from);
	else if (pvg_json_string(event, "origin"))
		pvg_print(printer, PVG_PLAIN, " from %s", pvg_json_string(event, "origin"));
	pvg_print(printer, PVG_PLAIN, " by %s", pvg_json_string(event, "actor"));
	if (pvg_json_string(event, "reason"))
		pvg_print(printer, PVG_PLAIN, ": %s", pvg_json_string(event, "reason"));
	if (pvg_json_string(event, "cause"))
		pvg_print(printer, PVG_PLAIN, "; cause: %s", pvg_json_string(event, "cause"));
	fputc('\n', printer->file);
}

static bool write_json(const struct listing *listing, pvg_error **err)
{
	const struct pvg_sink *out = listing->call->out;
	const bool written = out->write(out->data, listing->json->str, listing->json->len, err);
	g_string_truncate(listing->json, 0);
	return written;
}

static bool is_selected(struct listing *listing, const log_event *event)
{
	if (listing->active) {
		const bool was_active = listing->was_active;
		listing->was_active = pvg_json_is(event->json, "active", listing->active);
		if (!(was_active || listing->was_active) || !event_is_change(event))
			return false;
	}
	g_autoptr(GDateTime) time = listing->since || listing->until ? event_time(event) : NULL;
	if (listing->since && g_date_time_compare(time, listing->since) < 0)
		return false;
	return !listing->until || g_date_time_compare(time, listing->until) <= 0;
}

static bool list_event(void *data, const log_event *event, pvg_error **err)
{
	struct listing *listing = data;
	const struct pvg_call *call = listing->call;
	const char *list = listing->slot ? "events" : listing->other;
	listing->seen++;
	if (!is_selected(listing, event))
		return true;
	PVG_AUTO(json_object) described = event_explain(listing->slot, event, listing->causes);
	const bool is_first = listing->listed++ == 0;
	if (call->text) {
		event_print(call->text, described);
		return true;
	}
	if (!call->out) {
		if (!pvg_json_get(call->output, list))
			pvg_json_set(call->output, list, json_object_new_array());
		pvg_json_append(pvg_json_get(call->output, list), pvg_steal(&described));
		return true;
	}
	g_autofree char *text = pvg_json_print(NULL, described, PVG_JSON_SAFE);
	if (is_first && !listing->slot)
		g_string_append_printf(listing->json, "\n], \"%s\": [", list);
	g_string_append(listing->json, is_first ? "\n" : ",\n");
	g_string_append(listing->json, text);
	return listing->json->len < HELD_BACK || write_json(listing, err);
}

static bool read_time(GDateTime **out, json_object *input, const char *key, bool end_of_day,
		      pvg_error **err)
{
	const char *text = pvg_json_string(input, key);
	return !text || time_parse(out, text, end_of_day, err);
}

static bool list_other(struct listing *listing, const char *name, log_walker walk, pvg_error **err)
{
	listing->slot = NULL;
	listing->other = name;
	listing->listed = 0;
	return walk(listing->call->context, list_event, listing, err);
}

static bool run_log(struct pvg_call *call, pvg_error **err)
{
	const char *only = pvg_json_string(call->input, "slot");
	g_autoptr(GDateTime) since = NULL;
	g_autoptr(GDateTime) until = NULL;
	if (!read_time(&since, call->input, "since", false, err) ||
	    !read_time(&until, call->input, "until", true, err))
		return false;
	g_autoptr(GPtrArray) names = slot_names(call->context, only, err);
	if (!names)
		return false;
	if (!call->text && !call->out) {
		call->output = json_object_new_object();
		pvg_json_set(call->output, "events", json_object_new_array());
	}
	g_autoptr(GString) json = g_string_new("{\"events\": [");
	g_autoptr(GHashTable) causes =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct listing listing = { .call = call,
				   .since = since,
				   .until = until,
				   .active = pvg_json_string(call->input, "active"),
				   .json = json,
				   .causes = causes };
	for (guint i = 0; i < names->len; i++) {
		PVG_AUTO(slot_handle) slot = NULL;
		if (!slot_open(&slot, call->context, names->pdata[i], err))
			return false;
		listing.slot = slot;
		listing.was_active = false;
		if (!slot_walk(slot, list_event, &listing, err))
			return false;
	}
	if (only && !listing.seen)
		return fail_no_slot(err, only);
	if (!only && !listing.active &&
	    (!list_other(&listing, "revocations", revocations_walk, err) ||
	     !list_other(&listing, "prunings", prunings_walk, err)))
		return false;
	g_string_append(json, "\n]}\n");
	return call->text || !call->out || write_json(&listing, err);
}

const struct pvg_operation audit_log_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "audit.log",
	.summary = "Print who activated, overrode, revoked or was refused what, and when",
	.example = "provgate audit log prod --since 2027-01-01",
	.parameters = PVG_PARAMETERS(
		&any_slot_parameter,
		PVG_PARAMETER("since", PVG_TEXT, .metavar = "TIME",
			      .help = "from this RFC 3339 time or date (UTC)"),
		PVG_PARAMETER("until", PVG_TEXT, .metavar = "TIME",
			      .help = "up to and including this one"),
		PVG_PARAMETER("active", PVG_TEXT, .hidden = true,
			      .help = "only the events that made this live, or ended that")),
	.run = run_log,
};
