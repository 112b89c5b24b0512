/* HTTP routes. A commands plugin lists them in `.routes`, and `provgate serve` runs the operation
 * that each names, with `call->remote` set. An operation never sees HTTP.
 *
 * The input is gathered from the path's {parameters} (percent-decoded once), a GET's query, the
 * mapped request headers and the body. A caller can never set a `local` or `hidden` parameter.
 * The reply is `call->output`. An error becomes {"error": {"code", "message", "hint"}}, and its
 * name (see pvg_named()) chooses the status. An output that tells of a refusal is sent with that
 * member added, as 409 `refused`, or as 500 if `call->status` is not PVG_REFUSED.
 *
 * Up to 16 operations of one route run at once, each on a thread of its own; and besides them any
 * whose slow client keeps them waiting.
 *
 * Before it listens, the server runs the operation `NAME.prepare` of every commands-NAME.so that
 * has one, with no input. That is the place to check settings and to clear what a killed process
 * left. If it fails, the server does not start. */
#ifndef PROVGATE_ROUTE_H
#define PROVGATE_ROUTE_H

#include <provgate/operation.h>
#include <provgate/shape.h>

/** How the request's body reaches the operation.
 *
 *  With the last two, the operation runs while the body arrives, and nothing is buffered beyond a
 *  fixed window. A body that is cut, malformed, idle or past the limit makes a read of `call->in`
 *  fail, and the server then words the reply itself. So **read to the end (*got == 0) before
 *  publishing anything**. An operation may fail without reading the rest. */
enum pvg_body {
	PVG_NO_BODY, /* a body is ignored */
	/** A JSON object, whose members are the input. */
	PVG_JSON_BODY,
	/** JSON that is too large for json-c. `call->document` views the whole text, which has not
	 *  been scanned; none of it is in the input. */
	PVG_DOCUMENT_BODY,
	/** `call->in` gives the bytes. */
	PVG_STREAM_BODY,
	/** multipart/form-data. `call->in` gives the part named @file_part; without one the
	 *  operation is not run. The other parts that name a parameter are strings of the input.
	 *  Those that follow the file are added to `call->input` by the read that gives *got == 0,
	 *  so do not mark them `required`: look at them once the file has ended. */
	PVG_FORM_BODY,
};

/** Of a request: the header @name, if sent, is the input's member @value. Of a reply: @value is
 *  the header's text, in which each {member} is that string of `call->head`, else of the output
 *  (which a download lacks), else of the input, escaped for a quoted string. If all lack it, the
 *  header is not sent. */
struct pvg_header {
	const char *name;
	const char *value;
};

/** The status for errors of one name. */
struct pvg_route_error {
	const char *name;
	uint16_t status;
	uint16_t retry_after; /* seconds; 0 for no such header */
};

#define PVG_HEADERS(...) ((const struct pvg_header[]){ __VA_ARGS__, { NULL, NULL } })
#define PVG_ERRORS(...) ((const struct pvg_route_error[]){ __VA_ARGS__, { NULL, 0, 0 } })

/** What a caller's token must allow. Each role includes the ones before it. */
enum pvg_role {
	PVG_ROLE_DEFAULT, /* read for a GET, and admin for any other method */
	PVG_ROLE_READ,
	PVG_ROLE_DEPLOY,
	PVG_ROLE_ADMIN,
};

/** Every member but the first four may be zero. */
struct pvg_route {
	uint32_t size;	       /* sizeof(struct pvg_route) */
	const char *method;    /* "GET" (which also answers HEAD), "POST" or "DELETE" */
	const char *path;      /* "/v1/things/{name}"; a literal segment wins over a parameter */
	const char *operation; /* of any plugin */
	uint16_t status;       /* of a success; 200 by default */

	enum pvg_body body;
	uint64_t limit;		/* on the body's bytes; 2 MiB by default */
	const char *media_type; /* of a stream, which may then have no Content-Encoding */
	const char *file_part;	/* of a form */
	bool open;		/* unknown members of JSON or a query are ignored, not refused */
	bool optional_body;	/* JSON may be left out, and then counts as {} */
	const char *member;	/* the one member of the input that a whole JSON body is */
	const struct pvg_header *request_headers;

	/** The media type of a download, which the operation writes to `call->out`. The status and
	 *  headers are sent at its first write, so until then it may fail as usual, and fill
	 *  `call->head`. A failure after that breaks the connection, so that no client takes a part
	 *  for the whole. A write fails once the client has gone. */
	const char *download;
	const struct pvg_header *reply_headers;

	const struct pvg_route_error *errors;
	/** Stands for the error `invalid_request`: an input that does not fit the parameters, a
	 *  repeated header, or a cut or malformed body. By default 422 with JSON, else 400. */
	struct pvg_route_error invalid;
	/** @invalid also stands for a wrong media type (415), JSON that does not parse (400) and a
	 *  body past the limit (413). */
	bool always_invalid;
	/** The name of a 400 for a positional parameter, which names the route's subject, that is
	 *  not UTF-8 or holds U+0000. Any other such text is @invalid. */
	const char *bad_text;
	/** The name of the 408 for an idle body; "request_timeout" by default. */
	const char *timeout;
	/** The name of the 500 for any error that @errors lacks. Without it, such an error keeps
	 *  its name and gets the status that suits its code. */
	const char *failed;

	/* For the OpenAPI document. */
	const struct pvg_field *request; /* the body; by default, the operation's parameters */
	const struct pvg_field *reply;	 /* by default, any object */

	/** The least role that may call it. A request that sets a member named `allow_...` asks
	 *  for an override, and needs admin whatever this is. */
	enum pvg_role role;
	/** The member of the input that names the slot which the route changes. If the input
	 *  lacks it, that is the server's own slot. The slot must be among the token's `slots`. */
	const char *changes_slot;
};

/** The shape of an object with exactly these members, each a struct pvg_field. */
#define PVG_MEMBERS(...)                                \
	(&(const struct pvg_field){ .type = PVG_OBJECT, \
				    .fields =           \
					    (const struct pvg_field[]){ __VA_ARGS__, { NULL } } })

#define PVG_ROUTE(...) (&(const struct pvg_route){ .size = sizeof(struct pvg_route), __VA_ARGS__ })
#define PVG_ROUTES(...) ((const struct pvg_route *const[]){ __VA_ARGS__, NULL })

#endif
