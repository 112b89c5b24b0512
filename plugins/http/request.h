/* libmicrohttpd's callbacks for a request. Their data is the struct service. */
#pragma once

#include "guard.h"
#include "peers.h"
#include "router.h"

#include <stdatomic.h>

struct service {
	pvg_context *context;
	const router *router;
	struct guard guard;
	struct peers peers;
	bool log_requests;
	atomic_bool stopping;
};

enum MHD_Result request_handle(void *data, struct MHD_Connection *connection, const char *path,
			       const char *method, const char *version, const char *bytes,
			       size_t *length, void **slot);
void request_complete(void *data, struct MHD_Connection *connection, void **slot,
		      enum MHD_RequestTerminationCode code);
