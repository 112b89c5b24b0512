/* One bounded HTTP request with a JSON body, for talking to inference servers. It follows no
 * redirect, retries nothing, ignores proxy variables and verifies the certificate for `https`.
 * Link libhttpclient.la, which brings libcurl: never into a verifier. Threads may call it. */
#pragma once

#include <provgate/base.h>

struct http_request {
	const char *url;     /* http or https */
	json_object *body;   /* POSTed; with NULL the request is a GET */
	const char *token;   /* sent as a bearer token; or NULL */
	const char *ca_file; /* PEM roots to trust; else $SSL_CERT_FILE's, else the system's */
	uint32_t seconds;    /* for the whole exchange; not 0 */
	size_t max_bytes;    /* of the reply's body, announced or counted */
	/** With these the request is a form: the strings of @body, then the local file @file. */
	const char *file_part, *file;
};

typedef struct http_reply {
	int status;
	char *body; /* followed by a NUL */
	size_t length;
} http_reply;

/** Any complete reply is a success, whatever its status. Everything else is PVG_EIO, with a
 *  message that names the URL and never the token. */
PVG_MUST_USE bool http_send(http_reply **out, const struct http_request *request, pvg_error **err);
void http_reply_free(http_reply *reply);
PVG_DEFINE_AUTO(http_reply, http_reply_free)

/** Fails with PVG_EIO unless the status is 2xx. The message quotes at most 400 characters of the
 *  body, and none if a token was sent, since a server may echo it. */
PVG_MUST_USE bool http_check_status(const http_reply *reply, const struct http_request *request,
				    pvg_error **err);
