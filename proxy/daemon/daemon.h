/* Puts the parts together, runs the main thread's event loop, and takes them apart again. */
#ifndef PROXY_DAEMON_DAEMON_H
#define PROXY_DAEMON_DAEMON_H

#include "proxy/daemon/keyring.h"
#include "proxy/locks/rpcb_cleanup.h"

/* Serves until SIGTERM or SIGINT. Takes the first two over, and returns the exit status. */
int daemon_run(struct config *config, struct keyring *keyring,
	       const struct rpcb_cleanup *rpcb_cleanup);

#endif
