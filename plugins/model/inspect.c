/* `inspect`: a model's facts and faults, from its headers alone. */
#include "model.h"

static void add_findings(struct pvg_call *call, const GArray *list)
{
	for (guint i = 0; i < list->len; i++) {
		const struct model_finding *kept = &g_array_index(list, struct model_finding, i);
		json_object *entry = pvg_json_append(pvg_json_get(call->output, "findings"),
						     json_object_new_object());

		pvg_json_set_string(entry, "code", kept->finding.code);
		pvg_json_set_string(entry, "path", kept->finding.path);
		pvg_json_set_string(entry, "message", kept->message);
		pvg_json_set_string(entry, "hint", kept->finding.hint);
		pvg_json_set_bool(entry, "warning", kept->finding.warning);
		if (!kept->finding.warning)
			call->status = PVG_REFUSED;
	}
}

/* In a gate, files.format reports these. */
static void report_unreadable(model *read)
{
	size_t count;
	const struct pvg_inventory_item *const *items =
		pvg_inventory_items(&count, read->inventory);

	for (size_t i = 0; i < count; i++) {
		struct pvg_finding finding = { .path = items[i]->file->path };

		if (items[i]->pointer) {
			finding.code = "lfs_pointer";
			finding.hint = PVG_WEIGHTS_POINTER_HINT;
			model_report(read, read->structure, finding, PVG_WEIGHTS_POINTER_MESSAGE);
		} else if (items[i]->fault && items[i]->format == PVG_INVENTORY_SAFETENSORS) {
			finding.code = "invalid_safetensors";
			finding.hint = items[i]->fault->hint;
			model_report(read, read->structure, finding, "%s",
				     items[i]->fault->message);
		}
	}
}

static bool run_inspect(struct pvg_call *call, pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "target");
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_gate_request) request = NULL;
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_inventory) inventory = NULL;
	PVG_AUTO(model) read = NULL;

	if (!pvg_policy_load(&policy, call->context, pvg_json_string(call->input, "policy"), err) ||
	    !pvg_gate_request_new(&request, policy, call, err) ||
	    !pvg_target_open(&target, call->context, name, request->target, err) ||
	    !pvg_inventory_read(&inventory, target, err) ||
	    !model_read(&read, target, inventory, err))
		return false;
	report_unreadable(read);

	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "target", name);
	json_object *facts = pvg_json_set(call->output, "facts", json_object_new_object());
	json_object_object_foreach(read->facts, key, value) {
		g_autofree char *fact = g_strconcat("model.", key, NULL);

		pvg_json_set(facts, fact, json_object_get(value));
	}
	pvg_json_set(call->output, "findings", json_object_new_array());
	add_findings(call, read->structure);
	add_findings(call, read->config);
	return true;
}

static void print_inspect(const struct pvg_printer *printer, json_object *output)
{
	json_object *facts = pvg_json_get(output, "facts");
	json_object *findings = pvg_json_get(output, "findings");
	PVG_AUTO(json_object) shown = json_object_new_object();

	json_object_object_foreach(facts, name, value) {
		if (pvg_json_count(value) || !json_object_is_type(value, json_type_array))
			pvg_json_set(shown, name, json_object_get(value));
	}
	if (json_object_object_length(shown))
		pvg_print_value(printer, shown);
	else
		pvg_print_line(printer, "%s holds no model that provgate knows",
			       pvg_json_string(output, "target"));
	for (size_t i = 0; i < pvg_json_count(findings); i++) {
		json_object *finding = pvg_json_at(findings, i);
		const bool warning = pvg_json_true(finding, "warning");

		pvg_print(printer, warning ? PVG_WARNING : PVG_BAD,
			  warning ? "warning: " : "fault: ");
		pvg_print_line(printer, "%s: %s", pvg_json_string(finding, "path"),
			       pvg_json_string(finding, "message"));
		if (pvg_json_string(finding, "hint"))
			pvg_print_line(printer, "  hint: %s", pvg_json_string(finding, "hint"));
	}
}

static const struct pvg_operation inspect = {
	.size = sizeof inspect,
	.name = "inspect",
	.summary = "Show what a model is, from its headers; needs no evidence",
	.example = "provgate inspect ./my-model",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("target", PVG_TEXT, .positional = true, .required = true,
			      .local = true, .metavar = "TARGET",
			      .help = "a directory, a file or any other target"),
		PVG_PARAMETER("exclude", PVG_LIST, .metavar = "GLOB",
			      .help = "leave these files out"),
		PVG_PARAMETER("policy", PVG_TEXT, .local = true, .metavar = "NAME|FILE",
			      .help = "also leave out what this policy excludes")),
	.formats = PVG_FORMATS({ "text", print_inspect }),
	.run = run_inspect,
};

PVG_PLUGIN(.description = "shows a model's facts", .operations = PVG_OPERATIONS(&inspect));
