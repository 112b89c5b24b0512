/* The numbers of a bundle's evaluation report, of the one that transformers' Trainer saves, or of
 * the model card. */
#include "bom.h"

#include <string.h>

#define MAX_REPORT_SIZE (16 << 20)
#define MAX_FRONT_MATTER (1 << 20)
#define MAX_METRICS 10000

static size_t count_metrics(json_object *model)
{
	return pvg_json_count(
		pvg_json_get(model, "modelCard/quantitativeAnalysis/performanceMetrics"));
}

/* Does nothing unless @value is a number. @slice may be NULL. */
static void add_metric(json_object *model, const char *type, json_object *value, const char *slice)
{
	if (!json_object_is_type(value, json_type_int) &&
	    !json_object_is_type(value, json_type_double))
		return;
	if (!type || count_metrics(model) == MAX_METRICS)
		return;
	json_object *analysis = object_at(object_at(model, "modelCard"), "quantitativeAnalysis");
	json_object *metric = add_element(analysis, "performanceMetrics");
	g_autofree char *number = pvg_json_print(NULL, value, 0);
	pvg_json_set_string(metric, "type", type);
	pvg_json_set_string(metric, "value", number);
	if (slice)
		pvg_json_set_string(metric, "slice", slice);
}

/* Each number below @value is a metric. Its key is the type, and the keys above it the slice. */
static void add_metrics(json_object *model, json_object *value, const char *slice)
{
	if (!json_object_is_type(value, json_type_object))
		return;
	json_object_object_foreach(value, name, member) {
		if (count_metrics(model) == MAX_METRICS)
			return;
		g_autofree char *below =
			slice ? g_strconcat(slice, "/", name, NULL) : g_strdup(name);
		add_metric(model, name, member, slice);
		add_metrics(model, member, below);
	}
}

/* The Hub's `model-index` lists results, each with the dataset that it was measured on. */
static bool add_card_metrics(json_object *model, const pvg_file *card, pvg_error **err)
{
	const size_t length = MIN(card->size, MAX_FRONT_MATTER);
	g_autofree char *text = g_malloc0(length + 1);
	if (length > 0 && !pvg_file_read(card, text, length, 0, err))
		return false;
	const char *start = text + pvg_bom_length(text, length);
	const char *end = g_str_has_prefix(start, "---") ? strstr(start, "\n---") : NULL;
	PVG_AUTO(pvg_document) matter = NULL;
	if (!end ||
	    !pvg_document_read(&matter, &(const pvg_text){ "README.yaml", start, end + 1 - start },
			       NULL))
		return true;

	json_object *results =
		pvg_json_get(pvg_json_at(pvg_json_get(matter->root, "model-index"), 0), "results");
	for (size_t i = 0; i < pvg_json_count(results); i++) {
		json_object *result = pvg_json_at(results, i),
			    *metrics = pvg_json_get(result, "metrics");
		for (size_t j = 0; j < pvg_json_count(metrics); j++)
			add_metric(model, pvg_json_string(pvg_json_at(metrics, j), "type"),
				   pvg_json_get(pvg_json_at(metrics, j), "value"),
				   pvg_json_string(result, "dataset/name"));
	}
	return true;
}

bool describe_metrics(json_object *model, json_object *facts, const pvg_target *target,
		      pvg_error **err)
{
	json_object *report = pvg_json_get(facts, "bundle.eval_report");
	if (pvg_json_get(report, "metrics") || pvg_json_get(report, "results")) {
		add_metrics(model, pvg_json_get(report, "metrics"), NULL);
		add_metrics(model, pvg_json_get(report, "results"), NULL);
		return true;
	}
	if (report) {
		add_metrics(model, report, NULL);
		return true;
	}

	const pvg_file *file = pvg_target_find(target, "eval_results.json");
	if (!file)
		file = pvg_target_find(target, "all_results.json");
	PVG_AUTO(json_object) saved = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	/* The file is only a convention, so one that is not JSON is no fault. */
	if (file &&
	    !pvg_file_json(&saved, file, MAX_REPORT_SIZE, PVG_JSON_BOM | PVG_JSON_BOUNDED,
			   &error) &&
	    pvg_error_status(error) != PVG_REFUSED)
		return pvg_forward(err, &error);
	add_metrics(model, saved, NULL);
	const pvg_file *card = pvg_target_find(target, "README.md");
	if (count_metrics(model) > 0 || !card || card->directory)
		return true;
	return add_card_metrics(model, card, err);
}
