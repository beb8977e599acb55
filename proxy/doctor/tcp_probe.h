/*
 * Tests a link's reachability and MTU without any privilege. A probe connects, and sends one
 * full-sized packet of NULL calls, which a path with too small an MTU drops. Only the main thread
 * calls it.
 */
#ifndef PROXY_DOCTOR_TCP_PROBE_H
#define PROXY_DOCTOR_TCP_PROBE_H

#include <stddef.h>

#include "proxy/lib/address.h"

/* This applies once to the connection, and once more to the packet. */
#define TCP_PROBE_TIMEOUT_S 2

#define TCP_PROBE_RPCBIND_PORT 111

/* The caller sets `server`, `local` and `tls`. The other fields are results. */
struct tcp_probe {
	union address server; /* with its port */
	union address local;  /* AF_UNSPEC lets the kernel choose */
	bool tls;             /* send no NFS call in plain text */

	bool connected;
	int error;         /* an errno if not connected */
	bool packet_lost;  /* the packet was never acknowledged */
	unsigned path_mtu; /* from ICMP and the server's MSS, or 0 */
};

/* Runs the probes concurrently, and returns when all have finished. */
void tcp_probe_run(struct tcp_probe *const *probes, size_t count);

#endif
