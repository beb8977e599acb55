#include "proxy/locks/misrouted.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "nfs/wire.h"
#include "proxy/lib/address.h"

#define IP_MAP_CHANNEL "/proc/net/rpc/auth.unix.ip/channel"
#define IP_MAP_CONTENT "/proc/net/rpc/auth.unix.ip/content"

#define CLIENT_NAME "nfsplus-no-exports"

/* Our answer expires soon, so that lock calls wait again for a daemon that is only restarting. */
#define ANSWER_TTL_S 5

#define REPLY_TIMEOUT_MS 250

#define LINE_SIZE 128

/* These are the upcalls for the IPv4 and the IPv6 loopback address. */
static const char *const requests[] = { "nfsd 127.0.0.1",
					"nfsd 0000:0000:0000:0000:0000:0000:0000:0001" };

#define REQUEST_COUNT (sizeof(requests) / sizeof(requests[0]))

/*
 * Returns a bit for each of `requests` that is pending. Each read() returns one upcall, and leaves
 * it there for other readers.
 */
static unsigned
read_pending(void)
{
	int fd = open(IP_MAP_CHANNEL, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	unsigned pending = 0;
	char line[LINE_SIZE];
	ssize_t size;

	if (fd < 0)
		return 0;
	while ((size = read(fd, line, sizeof(line))) > 0) {
		line[size - 1] = '\0';
		for (size_t i = 0; i < REQUEST_COUNT; i++)
			if (strcmp(line, requests[i]) == 0)
				pending |= 1U << i;
	}
	close(fd);
	return pending;
}

bool
misrouted_upcall_pending(void)
{
	return read_pending() != 0;
}

static bool
answer_upcall(const char *request)
{
	char line[LINE_SIZE];
	int size = snprintf(line, sizeof(line), "%s %lld " CLIENT_NAME "\n", request,
			    (long long)time(NULL) + ANSWER_TTL_S);
	int fd = open(IP_MAP_CHANNEL, O_WRONLY | O_CLOEXEC);
	bool done = fd >= 0 && write(fd, line, (size_t)size) == size;

	if (fd >= 0)
		close(fd);
	return done;
}

bool
misrouted_answer_upcalls(void)
{
	unsigned pending = read_pending();
	bool answered = false;

	for (size_t i = 0; i < REQUEST_COUNT; i++)
		if ((pending >> i & 1) != 0 && answer_upcall(requests[i]))
			answered = true;
	return answered;
}

enum ip_map_state {
	IP_MAP_ABSENT,
	IP_MAP_NO_NAME, /* mountd has refused, or has not answered yet */
	IP_MAP_OUR_NAME,
	IP_MAP_OTHER_NAME,
};

/*
 * Looks `request` up in the kernel's cache. Each line has a request and a client name, after "# "
 * if the entry is not valid.
 */
static enum ip_map_state
read_ip_map(const char *request)
{
	FILE *file = fopen(IP_MAP_CONTENT, "re");
	enum ip_map_state state = IP_MAP_ABSENT;
	size_t size = strlen(request), capacity = 0;
	char *line = NULL;

	if (file == NULL)
		return IP_MAP_ABSENT;
	while (state == IP_MAP_ABSENT && getline(&line, &capacity, file) > 0) {
		if (strncmp(line, request, size) == 0 && line[size] == ' ')
			state = strcmp(line + size, " " CLIENT_NAME "\n") == 0 ? IP_MAP_OUR_NAME
									       : IP_MAP_OTHER_NAME;
		else if (strncmp(line, "# ", 2) == 0 && strncmp(line + 2, request, size) == 0 &&
			 strcmp(line + 2 + size, " -no-domain-\n") == 0)
			state = IP_MAP_NO_NAME;
	}
	free(line);
	fclose(file);
	return state;
}

/*
 * Sends lockd a TEST without arguments. lockd asks mountd before it replies, so the cache has
 * mountd's answer once the reply arrives.
 */
static void
cause_upcall(bool ipv6, uint16_t port)
{
	const uint32_t call[10] = {
		[2] = htonl(2), htonl(NLM_PROGRAM), htonl(NLM_V4), htonl(NLM4_TEST)
	};
	union address lockd = address_loopback(ipv6, port);
	int fd = socket(lockd.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return;
	if (connect(fd, &lockd.any, address_size(&lockd)) == 0 &&
	    send(fd, call, sizeof(call), 0) > 0)
		poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, REPLY_TIMEOUT_MS);
	close(fd);
}

/* exportfs empties the cache, so mountd decides again after each change of the exports. */
void
misrouted_replace_refusals(const struct lockd_ports *lockd)
{
	for (size_t i = 0; i < REQUEST_COUNT; i++) {
		enum ip_map_state state;

		if (lockd->udp[i] == 0)
			continue;
		if (read_ip_map(requests[i]) == IP_MAP_ABSENT)
			cause_upcall(i == 1, lockd->udp[i]);
		state = read_ip_map(requests[i]);
		/*
		 * The second read_ip_map() catches an answer from mountd that arrived between the
		 * first one and read_pending().
		 */
		if (state == IP_MAP_OUR_NAME ||
		    (state == IP_MAP_NO_NAME && (read_pending() >> i & 1) == 0 &&
		     read_ip_map(requests[i]) == IP_MAP_NO_NAME))
			answer_upcall(requests[i]);
	}
}

/* The kernel makes only one connection, and the next scan finds any beyond this limit. */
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

/* Sends a sock_diag request, and collects the matching sockets. Returns 0 or an errno. */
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
