/* `audit log` and `audit verify`. */
#include <inttypes.h>

#include "slot.h"

struct selection {
	GDateTime *since, *until;
	json_object *events;
	uint64_t seen;
};

static bool select_event(void *data, const pvg_event *event, pvg_error **err)
{
	struct selection *selection = data;
	g_autoptr(GDateTime) time = pvg_event_time(event);
	selection->seen++;
	if ((!selection->since || g_date_time_compare(time, selection->since) >= 0) &&
	    (!selection->until || g_date_time_compare(time, selection->until) <= 0))
		pvg_json_append(selection->events, pvg_event_describe(event));
	return true;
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
	call->output = json_object_new_object();
	struct selection selection = {
		since, until, pvg_json_set(call->output, "events", json_object_new_array()), 0
	};
	for (guint i = 0; i < names->len; i++) {
		PVG_AUTO(pvg_slot) slot = NULL;
		if (!pvg_slot_open(&slot, call->context, names->pdata[i], err) ||
		    !pvg_log_walk(slot, select_event, &selection, err))
			return false;
	}
	const char *only = pvg_json_string(call->input, "slot");
	return selection.seen || !only || pvg_fail_no_slot(err, only);
}

static void print_log(const struct pvg_printer *printer, json_object *output)
{
	PVG_EACH(event, pvg_json_get(output, "events")) {
		const char *outcome = pvg_json_string(event, "outcome"),
			   *subject = pvg_json_string(event, "subject");
		const char *reason = json_object_get_string(pvg_json_get(event, "reason"));
		const enum pvg_style style = g_str_equal(outcome, "refused")	  ? PVG_BAD
					     : g_str_equal(outcome, "overridden") ? PVG_WARNING
										  : PVG_PLAIN;
		pvg_print(printer, PVG_PLAIN, "%s %s #%-3" PRIu64 " %-10s ",
			  pvg_json_string(event, "time"), pvg_json_string(event, "slot"),
			  json_object_get_uint64(pvg_json_get(event, "sequence")),
			  pvg_json_string(event, "action"));
		pvg_print(printer, style, "%-11s", outcome);
		pvg_print_line(printer, " %s by %s%s%s", subject ? subject : "-",
			       json_object_get_string(pvg_json_get(event, "actor")),
			       reason ? ": " : "", reason ? reason : "");
	}
}

const struct pvg_operation pvg_audit_log_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "audit.log",
	.summary = "Print who activated, overrode or was refused what, and when",
	.example = "provgate audit log prod --since 2027-01-01",
	.parameters = PVG_PARAMETERS(&pvg_any_slot_parameter,
				     PVG_PARAMETER("since", PVG_TEXT, .metavar = "TIME",
						   .help = "from this RFC 3339 time or date (UTC)"),
				     PVG_PARAMETER("until", PVG_TEXT, .metavar = "TIME",
						   .help = "up to and including this one")),
	.formats = PVG_FORMATS({ "text", print_log }),
	.run = run_log,
};

struct audit {
	const pvg_slot *slot;
	GHashTable *intact; /* the policies and reports that were read */
	const pvg_digest *witness;
	bool witnessed;
	pvg_event last;
};

static bool check_object(struct audit *audit, const pvg_event *event, const char *key,
			 pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	pvg_digest digest;
	if (!pvg_json_digest(&digest, event->json, key) ||
	    !g_hash_table_add(audit->intact, g_memdup2(&digest, sizeof digest)))
		return true;
	return pvg_store_view(&view, audit->slot->store, &digest, PVG_MAX_DOCUMENT, err) ||
	       pvg_prefix(err, "the %s of event %" PRIu64 " of the slot %s: ", key, event->sequence,
			  audit->slot->name);
}

static bool audit_event(void *data, const pvg_event *event, pvg_error **err)
{
	struct audit *audit = data;
	audit->witnessed |= audit->witness && pvg_digest_equal(audit->witness, &event->fingerprint);
	audit->last = (pvg_event){ event->sequence, event->fingerprint, NULL };
	return check_object(audit, event, "policy", err) &&
	       check_object(audit, event, "report", err);
}

static bool audit_slot(json_object *slots, struct audit *audit, const struct pvg_call *call,
		       const char *name, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	if (!pvg_slot_new(&slot, call->context, name, err))
		return false;
	audit->slot = slot;
	audit->last = (pvg_event){ 0 };
	if (!pvg_log_walk(slot, audit_event, audit, err))
		return false;
	if (!audit->last.sequence)
		return !pvg_json_get(call->input, "slot") || pvg_fail_no_slot(err, name);
	json_object *entry = pvg_json_append(slots, json_object_new_object());
	pvg_json_set_string(entry, "slot", name);
	pvg_json_set_u64(entry, "events", audit->last.sequence);
	pvg_json_set_digest(entry, "head", &audit->last.fingerprint);
	return true;
}

static bool run_verify(struct pvg_call *call, pvg_error **err)
{
	const char *head = pvg_json_string(call->input, "head");
	g_autoptr(GHashTable) intact = pvg_digest_table_new();
	g_autoptr(GPtrArray) names = NULL;
	pvg_digest witness;
	if ((head && !pvg_read_fingerprint(&witness, head, "--head", err)) ||
	    !(names = pvg_slot_names(call, err)))
		return false;
	call->output = json_object_new_object();
	json_object *slots = pvg_json_set(call->output, "slots", json_object_new_array());
	struct audit audit = { .intact = intact, .witness = head ? &witness : NULL };
	for (guint i = 0; i < names->len; i++)
		if (!audit_slot(slots, &audit, call, names->pdata[i], err))
			return false;
	if (head && !audit.witnessed) {
		pvg_error_set(err, PVG_EINVALID,
			      "the log has no event %s: it was cut short or rewritten since that "
			      "was its head",
			      head);
		return pvg_named(err, "audit_log_broken");
	}
	/* Only now may this home take these heads for true. */
	PVG_EACH(entry, slots) {
		PVG_AUTO(pvg_slot) slot = NULL;
		if (!pvg_slot_open(&slot, call->context, pvg_json_string(entry, "slot"), err))
			return false;
	}
	return true;
}

static void print_verify(const struct pvg_printer *printer, json_object *output)
{
	json_object *slots = pvg_json_get(output, "slots");
	if (printer->quiet)
		return;
	if (!pvg_json_count(slots))
		pvg_print_line(printer, "there are no slots");
	PVG_EACH(slot, slots) {
		const uint64_t events = json_object_get_uint64(pvg_json_get(slot, "events"));
		pvg_print(printer, PVG_GOOD, "ok");
		pvg_print_line(printer, " %s: %" PRIu64 " event%s, head %s",
			       pvg_json_string(slot, "slot"), events, events == 1 ? "" : "s",
			       pvg_json_string(slot, "head"));
	}
}

const struct pvg_operation pvg_audit_verify_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "audit.verify",
	.summary = "Check that no event was edited, removed or reordered",
	.example = "provgate audit verify prod",
	.parameters = PVG_PARAMETERS(
		&pvg_any_slot_parameter,
		PVG_PARAMETER("head", PVG_TEXT, .metavar = "FINGERPRINT",
			      .help = "an earlier head, which the log must still hold")),
	.formats = PVG_FORMATS({ "text", print_verify }),
	.run = run_verify,
};
