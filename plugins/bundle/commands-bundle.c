/* commands-bundle.so: `bundle pack`, `bundle show` and `bundle diff`. */
#include "commands.h"
#include "outline.h"

static bool run_show(struct pvg_call *call, pvg_error **err)
{
	g_auto(stored) root = { 0 };
	bool whole;
	if (!stored_open(&root, call->context, pvg_json_string(call->input, "bundle"), err) ||
	    !outline_new(&call->output, &whole, call->context, &root, err))
		return false;
	call->status = whole ? PVG_OK : PVG_REFUSED;
	return true;
}

static const struct pvg_operation show_operation = {
	.size = sizeof show_operation,
	.name = "bundle.show",
	.summary = "Show what a bundle or a dataset pins, as a tree",
	.example = "provgate bundle show sha256:e2ae4489",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER(.name = "bundle", .kind = PVG_TEXT, .positional = true,
			      .required = true, .metavar = "FINGERPRINT",
			      .help = "a fingerprint in the store, or a unique prefix of one")),
	.formats = PVG_FORMATS({ "text", outline_print }),
	.run = run_show,
};

PVG_PLUGIN(.description = "promotion bundles",
	   .operations = PVG_OPERATIONS(&pack_operation, &show_operation, &diff_operation),
	   .routes = bundle_routes);
