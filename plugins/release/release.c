/* Reads what a page shows of a release, through the store and other plugins' operations. */
#include "release.h"

#include <string.h>

enum { MAX_METRICS = 200, MAX_RESULTS_BYTES = 4 << 20 };

void release_clear(release *self)
{
	json_object_put(self->outline);
	pvg_tree_free(self->model);
}

static bool find_pin(pvg_digest *out, const release *self, const char *name)
{
	json_object *pins = pvg_json_get(self->outline, "pins");

	for (size_t i = 0; i < pvg_json_count(pins); i++)
		if (pvg_json_is(pvg_json_at(pins, i), "name", name))
			return pvg_json_digest(out, pvg_json_at(pins, i), "fingerprint");
	return false;
}

/* A pin that is lost has its `problem` in the outline, and the rest can still be shown. */
static bool open_bundle(release *self, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	struct pvg_call call = { sizeof call, self->context, input };
	pvg_digest checkpoint;

	pvg_json_set_digest(input, "bundle", &self->fingerprint);
	if (!pvg_operation_run(&call, "bundle.show", err))
		return false;
	self->outline = call.output;
	if (find_pin(&checkpoint, self, "checkpoint") &&
	    !pvg_store_tree(&self->model, self->store, &checkpoint, NULL))
		self->model = NULL;
	return true;
}

bool release_open(release *self, pvg_context *context, const char *name, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;

	self->context = context;
	self->store = pvg_context_store(context, err);
	if (!self->store || !pvg_store_resolve(&self->fingerprint, self->store, name, err))
		return false;
	if (pvg_store_tree(&self->model, self->store, &self->fingerprint, &error))
		return true;
	if (error->code != PVG_EINVALID)
		return pvg_forward(err, &error);
	return open_bundle(self, err);
}

static const struct pvg_tree_entry *find_file(const release *self, const char *path)
{
	for (size_t i = 0; self->model && i < self->model->count; i++)
		if (strcmp(self->model->entries[i].path, path) == 0)
			return &self->model->entries[i];
	return NULL;
}

/* Lists are passed over: they hold curves and samples, not results. */
static void add_numbers(json_object *metrics, const char *prefix, json_object *object)
{
	if (!json_object_is_type(object, json_type_object))
		return;
	json_object_object_foreach(object, key, value) {
		if (json_object_object_length(metrics) >= MAX_METRICS)
			return;
		g_autofree char *name = g_strconcat(prefix, *prefix ? "/" : "", key, NULL);

		if (json_object_is_type(value, json_type_int) ||
		    json_object_is_type(value, json_type_double))
			pvg_json_set(metrics, name, json_object_get(value));
		else
			add_numbers(metrics, name, value);
	}
}

static void add_results(json_object *metrics, const release *self, const pvg_digest *digest)
{
	PVG_AUTO(pvg_view) text = NULL;
	PVG_AUTO(json_object) results = NULL;

	if (pvg_store_view(&text, self->store, digest, MAX_RESULTS_BYTES, NULL) &&
	    pvg_json_parse(&results, text->bytes, text->length, PVG_JSON_BOM | PVG_JSON_BOUNDED,
			   NULL))
		add_numbers(metrics, "", results);
}

json_object *release_metrics(const release *self)
{
	static const char *const files[] = { "eval_results.json", "test_results.json",
					     "train_results.json", "all_results.json",
					     "metrics.json" };
	json_object *metrics = json_object_new_object();
	pvg_digest report;

	if (find_pin(&report, self, "eval_report")) {
		add_results(metrics, self, &report);
		return metrics;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		const struct pvg_tree_entry *file = find_file(self, files[i]);

		if (file)
			add_results(metrics, self, &file->digest);
	}
	return metrics;
}

json_object *release_lineage(const release *self)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(json_object) shown = NULL;

	if (!find_file(self, "lineage.json"))
		return NULL;
	pvg_json_set_digest(input, "target", &self->model->fingerprint);
	if (!pvg_operation_call(&shown, self->context, "lineage.show", input, NULL))
		return NULL;
	return json_object_get(pvg_json_get(shown, "adapters"));
}
