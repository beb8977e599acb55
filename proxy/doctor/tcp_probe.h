/*
 * Tries links: connects, and sends one full-sized packet of NULL calls, which a path with too small
 * an MTU drops. It needs no privilege. The main thread.
 */
#ifndef PROXY_DOCTOR_TCP_PROBE_H
#define PROXY_DOCTOR_TCP_PROBE_H

#include <stddef.h>

#include "proxy/lib/address.h"

/* For the connection, and again for the packet. */
#define TCP_PROBE_TIMEOUT_S 2

#define TCP_PROBE_RPCBIND_PORT 111

struct tcp_probe {
	union address server; /* with its port */
	union address local;  /* or no address */
	bool tls;             /* the server must get no NFS call in plain text */

	bool connected;
	int error;         /* if not */
	bool packet_lost;  /* the packet was never acknowledged */
	unsigned path_mtu; /* by the routers' and the server's word, or 0 */
};

/* Tries them side by side. */
void tcp_probe_run(struct tcp_probe *const *probes, size_t count);

#endif
