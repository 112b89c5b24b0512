/* Opens the listening socket, and keeps a server without a token off the network. */
#include "listener.h"

#include <errno.h>
#include <glib.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <provgate/io.h>
#include <string.h>

typedef struct addrinfo addrinfo;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(addrinfo, freeaddrinfo)

static bool resolve(addrinfo **out, const char *address, pvg_error **err)
{
	const addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	const char *colon = strrchr(address, ':');

	if (!colon || colon == address ||
	    !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, NULL, NULL)) {
		pvg_error_set(err, PVG_EUSAGE, "`%s` is not HOST:PORT", address);
		return pvg_hint(err, "write it as in `127.0.0.1:8420`");
	}
	const bool bracketed = address[0] == '[' && colon[-1] == ']';
	g_autofree char *host = g_strndup(address + bracketed, colon - address - 2 * bracketed);
	const int failure = getaddrinfo(host, colon + 1, &hints, out);
	return !failure ||
	       pvg_fail(err, PVG_EUSAGE, "cannot resolve `%s`: %s", host, gai_strerror(failure));
}

/* `localhost` has an address of each family, and clients that try only one try IPv4. */
static const addrinfo *choose(const addrinfo *list)
{
	for (const addrinfo *each = list; each; each = each->ai_next)
		if (each->ai_family == AF_INET)
			return each;
	return list;
}

static bool is_loopback(const addrinfo *address)
{
	const struct sockaddr_in *v4 = (const void *)address->ai_addr;
	const struct sockaddr_in6 *v6 = (const void *)address->ai_addr;

	if (address->ai_family == AF_INET)
		return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static bool describe(char **address, int fd, pvg_error **err)
{
	struct sockaddr_storage bound = { 0 };
	socklen_t size = sizeof bound;
	char host[NI_MAXHOST], port[NI_MAXSERV];

	if (getsockname(fd, (struct sockaddr *)&bound, &size) != 0 ||
	    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return pvg_fail(err, PVG_EIO, "cannot tell the bound address: %m");
	*address = g_strdup_printf(bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
	return true;
}

bool listener_open(struct listener *out, const char *address, bool loopback_only, unsigned timeout,
		   pvg_error **err)
{
	const unsigned on = 1, milliseconds = timeout * 1000;
	g_autoptr(addrinfo) list = NULL;

	if (!resolve(&list, address, err))
		return false;
	const addrinfo *chosen = choose(list);
	out->on_loopback = is_loopback(chosen);
	if (loopback_only && !out->on_loopback) {
		pvg_error_set(err, PVG_EUSAGE,
			      "%s is not a loopback address, and the server has no token", address);
		return pvg_hint(err,
				"add a [token NAME] to the configuration, or set PROVGATE_TOKEN");
	}
	const int fd = out->socket = socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds) !=
		    0 ||
	    bind(fd, chosen->ai_addr, chosen->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
		const bool taken = errno == EADDRINUSE;

		pvg_error_set(err, PVG_EIO, "cannot listen on %s: %m", address);
		return taken && pvg_hint(err, "choose another port; 0 takes a free one");
	}
	return describe(&out->address, fd, err);
}
