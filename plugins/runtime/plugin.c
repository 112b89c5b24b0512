/* commands-runtime.so: the operations by which a slot tells its inference server what is live. */
#include "runtime.h"

#include <glib.h>
#include <provgate/json.h>
#include <provgate/operation.h>
#include <provgate/plugin.h>

enum { MAX_STAMP_BYTES = 4096 };

static bool refused(const runtime *self, const char *verb, const char *name, pvg_error **err)
{
	pvg_error_prefix(err, "%s did not %s %s: ", self->driver->name, verb, name);
	pvg_error_recode(err, PVG_EIO);
	return pvg_named(err, "runtime_refused");
}

/* A bundle's adapter is its checkpoint. No tree can pose as a bundle, since none can hold its own
 * fingerprint. The store is not asked: a load must be undone even when that is out of reach. */
static bool find_adapter(char **out, json_object *input, pvg_error **err)
{
	const char *checkout = pvg_json_string(input, "path");
	g_autofree char *path = g_build_filename(checkout, "stamp.json", NULL);
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) stamp = NULL;
	PVG_AUTO(pvg_error) error = NULL;

	if (!pvg_view_open(&view, path, MAX_STAMP_BYTES, &error) && error->code == PVG_EIO)
		return pvg_forward(err, &error);
	const bool is_bundle =
		view && pvg_json_parse(&stamp, view->bytes, view->length, 0, NULL) &&
		pvg_json_is(stamp, "bundle_id", pvg_json_string(input, "fingerprint"));
	*out = g_build_filename(checkout, is_bundle ? "checkpoint" : NULL, NULL);
	return true;
}

static bool load(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(runtime) self = NULL;
	g_autofree char *directory = NULL;

	if (!runtime_open(&self, call->context, pvg_json_string(call->input, "slot"), err) ||
	    !find_adapter(&directory, call->input, err))
		return false;
	const struct handover adapter = { pvg_json_string(call->input, "name"), directory,
					  pvg_json_string(call->input, "previous"),
					  pvg_json_true(call->input, "override") };
	return self->driver->load(self, &adapter, err) || refused(self, "load", adapter.name, err);
}

static bool unload(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(runtime) self = NULL;
	const char *name = pvg_json_string(call->input, "name");

	if (!runtime_open(&self, call->context, pvg_json_string(call->input, "slot"), err))
		return false;
	return self->driver->unload(self, name, pvg_json_true(call->input, "replaced"), err) ||
	       refused(self, "unload", name, err);
}

static const struct pvg_operation load_operation = {
	.size = sizeof load_operation,
	.name = "runtime.load",
	.summary = "Have a slot's runtime load an adapter, unless it has",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("slot", PVG_TEXT, .required = true),
		PVG_PARAMETER("name", PVG_TEXT, .required = true),
		PVG_PARAMETER("fingerprint", PVG_TEXT, .required = true),
		PVG_PARAMETER("path", PVG_TEXT, .required = true, .local = true,
			      .help = "the immutable checkout"),
		PVG_PARAMETER("previous", PVG_TEXT, .help = "the name of what is live until now"),
		PVG_PARAMETER("override", PVG_FLAG, .help = "the activation was an override")),
	.run = load,
};

static const struct pvg_operation unload_operation = {
	.size = sizeof unload_operation,
	.name = "runtime.unload",
	.summary = "Have a slot's runtime drop an adapter, unless it has",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("slot", PVG_TEXT, .required = true),
		PVG_PARAMETER("name", PVG_TEXT, .required = true),
		PVG_PARAMETER("fingerprint", PVG_TEXT),
		PVG_PARAMETER("path", PVG_TEXT, .local = true), PVG_PARAMETER("previous", PVG_TEXT),
		PVG_PARAMETER("replaced", PVG_FLAG,
			      .help = "another adapter has just been loaded in its place")),
	.run = unload,
};

PVG_PLUGIN(.description = "hands a slot's adapter to vLLM or Kiln",
	   .operations = PVG_OPERATIONS(&load_operation, &unload_operation));
