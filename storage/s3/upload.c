/* Creates an object unless its key is taken: in one request, or in parts sent side by side. */
#include "s3.h"

#include <errno.h>
#include <fcntl.h>
#include <provgate/context.h>
#include <provgate/io.h>

/* S3 takes at most 10,000 parts of 5 MiB to 5 GiB. */
#define PART_SIZE (UINT64_C(16) << 20)
#define MAX_PARTS 10000

struct upload {
	s3_bucket *bucket;
	const char *key;
	const struct pvg_content *content;
	int fd;		    /* of the content, unless it is in memory */
	const char *writer; /* random, and stored with the object */

	/* Of a multipart upload. */
	const char *id;
	uint64_t part_size;
	char **etags;
};

/* Sends @request with part of the content as its body. Only that part is mapped, and only now. */
static bool send_range(s3_reply *reply, const struct upload *upload, struct s3_request request,
		       uint64_t offset, uint64_t length, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	if (upload->fd >= 0 && !pvg_view_new(&view, upload->fd, offset, length, err))
		return false;
	const char *memory = upload->content->bytes ? upload->content->bytes : "";
	const struct pvg_span body = { view ? view->bytes : memory + offset, length };
	request.action = "write";
	request.method = "PUT";
	request.key = upload->key;
	request.body = &body;
	return s3_send(reply, upload->bucket, &request, err) &&
	       (!view || pvg_view_check(view, err));
}

static bool taken(const struct upload *upload, pvg_error **err)
{
	return pvg_fail(err, PVG_EEXISTS, "s3://%s/%s%s exists", upload->bucket->name,
			upload->bucket->prefix, upload->key);
}

/* Decides what a failed conditional write did. An attempt whose reply was lost may have landed, and
 * then the next is refused by the writer's own object. libcurl itself repeats a request when a kept
 * connection dies, so this holds of the first refusal too. Equal bytes would not prove whose the
 * object is: two racers may send the same. */
static bool find_outcome(const struct upload *upload, const s3_reply *failed, pvg_error **cause,
			 pvg_error **err)
{
	if (!failed->http || !failed->http->sent)
		return pvg_forward(err, cause);

	bool refused = failed->http->status == 412;
	g_auto(s3_reply) reply = { 0 };
	PVG_AUTO(pvg_error) error = NULL;
	if (s3_probe(&reply, upload->bucket, upload->key, !refused, &error))
		return g_strcmp0(http_header(reply.http, S3_WRITER_HEADER), upload->writer) == 0 ||
		       taken(upload, err);
	if (error->code == PVG_ENOTFOUND)
		return refused ? taken(upload, err) : pvg_forward(err, cause);
	if (failed->http->status / 100 == 4 && !refused)
		return pvg_forward(err, cause);
	pvg_error_move(err, refused ? &error : cause);
	return pvg_hint(err, "the write may have landed; look again when the bucket answers");
}

static bool put_whole(const struct upload *upload, pvg_error **err)
{
	const struct s3_request request = { .body_digest = upload->content->digest,
					    .writer = upload->writer,
					    .if_absent = true };
	g_auto(s3_reply) reply = { 0 };
	PVG_AUTO(pvg_error) error = NULL;
	return send_range(&reply, upload, request, 0, upload->content->size, &error) ||
	       find_outcome(upload, &reply, &error, err);
}

static bool send_part(struct upload *upload, size_t index, pvg_error **err)
{
	g_autoptr(GString) query = g_string_new(NULL);
	g_string_printf(query, "partNumber=%zu", index + 1);
	http_query_add(query, "uploadId", upload->id);
	uint64_t offset = index * upload->part_size;
	g_auto(s3_reply) reply = { 0 };
	if (!send_range(&reply, upload, (struct s3_request){ .query = query->str }, offset,
			MIN(upload->part_size, upload->content->size - offset), err))
		return false;
	upload->etags[index] = g_strdup(http_header(reply.http, "etag"));
	return upload->etags[index] ||
	       pvg_fail(err, PVG_EIO, "the server gave no ETag for a part of %s", upload->key);
}

static bool send_part_in_turn(void *data, size_t index, pvg_error **err)
{
	struct upload *upload = data;
	while (sem_wait(&upload->bucket->parts) != 0 && errno == EINTR)
		continue;
	const bool sent = send_part(upload, index, err);
	sem_post(&upload->bucket->parts);
	return sent;
}

static bool complete(s3_reply *reply, const struct upload *upload, size_t count, pvg_error **err)
{
	g_autoptr(GString) text = g_string_new("<CompleteMultipartUpload>");
	for (size_t i = 0; i < count; i++) {
		g_autofree char *part = g_markup_printf_escaped(
			"<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", i + 1,
			upload->etags[i]);
		g_string_append(text, part);
	}
	g_string_append(text, "</CompleteMultipartUpload>");

	g_autoptr(GString) query = g_string_new(NULL);
	http_query_add(query, "uploadId", upload->id);
	const struct s3_request request = { .action = "write",
					    .method = "POST",
					    .key = upload->key,
					    .query = query->str,
					    .document = "CompleteMultipartUploadResult",
					    .body = &(struct pvg_span){ text->str, text->len },
					    .if_absent = true,
					    .patient = true };
	return s3_send(reply, upload->bucket, &request, err);
}

/* @reply is that to the completion, if it came to one. */
static bool send_parts(s3_reply *reply, struct upload *upload, pvg_error **err)
{
	uint64_t size = upload->content->size;
	upload->part_size = MAX(PART_SIZE, (size + MAX_PARTS - 1) / MAX_PARTS);
	size_t count = (size + upload->part_size - 1) / upload->part_size;
	upload->etags = g_new0(char *, count);

	bool done = pvg_parallel_try(S3_PARTS_AT_ONCE, count, send_part_in_turn, upload, err) &&
		    complete(reply, upload, count, err);

	for (size_t i = 0; i < count; i++)
		g_free(upload->etags[i]);
	g_free(upload->etags);
	return done;
}

static bool upload_once(s3_reply *reply, struct upload *upload, pvg_error **err)
{
	const struct s3_request request = { .action = "write",
					    .method = "POST",
					    .key = upload->key,
					    .query = "uploads=",
					    .document = "InitiateMultipartUploadResult",
					    .body = &(struct pvg_span){ "", 0 },
					    .writer = upload->writer };
	g_auto(s3_reply) begun = { 0 };
	if (!s3_send(&begun, upload->bucket, &request, err))
		return false;
	upload->id = pvg_json_string(begun.document, "UploadId");
	if (!upload->id)
		return s3_fail(upload->bucket, &request, "the server gave no UploadId", err);
	if (send_parts(reply, upload, err))
		return true;
	/* Parts are billed until they are freed. If this fails too, s3_sweep() finds them. */
	s3_abort(upload->bucket, upload->key, upload->id, NULL);
	return false;
}

static bool put_in_parts(struct upload *upload, pvg_error **err)
{
	/* Only the completion decides, but one request can save sending gigabytes. */
	g_auto(s3_reply) found = { 0 };
	PVG_AUTO(pvg_error) absent = NULL;
	if (s3_probe(&found, upload->bucket, upload->key, false, &absent))
		return taken(upload, err);
	if (absent->code != PVG_ENOTFOUND)
		return pvg_forward(err, &absent);

	for (uint32_t attempt = 1;; attempt++) {
		g_auto(s3_reply) reply = { 0 };
		PVG_AUTO(pvg_error) error = NULL;
		if (upload_once(&reply, upload, &error))
			return true;
		if (!s3_reply_is(&reply, S3_CONFLICT) ||
		    attempt == upload->bucket->place.http.attempts)
			return find_outcome(upload, &reply, &error, err);
		http_back_off(attempt);
	}
}

bool s3_put(void *self, const char *key, const struct pvg_content *content, pvg_error **err)
{
	PVG_AUTO_FD fd = content->path ? open(content->path, O_RDONLY | O_CLOEXEC) : -1;
	if (content->path && fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot open %s: %m", content->path);
	g_autofree char *writer = g_uuid_string_random();
	struct upload upload = {
		.bucket = self, .key = key, .content = content, .fd = fd, .writer = writer
	};
	return content->size <= PART_SIZE ? put_whole(&upload, err) : put_in_parts(&upload, err);
}

bool s3_abort(s3_bucket *bucket, const char *key, const char *upload, pvg_error **err)
{
	g_autoptr(GString) query = g_string_new(NULL);
	http_query_add(query, "uploadId", upload);
	const struct s3_request request = { .action = "abort an upload to",
					    .method = "DELETE",
					    .key = key,
					    .query = query->str,
					    .once = true };
	g_auto(s3_reply) reply = { 0 };
	PVG_AUTO(pvg_error) error = NULL;
	return s3_send(&reply, bucket, &request, &error) || s3_reply_is(&reply, "NoSuchUpload") ||
	       pvg_forward(err, &error);
}
