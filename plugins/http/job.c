/* Runs an operation for a request. One that streams, in or out, gets a thread of its own and a
 * channel to the connection's thread; any other runs on the connection's thread. */
#include "job.h"

#include "channel.h"
#include "form.h"
#include "header.h"
#include "input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <provgate/context.h>
#include <provgate/json.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { MAX_BOUNDARY_BYTES = 200, LARGE_JSON_BYTES = 64 << 10 };

/* As a tree, JSON can take 100 times its text, so only one large body is held as one at a time. */
static pthread_mutex_t large_json = PTHREAD_MUTEX_INITIALIZER;

struct job {
	const struct caller *caller;
	const struct endpoint *endpoint;
	const struct pvg_route *route;
	struct pvg_call call;
	pvg_error *error;
	reply *forbidden;
	uint64_t received;
	bool has_turn, has_large_json;

	GString *text; /* a JSON body */
	int spool;     /* a document */
	pvg_view *document;
	form *form;

	channel *channel;
	struct pvg_stream reader; /* the two ends of @channel */
	struct pvg_sink writer;
	pthread_t thread;
	bool running;
	atomic_bool cancelled;
	bool failed_alone; /* not for being cancelled */
};

job *job_new(const struct caller *caller, const struct endpoint *endpoint, json_object *input)
{
	job *self = g_new0(job, 1);

	self->caller = caller;
	self->endpoint = endpoint;
	self->route = &endpoint->route;
	self->call = (struct pvg_call){ sizeof self->call,
					caller->setup->context,
					input,
					.remote = true,
					.head = json_object_new_object(),
					.actor = caller->token ? caller->token->name : NULL };
	self->spool = -1;
	return self;
}

/* A body that streams waits for this before it is read, and any other once it is whole. */
static void await_turn(job *self)
{
	self->has_large_json = self->text && self->text->len > LARGE_JSON_BYTES;
	if (self->has_large_json)
		pthread_mutex_lock(&large_json);
	TEMP_FAILURE_RETRY(sem_wait(self->endpoint->turns));
	self->has_turn = true;
}

/* Turns share out the server's work. A client that sets the pace must not keep one from others. */
static void end_turn(void *data)
{
	job *self = data;

	if (self->has_turn)
		sem_post(self->endpoint->turns);
	self->has_turn = false;
}

/* The request's path and query were authorized before; this also sees its body. */
static bool is_authorized(job *self, pvg_error **err)
{
	if (!self->forbidden)
		self->forbidden =
			guard_authorize(self->caller, self->endpoint, self->call.input, true);
	if (self->forbidden)
		return pvg_fail(err, PVG_EUSAGE, "%s", self->forbidden->message);
	return true;
}

/* Fields may follow a form's file, and the operation acts only once the file has ended. */
static bool read_file(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	job *self = data;
	const struct pvg_stream file = form_file(self->form);

	if (!file.read(got, file.data, buffer, capacity, err))
		return false;
	return *got || is_authorized(self, err);
}

static void run(job *self)
{
	const struct pvg_stream file = { read_file, self };

	if (self->form) {
		if (!form_open(self->form, &self->error))
			return;
		self->call.in = &file;
	}
	if (is_authorized(self, &self->error) &&
	    !pvg_operation_run(&self->call, self->route->operation, &self->error) && !self->error)
		pvg_error_set(&self->error, PVG_EIO, "`%s` failed", self->route->operation);
	self->call.in = NULL;
}

static void *run_thread(void *data)
{
	job *self = data;

	run(self);
	end_turn(self);
	self->failed_alone = self->error && !self->cancelled;
	if (self->route->download && !self->error && self->call.status == PVG_OK)
		channel_finish(self->channel);
	else
		channel_break(self->channel);
	return NULL;
}

static void open_channel(job *self)
{
	self->channel = channel_new(self->route->download ? CHANNEL_WRITER : CHANNEL_READER,
				    end_turn, self);
	self->reader = channel_stream(self->channel);
	self->writer = channel_sink(self->channel);
}

static void start(job *self)
{
	self->running = pthread_create(&self->thread, NULL, run_thread, self) == 0;
	if (self->running)
		return;
	pvg_error_set(&self->error, PVG_EIO, "cannot start a thread");
	channel_break(self->channel);
}

static void join(job *self)
{
	if (self->running)
		pthread_join(self->thread, NULL);
	self->running = false;
}

static reply *outcome(job *self)
{
	join(self);
	if (self->forbidden)
		return pvg_steal(&self->forbidden);
	/* However the operation worded its failed read, the fault is the request's. */
	if (self->form && form_fault(self->form))
		return reply_fault(self->route, FAULT_INVALID, form_fault(self->form));
	return self->error ? reply_failure(self->route, self->error)
			   : reply_result(self->route, &self->call);
}

void job_cancel(job *self)
{
	self->cancelled = true;
	if (self->channel)
		channel_break(self->channel);
	join(self);
}

void job_free(job *self)
{
	if (!self)
		return;
	job_cancel(self);
	reply_free(self->forbidden);
	form_free(self->form);
	channel_free(self->channel);
	pvg_view_free(self->document);
	pvg_close(&self->spool);
	if (self->text)
		g_string_free(self->text, TRUE);
	pvg_error_free(self->error);
	json_object_put(self->call.input);
	json_object_put(self->call.output);
	json_object_put(self->call.head);
	end_turn(self);
	if (self->has_large_json)
		pthread_mutex_unlock(&large_json);
	g_free(self);
}

static reply *too_large(job *self)
{
	PVG_AUTO(pvg_error) error = NULL;

	job_cancel(self);
	pvg_error_set(&error, PVG_EINVALID,
		      "the body is larger than this route's %" PRIu64 " bytes", self->route->limit);
	return reply_fault(self->route, FAULT_TOO_LARGE, error);
}

static bool check_media_type(const struct pvg_route *route, const char *type, const char *encoding,
			     pvg_error **err)
{
	const char *wanted = input_media_type(route);

	if (wanted && !header_is(type, wanted)) {
		pvg_error_set(err, PVG_EINVALID, "the body is not declared as %s", wanted);
		return pvg_hint(err, "send it with `Content-Type: %s`", wanted);
	}
	if (encoding && !header_is(encoding, "identity")) {
		pvg_error_set(err, PVG_EINVALID, "the body has a Content-Encoding");
		return pvg_hint(err, "send it without one");
	}
	return true;
}

/* A document goes to a nameless file, so that many at once cost no heap and a kill leaves none. */
static bool open_spool(job *self, pvg_error **err)
{
	const char *home = pvg_context_home(self->call.context, err);

	if (!home || !pvg_make_directory(home, err))
		return false;
	g_autofree char *path = g_build_filename(home, ".request-XXXXXX", NULL);
	self->spool = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
	if (self->spool < 0 || unlink(path) != 0)
		return pvg_fail(err, PVG_EIO, "cannot keep the body in %s: %m", home);
	return true;
}

static reply *begin_stream(job *self, const char *type)
{
	open_channel(self);
	self->call.in = &self->reader;
	if (self->route->body == PVG_FORM_BODY) {
		g_autofree char *boundary = header_parameter(type, "boundary");

		if (!boundary || !*boundary || strlen(boundary) > MAX_BOUNDARY_BYTES) {
			pvg_error_set(&self->error, PVG_EINVALID,
				      "the Content-Type gives no usable boundary");
			return reply_fault(self->route, FAULT_INVALID, self->error);
		}
		self->form = form_new(&self->reader, boundary, self->route->file_part,
				      self->endpoint->operation, self->call.input);
	}
	start(self);
	/* What the operation refuses unread is refused before `100 Continue` invites the body. */
	return channel_await_reader(self->channel) ? NULL : outcome(self);
}

reply *job_begin(job *self, struct MHD_Connection *connection)
{
	const struct pvg_route *route = self->route;
	const char *type, *encoding, *length;

	if (!input_header(&type, connection, "Content-Type", &self->error) ||
	    !input_header(&encoding, connection, "Content-Encoding", &self->error) ||
	    !input_header(&length, connection, "Content-Length", &self->error))
		return reply_fault(route, FAULT_INVALID, self->error);
	if (route->body != PVG_NO_BODY && !check_media_type(route, type, encoding, &self->error))
		return reply_fault(route, FAULT_MEDIA_TYPE, self->error);
	if (length && g_ascii_strtoull(length, NULL, 10) > route->limit)
		return too_large(self);

	switch (route->body) {
	case PVG_NO_BODY:
		return NULL;
	case PVG_JSON_BODY:
		self->text = g_string_new(NULL);
		return NULL;
	case PVG_DOCUMENT_BODY:
		return open_spool(self, &self->error) ? NULL : outcome(self);
	default:
		await_turn(self);
		return begin_stream(self, type);
	}
}

reply *job_feed(job *self, const char *bytes, size_t length)
{
	bool taken = true;

	self->received += length;
	if (self->received > self->route->limit)
		return too_large(self);
	if (self->text)
		g_string_append_len(self->text, bytes, length);
	else if (self->spool >= 0)
		taken = pvg_write_all(self->spool, bytes, length, &self->error);
	else if (self->channel)
		taken = self->writer.write(self->writer.data, bytes, length, NULL);
	return taken ? NULL : outcome(self);
}

static reply *read_members(job *self)
{
	PVG_AUTO(json_object) body = NULL;

	if (!pvg_json_parse(&body, self->text->str, self->text->len,
			    PVG_JSON_BOM | PVG_JSON_BOUNDED, &self->error)) {
		pvg_error_locate(&self->error, "the body", 0);
		return reply_fault(self->route, FAULT_SYNTAX, self->error);
	}
	if (!input_add_members(self->call.input, self->endpoint, body, &self->error))
		return reply_fault(self->route, FAULT_INVALID, self->error);
	return NULL;
}

static reply *begin_download(job *self)
{
	/* The operation goes on while the headers are made, so they get what it cannot change. */
	struct pvg_call begun = { .input = self->call.input, .head = self->call.head };

	open_channel(self);
	self->call.out = &self->writer;
	start(self);
	return channel_await_writer(self->channel) ? reply_result(self->route, &begun)
						   : outcome(self);
}

reply *job_finish(job *self)
{
	if (self->channel) {
		channel_finish(self->channel);
		return outcome(self);
	}
	await_turn(self);
	reply *refusal = self->text ? read_members(self) : NULL;
	if (refusal)
		return refusal;
	if (self->spool >= 0 &&
	    !pvg_view_new(&self->document, self->spool, 0, self->received, &self->error))
		return outcome(self);
	self->call.document = self->document;
	if (self->route->download)
		return begin_download(self);
	run(self);
	return outcome(self);
}

const struct pvg_stream *job_download(const job *self)
{
	return &self->reader;
}

const pvg_error *job_late_error(const job *self)
{
	return self->failed_alone ? self->error : NULL;
}
