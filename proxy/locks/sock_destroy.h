/*
 * While the daemon is down, rpcbind directs the kernel's lock calls to its own lockd, which never
 * answers them. The kernel asks rpcbind again only once that connection breaks, so we reset it.
 * This scans all TCP connections, so it must not run on an event loop.
 */
#ifndef PROXY_LOCKS_SOCK_DESTROY_H
#define PROXY_LOCKS_SOCK_DESTROY_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Resets the loopback connections from a reserved port to `lockd_port`, except the one from
 * `except_port`. Needs CAP_NET_ADMIN. Returns 0, or the errno of a reset that failed.
 */
int misrouted_reset_conns(bool ipv6, uint16_t lockd_port, uint16_t except_port);

#endif
