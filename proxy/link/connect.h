/*
 * Opens TCP connections from reserved source ports, which NFS servers require by default. Any
 * thread may call this.
 */
#ifndef PROXY_LINK_CONNECT_H
#define PROXY_LINK_CONNECT_H

#include "proxy/lib/address.h"
#include "proxy/lib/errmsg.h"

/* The two addresses of a link or a connection. */
struct endpoints {
	union address local; /* all zeros lets the routing table choose */
	union address server;
};

/*
 * Returns a non-blocking socket whose connect() is in progress, or -1 with `errmsg` set.
 *
 * If endpoints->local has a port, the socket uses that port, unless this host already has a
 * connection from it to the same server. Reconnecting from an old port makes the server discard the
 * old connection, which the fence checker relies on.
 */
int connect_reserved_port(const struct endpoints *endpoints, struct errmsg *errmsg);

#endif
