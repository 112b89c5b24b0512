/* Looks the client's socket up through sock_diag(7), as `ss -e` does. SO_PEERCRED would be
 * simpler, but TCP does not have it. */
#include "local-user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <provgate/io.h>
#include <string.h>
#include <sys/socket.h>

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct question {
	struct nlmsghdr header;
	struct inet_diag_req_v2 body;
};

struct answer {
	struct nlmsghdr header;
	union {
		struct inet_diag_msg socket;
		struct nlmsgerr failure;
	};
};

static void split_address(uint32_t host[4], uint16_t *port, const union address *address)
{
	if (address->any.sa_family == AF_INET) {
		host[0] = address->v4.sin_addr.s_addr;
		*port = address->v4.sin_port;
	} else {
		memcpy(host, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
		*port = address->v6.sin6_port;
	}
}

static bool word_question(struct question *out, int connection, pvg_error **err)
{
	union address client = { 0 }, server = { 0 };
	socklen_t client_size = sizeof client, server_size = sizeof server;

	if (getpeername(connection, &client.any, &client_size) != 0 ||
	    getsockname(connection, &server.any, &server_size) != 0)
		return pvg_fail(err, PVG_EIO, "the connection has no address: %m");
	*out = (struct question){
		.header = { sizeof *out, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
		.body = { .sdiag_family = client.any.sa_family,
			  .sdiag_protocol = IPPROTO_TCP,
			  .idiag_states = UINT32_MAX,
			  .id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } },
	};
	split_address(out->body.id.idiag_src, &out->body.id.idiag_sport, &client);
	split_address(out->body.id.idiag_dst, &out->body.id.idiag_dport, &server);
	return true;
}

bool local_user_of(uid_t *out, int connection, pvg_error **err)
{
	struct question question;
	struct answer answer = { 0 };

	if (!word_question(&question, connection, err))
		return false;
	PVG_AUTO_FD kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (kernel < 0 || send(kernel, &question, sizeof question, 0) < 0 ||
	    recv(kernel, &answer, sizeof answer, 0) < 0)
		return pvg_fail(err, PVG_EIO, "cannot ask the kernel (sock_diag): %m");
	if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return pvg_fail(err, PVG_EIO, "the kernel (sock_diag) knows no such client: %s",
				strerror(-answer.failure.error));
	/* A socket that its owner has closed has no inode, and may be reported as root's. Once it
	 * is gone altogether, the kernel answers with any listener on its port. */
	if (!answer.socket.idiag_inode || answer.socket.idiag_state == TCP_LISTEN)
		return pvg_fail(err, PVG_EIO, "the client has closed the connection");
	*out = answer.socket.idiag_uid;
	return true;
}
