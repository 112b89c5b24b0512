/* The one HTTP client, for inference servers, buckets, the Hub and registries. It verifies the
 * certificate for `https`. Link libhttpclient.la, which brings libcurl: never into a verifier.
 * Threads may call everything here. */
#pragma once

#include <glib.h>
#include <provgate/digest.h>

typedef struct http_reply {
	int status; /* 0 if no whole reply came */
	char *body; /* followed by a NUL; empty if the request had a place for it */
	size_t length;
	GHashTable *headers; /* see http_header() */
	uint64_t received;   /* bytes that went to the request's @buffer or @spool */
	char *url;	     /* that answered. After a redirect it may hold a secret */
	char *failure;	     /* why no usable reply came, or NULL */
	bool gave_up;	     /* the failure may pass, but did not in all the attempts */
	bool untrusted;	     /* the failure is a certificate that leads to no trusted root */
	int cut_status;	     /* the status, if the failure is a body past the request's limit */
	bool sent;	     /* some attempt may have reached the server */
} http_reply;

void http_reply_free(http_reply *reply);
PVG_DEFINE_AUTO(http_reply, http_reply_free)
/** The value of the header with the lower-case @name, or NULL. Repeated ones are joined by `, `. */
const char *http_header(const http_reply *reply, const char *name);

enum http_verdict {
	HTTP_FINAL,
	HTTP_RETRY,	    /* after a pause, and as one of the attempts */
	HTTP_RETRY_AT_ONCE, /* the request will be another, as with fresh credentials */
};

/** What a service adds to each attempt of http_fetch(). Any function may be NULL. */
struct http_service {
	/** Adds lines such as `Authorization: ...`, which @headers frees. They go only to the
	 *  request's own origin. Returns NULL, or why the request cannot be made. */
	char *(*authorize)(void *data, GPtrArray *headers);
	/** Judges a whole reply from that origin; by default, with http_may_pass(). */
	enum http_verdict (*judge)(void *data, const http_reply *reply);
	/** Words such a reply for a message. */
	char *(*describe)(void *data, const http_reply *reply);
	void *data;
};

struct http_request {
	const char *url;   /* http or https */
	json_object *body; /* POSTed */
	const char *token; /* sent as a bearer token, to @url's origin only; or NULL */
	/** For http_send(): the only PEM roots to trust; else $SSL_CERT_FILE's, else
	 *  the system's. */
	const char *ca_file;
	uint32_t seconds; /* for the whole exchange; 0 for as long as it makes progress */
	size_t max_bytes; /* of the reply's @body */
	/** With these the request is a form: the strings of @body, then the local file @file. */
	const char *file_part, *file;

	const char *method;		/* by default POST with a body, and GET without */
	const char *const *headers;	/* `Name: value` lines; ends with NULL */
	const struct pvg_span *content; /* a body that is sent as it is */

	/* A successful reply's body, of at most @length bytes, may go to memory or to a file. */
	void *buffer;
	const int *spool; /* a descriptor, written from @offset on */
	uint64_t length;
	bool ranged; /* asks for the @length bytes at @offset */
	uint64_t offset;

	/* For http_fetch(). */
	const struct http_service *service;
	enum { HTTP_STAY, HTTP_FOLLOW_IN_ORIGIN, HTTP_FOLLOW } redirects;
	bool patient; /* the server may work for minutes before it answers */
	bool once;    /* is tried once, even during an outage */
};

/* One request to an inference server: no redirect, retry or proxy. */

/** Any complete reply is a success, whatever its status. Everything else is PVG_EIO, with a
 *  message that names the URL and never the token. */
PVG_MUST_USE bool http_send(http_reply **out, const struct http_request *request, pvg_error **err);
/** Fails with PVG_EIO unless the status is 2xx. The message quotes at most 400 characters of the
 *  body, and none if a token was sent, since a server may echo it. */
PVG_MUST_USE bool http_check_status(const http_reply *reply, const struct http_request *request,
				    pvg_error **err);

/* Many requests to a service that stores files, on connections that are kept. */

struct http_settings {
	const char *ca_file; /* the only PEM roots to trust; NULL for the system's */
	uint32_t timeout;    /* seconds to connect, or without progress */
	uint32_t attempts;
	bool direct; /* ignores the proxy variables, as every request to loopback does */
};

#define HTTP_DEFAULT_SETTINGS ((struct http_settings){ .timeout = 15, .attempts = 5 })

typedef struct http_client http_client;

http_client *http_client_new(const struct http_settings *settings);
void http_client_free(http_client *client);
PVG_DEFINE_AUTO(http_client, http_client_free)

/** Sends @request, and repeats it after failures that may pass. The reply is that to the last
 *  attempt; unless it has a @failure, it is the server's final word. */
http_reply *http_fetch(http_client *client, const struct http_request *request);
/** Whether a reply with @status says that the server is busy or in passing trouble. */
bool http_may_pass(int status);
/** Sleeps before the next try, longer for each of the @failures so far. */
void http_back_off(uint32_t failures);
/** Whether @reply holds the range that @request asked for, or as much of it as there is. Gives the
 *  size of the whole. */
bool http_holds_range(uint64_t *size, const http_reply *reply, const struct http_request *request);
/** Reads @text as a number from 1 to @max. Leaves *@out as it is if there is no @text. */
PVG_MUST_USE bool http_read_setting(uint32_t *out, const char *text, const char *what, uint32_t max,
				    pvg_error **err);

/* URLs, as libcurl reads them. */

/** `scheme://host:port`, with no user or default port; NULL unless @text is http or https. */
char *http_origin(const char *text);
bool http_same_origin(const char *a, const char *b);
bool http_is_loopback(const char *text);
/** Whether @text is an http or https URL without user, query or fragment. */
bool http_is_endpoint(const char *text);
/** The absolute form of @reference, which came from @base; NULL unless it is http or https. */
char *http_resolve(const char *base, const char *reference);
/** Appends a parameter, percent-encoded, unless @value is NULL. */
void http_query_add(GString *query, const char *name, const char *value);
/** The absolute URL of the page after @reply, or NULL after the last. Fails with PVG_EINVALID if it
 *  is at another origin, which must not get the credentials. */
PVG_MUST_USE bool http_next_page(char **out, const http_reply *reply, pvg_error **err);
