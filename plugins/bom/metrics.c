/* The numbers of a bundle's evaluation report, or of the one that transformers' Trainer saves. */
#include "bom.h"

#define MAX_REPORT_SIZE (16 << 20)
#define MAX_METRICS 10000

/* Each number below @value is a metric. Its key is the type, and the keys above it the slice. */
static void add_metrics(json_object *model, json_object *value, const char *slice)
{
	if (!json_object_is_type(value, json_type_object))
		return;
	json_object_object_foreach(value, name, member) {
		json_object *known =
			pvg_json_get(model, "modelCard/quantitativeAnalysis/performanceMetrics");
		if (pvg_json_count(known) == MAX_METRICS)
			return;
		if (json_object_is_type(member, json_type_object)) {
			g_autofree char *below =
				slice ? g_strconcat(slice, "/", name, NULL) : g_strdup(name);
			add_metrics(model, member, below);
		}
		if (!json_object_is_type(member, json_type_int) &&
		    !json_object_is_type(member, json_type_double))
			continue;
		json_object *analysis =
			object_at(object_at(model, "modelCard"), "quantitativeAnalysis");
		json_object *metric = add_element(analysis, "performanceMetrics");
		g_autofree char *number = pvg_json_print(NULL, member, 0);
		pvg_json_set_string(metric, "type", name);
		pvg_json_set_string(metric, "value", number);
		if (slice)
			pvg_json_set_string(metric, "slice", slice);
	}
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
	/* The file is only a convention, so one that is not JSON gives no metrics and is no fault.
	 */
	if (file &&
	    !pvg_file_json(&saved, file, MAX_REPORT_SIZE, PVG_JSON_BOM | PVG_JSON_BOUNDED,
			   &error) &&
	    pvg_error_status(error) != PVG_REFUSED)
		return pvg_forward(err, &error);
	add_metrics(model, saved, NULL);
	return true;
}
