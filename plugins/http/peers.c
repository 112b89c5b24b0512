/* Times connections out. libmicrohttpd's own timeout will not do: it counts the time that an
 * operation holds an upload back against the client, lets headers trickle in for ever, and spins
 * through the last second of each wait. A client that stops reading is the kernel's to time out. */
#include "peers.h"

#include <stdatomic.h>
#include <sys/socket.h>

struct peer {
	GList link;
	int socket;
	certificate *certificate;
	_Atomic enum phase phase;
	_Atomic gint64 since;
	atomic_bool dropped;
};

static struct peer *peer_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
		->socket_context;
}

int peer_socket(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

void peer_enter(struct MHD_Connection *connection, enum phase phase)
{
	struct peer *peer = peer_of(connection);

	peer->since = g_get_monotonic_time();
	peer->phase = phase;
}

bool peer_dropped(struct MHD_Connection *connection)
{
	return peer_of(connection)->dropped;
}

struct peer *peers_add(struct peers *self, struct MHD_Connection *connection, certificate *shown)
{
	struct peer *peer = g_new0(struct peer, 1);

	peer->link.data = peer;
	peer->socket = peer_socket(connection);
	peer->since = g_get_monotonic_time();
	peer->certificate = shown ? certificate_attach(shown, connection) : NULL;
	pthread_mutex_lock(&self->lock);
	g_queue_push_tail_link(&self->all, &peer->link);
	pthread_mutex_unlock(&self->lock);
	return peer;
}

/* The library closes a socket only after it has told of the end, so a listed one is never stale. */
void peers_remove(struct peers *self, struct peer *peer)
{
	pthread_mutex_lock(&self->lock);
	g_queue_unlink(&self->all, &peer->link);
	pthread_mutex_unlock(&self->lock);
	certificate_release(peer->certificate);
	g_free(peer);
}

static void drop(struct peers *self, gint64 idle_before, gint64 reply_before)
{
	pthread_mutex_lock(&self->lock);
	for (const GList *link = self->all.head; link; link = link->next) {
		struct peer *peer = link->data;
		const enum phase phase = peer->phase;

		if (idle_before == G_MAXINT64 ||
		    (phase <= PHASE_BODY && peer->since < idle_before)) {
			peer->dropped = true;
			shutdown(peer->socket, SHUT_RD);
		}
		if (phase == PHASE_REPLY && peer->since < reply_before)
			shutdown(peer->socket, SHUT_RDWR);
	}
	pthread_mutex_unlock(&self->lock);
}

void peers_drop_idle(struct peers *self, gint64 idle_before)
{
	drop(self, idle_before, G_MININT64);
}

void peers_drop_all(struct peers *self, gint64 reply_before)
{
	drop(self, G_MAXINT64, reply_before);
}

unsigned peers_busy(struct peers *self)
{
	unsigned count = 0;

	pthread_mutex_lock(&self->lock);
	for (const GList *link = self->all.head; link; link = link->next)
		count += ((struct peer *)link->data)->phase != PHASE_HEADERS;
	pthread_mutex_unlock(&self->lock);
	return count;
}
