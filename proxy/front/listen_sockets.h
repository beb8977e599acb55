/* The sockets on which the daemon listens: TCP and UDP, on 127.0.0.1 and ::1. Main thread. */
#ifndef PROXY_FRONT_LISTEN_SOCKETS_H
#define PROXY_FRONT_LISTEN_SOCKETS_H

#include <stdbool.h>

#define LISTEN_FAMILIES 2

/* IPv4 and then IPv6, which are -1 on a host without it. */
struct listen_sockets {
	int tcp[LISTEN_FAMILIES];
	int udp[LISTEN_FAMILIES];
};

/* Logs the cause of a failure. Either way, listen_sockets_close() must follow. */
bool listen_sockets_open(struct listen_sockets *sockets, unsigned port);

/*
 * TCP alone and on every address, where a NAS can call back. Returns 0, or an errno with nothing
 * open and nothing logged. Any thread.
 */
int listen_sockets_open_for_locks(struct listen_sockets *sockets, unsigned port);

void listen_sockets_close(struct listen_sockets *sockets);

#endif
