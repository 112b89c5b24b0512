/* The listening socket. */
#pragma once

#include <provgate/base.h>

struct listener {
	int socket;
	char *address; /* where it really listens, as HOST:PORT */
	bool on_loopback;
};

/** Listens on @address, `HOST:PORT` or `[IPV6]:PORT`; port 0 takes a free one. A client that takes
 *  no bytes for @timeout seconds is disconnected. The caller clears *@out even after a failure. */
PVG_MUST_USE bool listener_open(struct listener *out, const char *address, bool loopback_only,
				unsigned timeout, pvg_error **err);
