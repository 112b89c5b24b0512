/* What the files of the HTTP client share. */
#pragma once

#include "client.h"

#include <pthread.h>

struct http_client {
	struct http_settings settings;
	pthread_mutex_t lock; /* guards the rest */
	GPtrArray *idle;      /* libcurl handles, each with its open connections */
	char *outage;	      /* why a request last gave up */
	int64_t outage_ends;  /* until then, on the monotonic clock, others give up at once */
};

enum http_outcome {
	HTTP_ANSWERED,
	HTTP_BROKEN,
	HTTP_STALLED,
	HTTP_HOPELESS, /* another attempt would end the same way */
};

/** A reply to @url that has a @failure, which it takes over, or as yet nothing. */
http_reply *http_reply_new(const char *url, char *failure);
/** Sends @request once, with the header lines @more, which may be NULL. */
enum http_outcome http_transfer(http_reply **out, http_client *client,
				const struct http_request *request, const GPtrArray *more);
