/* One bounded exchange over libcurl, on a connection that is kept for the next. */
#include "internal.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <provgate/json.h>
#include <string.h>
#include <unistd.h>

/* Older versions of libcurl take any number of headers. */
#define MAX_HEADER_BYTES (256 * 1024)
/* Fewer bytes a second than this, for the whole timeout, is a stall. */
#define MIN_SPEED 1024L
#define PATIENCE 20L
#define SOCKET_BUFFER (512L << 10)

typedef struct curl_slist curl_slist;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(curl_slist, curl_slist_free_all)

struct transfer {
	CURL *curl;
	const struct http_request *request;
	http_reply *reply;
	GString *body;
	size_t header_bytes;
};

static void start_curl(void)
{
	/* If this fails, so does curl_easy_init(), which is checked. */
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

http_client *http_client_new(const struct http_settings *settings)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_curl);

	http_client *client = g_new(http_client, 1);
	*client = (http_client){ .settings = *settings,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .idle = g_ptr_array_new_with_free_func(curl_easy_cleanup) };
	const char *ca_file = settings->ca_file;
	client->settings.ca_file = ca_file && *ca_file ? g_strdup(ca_file) : NULL;
	return client;
}

void http_client_free(http_client *client)
{
	if (!client)
		return;
	g_ptr_array_unref(client->idle);
	g_free((char *)client->settings.ca_file);
	g_free(client->outage);
	g_free(client);
}

http_reply *http_reply_new(const char *url, char *failure)
{
	http_reply *reply = g_new(http_reply, 1);
	*reply = (http_reply){
		.body = g_strdup(""),
		.headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.url = g_strdup(url),
		.failure = failure,
	};
	return reply;
}

void http_reply_free(http_reply *reply)
{
	if (!reply)
		return;
	g_hash_table_unref(reply->headers);
	g_free(reply->body);
	g_free(reply->url);
	g_free(reply->failure);
	g_free(reply);
}

const char *http_header(const http_reply *reply, const char *name)
{
	return g_hash_table_lookup(reply->headers, name);
}

static int status_of(CURL *curl)
{
	long status = 0;
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

/* Takes over @why. Returns what makes libcurl stop. */
static size_t cut_off(const struct transfer *transfer, char *why)
{
	transfer->reply->failure = why;
	transfer->reply->cut_status = status_of(transfer->curl);
	return 0;
}

static size_t take_content(const struct transfer *transfer, const char *bytes, size_t length)
{
	const struct http_request *request = transfer->request;
	http_reply *reply = transfer->reply;
	if (length > request->length - reply->received)
		return cut_off(transfer, g_strdup("the server sent more than was asked for"));
	if (request->buffer)
		memcpy((char *)request->buffer + reply->received, bytes, length);
	for (size_t done = 0; request->spool && done < length;) {
		const ssize_t written = pwrite(*request->spool, bytes + done, length - done,
					       request->offset + reply->received + done);
		if (written < 0) {
			reply->failure = g_strdup_printf("cannot write a temporary file: %m");
			return 0;
		}
		done += written;
	}
	reply->received += length;
	return length;
}

static char *describe_limit(size_t bytes)
{
	return g_strdup_printf("the reply is larger than %zu bytes", bytes);
}

static size_t take_body(char *bytes, size_t one, size_t length, void *data)
{
	const struct transfer *transfer = data;
	const struct http_request *request = transfer->request;
	if ((request->buffer || request->spool) && status_of(transfer->curl) / 100 == 2)
		return take_content(transfer, bytes, length);
	if (length > request->max_bytes - transfer->body->len)
		return cut_off(transfer, describe_limit(request->max_bytes));
	g_string_append_len(transfer->body, bytes, length);
	return length;
}

static size_t take_header(char *line, size_t one, size_t length, void *data)
{
	struct transfer *transfer = data;
	http_reply *reply = transfer->reply;
	transfer->header_bytes += length;
	if (transfer->header_bytes > MAX_HEADER_BYTES) {
		reply->failure = g_strdup_printf("the reply's headers are larger than %d bytes",
						 MAX_HEADER_BYTES);
		return 0;
	}
	/* What came before was a proxy's reply, or an interim one. */
	if (length > 5 && memcmp(line, "HTTP/", 5) == 0) {
		g_hash_table_remove_all(reply->headers);
		return length;
	}
	const char *colon = memchr(line, ':', length);
	if (!colon)
		return length;
	char *name = g_ascii_strdown(line, colon - line);
	g_autofree char *value = g_strstrip(g_strndup(colon + 1, line + length - colon - 1));
	const char *earlier = http_header(reply, name);
	g_hash_table_replace(reply->headers, name,
			     earlier ? g_strconcat(earlier, ", ", value, NULL) : pvg_steal(&value));
	return length;
}

/* False if @line could end the header and start another. */
static bool add_line(curl_slist **lines, const char *line)
{
	for (const char *at = line; *at; at++)
		if (g_ascii_iscntrl(*at))
			return false;
	*lines = curl_slist_append(*lines, line);
	if (!*lines)
		abort();
	return true;
}

static bool make_headers(curl_slist **out, const struct http_request *request,
			 const GPtrArray *more)
{
	bool clean = true;
	if (request->body)
		add_line(out, "Expect:");
	if (request->body && !request->file)
		add_line(out, "Content-Type: application/json");
	if (request->token) {
		g_autofree char *line = g_strconcat("Authorization: Bearer ", request->token, NULL);
		clean &= add_line(out, line);
	}
	if (request->buffer || request->spool)
		add_line(out, "Accept-Encoding: identity");
	if (request->ranged) {
		g_autofree char *line =
			g_strdup_printf("Range: bytes=%" PRIu64 "-%" PRIu64, request->offset,
					request->offset + request->length - 1);
		add_line(out, line);
	}
	for (const char *const *line = request->headers; line && *line; line++)
		clean &= add_line(out, *line);
	for (guint i = 0; more && i < more->len; i++)
		clean &= add_line(out, more->pdata[i]);
	return clean;
}

/* False unless libcurl takes each option on which safety rests. */
static bool set_connection(CURL *curl, const struct http_settings *settings,
			   const struct http_request *request)
{
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	/* Ranges side by side are faster only on connections of their own. */
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "provgate/" PACKAGE_VERSION);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, SOCKET_BUFFER);
	curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, SOCKET_BUFFER);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)request->seconds);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)settings->timeout);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, settings->timeout ? MIN_SPEED : 0L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
			 settings->timeout * (request->patient ? PATIENCE : 1));
	if (settings->direct || http_is_loopback(request->url))
		if (curl_easy_setopt(curl, CURLOPT_PROXY, ""))
			return false;
	/* The file alone would be trusted on top of the system's directory of roots. */
	if (settings->ca_file)
		if (curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file) ||
		    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL))
			return false;
	return !curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") &&
	       !curl_easy_setopt(curl, CURLOPT_URL, request->url);
}

static bool set_form(curl_mime **form, CURL *curl, const struct http_request *request)
{
	*form = curl_mime_init(curl);
	json_object_object_foreach(request->body, name, value) {
		curl_mimepart *field = curl_mime_addpart(*form);
		if (curl_mime_name(field, name) ||
		    curl_mime_data(field, json_object_get_string(value), CURL_ZERO_TERMINATED))
			return false;
	}
	curl_mimepart *file = curl_mime_addpart(*form);
	return !curl_mime_name(file, request->file_part) &&
	       !curl_mime_filedata(file, request->file) &&
	       !curl_easy_setopt(curl, CURLOPT_MIMEPOST, *form);
}

static bool set_body(curl_mime **form, CURL *curl, const struct http_request *request)
{
	const struct pvg_span *content = request->content;
	if (request->file)
		return set_form(form, curl, request);
	if (request->body) {
		g_autofree char *text = pvg_json_print(NULL, request->body, 0);
		curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, text);
	} else if (content) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)content->length);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, content->length ? content->bytes : "");
	}
	if (g_strcmp0(request->method, "HEAD") == 0)
		curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	return true;
}

static enum http_outcome outcome_of(CURLcode code)
{
	switch (code) {
	case CURLE_OK:
		return HTTP_ANSWERED;
	case CURLE_OPERATION_TIMEDOUT:
		return HTTP_STALLED;
	case CURLE_URL_MALFORMAT:
	case CURLE_UNSUPPORTED_PROTOCOL:
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
	case CURLE_FILESIZE_EXCEEDED:
	case CURLE_WRITE_ERROR:
		return HTTP_HOPELESS;
	default:
		return HTTP_BROKEN;
	}
}

static enum http_outcome perform(http_reply *reply, CURL *curl, const struct http_request *request)
{
	char detail[CURL_ERROR_SIZE] = "";
	struct transfer transfer = { curl, request, reply, g_string_new(NULL) };
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
	if (!request->buffer && !request->spool && g_strcmp0(request->method, "HEAD") != 0)
		curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)request->max_bytes);
	const CURLcode code = curl_easy_perform(curl);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);

	long sent = 0;
	curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
	reply->sent = sent > 0;
	reply->untrusted = code == CURLE_PEER_FAILED_VERIFICATION;
	reply->length = transfer.body->len;
	g_free(reply->body);
	reply->body = g_string_free(transfer.body, false);
	if (reply->failure)
		return HTTP_HOPELESS;
	if (code == CURLE_OK)
		reply->status = status_of(curl);
	else if (code == CURLE_FILESIZE_EXCEEDED)
		cut_off(&transfer, describe_limit(request->max_bytes));
	else if (code == CURLE_OPERATION_TIMEDOUT && request->seconds)
		reply->failure = g_strdup_printf("timed out: no complete reply in %u seconds",
						 request->seconds);
	else
		reply->failure = g_strdup(*detail ? detail : curl_easy_strerror(code));
	return outcome_of(code);
}

static CURL *take_handle(http_client *client)
{
	pthread_mutex_lock(&client->lock);
	GPtrArray *idle = client->idle;
	CURL *curl = idle->len ? g_ptr_array_steal_index(idle, idle->len - 1) : NULL;
	pthread_mutex_unlock(&client->lock);
	return curl ? curl : curl_easy_init();
}

static void return_handle(http_client *client, CURL *curl)
{
	if (!curl)
		return;
	curl_easy_reset(curl);
	pthread_mutex_lock(&client->lock);
	g_ptr_array_add(client->idle, curl);
	pthread_mutex_unlock(&client->lock);
}

enum http_outcome http_transfer(http_reply **out, http_client *client,
				const struct http_request *request, const GPtrArray *more)
{
	http_reply *reply = *out = http_reply_new(request->url, NULL);
	g_autoptr(curl_slist) headers = NULL;
	if (!make_headers(&headers, request, more)) {
		reply->failure =
			g_strdup("the token holds a line break or another control character");
		return HTTP_HOPELESS;
	}
	CURL *curl = take_handle(client);
	curl_mime *form = NULL;
	enum http_outcome outcome = HTTP_HOPELESS;
	if (curl && set_connection(curl, &client->settings, request) &&
	    set_body(&form, curl, request)) {
		curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
		outcome = perform(reply, curl, request);
	} else {
		reply->failure = g_strdup("libcurl cannot make this request");
	}
	/* The form refers to the handle, which another thread may take. */
	curl_mime_free(form);
	return_handle(client, curl);
	return outcome;
}
