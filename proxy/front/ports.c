#include "proxy/front/ports.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "proxy/base/log.h"
#include "proxy/config/address.h"

static bool
listen_on(int fd, int type, const union address *address)
{
	static const int on = 1;

	if (address->any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
	if (type == SOCK_STREAM) {
		/* On UDP this would let a second daemon share the port. */
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	}
	return bind(fd, &address->any, address_size(address)) == 0 &&
	       (type != SOCK_STREAM || listen(fd, SOMAXCONN) == 0);
}

static void
explain(const char *key, const char *host, unsigned port, int type, int error)
{
	const char *protocol = type == SOCK_STREAM ? "TCP" : "UDP";

	if (error == EADDRINUSE)
		log_error("%s port %u on %s is already in use, perhaps by another nfsplusd; stop "
			  "that program, or set another %s in [proxy]",
			  protocol, port, host, key);
	else if (error == EACCES)
		log_error("listening on port %u needs root or CAP_NET_BIND_SERVICE", port);
	else
		log_error("cannot listen on %s port %u of %s: %s", protocol, port, host,
			  ERROR_TEXT(error));
}

static bool
open_one(int *fd, const char *key, const char *host, unsigned port, int type)
{
	union address address;
	int error;

	address_parse(&address, host);
	address_set_port(&address, (uint16_t)port);
	*fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (*fd >= 0 && listen_on(*fd, type, &address))
		return true;
	error = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	if (address.any.sa_family == AF_INET6 && (error == EAFNOSUPPORT || error == EADDRNOTAVAIL))
		return true;
	explain(key, host, port, type, error);
	return false;
}

bool
ports_open(struct ports *ports, unsigned port)
{
	static const char *const hosts[PORTS_FAMILIES] = { "127.0.0.1", "::1" };

	*ports = (struct ports){ { -1, -1 }, { -1, -1 } };
	for (int i = 0; i < PORTS_FAMILIES; i++)
		if (!open_one(&ports->stream[i], "port", hosts[i], port, SOCK_STREAM) ||
		    !open_one(&ports->datagram[i], "port", hosts[i], port, SOCK_DGRAM))
			return false;
	return true;
}

bool
ports_open_for_locks(struct ports *ports, unsigned port)
{
	*ports = (struct ports){ { -1, -1 }, { -1, -1 } };
	return open_one(&ports->stream[0], "lock_port", "0.0.0.0", port, SOCK_STREAM) &&
	       open_one(&ports->stream[1], "lock_port", "::", port, SOCK_STREAM);
}

void
ports_close(struct ports *ports)
{
	for (int i = 0; i < PORTS_FAMILIES; i++) {
		if (ports->stream[i] >= 0)
			close(ports->stream[i]);
		if (ports->datagram[i] >= 0)
			close(ports->datagram[i]);
	}
}
