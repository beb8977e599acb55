/*
 * A child process, nfsplus-guard, that restores lockd's rpcbind entries if the daemon dies. It
 * notices that by the end of a pipe. Main thread only, except as noted.
 */
#ifndef PROXY_LOCKS_RPCB_CLEANUP_H
#define PROXY_LOCKS_RPCB_CLEANUP_H

#include <sys/types.h>

#include "proxy/locks/nlm_rpcb.h"

struct rpcb_cleanup {
	pid_t pid; /* 0 if there is no child */
	int fd;
};

/*
 * Forks the child, and logs a failure. Call it before any thread is started or any socket opened.
 */
void rpcb_cleanup_start(struct rpcb_cleanup *cleanup);

/*
 * Tells the child our ports. Until then it restores nothing, because the entries may belong to
 * another daemon that is running. Any thread.
 */
void rpcb_cleanup_arm(const struct rpcb_cleanup *cleanup, struct daemon_ports ours);

/* Kills the child. Call it once the daemon has restored the entries itself. */
void rpcb_cleanup_stop(struct rpcb_cleanup *cleanup);

#endif
