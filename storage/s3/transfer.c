/* One signed HTTP exchange with a bucket, on a connection that is kept for the next. */
#include "s3.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <string.h>

/* A page of 1,000 keys of 1,024 bytes, all escaped, is below 4 MiB. */
#define MAX_DOCUMENT (16 << 20)
/* Fewer bytes a second than this, for the whole timeout, is a stall. */
#define MIN_SPEED 1024L
#define PATIENCE 20L
#define SOCKET_BUFFER (512L << 10)
#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

struct transfer {
	CURL *curl;
	const struct s3_request *request;
	s3_reply *reply;
	GString *text; /* a body that is not the requested range */
};

static size_t on_body(char *bytes, size_t size, size_t length, void *data)
{
	struct transfer *transfer = data;
	const struct s3_request *request = transfer->request;
	s3_reply *reply = transfer->reply;
	long status = 0;
	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);

	if (request->buffer && status / 100 == 2) {
		if (length > request->length - reply->received)
			return 0;
		memcpy((char *)request->buffer + reply->received, bytes, length);
		reply->received += length;
	} else {
		if (transfer->text->len + length > MAX_DOCUMENT)
			return 0;
		g_string_append_len(transfer->text, bytes, length);
	}
	return length;
}

static size_t on_header(char *line, size_t size, size_t length, void *data)
{
	s3_reply *reply = data;
	const struct {
		const char *start;
		char **value;
	} wanted[] = {
		{ "etag:", &reply->etag },
		{ "content-range:", &reply->range },
		{ "x-amz-bucket-region:", &reply->region },
		{ S3_WRITER_HEADER ":", &reply->writer },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
		size_t start = strlen(wanted[i].start);
		if (length < start || g_ascii_strncasecmp(line, wanted[i].start, start) != 0)
			continue;
		g_free(*wanted[i].value);
		*wanted[i].value = g_strstrip(g_strndup(line + start, length - start));
	}
	return length;
}

static PVG_PRINTF(2, 3) void add_header(struct curl_slist **headers, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *line = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	*headers = curl_slist_append(*headers, line);
	if (!*headers)
		abort();
}

static void add_md5(struct curl_slist **headers, const struct pvg_span *body)
{
	uint8_t sum[16];
	size_t length = sizeof sum;
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
	g_checksum_update(checksum, body->bytes, body->length);
	g_checksum_get_digest(checksum, sum, &length);
	g_autofree char *text = g_base64_encode(sum, length);
	add_header(headers, "Content-MD5: %s", text);
}

/* libcurl signs every header given here. It does not add the body's digest, which AWS requires
 * and checks the body against. */
static struct curl_slist *make_headers(s3_bucket *bucket, const struct s3_request *request)
{
	struct curl_slist *headers = NULL;
	const struct pvg_span *body = request->body;
	if (body) {
		pvg_digest digest = request->body_digest ? *request->body_digest
							 : pvg_sha256(bucket->context, body->bytes,
								      body->length);
		add_header(&headers, "x-amz-content-sha256: %s", PVG_DIGEST_HEX(&digest));
		add_header(&headers, "Content-Type: application/octet-stream");
		if (bucket->wants_md5)
			add_md5(&headers, body);
	} else {
		add_header(&headers, "x-amz-content-sha256: " EMPTY_SHA256);
	}
	if (bucket->token)
		add_header(&headers, "x-amz-security-token: %s", bucket->token);
	if (request->writer)
		add_header(&headers, S3_WRITER_HEADER ": %s", request->writer);
	if (request->if_absent)
		add_header(&headers, "If-None-Match: *");
	if (request->buffer)
		add_header(&headers, "Range: bytes=%" PRIu64 "-%" PRIu64, request->offset,
			   request->offset + request->length - 1);
	return headers;
}

static char *make_url(const s3_bucket *bucket, const struct s3_request *request)
{
	GString *url = g_string_new(bucket->url);
	g_string_append_c(url, '/');
	if (request->key) {
		g_string_append_uri_escaped(url, bucket->prefix, "/", false);
		g_string_append_uri_escaped(url, request->key, "/", false);
	}
	if (request->query)
		g_string_append_printf(url, "?%s", request->query);
	return g_string_free(url, false);
}

void s3_query_add(GString *query, const char *name, const char *value)
{
	if (!value)
		return;
	g_string_append_printf(query, "%s%s=", query->len ? "&" : "", name);
	g_string_append_uri_escaped(query, value, NULL, false);
}

static CURL *new_handle(const s3_bucket *bucket)
{
	CURL *curl = curl_easy_init();
	if (!curl)
		return NULL;
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "provgate");
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, SOCKET_BUFFER);
	curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, SOCKET_BUFFER);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)bucket->timeout);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, MIN_SPEED);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
	if (bucket->ca_bundle)
		curl_easy_setopt(curl, CURLOPT_CAINFO, bucket->ca_bundle);
	if (bucket->access_key) {
		curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, bucket->scope);
		curl_easy_setopt(curl, CURLOPT_USERNAME, bucket->access_key);
		curl_easy_setopt(curl, CURLOPT_PASSWORD, bucket->secret_key);
	}
	return curl;
}

static CURL *take_handle(s3_bucket *bucket)
{
	pthread_mutex_lock(&bucket->lock);
	GPtrArray *idle = bucket->idle;
	CURL *curl = idle->len ? g_ptr_array_steal_index(idle, idle->len - 1) : NULL;
	pthread_mutex_unlock(&bucket->lock);
	return curl ? curl : new_handle(bucket);
}

static void return_handle(s3_bucket *bucket, CURL *curl)
{
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
	pthread_mutex_lock(&bucket->lock);
	g_ptr_array_add(bucket->idle, curl);
	pthread_mutex_unlock(&bucket->lock);
}

static void set_method(CURL *curl, const struct s3_request *request)
{
	const struct pvg_span *body = request->body;
	curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)(body ? body->length : 0));
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body && body->length ? body->bytes : "");
	if (!body)
		curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
	curl_easy_setopt(curl, CURLOPT_NOBODY, (long)g_str_equal(request->method, "HEAD"));
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
}

static enum s3_outcome outcome_of(CURLcode code)
{
	switch (code) {
	case CURLE_OK:
		return S3_ANSWERED;
	case CURLE_OPERATION_TIMEDOUT:
		return S3_STALLED;
	case CURLE_URL_MALFORMAT:
	case CURLE_UNSUPPORTED_PROTOCOL:
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
	case CURLE_WRITE_ERROR:
		return S3_HOPELESS;
	default:
		return S3_BROKEN;
	}
}

enum s3_outcome s3_transfer(s3_reply *reply, s3_bucket *bucket, const struct s3_request *request)
{
	CURL *curl = take_handle(bucket);
	if (!curl) {
		reply->failure = g_strdup("libcurl cannot start");
		return S3_HOPELESS;
	}
	char detail[CURL_ERROR_SIZE] = "";
	g_autofree char *url = make_url(bucket, request);
	g_autoptr(GString) text = g_string_new(NULL);
	struct curl_slist *headers = make_headers(bucket, request);
	struct transfer transfer = { curl, request, reply, text };

	set_method(curl, request);
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, reply);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
			 bucket->timeout * (request->patient ? PATIENCE : 1));
	CURLcode code = curl_easy_perform(curl);

	long sent = 0;
	curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
	reply->sent = sent > 0;
	if (code == CURLE_OK) {
		curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
		reply->document = text->len ? s3_xml_parse(text->str, text->len) : NULL;
	} else if (code == CURLE_WRITE_ERROR) {
		reply->failure = text->len
					 ? g_strdup_printf("the reply is past the limit of %d MiB",
							   MAX_DOCUMENT >> 20)
					 : g_strdup("the server sent more than was asked for");
	} else {
		reply->failure = g_strdup(*detail ? detail : curl_easy_strerror(code));
	}
	return_handle(bucket, curl);
	curl_slist_free_all(headers);
	return outcome_of(code);
}

void s3_reply_clear(s3_reply *reply)
{
	json_object_put(reply->document);
	g_free(reply->failure);
	g_free(reply->etag);
	g_free(reply->range);
	g_free(reply->region);
	g_free(reply->writer);
	*reply = (s3_reply){ 0 };
}
