/* The life of a request: admit it, feed its body to a job, reply, and account for it. */
#include "request.h"

#include "guard.h"
#include "input.h"
#include "job.h"
#include "metrics.h"
#include "page.h"
#include "service.h"

#include <provgate/json.h>
#include <string.h>

struct request {
	struct service *service;
	struct MHD_Connection *connection;
	char *method, *path;
	gint64 started;
	struct caller caller;
	const struct endpoint *endpoint; /* NULL unless it was admitted and has a route */
	job *job;
	reply *reply; /* once it is known */
};

static const char *header(const struct request *self, const char *name)
{
	return MHD_lookup_connection_value(self->connection, MHD_HEADER_KIND, name);
}

static bool has_body(const struct request *self)
{
	const char *length = header(self, "Content-Length");

	return header(self, "Transfer-Encoding") || (length && strcmp(length, "0") != 0);
}

static bool is_read(const char *method)
{
	return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
}

static reply *shutting_down(void)
{
	return reply_error(503, "server_shutting_down", "the server is stopping",
			   "send the request again once it is back");
}

static reply *no_route(const struct request *self, char **segments)
{
	static const char hint[] = "GET /openapi.json lists the routes";
	g_autofree char *allowed = router_methods(self->service->router, segments);

	if (!allowed)
		return reply_error(404, "not_found", "there is no such route", hint);
	reply *refusal =
		reply_error(405, "method_not_allowed", "this path has no such method", hint);
	reply_add_header(refusal, "Allow", allowed);
	return refusal;
}

/* The library would read a body in any other coding until the connection closes. */
static bool check_framing(const struct request *self, pvg_error **err)
{
	const char *coding;

	if (!input_header(&coding, self->connection, "Transfer-Encoding", err))
		return false;
	if (coding &&
	    (g_ascii_strcasecmp(coding, "chunked") != 0 || header(self, "Content-Length")))
		return pvg_fail(err, PVG_EINVALID,
				"a body must have a Content-Length or be chunked, and not both");
	return true;
}

static reply *begin(struct request *self)
{
	g_auto(GStrv) segments = g_strsplit(self->path, "/", -1);
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(pvg_error) error = NULL;
	reply *refusal = guard_identify(&self->caller, self->connection, self->path);

	if (refusal)
		return refusal;
	if (self->service->stopping)
		return shutting_down();
	if (self->service->has_page && page_has(self->path) && is_read(self->method))
		return page_reply(self->path);
	self->endpoint = router_find(self->service->router, self->method, segments);
	if (!self->endpoint)
		return no_route(self, segments);
	const bool sound =
		check_framing(self, &error) &&
		input_add_request(input, self->endpoint, self->connection, segments, &error);
	refusal = guard_authorize(&self->caller, self->endpoint, input, false);
	if (refusal)
		return refusal;
	if (!sound)
		return reply_fault(&self->endpoint->route, FAULT_INVALID, error);
	if (self->service->metrics_slot && strcmp(self->path, "/metrics") == 0)
		pvg_json_set_string(input, "slot", self->service->metrics_slot);
	self->job = job_new(&self->caller, self->endpoint, pvg_steal(&input));
	if (self->endpoint->route.optional_body && !has_body(self))
		return NULL;
	return job_begin(self->job, self->connection);
}

/* The reply to a request whose body stopped short. */
static reply *abandon(struct request *self)
{
	const bool dropped = peer_dropped(self->connection);
	PVG_AUTO(pvg_error) error = NULL;

	job_cancel(self->job);
	if (dropped && self->service->stopping)
		return shutting_down();
	pvg_error_set(&error, PVG_EINVALID, "%s",
		      dropped ? "the body stopped arriving" : "the body was cut short");
	pvg_error_hint(&error, "nothing was kept; send the request again");
	return reply_fault(&self->endpoint->route, dropped ? FAULT_IDLE : FAULT_INVALID, error);
}

/* Only a download needs its job any longer, and a slow client must not keep the route's turn. */
static void settle(struct request *self, reply *answer)
{
	self->reply = answer;
	if (answer && answer->body)
		job_free(pvg_steal(&self->job));
}

static enum MHD_Result send_reply(const struct request *self)
{
	const bool download = !self->reply->body;

	peer_enter(self->connection, PHASE_REPLY);
	/* The library ends even a HEAD's absent body with a last chunk, which would be taken for
	 * the start of the next reply. */
	if (download && strcmp(self->method, "HEAD") == 0)
		reply_add_header(self->reply, "Connection", "close");
	return reply_queue(self->reply, self->connection,
			   download ? job_download(self->job) : NULL);
}

enum MHD_Result request_handle(void *data, struct MHD_Connection *connection, const char *path,
			       const char *method, const char *version, const char *bytes,
			       size_t *length, void **slot)
{
	struct request *self = *slot;

	peer_enter(connection, PHASE_WORKING);
	if (!self) {
		*slot = self = g_new(struct request, 1);
		*self = (struct request){ data,
					  connection,
					  g_strdup(method),
					  g_strdup(path),
					  g_get_monotonic_time(),
					  { service_setup(data) } };
		metrics_begin();
		settle(self, begin(self));
	} else if (*length) {
		settle(self, peer_dropped(connection) ? abandon(self)
						      : job_feed(self->job, bytes, *length));
		*length = 0;
	} else {
		settle(self, self->reply ?: job_finish(self->job));
		return send_reply(self);
	}
	if (self->reply && has_body(self)) {
		peer_enter(connection, PHASE_REPLY);
		reply_interrupt(self->reply, connection);
		return MHD_NO;
	}
	peer_enter(connection, PHASE_BODY);
	return MHD_YES;
}

/* Only the path is told of: headers, queries and bodies may hold secrets. */
static void account(const struct request *self)
{
	const struct pvg_printer log = { stderr };
	const gint64 elapsed = g_get_monotonic_time() - self->started;
	const pvg_error *late = self->job ? job_late_error(self->job) : NULL;
	g_autofree char *cause = late ? pvg_error_text(late) : NULL;
	const char *message = cause ?: self->reply->message;
	const unsigned status = late ? 500 : self->reply->status;

	metrics_end(self->endpoint ? &self->endpoint->route : NULL, status, elapsed);
	if (status < 500 && !self->service->log_requests)
		return;
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%FT%TZ");
	flockfile(stderr);
	pvg_print_line(&log, "%s %s %s %u %" G_GINT64_FORMAT "ms%s%s", time, self->method,
		       self->path, status, elapsed / G_TIME_SPAN_MILLISECOND,
		       status < 500 ? "" : " ", status < 500 ? "" : message);
	funlockfile(stderr);
}

void request_complete(void *data, struct MHD_Connection *connection, void **slot,
		      enum MHD_RequestTerminationCode code)
{
	struct request *self = pvg_steal(slot);

	if (!self)
		return;
	peer_enter(connection, PHASE_WORKING);
	if (!self->reply) {
		settle(self, abandon(self));
		/* On any other code the library has replied itself, or the client has gone. */
		if (code == MHD_REQUEST_TERMINATED_CLIENT_ABORT)
			reply_interrupt(self->reply, connection);
	}
	if (self->job)
		job_cancel(self->job);
	account(self);
	job_free(self->job);
	reply_free(self->reply);
	setup_release(self->caller.setup);
	g_free(self->method);
	g_free(self->path);
	g_free(self);
	peer_enter(connection, PHASE_HEADERS);
}
