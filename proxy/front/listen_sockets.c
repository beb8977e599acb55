#include "proxy/front/listen_sockets.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "proxy/lib/address.h"
#include "proxy/lib/log.h"

static bool
bind_and_listen(int fd, int type, const union address *address)
{
	static const int on = 1;

	if (address->any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
	if (type == SOCK_STREAM) {
		/* On UDP, SO_REUSEADDR would let a second daemon share the port. */
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	}
	/* Loopback has no congestion, and BBR would pace it with timers. Every kernel has Reno. */
	if (type == SOCK_STREAM && address_is_loopback(address))
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
	return bind(fd, &address->any, address_size(address)) == 0 &&
	       (type != SOCK_STREAM || listen(fd, SOMAXCONN) == 0);
}

/* Returns 0 or an errno. On a host without IPv6, an IPv6 address gives 0 and sets `*fd` to -1. */
static int
open_socket(int *fd, const char *host, unsigned port, int type)
{
	union address address;
	int error;

	address_parse(&address, host);
	address_set_port(&address, (uint16_t)port);
	*fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (*fd >= 0 && bind_and_listen(*fd, type, &address))
		return 0;
	error = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	if (address.any.sa_family == AF_INET6 && (error == EAFNOSUPPORT || error == EADDRNOTAVAIL))
		return 0;
	return error;
}

static bool
open_or_log(int *fd, const char *host, unsigned port, int type)
{
	int error = open_socket(fd, host, port, type);
	const char *protocol = type == SOCK_STREAM ? "TCP" : "UDP";

	if (error == EADDRINUSE)
		log_error("%s port %u on %s is already in use, perhaps as the port or lock_port of "
			  "another nfsplusd; stop that program, or set another port in [proxy]",
			  protocol, port, host);
	else if (error == EACCES)
		log_error("listening on port %u needs root or CAP_NET_BIND_SERVICE", port);
	else if (error != 0)
		log_error("cannot listen on %s port %u of %s: %s", protocol, port, host,
			  ERROR_TEXT(error));
	return error == 0;
}

bool
listen_sockets_open(struct listen_sockets *sockets, unsigned port)
{
	static const char *const hosts[LISTEN_FAMILIES] = { "127.0.0.1", "::1" };

	*sockets = (struct listen_sockets){ { -1, -1 }, { -1, -1 } };
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (!open_or_log(&sockets->tcp[i], hosts[i], port, SOCK_STREAM) ||
		    !open_or_log(&sockets->udp[i], hosts[i], port, SOCK_DGRAM))
			return false;
	return true;
}

int
listen_sockets_open_for_locks(struct listen_sockets *sockets, unsigned port)
{
	int error;

	*sockets = (struct listen_sockets){ { -1, -1 }, { -1, -1 } };
	error = open_socket(&sockets->tcp[0], "0.0.0.0", port, SOCK_STREAM);
	if (error == 0)
		error = open_socket(&sockets->tcp[1], "::", port, SOCK_STREAM);
	if (error != 0)
		listen_sockets_close(sockets);
	return error;
}

void
listen_sockets_close(struct listen_sockets *sockets)
{
	for (int i = 0; i < LISTEN_FAMILIES; i++) {
		if (sockets->tcp[i] >= 0)
			close(sockets->tcp[i]);
		if (sockets->udp[i] >= 0)
			close(sockets->udp[i]);
	}
}
