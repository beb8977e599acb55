#include "proxy/locks/strays.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

/* In one go. The kernel makes one, and any others are found the next time. */
#define MAX_STRAYS 8

struct message {
	struct nlmsghdr header;
	struct inet_diag_req_v2 body;
};

struct hunt {
	struct message message;
	uint16_t spared;
	struct inet_diag_sockid found[MAX_STRAYS];
	size_t count;
};

static void
consider(struct hunt *hunt, const struct inet_diag_msg *socket)
{
	uint32_t loopback[4] = { htonl(INADDR_LOOPBACK) };
	uint16_t port = ntohs(socket->id.idiag_sport);

	if (socket->idiag_family == AF_INET6)
		memcpy(loopback, &in6addr_loopback, sizeof(loopback));
	if (hunt->count < MAX_STRAYS && port < IPPORT_RESERVED && port != hunt->spared &&
	    socket->id.idiag_dport == hunt->message.body.id.idiag_dport &&
	    memcmp(socket->id.idiag_dst, loopback, sizeof(loopback)) == 0)
		hunt->found[hunt->count++] = socket->id;
}

/* Returns 0 or an errno. */
static int
ask(int fd, struct hunt *hunt, uint16_t type, uint16_t flags)
{
	_Alignas(struct nlmsghdr) char reply[8192];
	ssize_t size;

	hunt->message.header = (struct nlmsghdr){ .nlmsg_len = sizeof(hunt->message),
						  .nlmsg_type = type,
						  .nlmsg_flags = NLM_F_REQUEST | flags };
	if (send(fd, &hunt->message, sizeof(hunt->message), 0) < 0)
		return errno;
	while ((size = recv(fd, reply, sizeof(reply), 0)) > 0) {
		for (struct nlmsghdr *part = (struct nlmsghdr *)(void *)reply; NLMSG_OK(part, size);
		     part = NLMSG_NEXT(part, size)) {
			if (part->nlmsg_type == NLMSG_DONE)
				return 0;
			if (part->nlmsg_type == NLMSG_ERROR)
				return -((const struct nlmsgerr *)NLMSG_DATA(part))->error;
			consider(hunt, NLMSG_DATA(part));
		}
	}
	return errno;
}

int
strays_reset(bool ipv6, uint16_t lockd_port, uint16_t spared)
{
	struct hunt hunt = { .message.body = { .sdiag_family = ipv6 ? AF_INET6 : AF_INET,
					       .sdiag_protocol = IPPROTO_TCP,
					       .idiag_states = 1U << TCP_ESTABLISHED,
					       .id.idiag_dport = htons(lockd_port) },
			     .spared = spared };
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG), fault = 0;

	if (fd < 0)
		return 0;
	ask(fd, &hunt, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP);
	for (size_t i = 0; i < hunt.count; i++) {
		int error;

		hunt.message.body.id = hunt.found[i];
		error = ask(fd, &hunt, SOCK_DESTROY, NLM_F_ACK);
		if (error != 0 && error != ENOENT)
			fault = error;
	}
	close(fd);
	return fault;
}
