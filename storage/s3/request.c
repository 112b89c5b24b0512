/* Makes S3's requests and judges its replies: what to try again, and what to tell the user. */
#include "s3.h"

#include <provgate/shape.h>
#include <string.h>

/* A page of 1,000 keys of 1,024 bytes, all escaped, is below 4 MiB. */
#define MAX_DOCUMENT (16 << 20)

/* One request, over all its attempts. */
typedef struct exchange {
	s3_bucket *bucket;
	const struct s3_request *request;
	s3_reply *reply;
	const char *url;
	pvg_digest payload;
	bool sent_md5;
	s3_keys keys; /* of the last attempt */
	bool expired; /* the server has said so of those */
	bool renewed;
} s3_exchange;

static void clear_exchange(s3_exchange *self)
{
	s3_keys_clear(&self->keys);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(s3_exchange, clear_exchange)

static const struct refusal {
	const char *code;
	enum pvg_code kind;
	const char *hint;
} refusals[] = {
	{ "NoSuchKey", PVG_ENOTFOUND, NULL },
	{ "InvalidRange", PVG_EINVALID, NULL },
	{ "NoSuchBucket", PVG_EUSAGE,
	  "check the bucket's name and $AWS_ENDPOINT_URL; provgate creates no bucket" },
	{ "InvalidBucketName", PVG_EUSAGE, NULL },
	{ "InvalidAccessKeyId", PVG_EIO, "check $AWS_ACCESS_KEY_ID and $AWS_SESSION_TOKEN" },
	{ "SignatureDoesNotMatch", PVG_EIO, "check $AWS_SECRET_ACCESS_KEY" },
	{ "ExpiredToken", PVG_EIO, "renew the credentials and $AWS_SESSION_TOKEN" },
	{ "RequestTimeTooSkewed", PVG_EIO, "set this machine's clock" },
	{ "AccessDenied", PVG_EIO,
	  "reading needs s3:GetObject and s3:ListBucket; writing also s3:PutObject, "
	  "s3:DeleteObject and s3:AbortMultipartUpload" },
};

bool s3_reply_is(const s3_reply *reply, const char *code)
{
	return pvg_json_is(reply->document, "Code", code);
}

void s3_reply_clear(s3_reply *reply)
{
	http_reply_free(reply->http);
	json_object_put(reply->document);
	*reply = (s3_reply){ 0 };
}

static char *md5_of(const struct pvg_span *body)
{
	uint8_t sum[16];
	size_t length = sizeof sum;
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
	g_checksum_update(checksum, body->bytes, body->length);
	g_checksum_get_digest(checksum, sum, &length);
	return g_base64_encode(sum, length);
}

/* Returns NULL, or why there are no keys. */
static char *take_keys(struct exchange *exchange)
{
	const s3_bucket *bucket = exchange->bucket;
	g_auto(s3_keys) last = exchange->keys;
	PVG_AUTO(pvg_error) error = NULL;
	exchange->keys = (s3_keys){ 0 };
	const s3_keys *expired = exchange->expired ? &last : NULL;
	exchange->expired = false;
	if (s3_identity_keys(&exchange->keys, bucket->identity, &bucket->place, expired, &error))
		return NULL;
	return g_strjoin("; ", error->message, error->hint, NULL);
}

static char *authorize(void *data, GPtrArray *headers)
{
	struct exchange *exchange = data;
	const struct s3_request *request = exchange->request;
	s3_bucket *bucket = exchange->bucket;
	const char *payload = PVG_DIGEST_HEX(&exchange->payload);
	s3_reply_clear(exchange->reply);
	char *failure = take_keys(exchange);
	if (failure)
		return failure;

	g_ptr_array_add(headers, g_strconcat("x-amz-content-sha256: ", payload, NULL));
	if (request->body)
		g_ptr_array_add(headers, g_strdup("content-type: application/octet-stream"));
	exchange->sent_md5 = bucket->wants_md5;
	if (request->body && exchange->sent_md5) {
		g_autofree char *md5 = md5_of(request->body);
		g_ptr_array_add(headers, g_strconcat("content-md5: ", md5, NULL));
	}
	if (request->writer)
		g_ptr_array_add(headers, g_strconcat(S3_WRITER_HEADER ": ", request->writer, NULL));
	if (request->if_absent)
		g_ptr_array_add(headers, g_strdup("if-none-match: *"));
	if (exchange->keys.id)
		s3_sign(headers, &exchange->keys, bucket->region, request->method, exchange->url,
			payload);
	return NULL;
}

/* A 200 can carry an error, or a document that stops half way. */
static bool succeeded(int status, const s3_reply *reply, const struct s3_request *request)
{
	return status / 100 == 2 &&
	       (!request->document || pvg_json_is(reply->document, "root", request->document));
}

static bool may_pass(int status, const s3_reply *reply, const struct s3_request *request)
{
	const char *code = pvg_json_string(reply->document, "Code");
	if (code &&
	    g_strv_contains(PVG_WORDS("InternalError", "SlowDown", "ServiceUnavailable",
				      "RequestTimeout", "OperationAborted", "IncompleteBody"),
			    code))
		return true;
	/* After this a PUT may be sent again, but a multipart upload must start anew. */
	if (s3_reply_is(reply, S3_CONFLICT))
		return g_str_equal(request->method, "PUT");
	return status / 100 == 2 ? !code : http_may_pass(status);
}

static bool asks_for_md5(int status, const s3_reply *reply)
{
	const char *message = pvg_json_string(reply->document, "Message");
	return status == 400 && message && strcasestr(message, "Content-MD5");
}

static enum http_verdict judge(void *data, const http_reply *http)
{
	struct exchange *exchange = data;
	s3_reply *reply = exchange->reply;
	reply->document = http->length ? s3_xml_parse(http->body, http->length) : NULL;
	if (succeeded(http->status, reply, exchange->request))
		return HTTP_FINAL;
	if (!exchange->sent_md5 && asks_for_md5(http->status, reply)) {
		exchange->bucket->wants_md5 = true;
		return HTTP_RETRY_AT_ONCE;
	}
	if (!exchange->renewed &&
	    (s3_reply_is(reply, "ExpiredToken") || s3_reply_is(reply, "TokenRefreshRequired"))) {
		exchange->expired = exchange->renewed = true;
		return HTTP_RETRY_AT_ONCE;
	}
	return may_pass(http->status, reply, exchange->request) ? HTTP_RETRY : HTTP_FINAL;
}

static char *describe(void *data, const http_reply *http)
{
	const struct exchange *exchange = data;
	const s3_reply *reply = exchange->reply;
	const s3_keys *keys = &exchange->keys;
	const char *code = pvg_json_string(reply->document, "Code");
	const char *message = pvg_json_string(reply->document, "Message");
	GString *text = g_string_new(NULL);
	if (code)
		g_string_printf(text, "%s: %s", code, message ? message : "no reason given");
	else
		g_string_printf(text, "HTTP status %d, with no S3 document", http->status);

	/* A server may quote the request back. */
	if (keys->token)
		g_string_replace(text, keys->token, "[token]", 0);
	if (keys->secret)
		g_string_replace(text, keys->secret, "[secret]", 0);
	return g_string_free(text, false);
}

bool s3_fail(const s3_bucket *bucket, const struct s3_request *request, const char *why,
	     pvg_error **err)
{
	return pvg_fail(err, PVG_EIO, "cannot %s s3://%s/%s%s: %s", request->action, bucket->name,
			bucket->prefix, request->key ? request->key : "", why);
}

static bool refuse(struct exchange *exchange, pvg_error **err)
{
	const s3_bucket *bucket = exchange->bucket;
	const s3_reply *reply = exchange->reply;
	const http_reply *http = reply->http;
	const char *region = http_header(http, "x-amz-bucket-region");
	g_autofree char *why = http->failure ? g_strdup(http->failure) : describe(exchange, http);
	s3_fail(bucket, exchange->request, why, err);
	if (http->gave_up)
		return pvg_hint(err, "check the network and %s, then try again", bucket->url);
	if (region &&
	    (http->status / 100 == 3 || s3_reply_is(reply, "AuthorizationHeaderMalformed")))
		return pvg_hint(err, "the bucket is in %s: set $AWS_REGION to that", region);
	if (http->status == 403 && !exchange->keys.id)
		return pvg_hint(
			err, "no credentials were found: set $AWS_ACCESS_KEY_ID and "
			     "$AWS_SECRET_ACCESS_KEY or $AWS_PROFILE, or give this machine a role");

	for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
		if (!s3_reply_is(reply, refusals[i].code))
			continue;
		pvg_error_recode(err, refusals[i].kind);
		if (refusals[i].hint)
			pvg_error_hint(err, "%s", refusals[i].hint);
	}
	return false;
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

static pvg_digest digest_body(const s3_bucket *bucket, const struct s3_request *request)
{
	if (request->body_digest)
		return *request->body_digest;
	const struct pvg_span body = request->body ? *request->body : (struct pvg_span){ "", 0 };
	return pvg_sha256(bucket->context, body.bytes, body.length);
}

bool s3_send(s3_reply *reply, s3_bucket *bucket, const struct s3_request *request, pvg_error **err)
{
	g_autofree char *url = make_url(bucket, request);
	g_auto(s3_exchange) exchange = { bucket, request, reply, url,
					 digest_body(bucket, request) };
	const struct http_request http = {
		.url = url,
		.method = request->method,
		.max_bytes = MAX_DOCUMENT,
		.content = request->body,
		.buffer = request->buffer,
		.length = request->length,
		.ranged = request->buffer != NULL,
		.offset = request->offset,
		.service = &(struct http_service){ authorize, judge, describe, &exchange },
		.patient = request->patient,
		.once = request->once,
	};
	s3_reply_clear(reply);
	reply->http = http_fetch(bucket->client, &http);
	if (!succeeded(reply->http->status, reply, request))
		return refuse(&exchange, err);
	if (request->buffer && !http_holds_range(&reply->size, reply->http, &http))
		return s3_fail(bucket, request, "the server sent other bytes than were asked for",
			       err);
	return true;
}
