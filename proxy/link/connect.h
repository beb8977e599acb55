/* Opens a TCP connection from a reserved port. Any thread. */
#ifndef PROXY_LINK_CONNECT_H
#define PROXY_LINK_CONNECT_H

#include "proxy/lib/address.h"
#include "proxy/lib/errmsg.h"

struct endpoints {
	union address local; /* or none, for the routing table's choice */
	union address server;
};

/*
 * Returns a non-blocking socket that is connecting, or -1 with the reason. If `local` has a port,
 * the socket gets another only if this host already has a connection from that one to the server.
 */
int connect_reserved_port(const struct endpoints *endpoints, struct errmsg *errmsg);

#endif
