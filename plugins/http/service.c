/* Starts libmicrohttpd, gives it a new setup while it runs, and stops it. */
#include "service.h"

#include "listener.h"
#include "metrics.h"
#include "request.h"

#include "adapter/directory/settings.h"
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

enum {
	CONNECTION_MEMORY = 256 << 10, /* half of it is the size of a read */
	MAX_IDLE_SECONDS = 86400,
	MAX_CONNECTIONS = 65536,
};

static const GTimeSpan grace = 3 * G_TIME_SPAN_SECOND; /* for transfers, after a signal */

static bool read_limit(uint64_t *out, const pvg_context *context, const char *key, uint64_t most,
		       pvg_error **err)
{
	if (!server_number(out, context, key, err))
		return pvg_config_blame(context, SERVER_SECTION, key, err);
	if (*out >= 1 && *out <= most)
		return true;
	pvg_error_set(err, PVG_EUSAGE, "[server] %s must be from 1 to %" PRIu64, key, most);
	return pvg_config_blame(context, SERVER_SECTION, key, err);
}

static bool read_limits(struct limits *out, const pvg_context *context, pvg_error **err)
{
	return read_limit(&out->idle_seconds, context, "idle_timeout", MAX_IDLE_SECONDS, err) &&
	       read_limit(&out->connections, context, "max_connections", MAX_CONNECTIONS, err);
}

static void note_certificate(const setup *present)
{
	if (present->certificate)
		metrics_note_certificate(present->certificate->expires);
}

bool service_new(service **out, setup *first, const char *address, pvg_error **err)
{
	PVG_AUTO(service) self = g_new(service, 1);

	*self = (service){ .listener.socket = -1,
			   .peers = { PTHREAD_MUTEX_INITIALIZER, G_QUEUE_INIT },
			   .lock = PTHREAD_MUTEX_INITIALIZER,
			   .setup = first };
	if (!read_limits(&self->limits, first->context, err) ||
	    !listener_open(&self->listener, address, !first->tokens->len, self->limits.idle_seconds,
			   err))
		return false;
	self->url = g_strconcat(first->certificate ? "https://" : "http://", self->listener.address,
				NULL);
	note_certificate(first);
	*out = pvg_steal(&self);
	return true;
}

setup *service_setup(service *self)
{
	pthread_mutex_lock(&self->lock);
	setup *present = setup_hold(self->setup);
	pthread_mutex_unlock(&self->lock);
	return present;
}

bool service_replace_setup(service *self, setup *next, pvg_error **err)
{
	PVG_AUTO(setup) old = service_setup(self);
	struct limits unused;

	if (!read_limits(&unused, next->context, err))
		return false;
	if (!next->tokens->len && !self->listener.on_loopback)
		return pvg_fail(err, PVG_EUSAGE, "no token is left, and %s is not on loopback",
				self->url);
	if (!next->certificate != !old->certificate)
		return pvg_fail(err, PVG_EUSAGE, "turning TLS on or off needs a restart");
	pthread_mutex_lock(&self->lock);
	setup_release(self->setup);
	self->setup = setup_hold(next);
	pthread_mutex_unlock(&self->lock);
	note_certificate(next);
	return true;
}

static void notify_connection(void *data, struct MHD_Connection *connection, void **slot,
			      enum MHD_ConnectionNotificationCode code)
{
	service *self = data;

	if (code == MHD_CONNECTION_NOTIFY_STARTED) {
		PVG_AUTO(setup) present = service_setup(self);

		*slot = peers_add(&self->peers, connection, present->certificate);
	} else {
		peers_remove(&self->peers, *slot);
	}
}

/* A path is split before it is decoded, so that `%2F` cannot add a segment. */
static size_t leave_escaped(void *data, struct MHD_Connection *connection, char *text)
{
	return strlen(text);
}

bool service_start(service *self, pvg_error **err)
{
	static char priorities[] = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";
	const certificate *shown = self->setup->certificate;
	unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
	struct MHD_OptionItem tls[4] = { { MHD_OPTION_END } };

	if (shown) {
		flags |= MHD_USE_TLS;
		tls[0] = (struct MHD_OptionItem){ MHD_OPTION_HTTPS_MEM_CERT, 0, shown->chain };
		tls[1] = (struct MHD_OptionItem){ MHD_OPTION_HTTPS_MEM_KEY, 0, shown->key };
		tls[2] = (struct MHD_OptionItem){ MHD_OPTION_HTTPS_PRIORITIES, 0, priorities };
	}
	signal(SIGPIPE, SIG_IGN);
	self->daemon = MHD_start_daemon(
		flags, 0, NULL, NULL, request_handle, self, MHD_OPTION_LISTEN_SOCKET,
		self->listener.socket, MHD_OPTION_CONNECTION_LIMIT,
		(unsigned)self->limits.connections, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		(size_t)CONNECTION_MEMORY, MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
		MHD_OPTION_NOTIFY_COMPLETED, request_complete, self, MHD_OPTION_NOTIFY_CONNECTION,
		notify_connection, self, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
	if (!self->daemon)
		return pvg_fail(err, PVG_EIO, "cannot start the server: %m");
	return true;
}

void service_drop_idle(service *self)
{
	const GTimeSpan idle = (GTimeSpan)self->limits.idle_seconds * G_TIME_SPAN_SECOND;

	peers_drop_idle(&self->peers, g_get_monotonic_time() - idle);
}

/* An operation that has all its input always runs to its end. Transfers get a short grace. */
static void stop(service *self)
{
	const gint64 deadline = g_get_monotonic_time() + grace;

	self->stopping = true;
	MHD_quiesce_daemon(self->daemon);
	shutdown(self->listener.socket, SHUT_RDWR);
	while (peers_busy(&self->peers)) {
		const gint64 now = g_get_monotonic_time();

		if (now > deadline)
			peers_drop_all(&self->peers, now - grace);
		g_usleep(10 * G_TIME_SPAN_MILLISECOND);
	}
	MHD_stop_daemon(self->daemon);
	metrics_clear();
}

void service_free(service *self)
{
	if (!self)
		return;
	if (self->daemon)
		stop(self);
	pvg_close(&self->listener.socket);
	router_free(self->router);
	setup_release(self->setup);
	g_free(self->listener.address);
	g_free(self->metrics_slot);
	g_free(self->url);
	g_free(self);
}
