/*
 * Opens the sockets on which the daemon listens. Only the main thread may call these functions,
 * unless a comment says otherwise.
 */
#ifndef PROXY_FRONT_LISTEN_SOCKETS_H
#define PROXY_FRONT_LISTEN_SOCKETS_H

#include <stdbool.h>

#define LISTEN_FAMILIES 2

/* Index 0 is IPv4 and 1 is IPv6. A socket that is not open is -1, as on a host without IPv6. */
struct listen_sockets {
	int tcp[LISTEN_FAMILIES];
	int udp[LISTEN_FAMILIES];
};

/*
 * Opens TCP and UDP on 127.0.0.1 and ::1, and logs the cause of a failure. listen_sockets_close()
 * must follow in either case.
 */
bool listen_sockets_open(struct listen_sockets *sockets, unsigned port);

/*
 * Opens only TCP, on all addresses, so that the NAS's lock manager can call back. Returns 0, or an
 * errno with nothing open and nothing logged. Any thread may call this.
 */
int listen_sockets_open_for_locks(struct listen_sockets *sockets, unsigned port);

void listen_sockets_close(struct listen_sockets *sockets);

#endif
