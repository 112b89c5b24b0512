/* `provgate serve`, which runs a service until a signal stops it; and the service for /metrics
 * alone, which runs beside another command. */
#include "metrics.h"
#include "operations.h"
#include "service.h"

#include "adapter/directory/settings.h"
#include <malloc.h>
#include <provgate/json.h>
#include <provgate/plugin.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

enum { MAPPED_BYTES = 128 << 10 };

static const struct timespec tick = { .tv_nsec = 250L * 1000 * 1000 };

static bool apply_options(pvg_context *context, json_object *options, pvg_error **err)
{
	const struct pvg_call call = { sizeof call, context, options };
	g_autofree char *directory = NULL;

	if (!server_adapter_dir(&directory, &call, err))
		return false;
	pvg_config_set(context, SERVER_SECTION, "adapter_dir", directory);
	return true;
}

static bool prepare_plugins(pvg_context *context, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();

	for (const char *const *name = pvg_plugin_names(context, PVG_COMMANDS_PLUGIN); *name;
	     name++) {
		g_autofree char *operation = g_strconcat(*name, ".prepare", NULL);

		if (pvg_operation_find(context, operation, NULL) &&
		    !pvg_operation_call(NULL, context, operation, input, err))
			return false;
	}
	return true;
}

static void reload(service *running, json_object *options)
{
	const struct pvg_printer log = { stderr };
	PVG_AUTO(setup) present = service_setup(running);
	PVG_AUTO(setup) next = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	const bool reloaded = setup_reload(&next, present->context, &error) &&
			      apply_options(next->context, options, &error) &&
			      prepare_plugins(next->context, &error) &&
			      service_replace_setup(running, next, &error);
	g_autofree char *fault = reloaded ? NULL : pvg_error_text(error);

	metrics_note_reload(reloaded);
	flockfile(stderr);
	if (reloaded)
		pvg_print_line(&log, "reloaded the configuration");
	else
		pvg_print_line(&log, "kept the old configuration: %s", fault);
	funlockfile(stderr);
}

static void await_stop(service *running, json_object *options, const sigset_t *signals)
{
	for (;;) {
		const int received = sigtimedwait(signals, NULL, &tick);

		if (received == SIGHUP)
			reload(running, options);
		else if (received > 0)
			return;
		service_drop_idle(running);
	}
}

static bool greet(const struct pvg_sink *out, const service *running, pvg_error **err)
{
	g_autofree char *greeting = g_strdup_printf("listening on %s\n", running->url);

	return !out || out->write(out->data, greeting, strlen(greeting), err);
}

static bool run_until_stopped(service *self, const struct pvg_call *call, pvg_error **err)
{
	sigset_t signals, before;

	/* Blocked before any thread starts, the signals reach only sigtimedwait(). */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &signals, &before);
	const bool serving = service_start(self, err) && greet(call->out, self, err);
	if (serving)
		await_stop(self, call->input, &signals);
	/* From here a second signal to stop ends the process at once. */
	signal(SIGHUP, SIG_IGN);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return serving;
}

/* The usual soft limit of 1,024 is less than the connections and their operations may need. */
static void allow_all_descriptors(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static bool serve(struct pvg_call *call, pvg_error **err)
{
	pvg_context *context = call->context;
	const char *address =
		pvg_json_string(call->input, "listen") ?: server_text(context, "listen");
	PVG_AUTO(service) self = NULL;
	setup *first;

	if (!apply_options(context, call->input, err) || !setup_load(&first, context, err) ||
	    !service_new(&self, first, address, err) || !router_new(&self->router, context, err) ||
	    !prepare_plugins(context, err))
		return false;
	self->has_page = true;
	self->log_requests = pvg_json_true(call->input, "log_requests");
	allow_all_descriptors();
	/* Left to itself, glibc makes eight arenas for each core, and keeps the buffers and trees
	 * of past requests in every one. */
	mallopt(M_ARENA_MAX, (int)pvg_context_jobs(context));
	mallopt(M_MMAP_THRESHOLD, MAPPED_BYTES);
	return run_until_stopped(self, call, err);
}

const struct pvg_operation serve_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "serve",
	.summary = "Serve the artifact lifecycle and the gate over HTTP",
	.example = "provgate serve --listen 127.0.0.1:8420 --adapter-dir adapters",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("listen", PVG_TEXT, .local = true, .metavar = "HOST:PORT",
			      .help = "where to listen (127.0.0.1:8420); port 0 takes a free one"),
		SERVER_ADAPTER_DIR_PARAMETER,
		PVG_PARAMETER("log_requests", PVG_FLAG, .local = true,
			      .help = "log every request, not only the server's own failures")),
	.run = serve,
};

static void *drop_idle_for_ever(void *running)
{
	for (;;) {
		nanosleep(&tick, NULL);
		service_drop_idle(running);
	}
	return NULL;
}

/* Returns once it answers, and goes on for as long as the process; so must the context. */
static bool start_exporter(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(service) self = NULL;
	setup *first;
	pthread_t thread;

	if (!setup_load(&first, call->context, err) ||
	    !service_new(&self, first, pvg_json_string(call->input, "listen"), err) ||
	    !router_new_of(&self->router, call->context, monitoring_routes, err))
		return false;
	self->metrics_slot = g_strdup(pvg_json_string(call->input, "slot"));
	if (!service_start(self, err) || !greet(call->out, self, err))
		return false;
	if (pthread_create(&thread, NULL, drop_idle_for_ever, self) != 0)
		return pvg_fail(err, PVG_EIO, "cannot start a thread");
	pthread_detach(thread);
	self = NULL;
	return true;
}

const struct pvg_operation exporter_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "serve.exporter",
	.summary = "Answer /metrics and /healthz in the background",
	.hidden = true,
	.parameters =
		PVG_PARAMETERS(PVG_PARAMETER("listen", PVG_TEXT, .required = true, .local = true),
			       PVG_PARAMETER("slot", PVG_TEXT, .local = true)),
	.run = start_exporter,
};

static bool report_health(struct pvg_call *call, pvg_error **err)
{
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "status", "ok");
	return true;
}

const struct pvg_operation health_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "serve.health",
	.summary = "Whether the server answers",
	.hidden = true,
	.run = report_health,
};
