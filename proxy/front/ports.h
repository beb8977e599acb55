/* The sockets on which the daemon listens: TCP and UDP, on 127.0.0.1 and ::1. Main thread. */
#ifndef PROXY_FRONT_PORTS_H
#define PROXY_FRONT_PORTS_H

#include <stdbool.h>

#define PORTS_FAMILIES 2

/* IPv4 and then IPv6, which are -1 on a host without it. */
struct ports {
	int stream[PORTS_FAMILIES];
	int datagram[PORTS_FAMILIES];
};

/* Logs the cause of a failure. Either way, ports_close() must follow. */
bool ports_open(struct ports *ports, unsigned port);

/*
 * TCP alone and on every address, where a NAS can call back. Returns 0, or an errno with nothing
 * open and nothing logged. Any thread.
 */
int ports_open_for_locks(struct ports *ports, unsigned port);

void ports_close(struct ports *ports);

#endif
