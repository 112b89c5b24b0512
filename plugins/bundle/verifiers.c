/* verifier-bundle.so: what a bundle's documents must say, and the facts that they give a policy. */
#include "container.h"
#include "rules.h"

static void put(void *document)
{
	json_object_put(document);
}

/* The document at @place, parsed once for all verifiers and borrowed. It must have the digest
 * @pinned, if that is given: a damaged report passes no gate and gives no fact. */
static bool read_place(json_object **out, pvg_check *check, const char *place,
		       const pvg_digest *pinned, pvg_error **err)
{
	g_autofree char *key = g_strconcat("bundle.", place, NULL);
	if ((*out = pvg_check_kept(check, key)))
		return true;

	const pvg_file *file = pvg_target_find(pvg_check_target(check), place);
	PVG_AUTO(pvg_view) view = NULL;
	if (file && !pvg_file_view(&view, file, PARSED_LIMIT, err))
		return false;
	pvg_digest actual = { 0 };
	if (view)
		actual = pvg_sha256(pvg_check_context(check), view->bytes, view->length);
	if (!view || (pinned && !pvg_digest_equal(&actual, pinned))) {
		pvg_error_set(err, PVG_EINVALID, "cannot be judged: it is %s",
			      view ? "damaged" : "missing");
		return pvg_locate(err, place, 0);
	}
	if (!pvg_json_parse(out, view->bytes, view->length, PVG_JSON_EXACT, err))
		return pvg_locate(err, place, 0);
	pvg_check_keep(check, key, *out, put);
	return true;
}

static bool read_bundle(json_object **out, pvg_check *check, pvg_error **err)
{
	return read_place(out, check, BUNDLE_FILE, NULL, err);
}

/* What @bundle pins at @place; NULL if it pins nothing there. */
static bool read_pin(json_object **out, pvg_check *check, json_object *bundle, const char *place,
		     pvg_error **err)
{
	g_autofree char *member = g_strconcat(place, "_fingerprint", NULL);
	pvg_digest pinned;
	*out = NULL;
	return !pvg_json_digest(&pinned, bundle, member) ||
	       read_place(out, check, place, &pinned, err);
}

static bool apply(pvg_check *check, rule *judge, json_object *bundle, json_object *document,
		  const char *place)
{
	g_autoptr(GPtrArray) faults = faults_new();
	judge(faults, bundle, document);
	for (guint i = 0; i < faults->len; i++) {
		const pvg_error *fault = faults->pdata[i];
		pvg_check_report(check,
				 &(const struct pvg_finding){ .path = place, .hint = fault->hint },
				 "%s", fault->message);
	}
	return true;
}

static void publish(pvg_check *check, const char *fact, json_object *value)
{
	if (value)
		pvg_check_fact(check, fact, json_object_get(value));
}

static bool check_report(pvg_check *check, pvg_error **err)
{
	json_object *bundle, *report;
	if (!read_bundle(&bundle, check, err) ||
	    !read_pin(&report, check, bundle, "eval_report", err))
		return false;
	publish(check, "bundle.eval_report", report);
	return apply(check, judge_report, bundle, report, "eval_report");
}

static bool check_gates(pvg_check *check, pvg_error **err)
{
	json_object *bundle, *report;
	if (!read_bundle(&bundle, check, err) ||
	    !read_pin(&report, check, bundle, "eval_report", err))
		return false;
	/* Always there, so that a policy can demand that it be empty. */
	json_object *acknowledged = pvg_json_get(bundle, "acknowledged");
	pvg_check_fact(check, "bundle.acknowledged",
		       acknowledged ? json_object_get(acknowledged) : json_object_new_object());
	return apply(check, judge_gates, bundle, report, "eval_report");
}

static bool check_run_config(pvg_check *check, pvg_error **err)
{
	json_object *bundle, *run_config;
	if (!read_bundle(&bundle, check, err))
		return false;
	if (!pvg_json_get(bundle, "run_config_fingerprint")) {
		pvg_check_absent(check);
		return true;
	}
	if (!read_pin(&run_config, check, bundle, "run_config", err))
		return false;
	publish(check, "bundle.run_config", run_config);
	return apply(check, judge_run_config, bundle, run_config, "run_config");
}

static bool check_pins(pvg_check *check, pvg_error **err)
{
	json_object *bundle, *dataset;
	if (!read_bundle(&bundle, check, err))
		return false;
	for (const struct pin *pin = bundle_format.pins; pin->name; pin++) {
		g_autofree char *fact = g_strconcat("bundle.", pin->member, NULL);
		if (!g_str_equal(pin->member, "acknowledged"))
			publish(check, fact, pvg_json_get(bundle, pin->member));
	}
	if (!read_pin(&dataset, check, bundle, "dataset", err))
		return false;
	publish(check, "bundle.dataset", dataset);
	return true;
}

static void report_lack(pvg_check *check, const char *message, const char *hint)
{
	pvg_check_report(check, &(const struct pvg_finding){ .hint = hint }, "%s", message);
}

static bool check_complete(pvg_check *check, pvg_error **err)
{
	json_object *bundle, *report;
	if (!read_bundle(&bundle, check, err))
		return false;
	if (!pvg_json_get(bundle, "dataset_fingerprint"))
		report_lack(check, "the bundle pins no dataset",
			    "add `dataset` to the recipe and pack again");
	if (!pvg_json_get(bundle, "run_config_fingerprint"))
		report_lack(check, "the bundle pins no run config",
			    "add `run_config` to the recipe and pack again");
	if (!read_pin(&report, check, bundle, "eval_report", err))
		return false;
	if (!pvg_json_get(report, "checkpoint_fingerprint"))
		report_lack(
			check, "the evaluation report does not name the checkpoint",
			"set its checkpoint_fingerprint to what `provgate fingerprint DIR` prints");
	return true;
}

#define VERIFIER(...)                  \
	(&(const struct pvg_verifier){ \
		.size = sizeof(struct pvg_verifier), .type = BUNDLE_TYPE, __VA_ARGS__ })

PVG_PLUGIN(.description = "promotion bundles and datasets",
	   .containers = (const struct pvg_container *const[]){ &bundle_container,
								&dataset_container, NULL },
	   .verifiers = PVG_VERIFIERS(
		   VERIFIER(.id = "bundle.pins", .check = check_pins,
			    .description =
				    "the bundle and its dataset can be read; their pins are facts",
			    .caveat =
				    "a bundle records what was packed together, not that the data "
				    "trained the model"),
		   VERIFIER(.id = "bundle.report", .check = check_report,
			    .description =
				    "the evaluation report names no other checkpoint or dataset"),
		   VERIFIER(.id = "bundle.gates", .check = check_gates,
			    .description = "no blocking gate failed, and failed advisory ones are "
					   "acknowledged",
			    .caveat = "gates and metrics are as the report states them; nothing is "
				      "evaluated"),
		   VERIFIER(.id = "bundle.seed", .check = check_run_config,
			    .description = "the run config records its seed"),
		   VERIFIER(.id = "bundle.complete", .check = check_complete,
			    .description = "there is a dataset, a run config, and a report that "
					   "names the checkpoint")));
