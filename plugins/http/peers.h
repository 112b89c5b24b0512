/* The open connections, and how long each has kept the server waiting. */
#pragma once

#include "tls.h"

#include <glib.h>
#include <microhttpd.h>
#include <pthread.h>
#include <stdbool.h>

struct peers {
	pthread_mutex_t lock;
	GQueue all;
};

enum phase {
	PHASE_HEADERS, /* no request is under way */
	PHASE_BODY,
	PHASE_WORKING, /* the client waits for the server */
	PHASE_REPLY,
};

/** A new connection, which is to show the certificate @shown unless that is NULL. The result must
 *  become its socket context. */
struct peer *peers_add(struct peers *self, struct MHD_Connection *connection, certificate *shown);
void peers_remove(struct peers *self, struct peer *peer);
/** Ends the input of connections that have waited for the client since before @idle_before. */
void peers_drop_idle(struct peers *self, gint64 idle_before);
/** Ends all input, and the replies that began before @reply_before. */
void peers_drop_all(struct peers *self, gint64 reply_before);
/** How many connections have a request under way. */
unsigned peers_busy(struct peers *self);

/** Starts the connection's clock anew. */
void peer_enter(struct MHD_Connection *connection, enum phase phase);
bool peer_dropped(struct MHD_Connection *connection);
int peer_socket(struct MHD_Connection *connection);
