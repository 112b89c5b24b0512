/* libmicrohttpd's callbacks for a request. Their data is the service. */
#pragma once

#include <microhttpd.h>

enum MHD_Result request_handle(void *data, struct MHD_Connection *connection, const char *path,
			       const char *method, const char *version, const char *bytes,
			       size_t *length, void **slot);
void request_complete(void *data, struct MHD_Connection *connection, void **slot,
		      enum MHD_RequestTerminationCode code);
