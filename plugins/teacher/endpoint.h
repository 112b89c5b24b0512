/* Where a remote teacher is, and the credential that may be sent there. */
#pragma once

#include <provgate/operation.h>

#define TEACHER_SECTION "teacher"

typedef struct endpoint {
	char *url;     /* of the completions route */
	char *origin;  /* `scheme://host[:port]` */
	bool loopback; /* `localhost` or 127.0.0.0/8 */
	char *secret;  /* or NULL */
	char *ca_file; /* or NULL */
} endpoint;

/** Applies the URL and credential rules. @handle may be NULL. A fault is PVG_EUSAGE, and its
 *  message has neither the secret, its variable's name nor the URL, which may hold a password. */
PVG_MUST_USE bool endpoint_new(endpoint **out, const struct pvg_call *call, const char *url,
			       const char *handle, pvg_error **err);
void endpoint_free(endpoint *self);
PVG_DEFINE_AUTO(endpoint, endpoint_free)

/** Checks every [teacher HANDLE] section, and that its secret is set. */
PVG_MUST_USE bool endpoint_check_credentials(const pvg_context *context, pvg_error **err);
