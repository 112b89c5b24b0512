/* Promotion gates, the binding of a report to its model, and the seed. */
#include "rules.h"

static const struct pvg_field gate_fields[] = {
	{ "name", PVG_STRING, .min = 1 },
	{ "severity", PVG_STRING, .one_of = PVG_WORDS("blocking", "advisory") },
	{ "passed", PVG_BOOL },
	{ NULL },
};

static const struct pvg_field gated_report_fields[] = {
	{ "gates", PVG_ARRAY,
	  .each = &(const struct pvg_field){ .type = PVG_OBJECT,
					     .open = true,
					     .fields = gate_fields } },
	{ NULL },
};

static const struct pvg_field gated_report_shape = { .type = PVG_OBJECT,
						     .open = true,
						     .fields = gated_report_fields };

static void free_fault(void *fault)
{
	pvg_error_free(fault);
}

GPtrArray *faults_new(void)
{
	return g_ptr_array_new_with_free_func(free_fault);
}

static PVG_PRINTF(5, 6) void add_fault(GPtrArray *faults, const char *name, const char *pointer,
				       const char *hint, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	pvg_error *fault = NULL;
	pvg_error_set(&fault, PVG_EINVALID, "%s", message);
	pvg_error_hint(&fault, "%s", hint);
	pvg_error_name(&fault, name);
	fault->pointer = g_strdup(pointer);
	g_ptr_array_add(faults, fault);
}

static void judge_acknowledgements(GPtrArray *faults, json_object *acknowledged, GHashTable *failed)
{
	json_object_object_foreach(acknowledged, name, unused) {
		(void)unused;
		if (g_hash_table_contains(failed, name))
			continue;
		g_autofree char *pointer = pointer_below("/acknowledge", name);
		add_fault(faults, "gate_not_failed", pointer,
			  "acknowledge only the advisory gates that failed, by their exact names",
			  "gate \"%s\" is acknowledged, but did not fail", name);
	}
}

void judge_gates(GPtrArray *faults, json_object *bundle, json_object *report)
{
	json_object *gates = NULL, *acknowledged = pvg_json_get(bundle, "acknowledged");
	PVG_AUTO(pvg_error) malformed = NULL;
	if (json_object_object_get_ex(report, "gates", &gates) &&
	    !pvg_shape_check(report, &gated_report_shape, &malformed)) {
		add_fault(faults, "gate_malformed", "/eval_report",
			  "write each gate as {\"name\": \"auc\", \"severity\": \"blocking\", "
			  "\"passed\": true}",
			  "malformed gate: %s", malformed->message);
		return;
	}

	g_autoptr(GHashTable) failed = g_hash_table_new(g_str_hash, g_str_equal);
	for (size_t i = 0; i < pvg_json_count(gates); i++) {
		json_object *gate = pvg_json_at(gates, i);
		const char *name = pvg_json_string(gate, "name");
		if (pvg_json_true(gate, "passed"))
			continue;
		g_hash_table_add(failed, (char *)name);
		if (pvg_json_is(gate, "severity", "blocking"))
			add_fault(faults, "gate_failed", "/eval_report",
				  "a blocking gate cannot be acknowledged: promote a model that "
				  "passes it",
				  "blocking gate \"%s\" failed", name);
		else if (!json_object_object_get_ex(acknowledged, name, NULL))
			add_fault(faults, "gate_failed", "/eval_report",
				  "to accept it, give its name and a reason under `acknowledge` in "
				  "the recipe",
				  "advisory gate \"%s\" failed and is not acknowledged", name);
	}
	if (acknowledged)
		judge_acknowledgements(faults, acknowledged, failed);
}

static void judge_binding(GPtrArray *faults, json_object *bundle, json_object *report,
			  const char *member)
{
	json_object *named, *pinned = pvg_json_get(bundle, member);
	if (!json_object_object_get_ex(report, member, &named) || json_object_equal(named, pinned))
		return;
	g_autofree char *text = pvg_json_print(NULL, named, 0);
	add_fault(faults, "report_mismatch", "/eval_report",
		  "use the report of this very model and dataset, or evaluate again",
		  "the report's %s is %.200s, but the bundle pins %s", member, text,
		  pinned ? json_object_get_string(pinned) : "none");
}

void judge_report(GPtrArray *faults, json_object *bundle, json_object *report)
{
	if (!json_object_is_type(report, json_type_object))
		add_fault(faults, "report_invalid", "/eval_report",
			  "give a JSON or YAML file that holds one object",
			  "the evaluation report is not an object");
	judge_binding(faults, bundle, report, "checkpoint_fingerprint");
	judge_binding(faults, bundle, report, "dataset_fingerprint");
}

void judge_run_config(GPtrArray *faults, json_object *bundle, json_object *run_config)
{
	if (!json_object_is_type(run_config, json_type_object))
		add_fault(faults, "seed_missing", "/run_config",
			  "give a JSON or YAML file that holds one object, with a \"seed\"",
			  "the run config is not an object");
	else if (!pvg_json_get(run_config, "seed"))
		add_fault(faults, "seed_missing", "/run_config",
			  "record the seed that training used, as in {\"seed\": 7}",
			  "the run config has no top-level \"seed\"");
}
