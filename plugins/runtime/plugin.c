/* commands-runtime.so: the operations by which a slot tells its inference server what is live. */
#include "runtime.h"

#include <glib.h>
#include <provgate/formats/lora.h>
#include <provgate/json.h>
#include <provgate/operation.h>
#include <provgate/plugin.h>

enum { MAX_STAMP_BYTES = 4096, MAX_CONFIG_BYTES = 16 << 20, ASKING_SECONDS = 2 };

static bool refused(const runtime *self, const char *verb, const char *name, pvg_error **err)
{
	pvg_error_prefix(err, "%s did not %s %s: ", self->driver->name, verb, name);
	pvg_error_recode(err, PVG_EIO);
	return pvg_named(err, "runtime_refused");
}

/* A bundle's adapter is its checkpoint. No tree can pose as a bundle, since none can hold its own
 * fingerprint. The store is not asked: a load must be undone even when that is out of reach. */
static bool find_model(struct release *release, const char *checkout, pvg_error **err)
{
	if (!checkout)
		return true;
	g_autofree char *path = g_build_filename(checkout, "stamp.json", NULL);
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) stamp = NULL;
	PVG_AUTO(pvg_error) error = NULL;

	if (!pvg_view_open(&view, path, MAX_STAMP_BYTES, &error) && error->code == PVG_EIO)
		return pvg_forward(err, &error);
	const bool is_bundle = view && pvg_json_parse(&stamp, view->bytes, view->length, 0, NULL) &&
			       pvg_json_is(stamp, "bundle_id", release->fingerprint ?: "");
	release->directory = g_build_filename(checkout, is_bundle ? "checkpoint" : NULL, NULL);
	return true;
}

/* A config that is malformed is for the runtime itself to refuse. */
static bool check_config(const struct driver *driver, const pvg_view *view, pvg_error **err)
{
	PVG_AUTO(json_object) config = NULL;

	if (!driver->misreads ||
	    !pvg_json_parse(&config, view->bytes, view->length,
			    PVG_JSON_BOM | PVG_JSON_LAST_WINS | PVG_JSON_BOUNDED, NULL) ||
	    !json_object_is_type(config, json_type_object))
		return true;
	const char *option = driver->misreads(config);
	if (!option)
		return true;
	pvg_error_set(err, PVG_EIO,
		      PVG_ADAPTER_CONFIG " sets `%.64s`, which %s does not apply, so it would "
					 "compute something other than what was trained",
		      option, driver->name);
	pvg_error_hint(err,
		       "save the adapter as plain LoRA, or merge it into its base model; if your "
		       "%s does apply the option, give --allow-mismatch --reason TEXT",
		       driver->name);
	return pvg_named(err, "runtime_refused");
}

/* The gate asks `runtime.check` before a step forward. This also covers a sync or a rollback. */
static bool check_computable(const runtime *self, const struct release *release, pvg_error **err)
{
	g_autofree char *path = g_build_filename(release->directory, PVG_ADAPTER_CONFIG, NULL);
	PVG_AUTO(pvg_view) view = NULL;

	if (!pvg_view_open(&view, path, MAX_CONFIG_BYTES, NULL) ||
	    check_config(self->driver, view, err))
		return true;
	return pvg_prefix(err, "%s was not handed over: ", release->name);
}

static bool check(struct pvg_call *call, pvg_error **err)
{
	const struct driver *driver = driver_named(pvg_json_string(call->input, "runtime"));

	return !driver || !call->document || check_config(driver, call->document, err);
}

/* All take the new release, or none keeps it. */
static bool load_all(const GPtrArray *runtimes, const struct handover *handover, pvg_error **err)
{
	const runtime *first = runtimes->pdata[0];

	if (!handover->override && !check_computable(first, &handover->next, err))
		return false;
	for (guint i = 0; i < runtimes->len; i++) {
		if (first->driver->load(runtimes->pdata[i], handover, err))
			continue;
		while (i--) {
			const runtime *loaded = runtimes->pdata[i];
			if (!loaded->driver->undo(loaded, handover))
				pvg_error_hint(err,
					       "%s took it, and did not confirm that it went back; "
					       "once it answers, run `provgate slot sync`",
					       loaded->url);
		}
		return refused(first, "load", handover->next.name, err);
	}
	return true;
}

/* The release is live already, so one that is down must not keep it from the others. */
static bool reload_each(const GPtrArray *runtimes, const struct handover *handover, pvg_error **err)
{
	const runtime *first = runtimes->pdata[0];
	bool loaded = true;

	for (guint i = 0; i < runtimes->len; i++) {
		PVG_AUTO(pvg_error) error = NULL;
		if (!first->driver->load(runtimes->pdata[i], handover, &error))
			loaded = pvg_forward(err, &error);
	}
	return loaded || refused(first, "load", handover->next.name, err);
}

static bool load(struct pvg_call *call, pvg_error **err)
{
	json_object *input = call->input;
	g_autoptr(GPtrArray) runtimes =
		runtimes_open(call->context, pvg_json_string(input, "slot"), err);
	struct handover handover = {
		.next = { pvg_json_string(input, "name"), pvg_json_string(input, "fingerprint") },
		.previous = { pvg_json_string(input, "previous"),
			      pvg_json_string(input, "previous_fingerprint") },
		.override = pvg_json_true(input, "override"),
	};
	const bool found =
		runtimes && find_model(&handover.next, pvg_json_string(input, "path"), err) &&
		find_model(&handover.previous, pvg_json_string(input, "previous_path"), err);
	g_autofree char *next = handover.next.directory, *previous = handover.previous.directory;

	if (!found)
		return false;
	if (g_strcmp0(handover.next.name, handover.previous.name) == 0)
		return reload_each(runtimes, &handover, err);
	return load_all(runtimes, &handover, err);
}

static bool unload(struct pvg_call *call, pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "name");
	g_autoptr(GPtrArray) runtimes =
		runtimes_open(call->context, pvg_json_string(call->input, "slot"), err);
	bool unloaded = true;

	if (!runtimes)
		return false;
	for (guint i = 0; i < runtimes->len; i++) {
		const runtime *self = runtimes->pdata[i];
		PVG_AUTO(pvg_error) error = NULL;
		if (!self->driver->unload(self, name, pvg_json_true(call->input, "replaced"),
					  &error))
			unloaded = pvg_forward(err, &error);
	}
	return unloaded || refused(runtimes->pdata[0], "unload", name, err);
}

static bool ask(struct pvg_call *call, pvg_error **err)
{
	g_autoptr(GPtrArray) runtimes =
		runtimes_open(call->context, pvg_json_string(call->input, "slot"), err);
	bool lost = false;

	if (!runtimes)
		return false;
	for (guint i = 0; i < runtimes->len && !lost; i++) {
		runtime *self = runtimes->pdata[i];
		/* One that hangs must not hold up a watcher's other slots. */
		self->seconds = MIN(self->seconds, ASKING_SECONDS);
		lost = self->driver->lacks &&
		       self->driver->lacks(self, pvg_json_string(call->input, "name"));
	}
	call->output = json_object_new_object();
	pvg_json_set_bool(call->output, "lost", lost);
	return true;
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
		PVG_PARAMETER("previous_fingerprint", PVG_TEXT),
		PVG_PARAMETER("previous_path", PVG_TEXT, .local = true),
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

static const struct pvg_operation ask_operation = {
	.size = sizeof ask_operation,
	.name = "runtime.ask",
	.summary = "Say whether one of a slot's runtimes has `lost` an adapter, as by a restart",
	.hidden = true,
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("slot", PVG_TEXT, .required = true),
				     PVG_PARAMETER("name", PVG_TEXT, .required = true)),
	.run = ask,
};

static const struct pvg_operation check_operation = {
	.size = sizeof check_operation,
	.name = "runtime.check",
	.summary = "Fail if a runtime would misread the adapter config that is the call's document",
	.hidden = true,
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("runtime", PVG_TEXT, .required = true)),
	.run = check,
};

PVG_PLUGIN(.description = "hands a slot's release to vLLM, Kiln or a command",
	   .operations = PVG_OPERATIONS(&load_operation, &unload_operation, &ask_operation,
					&check_operation));
