/* All that SIGHUP reads again. A request keeps the setup that it began with. */
#pragma once

#include <stdatomic.h>

#include "tls.h"
#include "tokens.h"

/** It never changes, and any thread may hold a reference. */
typedef struct setup {
	atomic_uint references; /* not GLib's, which ThreadSanitizer cannot see */
	pvg_context *context;
	bool owns_context;
	GPtrArray *tokens;
	certificate *certificate; /* NULL without TLS */
} setup;

/** Reads the tokens and the certificate that @context names. It must outlive the setup. */
PVG_MUST_USE bool setup_load(setup **out, pvg_context *context, pvg_error **err);
/** Reads the configuration of @context again first. */
PVG_MUST_USE bool setup_reload(setup **out, const pvg_context *context, pvg_error **err);
setup *setup_hold(setup *self);
void setup_release(setup *self);
PVG_DEFINE_AUTO(setup, setup_release)
