/* What the parts of the S3 backend share. */
#ifndef STORAGE_S3_H
#define STORAGE_S3_H

#include "credentials.h"

#include <provgate/storage.h>
#include <semaphore.h>
#include <stdatomic.h>

/** Metadata that tells a writer whose reply was lost whether an object is its own. */
#define S3_WRITER_HEADER "x-amz-meta-provgate-writer"
/** The error for a conditional write that met another write or a delete. */
#define S3_CONFLICT "ConditionalRequestConflict"
/** Parts on their way at once, over all uploads to one bucket. */
#define S3_PARTS_AT_ONCE 8

/** A prefix of a bucket, and how to reach it. */
typedef struct s3_bucket {
	pvg_context *context;
	char *name;
	char *prefix; /* empty, or ends with `/` */
	char *url;    /* of the bucket, with no final `/` */
	char *region, *ca_bundle;
	struct s3_place place; /* borrows those two */
	s3_identity *identity;
	http_client *client;

	atomic_bool wants_md5; /* it has Object Lock, which refuses a PUT without Content-MD5 */
	sem_t parts;
} s3_bucket;

/** Reads `BUCKET/PREFIX`, the AWS_* variables and [s3] of the configuration. */
PVG_MUST_USE bool s3_bucket_new(s3_bucket **out, pvg_context *context, const char *location,
				pvg_error **err);
/** The domain of AWS's services in @region. */
const char *s3_domain(const char *region);
void s3_bucket_free(s3_bucket *bucket);
PVG_DEFINE_AUTO(s3_bucket, s3_bucket_free)

struct s3_request {
	const char *action; /* for messages: "cannot ACTION s3://..." */
	const char *method;
	const char *key;   /* below the prefix; NULL for the bucket itself */
	const char *query; /* made by http_query_add(), in the order of the names; or NULL */
	/** The root element that a successful reply must have; NULL if it has no document. */
	const char *document;

	const struct pvg_span *body;
	const pvg_digest *body_digest; /* if known */
	const char *writer;	       /* the value of S3_WRITER_HEADER, or NULL */
	bool if_absent;

	void *buffer; /* receives the range of @length bytes at @offset */
	size_t length;
	uint64_t offset;

	bool patient; /* the server may work for minutes before it answers */
	bool once;    /* follows a failure: tried once, even during an outage */
};

typedef struct s3_reply {
	http_reply *http;      /* of the last attempt; NULL before s3_send() */
	json_object *document; /* see s3_xml_parse(); NULL if there is none */
	uint64_t size;	       /* of the object that a range was read from */
} s3_reply;

void s3_reply_clear(s3_reply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(s3_reply, s3_reply_clear)
/** Whether the reply is the S3 error @code. */
bool s3_reply_is(const s3_reply *reply, const char *code);

/** Signs all @headers, whose names are lower-case, and adds those that the signature needs. The
 * path and query of @url are in canonical form; @payload is the body's SHA-256. */
void s3_sign(GPtrArray *headers, const s3_keys *keys, const char *region, const char *method,
	     const char *url, const char *payload);
/** Sends @request, and repeats it after failures that may pass. Fails unless the reply is a
 *  success; either way @reply, which may be used again, describes the last attempt. */
PVG_MUST_USE bool s3_send(s3_reply *reply, s3_bucket *bucket, const struct s3_request *request,
			  pvg_error **err);
/** Fails with PVG_EIO, saying what @request was for and @why it came to nothing. */
bool s3_fail(const s3_bucket *bucket, const struct s3_request *request, const char *why,
	     pvg_error **err);

/** An S3 document as an object: the root's name under "root", each child's text under its name,
 *  and the `Contents` or `Upload` children as objects in "items". NULL if it is malformed.
 *  In a `...Response`, which is STS's, every element counts as a child. */
json_object *s3_xml_parse(const char *text, size_t length);

/** The version of an object with this ETag, which may be NULL. */
uint64_t s3_version(const s3_bucket *bucket, const char *etag);
/** Finds an object's size and headers. */
PVG_MUST_USE bool s3_probe(s3_reply *reply, s3_bucket *bucket, const char *key, bool once,
			   pvg_error **err);
/** Frees the parts of an unfinished upload. */
bool s3_abort(s3_bucket *bucket, const char *key, const char *upload, pvg_error **err);

/* Members of struct pvg_backend. */
bool s3_list(void *self, const char *prefix, const char *after, pvg_visit visit, void *data,
	     pvg_error **err);
bool s3_put(void *self, const char *key, const struct pvg_content *content, pvg_error **err);
bool s3_sweep(size_t *count, void *self, pvg_error **err);

#endif
