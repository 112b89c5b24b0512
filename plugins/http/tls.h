/* The server's certificate. libmicrohttpd speaks TLS through GnuTLS, but cannot change its
 * certificate while it runs, so each new connection is given the present one. */
#pragma once

#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <provgate/context.h>

/** It never changes, and any thread may hold a reference. */
typedef struct certificate {
	char *chain, *key; /* PEM */
	gnutls_certificate_credentials_t credentials;
	time_t expires;
} certificate;

/** Reads `tls_certificate` and `tls_key`; *@out stays NULL if neither is set. A fault is
 *  PVG_EUSAGE, and names its line. */
PVG_MUST_USE bool certificate_load(certificate **out, const pvg_context *context, pvg_error **err);
void certificate_release(certificate *self);
PVG_DEFINE_AUTO(certificate, certificate_release)

/** Before the handshake: has @connection show @self. Returns a reference that must outlast it. */
certificate *certificate_attach(certificate *self, struct MHD_Connection *connection);

/** NULL for a plain connection. */
gnutls_session_t tls_session(struct MHD_Connection *connection);
