/* `slot list`, `show` and `path`: what is live. */
#include <string.h>

#include "operations.h"

/* @change is the last event that changed the slot, if there is one. */
static bool describe(json_object *output, const slot_handle *slot, const log_event *change,
		     const revocations *revoked, pvg_error **err)
{
	const char *active = event_active(change);
	const struct revocation *revocation = NULL;
	PVG_AUTO(json_object) report = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (active && !event_document(&report, slot, change, "report", &error) &&
	    error->code == PVG_EIO)
		return pvg_forward(err, &error);
	if (!revocations_match_stored(&revocation, revoked, active, err))
		return false;
	g_autofree char *name = active ? runtime_name(slot, active + strlen("sha256:")) : NULL;
	const char *installed_as = pvg_json_string(report, "label");
	pvg_json_set_string(output, "slot", slot->name);
	pvg_json_set_string(output, "active", active);
	pvg_json_set_string(output, "label",
			    pvg_json_string(change->json, "label") ?: installed_as);
	pvg_json_set_string(output, "installed_as", installed_as);
	pvg_json_set_string(output, "source", pvg_json_string(report, "source"));
	pvg_json_set_string(output, "runtime_name", name);
	pvg_json_set(output, "revoked", revocation_describe(revoked, revocation));
	pvg_json_set(output, "revoked_signer",
		     revocation_describe(revoked, revocations_match_signer(revoked, report)));
	pvg_json_set(output, "event", change->sequence ? event_describe(change) : NULL);
	return true;
}

bool slot_describe(json_object *output, const slot_handle *slot, const revocations *revoked,
		   pvg_error **err)
{
	g_auto(log_event) change = { 0 };
	if (!slot_last_change(&change, slot, slot->head.sequence, err) ||
	    !describe(output, slot, &change, revoked, err))
		return false;
	g_autofree char *link = slot_link_path(slot);
	g_autofree char *served = checkout_subject(slot->checkout);
	pvg_json_set_u64(output, "sequence", slot->head.sequence);
	pvg_json_set_digest(output, "head", &slot->head.fingerprint);
	pvg_json_set_bool(output, "bound",
			  slot->binding || pvg_json_true(slot->head.json, "bound"));
	pvg_json_set_string(output, "served", served);
	pvg_json_set_string(output, "path", served ? link : NULL);
	pvg_json_set_bool(output, "in_sync", slot_in_step(slot));
	pvg_json_set_bool(output, "runtime_in_doubt", runtime_in_doubt(slot));
	return true;
}

static bool run_show(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	PVG_AUTO(revocations) revoked = NULL;
	const char *when = pvg_json_string(call->input, "at");
	if (!slot_open_existing(&slot, call->context, pvg_json_string(call->input, "slot"), err) ||
	    !revocations_open(&revoked, call->context, 0, err))
		return false;
	call->output = json_object_new_object();
	if (!when)
		return slot_describe(call->output, slot, revoked, err);

	g_autoptr(GDateTime) at = NULL;
	g_auto(log_event) change = { 0 };
	pvg_json_set_string(call->output, "at", when);
	return time_parse(&at, when, false, err) && slot_change_at(&change, slot, at, err) &&
	       describe(call->output, slot, &change, revoked, err);
}

static void print_show(const struct pvg_printer *printer, json_object *output)
{
	static const char *const rows[][2] = {
		{ "at", "at" },
		{ "label", "label" },
		{ "revoked/reason", "REVOKED" },
		{ "revoked_signer/subject", "BAD KEY" },
		{ "event/time", "since" },
		{ "event/sequence", "event" },
		{ "event/outcome", "outcome" },
		{ "event/promoted_from", "from" },
		{ "event/origin", "origin" },
		{ "event/actor", "by" },
		{ "event/reason", "reason" },
		{ "event/policy", "policy" },
		{ "event/report", "report" },
		{ "runtime_name", "name" },
		{ "path", "path" },
		{ "head", "log head" },
	};
	const char *slot = pvg_json_string(output, "slot");
	pvg_print(printer, PVG_STRONG, "slot %s:", slot);
	pvg_print_line(printer, " %s", pvg_json_string(output, "active") ?: "nothing");
	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		if (!pvg_json_get(output, rows[i][0]))
			continue;
		pvg_print(printer, PVG_FAINT, "  %-10s", rows[i][1]);
		pvg_print_value(printer, pvg_json_get(output, rows[i][0]));
	}
	if (pvg_json_get(output, "in_sync") && !pvg_json_true(output, "in_sync"))
		pvg_print_line(printer,
			       "  this machine is behind the log: run `provgate slot sync %s`",
			       slot);
	else if (pvg_json_true(output, "runtime_in_doubt"))
		pvg_print_line(
			printer,
			"  a hand-off to the runtime is unfinished: run `provgate slot sync %s`",
			slot);
}

const struct pvg_operation slot_show_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.show",
	.summary = "Show what is live on a slot, or was",
	.example = "provgate slot show prod --at 2027-01-02T15:04:05Z",
	.parameters = PVG_PARAMETERS(
		&slot_parameter, PVG_PARAMETER("at", PVG_TEXT, .metavar = "TIME",
					       .help = "an RFC 3339 time; UTC if it has no zone")),
	.formats = PVG_FORMATS({ "text", print_show }),
	.run = run_show,
};

struct listing {
	pvg_context *context;
	const revocations *revoked;
	char **names;
	json_object **rows; /* one for each name; NULL where there is no log */
};

static bool list_slot(void *data, size_t index, pvg_error **err)
{
	const struct listing *listing = data;
	PVG_AUTO(slot_handle) slot = NULL;
	if (!slot_open(&slot, listing->context, listing->names[index], err))
		return false;
	if (!slot->head.sequence)
		return true;
	listing->rows[index] = json_object_new_object();
	return slot_describe(listing->rows[index], slot, listing->revoked, err);
}

static bool run_list(struct pvg_call *call, pvg_error **err)
{
	const char *after = pvg_json_string(call->input, "after");
	PVG_AUTO(revocations) revoked = NULL;
	uint64_t limit = 0;
	if (!read_limit(&limit, call, UINT64_MAX, err))
		return false;
	g_autoptr(GPtrArray) names = slot_names(call->context, NULL, err);
	if (!names || !revocations_open(&revoked, call->context, REVOCATIONS_READ_ONLY, err))
		return false;
	size_t first = 0;
	while (after && first < names->len && strcmp(names->pdata[first], after) <= 0)
		first++;
	const size_t count = MIN(names->len - first, limit);

	g_autofree json_object **rows = g_new0(json_object *, count + 1);
	struct listing listing = { call->context, revoked,
				   count ? (char **)names->pdata + first : NULL, rows };
	const bool listed = pvg_parallel_try(pvg_store_threads(revoked->log.store, count), count,
					     list_slot, &listing, err);
	call->output = json_object_new_object();
	json_object *slots = pvg_json_set(call->output, "slots", json_object_new_array());
	for (size_t i = 0; i < count; i++)
		if (rows[i])
			pvg_json_append(slots, rows[i]);
	if (after || pvg_json_get(call->input, "limit")) {
		const bool more = first + count < names->len;
		pvg_json_set_string(call->output, "next",
				    more ? names->pdata[first + count - 1] : NULL);
		pvg_json_set_u64(call->output, "total", names->len);
	}
	return listed;
}

static void print_list(const struct pvg_printer *printer, json_object *output)
{
	json_object *slots = pvg_json_get(output, "slots");
	for (size_t i = 0; i < pvg_json_count(slots); i++) {
		json_object *slot = pvg_json_at(slots, i);
		pvg_print(printer, PVG_STRONG, "%-12s", pvg_json_string(slot, "slot"));
		pvg_print(printer, PVG_PLAIN, " %s", pvg_json_string(slot, "active") ?: "nothing");
		if (pvg_json_string(slot, "label"))
			pvg_print(printer, PVG_STRONG, "  %s", pvg_json_string(slot, "label"));
		if (pvg_json_string(slot, "event/time"))
			pvg_print(printer, PVG_PLAIN, "  since %s",
				  pvg_json_string(slot, "event/time"));
		if (pvg_json_is(slot, "event/outcome", "overridden"))
			pvg_print(printer, PVG_WARNING, "  (overridden)");
		if (pvg_json_get(slot, "revoked"))
			pvg_print(printer, PVG_BAD, "  (revoked)");
		pvg_print_line(printer, "%s",
			       pvg_json_true(slot, "in_sync") ? "" : "  (not synced here)");
	}
	if (pvg_json_string(output, "next") && !printer->quiet)
		pvg_print_line(printer, "for more, add --after %s",
			       pvg_json_string(output, "next"));
}

const struct pvg_operation slot_list_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.list",
	.summary = "List the slots and what is live on each",
	.example = "provgate slot list",
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("after", PVG_TEXT, .metavar = "SLOT",
						   .help = "start behind this name"),
				     &limit_parameter),
	.formats = PVG_FORMATS({ "text", print_list }),
	.run = run_list,
};

static bool run_path(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	g_auto(log_event) event = { 0 };
	if (!slot_open_served(&slot, &event, call->context, pvg_json_string(call->input, "slot"),
			      err))
		return false;
	g_autofree char *link = slot_link_path(slot);
	g_autofree char *checkout = checkout_path(slot->home, slot->checkout);
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "path", link);
	pvg_json_set_string(call->output, "checkout", checkout);
	return true;
}

static void print_path(const struct pvg_printer *printer, json_object *output)
{
	pvg_print_line(printer, "%s", pvg_json_string(output, "path"));
}

const struct pvg_operation slot_path_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.path",
	.summary = "Print the directory that a slot serves",
	.example = "provgate slot path prod",
	.parameters = PVG_PARAMETERS(&slot_parameter),
	.formats = PVG_FORMATS({ "text", print_path }),
	.run = run_path,
};
