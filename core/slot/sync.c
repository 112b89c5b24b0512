/* `slot sync`: bringing this machine up to the log, once or continuously. */
#include <inttypes.h>
#include <string.h>

#include "slot.h"

#define DEFAULT_INTERVAL 2
#define MAX_INTERVAL 86400
/* How many polls to sit out, at most, before fetching a refused head again. */
#define MAX_PAUSE 64

static bool mirror_is_damaged(const pvg_trial *trial, const pvg_store *store)
{
	const GArray *pins = trial->target ? trial->target->stored->pins : NULL;
	for (guint i = 0; pins && i < pins->len; i++) {
		const struct pvg_pin *pin = &g_array_index(pins, struct pvg_pin, i);
		if (pin->blob && pin->blob->storage == store->mirror && !pvg_pin_holds(pin))
			return true;
	}
	return false;
}

/* Verifies and lays out what the head has live. *@checkout stays NULL after a refusal. */
static bool fetch(char **checkout, json_object *output, const pvg_slot *slot,
		  const pvg_event *event, const struct pvg_call *call, pvg_error **err)
{
	g_auto(pvg_trial) trial = { 0 };
	if (!pvg_trial_of_event(&trial, slot, event, PVG_REPLAY_SYNC, call, err))
		return false;
	if (mirror_is_damaged(&trial, slot->store)) {
		pvg_trial_clear(&trial);
		if (!pvg_trial_of_event(&trial, slot, event, PVG_REPLAY_REFETCH, call, err))
			return false;
	}
	pvg_json_set(output, "report", json_object_get(trial.report));
	return pvg_report_status(trial.report) != PVG_OK ||
	       pvg_checkout_make(checkout, slot, trial.target, err);
}

/* Sets *@again if the log moved on while its head was being verified. */
static bool sync_to_head(bool *again, json_object *output, pvg_slot *slot,
			 const struct pvg_call *call, pvg_error **err)
{
	g_auto(pvg_event) event = { 0 };
	g_auto(pvg_event) latest = { 0 };
	g_autofree char *checkout = pvg_event_active(&slot->head) ? NULL : g_strdup("");
	PVG_AUTO_FD home_lock = -1;
	*again = false;
	pvg_json_set_string(output, "active", pvg_event_active(&slot->head));
	pvg_json_set(output, "report", NULL);
	if (!pvg_home_lock(&home_lock, slot->home, true, err) ||
	    !pvg_log_last_change(&event, slot, slot->head.sequence, err) ||
	    (!checkout && !fetch(&checkout, output, slot, &event, call, err)))
		return false;
	if (!checkout)
		return true;

	if (!pvg_slot_settle(slot, err) ||
	    !pvg_log_last_change(&latest, slot, slot->head.sequence, err))
		return false;
	g_autofree char *old = pvg_slot_checkout(slot);
	*again = latest.sequence != event.sequence;
	pvg_json_set_bool(output, "switched", !*again && strcmp(old, checkout) != 0);
	const bool done = *again || pvg_slot_switch(output, slot, &latest, checkout, err);
	pvg_close(&slot->lock);
	return done;
}

static enum pvg_status status_of(json_object *output)
{
	return pvg_json_get(output, "report") ? pvg_report_status(pvg_json_get(output, "report"))
					      : PVG_OK;
}

static bool sync_slot(json_object *output, pvg_slot *slot, const struct pvg_call *call,
		      pvg_error **err)
{
	pvg_json_set_string(output, "slot", slot->name);
	pvg_json_set_bool(output, "switched", false);
	for (bool again = true; again;)
		if (!sync_to_head(&again, output, slot, call, err))
			return false;
	pvg_json_set_u64(output, "sequence", slot->head.sequence);
	return true;
}

static const char *outcome_of(json_object *output)
{
	if (status_of(output) != PVG_OK)
		return "unchanged; it could not verify";
	return pvg_json_true(output, "switched") ? "now serves" : "already serves";
}

static void print_sync(const struct pvg_printer *printer, json_object *output)
{
	PVG_EACH(slot, pvg_json_get(output, "slots")) {
		const char *active = pvg_json_string(slot, "active");
		if (status_of(slot) != PVG_OK)
			pvg_report_print(printer, pvg_json_get(slot, "report"));
		if (pvg_json_string(slot, "warning"))
			pvg_print_line(printer, "warning: %s", pvg_json_string(slot, "warning"));
		if (!printer->quiet || status_of(slot) != PVG_OK)
			pvg_print_line(printer, "slot %s: %s %s", pvg_json_string(slot, "slot"),
				       outcome_of(slot), active ? active : "nothing");
	}
}

static PVG_PRINTF(2, 3) void say(const struct pvg_call *call, const char *format, ...)
{
	g_autofree char *text = PVG_FORMATTED(format), *escaped = pvg_escape(text, strlen(text));
	g_autofree char *line = g_strconcat(escaped, "\n", NULL);
	if (call->out)
		call->out->write(call->out->data, line, strlen(line), NULL);
}

static void say_error(const struct pvg_call *call, const pvg_error *error)
{
	g_autofree char *text = pvg_error_text(error);
	say(call, "%s; trying again", text);
}

/* What a watcher knows of one slot. */
struct watched {
	uint64_t sequence; /* the head that it last tried */
	bool synced;
	uint32_t pause, waited;
};

static bool poll_slot(struct watched *watched, const char *name, const struct pvg_call *call,
		      pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	if (!pvg_slot_open(&slot, call->context, name, err))
		return false;
	if (!slot->head.sequence ||
	    (watched->synced && pvg_slot_in_step(slot) && !pvg_runtime_in_doubt(slot)))
		return true;
	if (slot->head.sequence != watched->sequence)
		*watched = (struct watched){ .sequence = slot->head.sequence };
	if (watched->waited++ < watched->pause)
		return true;
	*watched = (struct watched){ .sequence = watched->sequence,
				     .pause = MIN(watched->pause * 2 + 1, MAX_PAUSE) };

	PVG_AUTO(json_object) output = json_object_new_object();
	if (!sync_slot(output, slot, call, err))
		return false;
	const char *active = pvg_json_string(output, "active");
	g_autofree char *why = status_of(output) == PVG_OK
				       ? NULL
				       : pvg_report_summary(pvg_json_get(output, "report"));
	say(call, "slot %s: %s %s%s%s", name, outcome_of(output), active ? active : "nothing",
	    why ? ": " : "", why ? why : "");
	if (pvg_json_string(output, "warning"))
		say(call, "warning: %s", pvg_json_string(output, "warning"));
	if (!why && !pvg_runtime_in_doubt(slot))
		*watched = (struct watched){ .synced = true };
	return true;
}

/* Runs until the process is stopped, which is safe at any point. Only a wrong call ends it. */
static bool watch(const struct pvg_call *call, pvg_error **err)
{
	g_autoptr(GHashTable) slots =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	uint64_t interval = DEFAULT_INTERVAL;
	if (pvg_json_u64(&interval, call->input, "interval") &&
	    (!interval || interval > MAX_INTERVAL))
		return pvg_fail(err, PVG_EUSAGE, "--interval must be from 1 to %d seconds",
				MAX_INTERVAL);
	for (;; g_usleep(interval * G_USEC_PER_SEC)) {
		PVG_AUTO(pvg_error) error = NULL;
		g_autoptr(GPtrArray) names = pvg_slot_names(call, &error);
		if (!names && error->code == PVG_EUSAGE)
			return pvg_forward(err, &error);
		if (!names)
			say_error(call, error);
		for (guint i = 0; names && i < names->len; i++) {
			PVG_AUTO(pvg_error) failure = NULL;
			if (!g_hash_table_contains(slots, names->pdata[i]))
				g_hash_table_insert(slots, g_strdup(names->pdata[i]),
						    g_new0(struct watched, 1));
			if (!poll_slot(g_hash_table_lookup(slots, names->pdata[i]), names->pdata[i],
				       call, &failure))
				say_error(call, failure);
		}
	}
}

static bool sync_named(json_object *output, const char *name, const struct pvg_call *call,
		       pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	return pvg_slot_open(&slot, call->context, name, err) &&
	       (slot->head.sequence ? sync_slot(output, slot, call, err)
				    : pvg_fail_no_slot(err, name));
}

static bool run_sync(struct pvg_call *call, pvg_error **err)
{
	if (pvg_json_true(call->input, "watch"))
		return watch(call, err);
	g_autoptr(GPtrArray) names = pvg_slot_names(call, err);
	if (!names)
		return false;
	call->output = json_object_new_object();
	json_object *slots = pvg_json_set(call->output, "slots", json_object_new_array());
	bool synced = true;
	/* A slot that fails must not keep the later ones from their rollbacks. */
	for (guint i = 0; i < names->len; i++) {
		PVG_AUTO(pvg_error) error = NULL;
		json_object *output = pvg_json_append(slots, json_object_new_object());
		if (!sync_named(output, names->pdata[i], call, &error))
			synced = pvg_forward(err, &error);
		call->status = MAX(call->status, status_of(output));
		/* Of all slots, only the refusals are worth their memory. */
		if (!pvg_json_get(call->input, "slot") && status_of(output) == PVG_OK)
			pvg_json_set(output, "report", NULL);
	}
	return synced;
}

const struct pvg_operation pvg_slot_sync_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.sync",
	.summary = "Fetch, verify and serve here what the log has live",
	.example = "provgate slot sync prod --watch",
	.gated = true,
	.parameters = PVG_PARAMETERS(
		&pvg_any_slot_parameter, &pvg_with_parameter,
		PVG_PARAMETER("watch", PVG_FLAG, .local = true, .help = "keep following the log"),
		PVG_PARAMETER("interval", PVG_COUNT, .metavar = "SECONDS",
			      .help = "how often --watch looks; 2 if left out")),
	.formats = PVG_FORMATS({ "text", print_sync }),
	.run = run_sync,
};
