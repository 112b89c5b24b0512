/* commands-dataset.so: `dataset add` and `dataset find`. */
#include "dataset.h"
#include "recipe.h"
#include "stored.h"

/* The recipe is the dataset's mapping alone, or a bundle's recipe that holds one. */
static bool open_request(dataset *set, packing *job, const struct pvg_call *call, pvg_error **err)
{
	if (!packing_open(job, call, err))
		return false;
	bool nested =
		json_object_is_type(pvg_json_get(job->recipe.root, "dataset"), json_type_object);
	return input_check(&job->recipe, nested ? &bundle_recipe : &dataset_recipe, err) &&
	       dataset_request(set, job, nested ? "/dataset" : "", err);
}

static bool reply(struct pvg_call *call, packing *job, const dataset *set)
{
	call->output = pvg_steal(&job->output);
	pvg_json_set_digest(call->output, "fingerprint", &set->fingerprint);
	pvg_json_set_digest(call->output, "request", &set->request);
	pvg_json_set_bool(call->output, "existed", set->existed);
	return true;
}

static bool run_add(struct pvg_call *call, pvg_error **err)
{
	g_auto(packing) job = { 0 };
	g_auto(dataset) set = { 0 };
	return open_request(&set, &job, call, err) && dataset_build(&set, &job, err) &&
	       packing_store(&job, err) && dataset_store(&set, &job, err) &&
	       reply(call, &job, &set);
}

static bool run_find(struct pvg_call *call, pvg_error **err)
{
	g_auto(packing) job = { 0 };
	g_auto(dataset) set = { 0 };
	if (!open_request(&set, &job, call, err) || !dataset_look_up(&set, &job, err))
		return false;
	if (!set.existed) {
		pvg_error_set(err, PVG_ENOTFOUND, "%s",
			      pvg_json_get(set.document, "cursors")
				      ? "no dataset has been built for this request"
				      : "a request with no cursors names no snapshot, so no "
					"dataset is kept for it");
		pvg_error_hint(err, "build the data, then run `provgate dataset add`");
		return pvg_named(err, "dataset_not_found");
	}
	/* A pipeline skips its build on this answer, so there must be a dataset behind it. */
	g_auto(stored) found = { 0 };
	if (!stored_read(&found, call->context, &set.fingerprint, PIN_DATASET, err))
		return pvg_hint(err,
				"build the data again; `provgate dataset add` repairs the dataset");
	return reply(call, &job, &set);
}

static const struct pvg_parameter *const parameters[] = { RECIPE_PARAMETERS, NULL };

static const struct pvg_operation add = {
	.size = sizeof add,
	.name = "dataset.add",
	.summary = "Store a dataset under its request, and print its fingerprint",
	.example = "provgate dataset add dataset.yaml",
	.parameters = parameters,
	.formats = PVG_FORMATS({ "text", print_packed }),
	.run = run_add,
};

static const struct pvg_operation find = {
	.size = sizeof find,
	.name = "dataset.find",
	.summary = "Print the fingerprint of the dataset built for a request, if there is one",
	.example = "provgate dataset find dataset.yaml || make data",
	.parameters = parameters,
	.formats = PVG_FORMATS({ "text", print_packed }),
	.run = run_find,
};

PVG_PLUGIN(.description = "datasets, deduplicated by request",
	   .operations = PVG_OPERATIONS(&add, &find));
