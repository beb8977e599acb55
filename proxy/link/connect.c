#include "proxy/link/connect.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"

/* This is the range of Linux's NFS client, which avoids the ports of IPMI and CUPS. */
#define MIN_RESERVED_PORT 665
#define MAX_RESERVED_PORT 1023

static int
open_socket(int family)
{
	/*
	 * With a linger time of 0, close() resets the connection and discards unsent bytes, even
	 * after kill -9. An old mutation therefore cannot leave this host later.
	 */
	static const struct linger reset = { .l_onoff = 1, .l_linger = 0 };
	static const int on = 1;
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	/* Reserved ports are scarce, so connections to different servers share them. */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	return fd;
}

/* Binds the highest free port from *port down to `lowest`. On failure, errno is set. */
static bool
bind_reserved(int fd, union address local, int *port, int lowest)
{
	for (; *port >= lowest; --*port) {
		address_set_port(&local, (uint16_t)*port);
		if (bind(fd, &local.any, address_size(&local)) == 0)
			return true;
		if (errno != EADDRINUSE)
			return false;
	}
	errno = EADDRINUSE;
	return false;
}

static void
describe_bind_error(int error, struct errmsg *errmsg)
{
	if (error == EADDRINUSE)
		errmsg_set(errmsg, "no reserved source port is free (%d to %d)", MIN_RESERVED_PORT,
			   MAX_RESERVED_PORT);
	else if (error == EACCES)
		errmsg_set(errmsg, "a reserved source port needs root or CAP_NET_BIND_SERVICE");
	else if (error == EADDRNOTAVAIL)
		errmsg_set(errmsg, "the local address is not one of this host's");
	else
		errmsg_set(errmsg, "cannot bind a source port: %s", ERROR_TEXT(error));
}

int
connect_reserved_port(const struct endpoints *endpoints, struct errmsg *errmsg)
{
	const union address *server = &endpoints->server;
	union address local = endpoints->local;
	int preferred_port;

	local.any.sa_family = server->any.sa_family;
	preferred_port = address_port(&local);
	for (int port = preferred_port != 0 ? preferred_port : MAX_RESERVED_PORT;;
	     preferred_port = 0) {
		int fd = open_socket(server->any.sa_family), error;

		if (fd < 0) {
			fd_shortage_check_errno(errno);
			errmsg_set(errmsg, "cannot open a socket: %s", ERROR_TEXT(errno));
			return -1;
		}
		if (!bind_reserved(fd, local, &port,
				   preferred_port != 0 ? preferred_port : MIN_RESERVED_PORT)) {
			describe_bind_error(errno, errmsg);
			close(fd);
			return -1;
		}
		if (connect(fd, &server->any, address_size(server)) == 0 || errno == EINPROGRESS)
			return fd;
		error = errno;
		close(fd);
		/* EADDRNOTAVAIL means that this port is already connected to the server. */
		if (error != EADDRNOTAVAIL) {
			errmsg_set(errmsg, "cannot connect to port %u: %s", address_port(server),
				   ERROR_TEXT(error));
			return -1;
		}
		port = preferred_port != 0 ? MAX_RESERVED_PORT : port - 1;
	}
}
