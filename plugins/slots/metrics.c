/* The slots in Prometheus's text format, for the server and for `slot sync --watch --metrics`. */
#include <inttypes.h>
#include <string.h>

#include "operations.h"

enum metric {
	READABLE,
	LIVE,
	LIVE_SINCE,
	IN_SYNC,
	OVERRIDDEN,
	REVOKED,
	CHECK_SUCCESS,
	CHECK_TIME,
	REFUSALS,
	METRICS,
};

static const struct {
	const char *name, *help;
} metrics[METRICS] = {
	[READABLE] = { "readable", "0 if the slot's log cannot be read, or was altered." },
	[LIVE] = { "live_info", "The release that the log has live." },
	[LIVE_SINCE] = { "live_since_timestamp_seconds", "When it went live." },
	[IN_SYNC] = { "in_sync", "1 if this machine and its runtime serve what the log has live." },
	[OVERRIDDEN] = { "overridden", "1 if the release went live by an override." },
	[REVOKED] = { "revoked", "1 if the live release is revoked." },
	[CHECK_SUCCESS] = { "last_check_success",
			    "1 if it passed its last check on this machine." },
	[CHECK_TIME] = { "last_check_timestamp_seconds", "When it was last checked here." },
	[REFUSALS] = { "refusals_total", "The refusals in the log that a verifier had a part in." },
};

/* The format wants each metric's lines together, so a slot's are kept apart until all are known. */
struct samples {
	const char *slot;
	GString *lines[METRICS];
};

struct scrape {
	pvg_context *context;
	const revocations *revoked;
	struct samples *slots;
};

/* @labels are names and values in turn, beside `slot`; or NULL. */
static void add_sample(struct samples *self, enum metric metric, const char *const *labels,
		       uint64_t value)
{
	if (!self->lines[metric])
		self->lines[metric] = g_string_new(NULL);
	GString *line = self->lines[metric];
	g_string_append_printf(line, "provgate_slot_%s{slot=\"%s\"", metrics[metric].name,
			       self->slot);
	for (; labels && *labels; labels += 2) {
		g_autoptr(GString) text = g_string_new(labels[1]);
		g_string_replace(text, "\\", "\\\\", 0);
		g_string_replace(text, "\"", "\\\"", 0);
		g_string_replace(text, "\n", "\\n", 0);
		g_string_append_printf(line, ",%s=\"%s\"", labels[0], text->str);
	}
	g_string_append_printf(line, "} %" PRIu64 "\n", value);
}

static void add_live(struct samples *self, const slot_handle *slot, json_object *shown)
{
	const char *label = pvg_json_string(shown, "label") ?: "";
	g_autoptr(GDateTime) since =
		event_time(&(const log_event){ .json = pvg_json_get(shown, "event") });
	uint64_t sequence = 0, checked = 0;
	bool passed = false;

	add_sample(self, LIVE,
		   PVG_WORDS("fingerprint", pvg_json_string(shown, "active"), "label", label), 1);
	add_sample(self, LIVE_SINCE, NULL, (uint64_t)MAX(g_date_time_to_unix(since), 0));
	add_sample(self, OVERRIDDEN, NULL, pvg_json_is(shown, "event/outcome", "overridden"));
	add_sample(self, REVOKED, NULL, pvg_json_get(shown, "revoked") != NULL);
	pvg_json_u64(&sequence, shown, "event/sequence");
	if (last_check_read(&passed, &checked, slot, sequence)) {
		add_sample(self, CHECK_SUCCESS, NULL, passed);
		add_sample(self, CHECK_TIME, NULL, checked);
	}
}

static bool sample_slot(struct samples *self, const struct scrape *scrape, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	PVG_AUTO(json_object) shown = json_object_new_object();
	PVG_AUTO(json_object) refusals = NULL;

	if (!slot_open(&slot, scrape->context, self->slot, err))
		return false;
	if (!slot->head.sequence)
		return true;
	if (!slot_describe(shown, slot, scrape->revoked, err))
		return false;
	add_sample(self, IN_SYNC, NULL,
		   pvg_json_true(shown, "in_sync") && !pvg_json_true(shown, "runtime_in_doubt"));
	if (pvg_json_string(shown, "active"))
		add_live(self, slot, shown);
	if (!refusals_count(&refusals, slot, err))
		return false;
	json_object_object_foreach(refusals, verifier, count)
		add_sample(self, REFUSALS, PVG_WORDS("verifier", verifier),
			   json_object_get_uint64(count));
	return true;
}

/* A fault is a sample too: it must hide neither the other slots nor itself. */
static void sample_or_say_not(void *data, size_t index)
{
	const struct scrape *scrape = data;
	struct samples *self = &scrape->slots[index];
	PVG_AUTO(pvg_error) error = NULL;

	add_sample(self, READABLE, NULL, sample_slot(self, scrape, &error));
}

static void append_slots(GString *out, pvg_context *context, const GPtrArray *names,
			 const revocations *revoked)
{
	g_autofree struct samples *slots = g_new0(struct samples, names->len + 1);

	for (guint i = 0; i < names->len; i++)
		slots[i].slot = names->pdata[i];
	pvg_parallel(pvg_store_threads(revoked->log.store, names->len), names->len,
		     sample_or_say_not, &(struct scrape){ context, revoked, slots });
	for (enum metric metric = 0; metric < METRICS; metric++) {
		const char *name = metrics[metric].name;

		g_string_append_printf(
			out, "# HELP provgate_slot_%s %s\n# TYPE provgate_slot_%s %s\n", name,
			metrics[metric].help, name, metric == REFUSALS ? "counter" : "gauge");
		for (guint i = 0; i < names->len; i++) {
			g_autoptr(GString) lines = slots[i].lines[metric];

			if (lines)
				g_string_append(out, lines->str);
		}
	}
}

static bool run_metrics(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	PVG_AUTO(revocations) revoked = NULL;
	g_autoptr(GString) out = g_string_new(NULL);
	g_autoptr(GPtrArray) names =
		slot_names(call->context, pvg_json_string(call->input, "slot"), &error);
	const bool readable =
		names && revocations_open(&revoked, call->context, REVOCATIONS_READ_ONLY, &error);

	g_string_printf(
		out,
		"# HELP provgate_store_readable 0 if the slots or the revocations cannot be read.\n"
		"# TYPE provgate_store_readable gauge\n"
		"provgate_store_readable %d\n",
		readable);
	if (readable)
		append_slots(out, call->context, names, revoked);
	return call->out->write(call->out->data, out->str, out->len, err);
}

const struct pvg_operation slot_metrics_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.metrics",
	.summary = "Write the state of the slots for Prometheus",
	.hidden = true,
	.parameters = PVG_PARAMETERS(&any_slot_parameter),
	.run = run_metrics,
};
