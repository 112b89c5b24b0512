/* Judges S3's replies: which failures to try again, for how long, and what to tell the user. */
#include "s3.h"

#include <provgate/shape.h>
#include <string.h>

#define FIRST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 5000
/* Each stall costs a whole timeout, so few are allowed. */
#define MAX_STALLS 2
/* Once one request has given up, the thousand that may be queued behind it should not each wait. */
#define OUTAGE_US G_USEC_PER_SEC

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

/* A 200 can carry an error, or a document that stops half way. */
static bool succeeded(const s3_reply *reply, const struct s3_request *request)
{
	return reply->status / 100 == 2 &&
	       (!request->document || pvg_json_is(reply->document, "root", request->document));
}

static bool may_pass(const s3_reply *reply, const struct s3_request *request)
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
	if (reply->status / 100 == 2)
		return !code;
	return reply->status == 408 || reply->status == 429 ||
	       (reply->status / 100 == 5 && reply->status != 501);
}

static bool asks_for_md5(const s3_reply *reply)
{
	const char *message = pvg_json_string(reply->document, "Message");
	return reply->status == 400 && message && strcasestr(message, "Content-MD5");
}

static char *describe(const s3_bucket *bucket, const s3_reply *reply)
{
	const char *code = pvg_json_string(reply->document, "Code");
	const char *message = pvg_json_string(reply->document, "Message");
	GString *text = g_string_new(reply->failure);
	if (code)
		g_string_printf(text, "%s: %s", code, message ? message : "no reason given");
	else if (reply->status)
		g_string_printf(text, "HTTP status %ld, with no S3 document", reply->status);

	/* A server may quote the request back. */
	if (bucket->token)
		g_string_replace(text, bucket->token, "[token]", 0);
	if (bucket->secret_key)
		g_string_replace(text, bucket->secret_key, "[secret]", 0);
	return g_string_free(text, false);
}

bool s3_fail(const s3_bucket *bucket, const struct s3_request *request, const char *why,
	     pvg_error **err)
{
	return pvg_fail(err, PVG_EIO, "cannot %s s3://%s/%s%s: %s", request->action, bucket->name,
			bucket->prefix, request->key ? request->key : "", why);
}

static bool refuse(const s3_bucket *bucket, const struct s3_request *request, const s3_reply *reply,
		   pvg_error **err)
{
	g_autofree char *why = describe(bucket, reply);
	s3_fail(bucket, request, why, err);
	if (reply->region &&
	    (reply->status / 100 == 3 || s3_reply_is(reply, "AuthorizationHeaderMalformed")))
		return pvg_hint(err, "the bucket is in %s: set $AWS_REGION to that", reply->region);
	if (reply->status == 403 && !bucket->access_key)
		return pvg_hint(err, "set $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY; "
				     "profiles and instance roles are not read");

	for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
		if (!s3_reply_is(reply, refusals[i].code))
			continue;
		pvg_error_recode(err, refusals[i].kind);
		if (refusals[i].hint)
			pvg_error_hint(err, "%s", refusals[i].hint);
	}
	return false;
}

static bool unreachable(const s3_bucket *bucket, const struct s3_request *request, const char *why,
			pvg_error **err)
{
	s3_fail(bucket, request, why, err);
	return pvg_hint(err, "check the network and %s, then try again", bucket->url);
}

static bool give_up(s3_bucket *bucket, const struct s3_request *request, const s3_reply *reply,
		    uint32_t attempts, pvg_error **err)
{
	g_autofree char *cause = describe(bucket, reply);
	g_autofree char *why = g_strdup_printf("%s (gave up after attempt %u)", cause, attempts);
	pthread_mutex_lock(&bucket->lock);
	g_free(bucket->outage);
	bucket->outage = g_strdup(why);
	bucket->outage_ends = g_get_monotonic_time() + OUTAGE_US;
	pthread_mutex_unlock(&bucket->lock);
	return unreachable(bucket, request, why, err);
}

static char *present_outage(s3_bucket *bucket)
{
	pthread_mutex_lock(&bucket->lock);
	char *why = g_get_monotonic_time() < bucket->outage_ends ? g_strdup(bucket->outage) : NULL;
	pthread_mutex_unlock(&bucket->lock);
	return why;
}

void s3_back_off(uint32_t failures)
{
	int32_t longest = MIN(FIRST_PAUSE_MS << MIN(failures - 1, 16), LONGEST_PAUSE_MS);
	/* The jitter keeps a fleet from returning all at once. */
	g_usleep(1000UL * g_random_int_range(longest / 2, longest + 1));
}

bool s3_send(s3_reply *reply, s3_bucket *bucket, const struct s3_request *request, pvg_error **err)
{
	uint32_t failures = 0, stalls = 0;
	for (;;) {
		g_autofree char *outage = request->parting ? NULL : present_outage(bucket);
		if (outage)
			return unreachable(bucket, request, outage, err);

		bool sent = reply->sent, had_md5 = bucket->wants_md5;
		s3_reply_clear(reply);
		enum s3_outcome outcome = s3_transfer(reply, bucket, request);
		reply->sent |= sent;
		if (succeeded(reply, request))
			return true;
		if (!had_md5 && asks_for_md5(reply)) {
			bucket->wants_md5 = true;
			continue;
		}
		if (outcome == S3_HOPELESS || (outcome == S3_ANSWERED && !may_pass(reply, request)))
			return refuse(bucket, request, reply, err);

		stalls += outcome == S3_STALLED;
		if (++failures == bucket->attempts || stalls == MAX_STALLS || request->parting)
			return give_up(bucket, request, reply, failures, err);
		s3_back_off(failures);
	}
}
