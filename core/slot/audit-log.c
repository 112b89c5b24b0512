/* `audit log`. A log has no bound, so events are passed on as they are read wherever the caller
 * has a place for them. */
#include <inttypes.h>

#include "slot.h"

/* So much JSON is held back, so that a fault in a log of the usual length is a plain error. */
#define HELD_BACK (8 << 20)

struct listing {
	const struct pvg_call *call;
	GDateTime *since, *until;
	const char *active;
	bool was_active;
	uint64_t seen, listed;
	GString *json; /* not yet written to the call's `out` */
};

static void print_event(const struct pvg_printer *printer, json_object *event)
{
	const char *outcome = pvg_json_string(event, "outcome"),
		   *subject = pvg_json_string(event, "subject");
	const char *reason = json_object_get_string(pvg_json_get(event, "reason"));
	const enum pvg_style style = g_str_equal(outcome, "refused")	  ? PVG_BAD
				     : g_str_equal(outcome, "overridden") ? PVG_WARNING
									  : PVG_PLAIN;
	pvg_print(printer, PVG_PLAIN, "%s %s #%-3" PRIu64 " %-10s ", pvg_json_string(event, "time"),
		  pvg_json_string(event, "slot"),
		  json_object_get_uint64(pvg_json_get(event, "sequence")),
		  pvg_json_string(event, "action"));
	pvg_print(printer, style, "%-11s", outcome);
	pvg_print_line(printer, " %s by %s%s%s", subject ? subject : "-",
		       json_object_get_string(pvg_json_get(event, "actor")), reason ? ": " : "",
		       reason ? reason : "");
}

static bool write_json(const struct listing *listing, pvg_error **err)
{
	const struct pvg_sink *out = listing->call->out;
	const bool written = out->write(out->data, listing->json->str, listing->json->len, err);
	g_string_truncate(listing->json, 0);
	return written;
}

static bool is_selected(struct listing *listing, const pvg_event *event)
{
	if (listing->active) {
		const bool was_active = listing->was_active;
		listing->was_active = pvg_json_is(event->json, "active", listing->active);
		if (!(was_active || listing->was_active) || !pvg_event_is_change(event))
			return false;
	}
	g_autoptr(GDateTime) time = listing->since || listing->until ? pvg_event_time(event) : NULL;
	return (!listing->since || g_date_time_compare(time, listing->since) >= 0) &&
	       (!listing->until || g_date_time_compare(time, listing->until) <= 0);
}

static bool list_event(void *data, const pvg_event *event, pvg_error **err)
{
	struct listing *listing = data;
	const struct pvg_call *call = listing->call;
	listing->seen++;
	if (!is_selected(listing, event))
		return true;
	if (call->text) {
		print_event(call->text, event->json);
		return true;
	}
	PVG_AUTO(json_object) described = pvg_event_describe(event);
	if (!call->out) {
		pvg_json_append(pvg_json_get(call->output, "events"), pvg_steal(&described));
		return true;
	}
	g_autofree char *text = pvg_json_print(NULL, described, PVG_JSON_SAFE);
	g_string_append(listing->json, listing->listed++ ? ",\n" : "\n");
	g_string_append(listing->json, text);
	return listing->json->len < HELD_BACK || write_json(listing, err);
}

static bool read_bound(GDateTime **out, json_object *input, const char *key, bool end_of_day,
		       pvg_error **err)
{
	const char *text = pvg_json_string(input, key);
	return !text || pvg_time_parse(out, text, end_of_day, err);
}

static bool run_log(struct pvg_call *call, pvg_error **err)
{
	g_autoptr(GDateTime) since = NULL;
	g_autoptr(GDateTime) until = NULL;
	g_autoptr(GPtrArray) names = NULL;
	if (!read_bound(&since, call->input, "since", false, err) ||
	    !read_bound(&until, call->input, "until", true, err) ||
	    !(names = pvg_slot_names(call, err)))
		return false;
	if (!call->text && !call->out) {
		call->output = json_object_new_object();
		pvg_json_set(call->output, "events", json_object_new_array());
	}
	g_autoptr(GString) json = g_string_new("{\"events\": [");
	struct listing listing = { call, since, until, pvg_json_string(call->input, "active"),
				   .json = json };
	for (guint i = 0; i < names->len; i++) {
		PVG_AUTO(pvg_slot) slot = NULL;
		listing.was_active = false;
		if (!pvg_slot_open(&slot, call->context, names->pdata[i], err) ||
		    !pvg_log_walk(slot, list_event, &listing, err))
			return false;
	}
	const char *only = pvg_json_string(call->input, "slot");
	if (only && !listing.seen)
		return pvg_fail_no_slot(err, only);
	g_string_append(json, "\n]}\n");
	return call->text || !call->out || write_json(&listing, err);
}

const struct pvg_operation pvg_audit_log_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "audit.log",
	.summary = "Print who activated, overrode or was refused what, and when",
	.example = "provgate audit log prod --since 2027-01-01",
	.parameters = PVG_PARAMETERS(
		&pvg_any_slot_parameter,
		PVG_PARAMETER("since", PVG_TEXT, .metavar = "TIME",
			      .help = "from this RFC 3339 time or date (UTC)"),
		PVG_PARAMETER("until", PVG_TEXT, .metavar = "TIME",
			      .help = "up to and including this one"),
		PVG_PARAMETER("active", PVG_TEXT, .hidden = true,
			      .help = "only the events that made this live, or ended that")),
	.run = run_log,
};
