/* The S3 storage backend: its entry point, and the calls on one existing key. */
#include "s3.h"

#include <inttypes.h>
#include <provgate/plugin.h>
#include <string.h>

static bool s3_open(void **self, pvg_context *context, const char *location, pvg_error **err)
{
	s3_bucket *bucket = NULL;
	if (!s3_bucket_new(&bucket, context, location, err))
		return false;
	*self = bucket;
	return true;
}

static void s3_close(void *self)
{
	s3_bucket_free(self);
}

uint64_t s3_version(const s3_bucket *bucket, const char *etag)
{
	/* Servers differ on whether a listing has the quotes that the header has. */
	const char *start = etag ? etag + (*etag == '"') : "";
	pvg_digest digest = pvg_sha256(bucket->context, start, strcspn(start, "\""));
	uint64_t version;
	memcpy(&version, digest.bytes, sizeof version);
	return version;
}

/* This asks for the first byte. A failed HEAD has no body, so it cannot tell a missing key from a
 * missing bucket, or name what is wrong with the credentials. */
bool s3_probe(s3_reply *reply, s3_bucket *bucket, const char *key, bool once, pvg_error **err)
{
	char byte;
	struct s3_request request = { .action = "read",
				      .method = "GET",
				      .key = key,
				      .buffer = &byte,
				      .length = 1,
				      .once = once };
	PVG_AUTO(pvg_error) error = NULL;
	if (s3_send(reply, bucket, &request, &error))
		return true;
	if (reply->http->status != 416)
		return pvg_forward(err, &error);

	/* It has no first byte. */
	request.method = "HEAD";
	request.buffer = NULL;
	return s3_send(reply, bucket, &request, err);
}

static bool s3_stat(struct pvg_entry *out, void *self, const char *key, pvg_error **err)
{
	g_auto(s3_reply) reply = { 0 };
	if (!s3_probe(&reply, self, key, false, err))
		return false;
	*out = (struct pvg_entry){ .size = reply.size,
				   .version = s3_version(self, http_header(reply.http, "etag")) };
	return true;
}

static bool s3_read(void *self, const char *key, void *buffer, size_t length, uint64_t offset,
		    pvg_error **err)
{
	const struct s3_request request = { .action = "read",
					    .method = "GET",
					    .key = key,
					    .buffer = buffer,
					    .length = length,
					    .offset = offset };
	g_auto(s3_reply) reply = { 0 };
	if (!s3_send(&reply, self, &request, err))
		return false;
	if (reply.http->received == length)
		return true;
	g_autofree char *why = g_strdup_printf("it ends after %" PRIu64 " bytes, before %" PRIu64,
					       reply.size, offset + length);
	s3_fail(self, &request, why, err);
	return pvg_recode(err, PVG_EINVALID);
}

static bool s3_remove(void *self, const char *key, pvg_error **err)
{
	const struct s3_request request = { .action = "delete", .method = "DELETE", .key = key };
	g_auto(s3_reply) reply = { 0 };
	PVG_AUTO(pvg_error) error = NULL;
	return s3_send(&reply, self, &request, &error) || error->code == PVG_ENOTFOUND ||
	       pvg_forward(err, &error);
}

static const struct pvg_backend backend = {
	.size = sizeof backend,
	.open = s3_open,
	.close = s3_close,
	.stat = s3_stat,
	.list = s3_list,
	.read = s3_read,
	.put = s3_put,
	.remove = s3_remove,
	.sweep = s3_sweep,
};

PVG_PLUGIN(.description = "buckets of Amazon S3 and compatible servers", .backend = &backend);
