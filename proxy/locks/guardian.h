/* A small process that gives lockd its entries back if the daemon dies. Main thread. */
#ifndef PROXY_LOCKS_GUARDIAN_H
#define PROXY_LOCKS_GUARDIAN_H

#include <sys/types.h>

#include "proxy/locks/entries.h"

struct guardian {
	pid_t pid; /* 0 for none */
	int fd;
};

/* Before any thread is started or any socket opened. A failure is logged. */
void guardian_start(struct guardian *guardian);

/* Until then it does nothing, as the entries may be those of a daemon that is running. Any thread.
 */
void guardian_arm(const struct guardian *guardian, struct our_ports ours);

/* Once the daemon has given them back itself. */
void guardian_dismiss(struct guardian *guardian);

#endif
