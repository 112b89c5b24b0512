/* Words replies by a route's tables, and sends them. */
#include "reply.h"

#include "input.h"
#include "peers.h"

#include <poll.h>
#include <provgate/json.h>
#include <string.h>
#include <sys/socket.h>

enum {
	DOWNLOAD_BLOCK = 256 << 10,
	LINGER_SECONDS = 30,
	LINGER_IDLE_MS = 2000,
};

/* For an error that its route does not list. */
static const struct pvg_route_error by_code[] = {
	[PVG_EIO] = { "internal_error", 500 },	      [PVG_EUSAGE] = { "bad_request", 400 },
	[PVG_EINVALID] = { "invalid_artifact", 422 }, [PVG_ENOTFOUND] = { "not_found", 404 },
	[PVG_EEXISTS] = { "already_exists", 409 },
};

void reply_add_header(reply *self, const char *name, const char *value)
{
	g_ptr_array_add(self->headers, g_strdup(name));
	g_ptr_array_add(self->headers, g_strdup(value));
}

static reply *reply_new(uint16_t status, const char *media_type)
{
	reply *self = g_new0(reply, 1);

	self->status = status;
	self->headers = g_ptr_array_new_with_free_func(g_free);
	reply_add_header(self, "Content-Type", media_type);
	reply_add_header(self, "X-Content-Type-Options", "nosniff");
	return self;
}

static reply *reply_json(uint16_t status, json_object *body)
{
	reply *self = reply_new(status, "application/json");

	self->body = pvg_json_print(&self->length, body, PVG_JSON_SAFE);
	return self;
}

reply *reply_text(const char *media_type, const char *text)
{
	reply *self = reply_new(200, media_type);

	self->body = g_strdup(text);
	self->length = strlen(text);
	return self;
}

void reply_free(reply *self)
{
	if (!self)
		return;
	g_ptr_array_unref(self->headers);
	g_free(self->body);
	g_free(self->code);
	g_free(self->message);
	g_free(self);
}

/* Adds the error to @body. */
static reply *error_in(json_object *body, uint16_t status, const char *code, const char *message,
		       const char *hint)
{
	json_object *error = pvg_json_set(body, "error", json_object_new_object());

	pvg_json_set_string(error, "code", code);
	pvg_json_set_string(error, "message", message);
	pvg_json_set_string(error, "hint", hint ?: "");
	reply *self = reply_json(status, body);
	self->code = g_strdup(code);
	self->message = g_strdup(message);
	return self;
}

reply *reply_error(uint16_t status, const char *code, const char *message, const char *hint)
{
	PVG_AUTO(json_object) body = json_object_new_object();

	return error_in(body, status, code, message, hint);
}

static reply *error_as(struct pvg_route_error as, const pvg_error *error)
{
	g_autofree char *message = pvg_error_text(error);
	reply *self = reply_error(as.status, as.name, message, error->hint);

	if (as.retry_after) {
		g_autofree char *seconds = g_strdup_printf("%u", as.retry_after);

		reply_add_header(self, "Retry-After", seconds);
	}
	return self;
}

struct pvg_route_error reply_fault_code(const struct pvg_route *route, enum fault fault)
{
	static const struct pvg_route_error undecodable[] = {
		[FAULT_SYNTAX] = { "invalid_json", 400 },
		[FAULT_MEDIA_TYPE] = { "unsupported_media_type", 415 },
		[FAULT_TOO_LARGE] = { "payload_too_large", 413 },
	};

	if (fault == FAULT_IDLE)
		return (struct pvg_route_error){ route->timeout, 408 };
	return fault == FAULT_INVALID || route->always_invalid ? route->invalid
							       : undecodable[fault];
}

reply *reply_fault(const struct pvg_route *route, enum fault fault, const pvg_error *error)
{
	if (route->bad_text && g_strcmp0(error->name, PARAMETER_BAD_TEXT) == 0)
		return error_as((struct pvg_route_error){ route->bad_text, 400 }, error);
	return error_as(reply_fault_code(route, fault), error);
}

reply *reply_failure(const struct pvg_route *route, const pvg_error *error)
{
	for (const struct pvg_route_error *row = route->errors; row && row->name; row++)
		if (g_strcmp0(error->name, row->name) == 0)
			return error_as(*row, error);
	if (g_strcmp0(error->name, "invalid_request") == 0 ||
	    g_strcmp0(error->name, route->invalid.name) == 0)
		return error_as(route->invalid, error);
	if (route->failed)
		return error_as((struct pvg_route_error){ route->failed, 500 }, error);

	struct pvg_route_error as = by_code[error->code < G_N_ELEMENTS(by_code) ? error->code : 0];
	as.name = error->name ?: as.name;
	return error_as(as, error);
}

static void append_quoted(GString *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			g_string_append_c(out, '\\');
		g_string_append_c(out, g_ascii_iscntrl(*text) ? '_' : *text);
	}
}

/* Adds the header, unless a member that it needs is absent. */
static void add_templated(reply *self, const struct pvg_header *header, const struct pvg_call *call)
{
	g_autoptr(GString) value = g_string_new(NULL);
	g_auto(GStrv) pieces = g_strsplit_set(header->value, "{}", -1);

	for (size_t i = 0; pieces[i]; i++) {
		if (i % 2 == 0) {
			g_string_append(value, pieces[i]);
			continue;
		}
		json_object *const sources[] = { call->head, call->output, call->input };
		const char *text = NULL;
		for (size_t s = 0; !text && s < G_N_ELEMENTS(sources); s++)
			text = pvg_json_string(sources[s], pieces[i]);
		if (!text)
			return;
		append_quoted(value, text);
	}
	reply_add_header(self, header->name, value->str);
}

static reply *refusal(const struct pvg_call *call)
{
	PVG_AUTO(json_object) body = json_object_is_type(call->output, json_type_object)
					     ? json_object_get(call->output)
					     : json_object_new_object();
	const char *hint = "the other members of this reply say why";

	if (call->status == PVG_REFUSED)
		return error_in(body, 409, "refused", "the gate refused", hint);
	return error_in(body, 500, "internal_error", "the gate could not tell", hint);
}

reply *reply_result(const struct pvg_route *route, const struct pvg_call *call)
{
	if (call->status != PVG_OK)
		return refusal(call);

	reply *self = route->download ? reply_new(route->status, route->download)
				      : reply_json(route->status, call->output);
	for (const struct pvg_header *row = route->reply_headers; row && row->name; row++)
		add_templated(self, row, call);
	return self;
}

static ssize_t read_download(void *data, uint64_t position, char *buffer, size_t capacity)
{
	const struct pvg_stream *download = data;
	size_t got;

	if (!download->read(&got, download->data, buffer, capacity, NULL))
		return MHD_CONTENT_READER_END_WITH_ERROR;
	return got ? (ssize_t)got : MHD_CONTENT_READER_END_OF_STREAM;
}

enum MHD_Result reply_queue(const reply *self, struct MHD_Connection *connection,
			    const struct pvg_stream *download)
{
	struct MHD_Response *response =
		self->body
			? MHD_create_response_from_buffer(self->length, self->body,
							  MHD_RESPMEM_PERSISTENT)
			: MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, DOWNLOAD_BLOCK,
							    read_download, (void *)download, NULL);

	if (!response)
		return MHD_NO;
	for (guint i = 0; i < self->headers->len; i += 2)
		MHD_add_response_header(response, self->headers->pdata[i],
					self->headers->pdata[i + 1]);
	const enum MHD_Result result = MHD_queue_response(connection, self->status, response);
	MHD_destroy_response(response);
	return result;
}

static bool await(int socket, short event)
{
	struct pollfd poller = { socket, event };

	return poll(&poller, 1, LINGER_IDLE_MS) > 0;
}

/* Closing with input unread resets the connection, and a client that sends all before it reads
 * would lose the reply. */
static void linger(int socket)
{
	const gint64 deadline = g_get_monotonic_time() + LINGER_SECONDS * G_TIME_SPAN_SECOND;
	char discarded[64 << 10];

	shutdown(socket, SHUT_WR);
	while (g_get_monotonic_time() < deadline && await(socket, POLLIN) &&
	       recv(socket, discarded, sizeof discarded, 0) > 0)
		;
}

/* Returns how many bytes left, which may be none yet; or a negative number. */
static ssize_t send_some(int socket, gnutls_session_t session, const char *bytes, size_t length)
{
	if (!session)
		return send(socket, bytes, length, MSG_NOSIGNAL);
	const ssize_t sent = gnutls_record_send(session, bytes, length);
	return sent == GNUTLS_E_AGAIN || sent == GNUTLS_E_INTERRUPTED ? 0 : sent;
}

void reply_interrupt(const reply *self, struct MHD_Connection *connection)
{
	const int socket = peer_socket(connection);
	gnutls_session_t session = tls_session(connection);
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Length: %zu\r\n",
			self->status, MHD_get_reason_phrase_for(self->status), self->length);
	for (guint i = 0; i < self->headers->len; i += 2)
		g_string_append_printf(text, "%s: %s\r\n", (char *)self->headers->pdata[i],
				       (char *)self->headers->pdata[i + 1]);
	g_string_append_len(g_string_append(text, "\r\n"), self->body, self->length);

	for (size_t done = 0; done < text->len && await(socket, POLLOUT);) {
		const ssize_t sent = send_some(socket, session, text->str + done, text->len - done);

		if (sent < 0)
			return;
		done += sent;
	}
	if (session)
		gnutls_bye(session, GNUTLS_SHUT_WR);
	linger(socket);
}
