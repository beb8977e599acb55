/* A small process that gives lockd its entries back if the daemon dies. Main thread. */
#ifndef PROXY_LOCKS_RPCB_CLEANUP_H
#define PROXY_LOCKS_RPCB_CLEANUP_H

#include <sys/types.h>

#include "proxy/locks/nlm_rpcb.h"

struct rpcb_cleanup {
	pid_t pid; /* 0 for none */
	int fd;
};

/* Before any thread is started or any socket opened. A failure is logged. */
void rpcb_cleanup_start(struct rpcb_cleanup *cleanup);

/* Until then it does nothing, as the entries may be those of a daemon that is running. Any thread.
 */
void rpcb_cleanup_arm(const struct rpcb_cleanup *cleanup, struct daemon_ports ours);

/* Once the daemon has given them back itself. */
void rpcb_cleanup_stop(struct rpcb_cleanup *cleanup);

#endif
