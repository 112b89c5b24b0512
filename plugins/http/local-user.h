/* Which user of this machine is at the other end of a loopback connection. */
#pragma once

#include <provgate/base.h>
#include <sys/types.h>

/** Asks the kernel who owns the client's end of the accepted TCP socket @connection. Fails if the
 *  client has closed it, or is on another machine. */
PVG_MUST_USE bool local_user_of(uid_t *out, int connection, pvg_error **err);
