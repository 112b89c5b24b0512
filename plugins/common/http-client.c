/* One bounded HTTP request over libcurl. */
#include "http-client.h"

#include <curl/curl.h>
#include <glib.h>
#include <provgate/json.h>
#include <pthread.h>

#define MAX_QUOTED_CHARACTERS 400
#define MAX_HEADER_BYTES (256 * 1024)

typedef struct curl_slist curl_slist;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(curl_mime, curl_mime_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(curl_slist, curl_slist_free_all)

struct transfer {
	GString *body;
	size_t max_bytes, header_bytes;
};

static void start_curl(void)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

static size_t take_body(char *bytes, size_t one, size_t length, void *data)
{
	struct transfer *transfer = data;
	if (length > transfer->max_bytes - transfer->body->len)
		return 0;
	g_string_append_len(transfer->body, bytes, length);
	return length;
}

/* Older versions of libcurl keep any number of headers. */
static size_t take_header(char *bytes, size_t one, size_t length, void *data)
{
	struct transfer *transfer = data;
	transfer->header_bytes += length;
	return transfer->header_bytes > MAX_HEADER_BYTES ? 0 : length;
}

static bool make_headers(curl_slist **out, const struct http_request *request, pvg_error **err)
{
	*out = curl_slist_append(*out, "Expect:");
	if (request->body && !request->file)
		*out = curl_slist_append(*out, "Content-Type: application/json");
	if (!request->token)
		return true;
	for (const char *at = request->token; *at; at++)
		if (g_ascii_iscntrl(*at))
			return pvg_fail(err, PVG_EIO,
					"%s: the token holds a line break or another control "
					"character",
					request->url);
	g_autofree char *line = g_strconcat("Authorization: Bearer ", request->token, NULL);
	*out = curl_slist_append(*out, line);
	return true;
}

/* True if every option was taken. */
static bool set_rules(CURL *curl, const struct http_request *request)
{
	const char *ca_file = request->ca_file ? request->ca_file : g_getenv("SSL_CERT_FILE");
	return !curl_easy_setopt(curl, CURLOPT_URL, request->url) &&
	       !curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") &&
	       !curl_easy_setopt(curl, CURLOPT_PROXY, "") &&
	       !curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) &&
	       !curl_easy_setopt(curl, CURLOPT_USERAGENT, "provgate/" PACKAGE_VERSION) &&
	       !curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)request->seconds) &&
	       !curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)request->max_bytes) &&
	       (!ca_file || !*ca_file ||
		(!curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file) &&
		 !curl_easy_setopt(curl, CURLOPT_CAPATH, NULL)));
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

static bool fail_transfer(const struct http_request *request, const struct transfer *transfer,
			  CURLcode code, const char *detail, pvg_error **err)
{
	if (code == CURLE_OPERATION_TIMEDOUT)
		return pvg_fail(err, PVG_EIO, "%s: timed out: no complete reply in %u seconds",
				request->url, request->seconds);
	if (transfer->header_bytes > MAX_HEADER_BYTES)
		return pvg_fail(err, PVG_EIO, "%s: the reply's headers are larger than %d bytes",
				request->url, MAX_HEADER_BYTES);
	if (code == CURLE_FILESIZE_EXCEEDED || code == CURLE_WRITE_ERROR)
		return pvg_fail(err, PVG_EIO, "%s: the reply is larger than %zu bytes",
				request->url, request->max_bytes);
	return pvg_fail(err, PVG_EIO, "%s: %s", request->url,
			*detail ? detail : curl_easy_strerror(code));
}

bool http_send(http_reply **out, const struct http_request *request, pvg_error **err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_curl);

	char detail[CURL_ERROR_SIZE] = "";
	g_autoptr(curl_slist) headers = NULL;
	g_autoptr(GString) body = g_string_new(NULL);
	g_autofree char *text = request->body ? pvg_json_print(NULL, request->body, 0) : NULL;
	struct transfer transfer = { .body = body, .max_bytes = request->max_bytes };
	g_autoptr(curl_mime) form = NULL;
	g_autoptr(CURL) curl = curl_easy_init();
	if (!make_headers(&headers, request, err))
		return false;
	if (!curl || !set_rules(curl, request) ||
	    (request->file && !set_form(&form, curl, request)))
		return pvg_fail(err, PVG_EIO, "%s: libcurl cannot make this request", request->url);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
	if (text && !form)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, text);

	CURLcode code = curl_easy_perform(curl);
	if (code != CURLE_OK)
		return fail_transfer(request, &transfer, code, detail, err);
	long status = 0;
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	*out = g_new(http_reply, 1);
	**out = (http_reply){ .status = status, .length = body->len };
	(*out)->body = g_string_free(pvg_steal(&body), FALSE);
	return true;
}

void http_reply_free(http_reply *reply)
{
	if (reply)
		g_free(reply->body);
	g_free(reply);
}

bool http_check_status(const http_reply *reply, const struct http_request *request, pvg_error **err)
{
	if (reply->status / 100 == 2)
		return true;
	if (reply->status / 100 == 3)
		return pvg_fail(err, PVG_EIO, "%s answered HTTP %d; redirects are not followed",
				request->url, reply->status);
	if (request->token || !reply->length)
		return pvg_fail(err, PVG_EIO, "%s answered HTTP %d", request->url, reply->status);
	g_autofree char *quote =
		g_utf8_make_valid(reply->body, MIN(reply->length, 4 * MAX_QUOTED_CHARACTERS));
	if (g_utf8_strlen(quote, -1) > MAX_QUOTED_CHARACTERS)
		*g_utf8_offset_to_pointer(quote, MAX_QUOTED_CHARACTERS) = '\0';
	return pvg_fail(err, PVG_EIO, "%s answered HTTP %d: %s", request->url, reply->status,
			g_strchomp(quote));
}
