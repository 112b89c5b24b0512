/* commands-trace.so: from a served score to the bytes behind it, and to when they were live. */
#include "input.h"
#include "outline.h"

/* A score that came out as NaN is the very one to trace. */
static const struct input_kind score_kind = { "score", "score_invalid", .non_finite = true };

static const struct pvg_field score_fields[] = {
	{ "bundle_id", PVG_DIGEST, .optional = true },
	{ "model_fingerprint", PVG_DIGEST },
	{ NULL },
};

static const struct pvg_field score_shape = { .type = PVG_OBJECT,
					      .open = true,
					      .fields = score_fields };

static bool find_bundle(stored *bundle, pvg_context *context, const input *score, pvg_error **err)
{
	const char *id = pvg_json_string(score->root, "bundle_id");
	if (!stored_open(bundle, context, id, err))
		return input_blame(score, "/bundle_id", err);
	if (bundle->format != &bundle_format) {
		pvg_error_set(err, PVG_EINVALID, "%s is a dataset, not a bundle", id);
		return input_blame(score, "/bundle_id", err);
	}
	const char *pinned = pvg_json_string(bundle->document, "checkpoint_fingerprint");
	if (pvg_json_is(score->root, "model_fingerprint", pinned))
		return true;
	pvg_error_set(err, PVG_EINVALID, "the score names the model %s, but its bundle pins %s",
		      pvg_json_string(score->root, "model_fingerprint"), pinned);
	pvg_error_hint(
		err,
		"have the server take both from the stamp.json of the directory that it loaded");
	pvg_error_name(err, "model_mismatch");
	return input_blame(score, "/model_fingerprint", err);
}

/* The stamp of a slot that serves a plain tree names no bundle. */
static bool find_tree(pvg_context *context, const input *score, pvg_error **err)
{
	g_auto(stored) tree = { 0 };
	pvg_digest model;
	pvg_json_digest(&model, score->root, "model_fingerprint");
	return stored_read(&tree, context, &model, PIN_TREE, err) ||
	       input_blame(score, "/model_fingerprint", err);
}

static void copy_member(json_object *to, const char *key, json_object *from, const char *path)
{
	pvg_json_set(to, key, json_object_get(pvg_json_get(from, path)));
}

/* One period for each event that made the release live, until the slot's next change. */
static bool add_periods(json_object *periods, pvg_context *context, const char *id, pvg_error **err)
{
	PVG_AUTO(json_object) selection = json_object_new_object();
	PVG_AUTO(json_object) log = NULL;
	pvg_json_set_string(selection, "active", id);
	if (!pvg_operation_call(&log, context, "audit.log", selection, err))
		return false;

	json_object *events = pvg_json_get(log, "events"), *period = NULL;
	for (size_t i = 0; i < pvg_json_count(events); i++) {
		json_object *event = pvg_json_at(events, i);
		if (period && pvg_json_is(event, "slot", pvg_json_string(period, "slot")))
			copy_member(period, "until", event, "time");
		period = NULL;
		if (!pvg_json_is(event, "active", id))
			continue;
		period = pvg_json_append(periods, json_object_new_object());
		for (const char *const *key = PVG_WORDS("slot", "sequence", "label", "action",
							"outcome", "actor", "reason");
		     *key; key++)
			copy_member(period, *key, event, *key);
		copy_member(period, "from", event, "time");
		pvg_json_set(period, "until", NULL);
	}
	return true;
}

/* NULL also if the dataset cannot be read, which the verification reports. */
static json_object *dataset_cursors(pvg_context *context, const stored *bundle)
{
	pvg_digest digest;
	g_auto(stored) set = { 0 };
	if (!pvg_json_digest(&digest, bundle->document, "dataset_fingerprint") ||
	    !stored_read(&set, context, &digest, PIN_DATASET, NULL))
		return NULL;
	return json_object_get(pvg_json_get(set.document, "cursors"));
}

static bool verify(json_object **report, struct pvg_call *trace, const char *id, pvg_error **err)
{
	PVG_AUTO(json_object) request = json_object_new_object();
	pvg_json_append(pvg_json_set(request, "targets", json_object_new_array()),
			json_object_new_string(id));
	pvg_json_set_string(request, "policy", pvg_json_string(trace->input, "policy"));
	struct pvg_call call = { .size = sizeof call, .context = trace->context, .input = request };
	if (!pvg_operation_run(&call, "verify", err))
		return false;
	*report = call.output;
	trace->status = call.status;
	return true;
}

static bool run_trace(struct pvg_call *call, pvg_error **err)
{
	g_auto(input) score = { 0 };
	g_auto(stored) bundle = { 0 };
	if (!input_open(&score, call, &score_kind, err) || !input_check(&score, &score_shape, err))
		return false;
	const char *bundle_id = pvg_json_string(score.root, "bundle_id");
	if (bundle_id ? !find_bundle(&bundle, call->context, &score, err)
		      : !find_tree(call->context, &score, err))
		return false;

	const char *id = bundle_id ? bundle_id : pvg_json_string(score.root, "model_fingerprint");
	PVG_AUTO(json_object) outline = NULL;
	PVG_AUTO(json_object) report = NULL;
	PVG_AUTO(json_object) periods = json_object_new_array();
	bool whole;
	if (!verify(&report, call, id, err) ||
	    (bundle_id && !outline_new(&outline, &whole, call->context, &bundle, err)) ||
	    !add_periods(periods, call->context, id, err))
		return false;
	if (!bundle_id && !pvg_json_count(periods)) {
		pvg_error_set(
			err, PVG_EINVALID,
			"bundle_id: must be given, since no slot has served %s without a bundle",
			id);
		pvg_error_name(err, "score_invalid");
		return input_blame(&score, "/bundle_id", err);
	}

	json_object *output = call->output = json_object_new_object();
	copy_member(output, "verdict", report, "verdict");
	for (const char *const *key = PVG_WORDS("bundle_id", "model_fingerprint", "event_cursor");
	     *key; key++)
		copy_member(output, *key, score.root, *key);
	pvg_json_set(output, "dataset_cursors", dataset_cursors(call->context, &bundle));
	pvg_json_set(output, "live", pvg_steal(&periods));
	pvg_json_set(output, "bundle", pvg_steal(&outline));
	pvg_json_set(output, "report", pvg_steal(&report));
	return true;
}

static void print_cursors(const struct pvg_printer *printer, const char *whose,
			  json_object *cursors)
{
	g_autofree char *text = cursors ? value_text(cursors) : g_strdup("none");
	pvg_print_line(printer, "  %-8s %s", whose, text);
}

static void print_period(const struct pvg_printer *printer, json_object *period)
{
	const char *until = pvg_json_string(period, "until"),
		   *reason = pvg_json_string(period, "reason");
	uint64_t sequence = 0;
	pvg_json_u64(&sequence, period, "sequence");
	pvg_print(printer, PVG_PLAIN,
		  "  %s  from %s until %s  (event %" G_GUINT64_FORMAT ": %s by %s)",
		  pvg_json_string(period, "slot"), pvg_json_string(period, "from"),
		  until ? until : "now", sequence, pvg_json_string(period, "action"),
		  pvg_json_string(period, "actor"));
	if (pvg_json_string(period, "label"))
		pvg_print(printer, PVG_STRONG, "  %s", pvg_json_string(period, "label"));
	if (pvg_json_is(period, "outcome", "overridden"))
		pvg_print(printer, PVG_WARNING, "  overridden: %s", reason ? reason : "");
	pvg_print_line(printer, "");
}

static void print_trace(const struct pvg_printer *printer, json_object *output)
{
	json_object *periods = pvg_json_get(output, "live");
	if (!printer->quiet) {
		if (pvg_json_get(output, "bundle"))
			outline_print(printer, pvg_json_get(output, "bundle"));
		else
			pvg_print_line(printer, "model %s, served without a bundle",
				       pvg_json_string(output, "model_fingerprint"));
		pvg_print_line(printer, "");
		pvg_print_line(printer, "cursors");
		print_cursors(printer, "score", pvg_json_get(output, "event_cursor"));
		print_cursors(printer, "dataset", pvg_json_get(output, "dataset_cursors"));
		pvg_print_line(printer, "live");
		for (size_t i = 0; i < pvg_json_count(periods); i++)
			print_period(printer, pvg_json_at(periods, i));
		if (!pvg_json_count(periods))
			pvg_print_line(printer, "  never, in any slot of this store");
		pvg_print_line(printer, "");
	}
	pvg_report_print(printer, pvg_json_get(output, "report"));
}

static const struct pvg_operation trace = {
	.size = sizeof trace,
	.name = "trace",
	.summary = "Walk back from a score to the bytes that produced it, and when they were live",
	.example = "provgate trace score.json",
	.parameters =
		PVG_PARAMETERS(INPUT_PARAMETERS("score", "SCORE"),
			       PVG_PARAMETER(.name = "policy", .kind = PVG_TEXT, .local = true,
					     .metavar = "NAME|FILE",
					     .help = "the policy to verify the bundle under")),
	.formats = PVG_FORMATS({ "text", print_trace }),
	.run = run_trace,
};

PVG_PLUGIN(.description = "traces a score to its bundle", .operations = PVG_OPERATIONS(&trace));
