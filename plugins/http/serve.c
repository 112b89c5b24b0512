/* `provgate serve`: starts libmicrohttpd, watches its connections, and stops it on a signal. */
#include "listener.h"
#include "metrics.h"
#include "operations.h"
#include "request.h"

#include "adapter/directory/settings.h"
#include <inttypes.h>
#include <malloc.h>
#include <provgate/json.h>
#include <provgate/plugin.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
	CONNECTION_MEMORY = 256 << 10, /* half of it is the size of a read */
	MAPPED_BYTES = 128 << 10,
	MAX_IDLE_SECONDS = 86400,
	MAX_CONNECTIONS = 65536,
};

static const GTimeSpan grace = 3 * G_TIME_SPAN_SECOND; /* for transfers, after a signal */

struct limits {
	uint64_t idle_seconds, connections;
};

static bool read_limit(uint64_t *out, const pvg_context *context, const char *key, uint64_t most,
		       pvg_error **err)
{
	if (!server_number(out, context, key, err))
		return false;
	return (*out >= 1 && *out <= most) ||
	       pvg_fail(err, PVG_EUSAGE, "[server] %s must be from 1 to %" PRIu64, key, most);
}

static bool configure(struct limits *limits, const struct pvg_call *call, pvg_error **err)
{
	const char *address = pvg_json_string(call->input, "listen");
	g_autofree char *directory = NULL;

	if (!read_limit(&limits->idle_seconds, call->context, "idle_timeout", MAX_IDLE_SECONDS,
			err) ||
	    !read_limit(&limits->connections, call->context, "max_connections", MAX_CONNECTIONS,
			err) ||
	    !server_adapter_dir(&directory, call, err))
		return false;
	pvg_config_set(call->context, SERVER_SECTION, "adapter_dir", directory);
	if (address)
		pvg_config_set(call->context, SERVER_SECTION, "listen", address);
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

/* A path is split before it is decoded, so that `%2F` cannot add a segment. */
static size_t leave_escaped(void *data, struct MHD_Connection *connection, char *text)
{
	return strlen(text);
}

static struct MHD_Daemon *start(struct service *service, int socket, const struct limits *limits)
{
	return MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
		NULL, request_handle, service, MHD_OPTION_LISTEN_SOCKET, socket,
		MHD_OPTION_CONNECTION_LIMIT, (unsigned)limits->connections,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
		MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL, MHD_OPTION_NOTIFY_COMPLETED,
		request_complete, service, MHD_OPTION_NOTIFY_CONNECTION, peers_notify,
		&service->peers, MHD_OPTION_END);
}

static void watch(struct service *service, const sigset_t *signals, const struct limits *limits)
{
	const struct timespec tick = { .tv_nsec = 250L * 1000 * 1000 };
	const GTimeSpan idle = (GTimeSpan)limits->idle_seconds * G_TIME_SPAN_SECOND;

	while (sigtimedwait(signals, NULL, &tick) < 0)
		peers_drop_idle(&service->peers, g_get_monotonic_time() - idle);
}

/* An operation that has all its input always runs to its end. Transfers get a short grace. */
static void drain(struct service *service)
{
	const gint64 deadline = g_get_monotonic_time() + grace;

	while (peers_busy(&service->peers)) {
		const gint64 now = g_get_monotonic_time();

		if (now > deadline)
			peers_drop_all(&service->peers, now - grace);
		g_usleep(10 * G_TIME_SPAN_MILLISECOND);
	}
}

static bool run_daemon(struct service *service, int socket, const struct limits *limits,
		       const struct pvg_sink *out, const char *greeting, pvg_error **err)
{
	sigset_t signals, before;

	/* Blocked before any thread starts, the signals reach only sigtimedwait(). */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	signal(SIGPIPE, SIG_IGN);
	pthread_sigmask(SIG_BLOCK, &signals, &before);
	struct MHD_Daemon *daemon = start(service, socket, limits);
	const bool serving = daemon ? !out || out->write(out->data, greeting, strlen(greeting), err)
				    : pvg_fail(err, PVG_EIO, "cannot start the server: %m");
	if (serving)
		watch(service, &signals, limits);
	/* From here a second signal ends the process at once. */
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (daemon) {
		service->stopping = true;
		MHD_quiesce_daemon(daemon);
		shutdown(socket, SHUT_RDWR);
		drain(service);
		MHD_stop_daemon(daemon);
	}
	metrics_clear();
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
	struct service service = {
		.context = call->context,
		.peers = { PTHREAD_MUTEX_INITIALIZER, G_QUEUE_INIT },
		.log_requests = pvg_json_true(call->input, "log_requests"),
	};
	struct limits limits;
	PVG_AUTO(router) routes = NULL;
	PVG_AUTO_FD socket = -1;
	g_autofree char *url = NULL;

	if (!configure(&limits, call, err) || !guard_load(&service.guard, call->context, err) ||
	    !router_new(&routes, call->context, err) ||
	    !listener_open(&socket, &url, server_text(call->context, "listen"),
			   !service.guard.has_token, limits.idle_seconds, err) ||
	    !prepare_plugins(call->context, err))
		return false;
	service.router = routes;
	allow_all_descriptors();
	/* Left to itself, glibc makes eight arenas for each core, and keeps the buffers and trees
	 * of past requests in every one. */
	mallopt(M_ARENA_MAX, (int)pvg_context_jobs(call->context));
	mallopt(M_MMAP_THRESHOLD, MAPPED_BYTES);
	g_autofree char *greeting = g_strdup_printf("listening on %s\n", url);
	return run_daemon(&service, socket, &limits, call->out, greeting, err);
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
