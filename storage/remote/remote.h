/* A read-only list of files at one revision of a server: what `hf://` and `oci://` share. A backend
 * fills a struct remote in when it opens, and the functions here are the rest of it. */
#pragma once

#include <http-client/client.h>
#include <provgate/json.h>
#include <provgate/storage.h>
#include <pthread.h>

/** Of one revision. The Hub advises fewer than 100,000. */
#define REMOTE_MAX_FILES 250000
#define REMOTE_MAX_PAGES 1000
#define REMOTE_MAX_PATH 4096

typedef struct remote_file {
	char *path;
	uint64_t size;
	char *digest;	     /* as in struct pvg_entry */
	const char *problem; /* likewise */
	/* Its bytes are at one of these three. */
	char *url;
	char *local_path;
	const void *container; /* what the backend must unpack */

	pthread_mutex_t lock; /* guards the rest */
	bool spooled;	      /* its bytes are in the spool, at: */
	uint64_t offset;
	char *signed_url; /* where @url last led, at another origin; a secret */
	bool located;	  /* that was asked for */
	/* In a row. After two, each range asks for a URL of its own. */
	uint32_t signed_url_refusals;
} remote_file;

remote_file *remote_file_new(const char *path, uint64_t size, const char *digest);
void remote_file_free(remote_file *file);
PVG_DEFINE_AUTO(remote_file, remote_file_free)

/** The first member of a backend's own struct. */
struct remote {
	pvg_context *context;
	http_client *client;
	char *endpoint; /* only its origin gets credentials */
	/** http_fetch() with the credentials, for a URL at that origin. */
	http_reply *(*fetch)(struct remote *remote, struct http_request request);
	/** Sets the error for a final reply from that origin that is no success. */
	void (*explain)(struct remote *remote, const http_reply *reply, pvg_error **err);
	/** HEAD leads to a signed URL that is good for GET, and for any range. */
	bool locates_by_head;

	GPtrArray *files; /* of remote_file */
	json_object *origin;

	pthread_mutex_t lock; /* guards the rest */
	int spool; /* a temporary file without a name, for bytes that come in no ranges */
	uint64_t spool_end;
};

void remote_init(struct remote *remote, pvg_context *context);
void remote_clear(struct remote *remote);
/** Reads `timeout` and `attempts` of [@section]. @ca_file may be NULL. */
PVG_MUST_USE bool remote_make_client(struct remote *remote, const char *section,
				     const char *ca_file, pvg_error **err);

/** Sends @request, with credentials only if it is for the endpoint's origin. */
http_reply *remote_fetch(struct remote *remote, struct http_request request);
/** Fails unless @reply is a success. No message shows a URL's path or query. */
PVG_MUST_USE bool remote_check(struct remote *remote, const http_reply *reply, pvg_error **err);
/** Fails with PVG_EIO if @reply ends only where its connection did. Ask before blaming its body:
 *  one that was cut off then looks whole. */
PVG_MUST_USE bool remote_check_length(const http_reply *reply, pvg_error **err);
/** GETs a document of at most @request's `max_bytes`. A larger or malformed one is PVG_EINVALID.
 *  *@reply is set whatever happens. */
PVG_MUST_USE bool remote_get_json(json_object **out, http_reply **reply, struct remote *remote,
				  struct http_request request, pvg_error **err);
/** What a server said, cut short, and without @secrets, which end with NULL. */
char *remote_quote(const char *text, const char *const *secrets);

/** Adds @path to the bytes of a revision's paths in *@total. Fails with PVG_EINVALID if it is too
 *  long or too deep, or if they are too many. Call it before the path is kept. */
PVG_MUST_USE bool remote_count_path(_Atomic uint64_t *total, const char *path, pvg_error **err);
/** Sorts the files. Fails with PVG_EINVALID if a path is not clean or collides with another, or if
 *  they lie in too many directories. */
PVG_MUST_USE bool remote_sort_files(struct remote *remote, pvg_error **err);
/** Fails with PVG_ENOTFOUND if there is no such file. */
remote_file *remote_find(const struct remote *remote, const char *key, pvg_error **err);
/** Makes room for @size bytes in the spool, at *@offset. */
PVG_MUST_USE bool remote_reserve(uint64_t *offset, struct remote *remote, uint64_t size,
				 pvg_error **err);
/** A new descriptor for a file that is local or spooled. Its bytes start at the file's @offset. */
PVG_MUST_USE bool remote_file_open(int *fd, const struct remote *remote, const remote_file *file,
				   pvg_error **err);
/** Reads exactly @length bytes, which is not 0. A file of another size is PVG_EINVALID. */
PVG_MUST_USE bool remote_file_read(struct remote *remote, remote_file *file, void *buffer,
				   size_t length, uint64_t offset, pvg_error **err);

/* Members of struct pvg_backend. */
bool remote_stat(struct pvg_entry *out, void *self, const char *key, pvg_error **err);
bool remote_list(void *self, const char *prefix, const char *after, pvg_visit visit, void *data,
		 pvg_error **err);
bool remote_read(void *self, const char *key, void *buffer, size_t length, uint64_t offset,
		 pvg_error **err);
bool remote_origin(json_object **out, void *self, pvg_error **err);
