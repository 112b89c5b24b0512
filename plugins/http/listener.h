/* The listening socket. */
#pragma once

#include <provgate/base.h>

/** Listens on @address, `HOST:PORT` or `[IPV6]:PORT`; port 0 takes a free one. *@url is where it
 *  then listens. A client that takes no bytes for @timeout seconds is disconnected. */
PVG_MUST_USE bool listener_open(int *fd, char **url, const char *address, bool loopback_only,
				unsigned timeout, pvg_error **err);
