/* A running instance of libmicrohttpd, with its socket, routes and present setup. */
#pragma once

#include "listener.h"
#include "peers.h"
#include "router.h"
#include "setup.h"

#include <stdatomic.h>

struct limits {
	uint64_t idle_seconds, connections;
};

typedef struct service {
	/* The caller's to set before the start. */
	router *router;
	bool has_page, log_requests;
	char *metrics_slot; /* the one slot that /metrics tells of; NULL for all */

	char *url;
	struct listener listener;
	struct limits limits;
	struct MHD_Daemon *daemon;
	struct peers peers;
	atomic_bool stopping;

	pthread_mutex_t lock; /* guards the pointer below */
	setup *setup;
} service;

/** Listens on @address, and answers nothing yet. Takes @first over, even on failure. */
PVG_MUST_USE bool service_new(service **out, setup *first, const char *address, pvg_error **err);
PVG_MUST_USE bool service_start(service *self, pvg_error **err);
/** Accepts nothing new, and waits for what is under way. */
void service_free(service *self);
PVG_DEFINE_AUTO(service, service_free)

/** To be called a few times a second. */
void service_drop_idle(service *self);
/** A reference to the present setup. */
setup *service_setup(service *self);
/** Has new requests and connections use @next. Fails if the socket cannot serve it. */
PVG_MUST_USE bool service_replace_setup(service *self, setup *next, pvg_error **err);
