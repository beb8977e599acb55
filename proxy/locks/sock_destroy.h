/*
 * While the daemon is away, rpcbind leads the kernel's lock calls to its own lockd. That never
 * answers them, and the kernel asks rpcbind again only once the connection breaks. So we break it.
 * It walks all TCP connections, so no event loop may call it.
 */
#ifndef PROXY_LOCKS_SOCK_DESTROY_H
#define PROXY_LOCKS_SOCK_DESTROY_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Resets the connections from a reserved port on loopback to lockd's port there, but for the one
 * from `spared`. Returns 0, or the errno of one that stays. It takes CAP_NET_ADMIN.
 */
int misrouted_reset_conns(bool ipv6, uint16_t lockd_port, uint16_t except_port);

#endif
