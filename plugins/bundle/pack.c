/* `bundle pack`: judges everything that a recipe names, and only then stores it. */
#include "commands.h"
#include "dataset.h"
#include "recipe.h"
#include "rules.h"

typedef struct {
	packing job;
	dataset set; /* if the recipe spells one out */
	struct source *checkpoint, *encoders, *stored_dataset, *run_config, *report;
	json_object *bundle;
} pack;

static void pack_clear(pack *self)
{
	json_object_put(self->bundle);
	dataset_clear(&self->set);
	packing_clear(&self->job);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pack, pack_clear)

static const struct pvg_field needed[] = {
	{ "checkpoint", PVG_STRING },
	{ "eval_report", PVG_ANY },
	{ NULL },
};

static bool read_recipe(pack *self, const struct pvg_call *call, pvg_error **err)
{
	packing *job = &self->job;
	if (!packing_open(job, call, err) || !input_check(&job->recipe, &bundle_recipe, err) ||
	    !input_check(
		    &job->recipe,
		    &(const struct pvg_field){ .type = PVG_OBJECT, .open = true, .fields = needed },
		    err))
		return false;

	json_object *recipe = job->recipe.root;
	self->bundle = json_object_new_object();
	pvg_json_set_string(self->bundle, "type", BUNDLE_TYPE);
	if (!packing_set_value(self->bundle, "tokenizer_version", job, recipe, "",
			       "tokenizer_version", err) ||
	    (pvg_json_get(recipe, "acknowledge") &&
	     !packing_set_value(self->bundle, "acknowledged", job, recipe, "", "acknowledge",
				err)) ||
	    !packing_add(&self->checkpoint, job, recipe, "", "checkpoint", PIN_TREE, err) ||
	    !packing_add(&self->encoders, job, recipe, "", "encoders", PIN_TREE, err) ||
	    !packing_add(&self->run_config, job, recipe, "", "run_config", PIN_DOCUMENT, err) ||
	    !packing_add(&self->report, job, recipe, "", "eval_report", PIN_DOCUMENT, err))
		return false;
	if (json_object_is_type(pvg_json_get(recipe, "dataset"), json_type_object))
		return dataset_request(&self->set, job, "/dataset", err);
	return packing_add(&self->stored_dataset, job, recipe, "", "dataset", PIN_DATASET, err);
}

enum { FAULTS_SHOWN = 10 };

/* Fails at the first fault's line, and names the others too. */
static bool apply(pack *self, rule *judge, const struct source *source, pvg_error **err)
{
	if (!source)
		return true;
	g_autoptr(GPtrArray) faults = faults_new();
	judge(faults, self->bundle, source->document);
	if (!faults->len)
		return true;

	const pvg_error *first = faults->pdata[0];
	g_autoptr(GString) message = g_string_new(first->message);
	for (guint i = 1; i < MIN(faults->len, FAULTS_SHOWN); i++)
		g_string_append_printf(message, "; %s", ((pvg_error *)faults->pdata[i])->message);
	if (faults->len > FAULTS_SHOWN)
		g_string_append_printf(message, "; and %u more", faults->len - FAULTS_SHOWN);
	pvg_error_set(err, PVG_EINVALID, "%s", message->str);
	pvg_error_hint(err, "%s", first->hint);
	pvg_error_name(err, first->name);
	return input_blame(&self->job.recipe, first->pointer, err);
}

static bool hash_sources(pack *self, pvg_error **err)
{
	packing *job = &self->job;
	if (!packing_hash(job, self->checkpoint, CHECKPOINT_VERIFIERS, err) ||
	    !packing_hash(job, self->encoders, ENCODER_VERIFIERS, err) ||
	    !packing_hash(job, self->stored_dataset, NULL, err) ||
	    (self->set.document && !dataset_build(&self->set, job, err)))
		return false;
	set_pin(self->bundle, "checkpoint_fingerprint", self->checkpoint);
	set_pin(self->bundle, "encoders_fingerprint", self->encoders);
	set_pin(self->bundle, "run_config_fingerprint", self->run_config);
	set_pin(self->bundle, "eval_report_fingerprint", self->report);
	set_pin(self->bundle, "dataset_fingerprint", self->stored_dataset);
	if (self->set.document)
		pvg_json_set_digest(self->bundle, "dataset_fingerprint", &self->set.fingerprint);
	return true;
}

/* Whatever pins goes after what it pins, so a killed run leaves no name for a missing object. */
static bool store_all(pvg_digest *id, pack *self, pvg_error **err)
{
	if (!packing_store(&self->job, err) ||
	    (self->set.document && !dataset_store(&self->set, &self->job, err)))
		return false;
	if (self->checkpoint->kept.has_evidence)
		pvg_json_set_digest(self->bundle, "evidence_fingerprint",
				    &self->checkpoint->kept.evidence);
	return pvg_store_add_json(id, self->job.store, self->bundle, err) &&
	       pvg_store_announce(self->job.store, id, err);
}

static bool run_pack(struct pvg_call *call, pvg_error **err)
{
	g_auto(pack) self = { 0 };
	pvg_digest id;
	/* The rules that need no digest come first: a failed gate costs no copy of the weights. */
	if (!read_recipe(&self, call, err) ||
	    !apply(&self, judge_run_config, self.run_config, err) ||
	    !apply(&self, judge_gates, self.report, err) || !hash_sources(&self, err) ||
	    !apply(&self, judge_report, self.report, err) || !store_all(&id, &self, err))
		return false;
	call->output = pvg_steal(&self.job.output);
	pvg_json_set_digest(call->output, "fingerprint", &id);
	pvg_json_set_digest(call->output, "bundle_id", &id);
	pvg_json_set(call->output, "bundle", pvg_steal(&self.bundle));
	return true;
}

const struct pvg_operation pack_operation = {
	.size = sizeof pack_operation,
	.name = "bundle.pack",
	.summary = "Pin a model and all that shaped it, and print the bundle's id",
	.example = "provgate bundle pack recipe.yaml",
	.parameters = PVG_PARAMETERS(RECIPE_PARAMETERS,
				     PVG_PARAMETER(.name = "policy", .kind = PVG_TEXT,
						   .local = true, .metavar = "NAME|FILE",
						   .help = "the policy whose verifiers judge the "
							   "checkpoint and the encoders")),
	.formats = PVG_FORMATS({ "text", print_packed }),
	.run = run_pack,
};
