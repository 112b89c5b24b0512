/* `slot list`, `show` and `path`: what is live. */
#include "slot.h"

/* @change is the last event that was no refusal, if there is one. */
static bool describe(json_object *output, const pvg_slot *slot, const pvg_event *change,
		     pvg_error **err)
{
	const char *active = pvg_event_active(change);
	PVG_AUTO(json_object) report = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (active && !pvg_event_object(&report, slot, change, "report", &error) &&
	    error->code == PVG_EIO)
		return pvg_forward(err, &error);
	g_autofree char *runtime_name =
		active ? pvg_runtime_name(slot, active + sizeof "sha256:" - 1) : NULL;
	pvg_json_set_string(output, "slot", slot->name);
	pvg_json_set_string(output, "active", active);
	pvg_json_set_string(output, "label", pvg_json_string(report, "label"));
	pvg_json_set_string(output, "source", pvg_json_string(report, "source"));
	pvg_json_set_string(output, "runtime_name", runtime_name);
	pvg_json_set(output, "event", change->sequence ? pvg_event_describe(change) : NULL);
	return true;
}

static bool describe_now(json_object *output, const pvg_slot *slot, pvg_error **err)
{
	g_auto(pvg_event) change = { 0 };
	if (!pvg_log_last_change(&change, slot, slot->head.sequence, err) ||
	    !describe(output, slot, &change, err))
		return false;
	g_autofree char *link = pvg_slot_link_path(slot);
	g_autofree char *served = pvg_checkout_subject(slot->checkout);
	pvg_json_set_u64(output, "sequence", slot->head.sequence);
	pvg_json_set_digest(output, "head", &slot->head.fingerprint);
	pvg_json_set_string(output, "served", served);
	pvg_json_set_string(output, "path", served ? link : NULL);
	pvg_json_set_bool(output, "in_sync", pvg_slot_in_step(slot));
	pvg_json_set_bool(output, "runtime_in_doubt", pvg_runtime_in_doubt(slot));
	return true;
}

static bool describe_then(json_object *output, const pvg_slot *slot, const char *when,
			  pvg_error **err)
{
	g_autoptr(GDateTime) at = NULL;
	g_auto(pvg_event) change = { 0 };
	if (!pvg_time_parse(&at, when, false, err))
		return false;
	pvg_json_set_string(output, "at", when);
	return pvg_log_change_at(&change, slot, at, err) && describe(output, slot, &change, err);
}

static bool run_show(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	const char *at = pvg_json_string(call->input, "at");
	call->output = json_object_new_object();
	return pvg_slot_open_existing(&slot, call, err) &&
	       (at ? describe_then(call->output, slot, at, err)
		   : describe_now(call->output, slot, err));
}

static const char *active_or_nothing(json_object *slot)
{
	return pvg_json_string(slot, "active") ? pvg_json_string(slot, "active") : "nothing";
}

static void print_show(const struct pvg_printer *printer, json_object *output)
{
	static const char *const rows[][2] = {
		{ "at", "at" },
		{ "label", "label" },
		{ "event/time", "since" },
		{ "event/sequence", "event" },
		{ "event/outcome", "outcome" },
		{ "event/actor", "by" },
		{ "event/reason", "reason" },
		{ "event/policy", "policy" },
		{ "event/report", "report" },
		{ "runtime_name", "name" },
		{ "path", "path" },
		{ "head", "log head" },
	};
	pvg_print(printer, PVG_STRONG, "slot %s:", pvg_json_string(output, "slot"));
	pvg_print_line(printer, " %s", active_or_nothing(output));
	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		if (!pvg_json_get(output, rows[i][0]))
			continue;
		pvg_print(printer, PVG_FAINT, "  %-10s", rows[i][1]);
		pvg_print_value(printer, pvg_json_get(output, rows[i][0]));
	}
	if (pvg_json_get(output, "in_sync") && !pvg_json_true(output, "in_sync"))
		pvg_print_line(printer,
			       "  this machine is behind the log: run `provgate slot sync %s`",
			       pvg_json_string(output, "slot"));
	else if (pvg_json_true(output, "runtime_in_doubt"))
		pvg_print_line(
			printer,
			"  a hand-off to the runtime is unfinished: run `provgate slot sync %s`",
			pvg_json_string(output, "slot"));
}

const struct pvg_operation pvg_slot_show_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.show",
	.summary = "Show what is live on a slot, or was",
	.example = "provgate slot show prod --at 2027-01-02T15:04:05Z",
	.parameters =
		PVG_PARAMETERS(&pvg_slot_parameter,
			       PVG_PARAMETER("at", PVG_TEXT, .metavar = "TIME",
					     .help = "an RFC 3339 time; UTC if it has no zone")),
	.formats = PVG_FORMATS({ "text", print_show }),
	.run = run_show,
};

struct listing {
	pvg_context *context;
	const GPtrArray *names;
	GPtrArray *rows; /* one for each name; NULL where there is no log */
};

static bool list_slot(void *data, size_t index, pvg_error **err)
{
	const struct listing *listing = data;
	PVG_AUTO(pvg_slot) slot = NULL;
	return pvg_slot_open(&slot, listing->context, listing->names->pdata[index], err) &&
	       (!slot->head.sequence ||
		describe_now(listing->rows->pdata[index] = json_object_new_object(), slot, err));
}

static bool run_list(struct pvg_call *call, pvg_error **err)
{
	g_autoptr(GPtrArray) names = pvg_slot_names(call, err);
	if (!names)
		return false;
	g_autoptr(GPtrArray) rows = g_ptr_array_new();
	g_ptr_array_set_size(rows, (gint)names->len);
	const uint32_t threads =
		pvg_store_threads(pvg_context_store(call->context, NULL), names->len);
	const bool listed = pvg_parallel_try(threads, names->len, list_slot,
					     &(struct listing){ call->context, names, rows }, err);
	call->output = json_object_new_object();
	json_object *slots = pvg_json_set(call->output, "slots", json_object_new_array());
	for (guint i = 0; i < rows->len; i++)
		if (rows->pdata[i])
			pvg_json_append(slots, rows->pdata[i]);
	return listed;
}

static void print_list(const struct pvg_printer *printer, json_object *output)
{
	PVG_EACH(slot, pvg_json_get(output, "slots")) {
		const char *since = pvg_json_string(slot, "event/time");
		pvg_print(printer, PVG_STRONG, "%-12s", pvg_json_string(slot, "slot"));
		pvg_print_line(printer, " %s%s%s%s%s", active_or_nothing(slot),
			       since ? "  since " : "", since ? since : "",
			       pvg_json_is(slot, "event/outcome", "overridden") ? "  (overridden)"
										: "",
			       pvg_json_true(slot, "in_sync") ? "" : "  (not synced here)");
	}
}

const struct pvg_operation pvg_slot_list_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.list",
	.summary = "List the slots and what is live on each",
	.example = "provgate slot list",
	.formats = PVG_FORMATS({ "text", print_list }),
	.run = run_list,
};

static bool run_path(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	g_auto(pvg_event) event = { 0 };
	if (!pvg_slot_open_served(&slot, &event, call, err))
		return false;
	g_autofree char *link = pvg_slot_link_path(slot);
	g_autofree char *checkout = pvg_checkout_path(slot->home, slot->checkout);
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "path", link);
	pvg_json_set_string(call->output, "checkout", checkout);
	return true;
}

static void print_path(const struct pvg_printer *printer, json_object *output)
{
	pvg_print_line(printer, "%s", pvg_json_string(output, "path"));
}

const struct pvg_operation pvg_slot_path_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.path",
	.summary = "Print the directory that a slot serves",
	.example = "provgate slot path prod",
	.parameters = PVG_PARAMETERS(&pvg_slot_parameter),
	.formats = PVG_FORMATS({ "text", print_path }),
	.run = run_path,
};
