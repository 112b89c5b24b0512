/* Replies: what an operation's output or error becomes, and how that is sent. */
#pragma once

#include <glib.h>
#include <microhttpd.h>
#include <provgate/route.h>

typedef struct reply {
	uint16_t status;
	GPtrArray *headers; /* names and values in turn */
	char *body;	    /* NULL for a download */
	size_t length;
	char *code, *message; /* of an error, else NULL */
} reply;

/** What can be wrong with a request before its operation judges it. */
enum fault { FAULT_INVALID, FAULT_SYNTAX, FAULT_MEDIA_TYPE, FAULT_TOO_LARGE, FAULT_IDLE };

/** A 200 with a copy of @text. */
reply *reply_text(const char *media_type, const char *text);
/** @hint may be NULL. */
reply *reply_error(uint16_t status, const char *code, const char *message, const char *hint);
reply *reply_fault(const struct pvg_route *route, enum fault fault, const pvg_error *error);
/** For an error of the route's operation. */
reply *reply_failure(const struct pvg_route *route, const pvg_error *error);
/** For a call that has returned true, or whose download has begun. */
reply *reply_result(const struct pvg_route *route, const struct pvg_call *call);
void reply_add_header(reply *self, const char *name, const char *value);
void reply_free(reply *self);

/** The status and code that the route gives to @fault. */
struct pvg_route_error reply_fault_code(const struct pvg_route *route, enum fault fault);

/** Queues the reply, which must outlive the request. @download gives the body if it has none. */
enum MHD_Result reply_queue(const reply *self, struct MHD_Connection *connection,
			    const struct pvg_stream *download);
/** Sends the reply while the request is incomplete, which libmicrohttpd cannot do. Nothing more
 *  may be sent on the connection. */
void reply_interrupt(const reply *self, struct MHD_Connection *connection);
