/* commands-runtime.so: the operations by which a slot tells its inference server what is live. */
#include "runtime.h"

#include <glib.h>
#include <provgate/json.h>
#include <provgate/operation.h>
#include <provgate/plugin.h>
#include <provgate/store.h>

static bool refused(const runtime *self, const char *verb, const char *name, pvg_error **err)
{
	pvg_error_prefix(err, "%s did not %s %s: ", self->driver->name, verb, name);
	pvg_error_recode(err, PVG_EIO);
	return pvg_named(err, "runtime_refused");
}

/* A bundle's adapter is its checkpoint. The stored document decides, not the names of files. */
static bool find_adapter(char **out, const struct pvg_call *call, pvg_error **err)
{
	pvg_store *store = pvg_context_store(call->context, err);
	PVG_AUTO(json_object) document = NULL;
	pvg_digest fingerprint;

	if (!store ||
	    !pvg_store_resolve(&fingerprint, store, pvg_json_string(call->input, "fingerprint"),
			       err) ||
	    !pvg_store_json(&document, store, &fingerprint, err))
		return false;
	*out = g_build_filename(
		pvg_json_string(call->input, "path"),
		pvg_json_is(document, "type", "provgate.bundle.v1") ? "checkpoint" : NULL, NULL);
	return true;
}

static bool load(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(runtime) self = NULL;
	g_autofree char *directory = NULL;

	if (!runtime_open(&self, call->context, pvg_json_string(call->input, "slot"), err) ||
	    !find_adapter(&directory, call, err))
		return false;
	const struct handover adapter = { pvg_json_string(call->input, "name"), directory,
					  pvg_json_string(call->input, "previous") };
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
		PVG_PARAMETER("previous", PVG_TEXT, .help = "the name of what is live until now")),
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
