/* Which checkouts are in use, and clearing the others. */
#pragma once

#include "slot.h"

/** Keeps @checkout from being removed, for as long as any process has *@fd open. */
PVG_MUST_USE bool checkout_hold(int *fd, const char *home, const char *checkout, pvg_error **err);
/** Notes that @checkout, unless that is "", has been live until now. */
void checkout_touch(const char *home, const char *checkout);

struct collected {
	size_t checkouts, mirrored;
};

/** Removes the checkouts that nothing uses, and then the mirrored objects that none needs. Unless
 *  @thorough, it asks the store nothing if no checkout went. */
PVG_MUST_USE bool home_collect(struct collected *out, pvg_context *context, bool thorough,
			       pvg_error **err);
