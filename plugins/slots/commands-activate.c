/* commands-activate.so: `activate`. */
#include <string.h>

#include "slot.h"

/* NULL unless the target is a directory whose path a report can hold. */
static char *source_of(const slot_candidate *candidate)
{
	if (!candidate->target || pvg_target_is_stored(candidate->target) ||
	    !g_file_test(candidate->name, G_FILE_TEST_IS_DIR))
		return NULL;
	g_autofree char *path = g_canonicalize_filename(candidate->name, NULL);
	return g_utf8_validate(path, -1, NULL) ? pvg_steal(&path) : NULL;
}

/* For `activate ./my-model prod`. Returns false. */
static bool advise_on_order(const struct pvg_call *call, pvg_error **err)
{
	const char *first = pvg_json_string(call->input, "slot");
	const char *second = pvg_json_string(call->input, "target");
	if (call->remote || !slot_check_name(second, NULL) ||
	    g_file_test(second, G_FILE_TEST_EXISTS))
		return false;
	if (g_file_test(first, G_FILE_TEST_EXISTS) || strchr(first, ':'))
		pvg_error_hint(err, "the slot comes first: provgate activate %s TARGET", second);
	return false;
}

static bool run_activate(struct pvg_call *call, pvg_error **err)
{
	json_object *input = call->input;
	PVG_AUTO(slot_handle) slot = NULL;
	g_auto(slot_candidate) candidate = { 0 };
	if (!change_check_input(input, err))
		return false;
	if (!slot_open(&slot, call->context, pvg_json_string(input, "slot"), err) ||
	    !candidate_of_target(&candidate, slot, pvg_json_string(input, "target"), TO_ACTIVATE,
				 call, err))
		return advise_on_order(call, err);
	g_autofree char *source = source_of(&candidate);
	const struct change_request request = {
		.action = "activate",
		.if_active = pvg_json_string(input, "if_active"),
		.label = pvg_json_string(input, "label"),
		.installed_as = pvg_json_string(input, "installed_as"),
		.source = source,
	};
	return slot_change(call, slot, &candidate, &request, err);
}

static const struct pvg_operation activate = {
	.size = sizeof activate,
	.name = "activate",
	.summary = "Verify a target, record the decision and switch a slot to it",
	.example = "provgate activate prod ./my-model",
	.gated = true,
	.parameters = PVG_PARAMETERS(
		&slot_parameter,
		PVG_PARAMETER("target", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "TARGET",
			      .help = "a directory, file, .tar.gz, stored fingerprint or URL"),
		PVG_GATE_PARAMETERS, &allow_mismatch_parameter, &reason_parameter,
		&if_active_parameter, &label_parameter,
		PVG_PARAMETER("override_only", PVG_LIST, .hidden = true,
			      .help = "override these verifiers and no others"),
		PVG_PARAMETER("installed_as", PVG_TEXT, .hidden = true, .local = true,
			      .help = "the name of the installed adapter that the target is")),
	.formats = PVG_FORMATS({ "text", change_print }),
	.run = run_activate,
};

PVG_PLUGIN(.description = "switches a slot to a target", .operations = PVG_OPERATIONS(&activate));
