#include "proxy/locks/sock_destroy.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

/*
 * One scan resets at most this many connections. The kernel makes only one, and the next scan finds
 * any others.
 */
#define MAX_RESETS 8

struct diag_request {
	struct nlmsghdr header;
	struct inet_diag_req_v2 body;
};

struct diag_scan {
	struct diag_request request;
	uint16_t except_port;
	struct inet_diag_sockid found[MAX_RESETS];
	size_t count;
};

static void
match_socket(struct diag_scan *scan, const struct inet_diag_msg *socket)
{
	uint32_t loopback[4] = { htonl(INADDR_LOOPBACK) };
	uint16_t port = ntohs(socket->id.idiag_sport);

	if (socket->idiag_family == AF_INET6)
		memcpy(loopback, &in6addr_loopback, sizeof(loopback));
	if (scan->count < MAX_RESETS && port < IPPORT_RESERVED && port != scan->except_port &&
	    socket->id.idiag_dport == scan->request.body.id.idiag_dport &&
	    memcmp(socket->id.idiag_dst, loopback, sizeof(loopback)) == 0)
		scan->found[scan->count++] = socket->id;
}

/*
 * Sends one sock_diag request, and collects the matching sockets in its reply. Returns 0 or an
 * errno.
 */
static int
diag_call(int fd, struct diag_scan *scan, uint16_t type, uint16_t flags)
{
	_Alignas(struct nlmsghdr) char reply[8192];
	ssize_t size;

	scan->request.header = (struct nlmsghdr){ .nlmsg_len = sizeof(scan->request),
						  .nlmsg_type = type,
						  .nlmsg_flags = NLM_F_REQUEST | flags };
	if (send(fd, &scan->request, sizeof(scan->request), 0) < 0)
		return errno;
	while ((size = recv(fd, reply, sizeof(reply), 0)) > 0) {
		for (struct nlmsghdr *part = (struct nlmsghdr *)(void *)reply; NLMSG_OK(part, size);
		     part = NLMSG_NEXT(part, size)) {
			if (part->nlmsg_type == NLMSG_DONE)
				return 0;
			if (part->nlmsg_type == NLMSG_ERROR)
				return -((const struct nlmsgerr *)NLMSG_DATA(part))->error;
			match_socket(scan, NLMSG_DATA(part));
		}
	}
	return errno;
}

int
misrouted_reset_conns(bool ipv6, uint16_t lockd_port, uint16_t except_port)
{
	struct diag_scan scan = { .request.body = { .sdiag_family = ipv6 ? AF_INET6 : AF_INET,
						    .sdiag_protocol = IPPROTO_TCP,
						    .idiag_states = 1U << TCP_ESTABLISHED,
						    .id.idiag_dport = htons(lockd_port) },
				  .except_port = except_port };
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG), result = 0;

	if (fd < 0)
		return 0;
	diag_call(fd, &scan, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP);
	for (size_t i = 0; i < scan.count; i++) {
		int error;

		scan.request.body.id = scan.found[i];
		error = diag_call(fd, &scan, SOCK_DESTROY, NLM_F_ACK);
		if (error != 0 && error != ENOENT)
			result = error;
	}
	close(fd);
	return result;
}
