/*
 * The kernel frees dirty NFS pages by sending them to us, so we must keep running when memory is
 * short. Main thread.
 */
#ifndef PROXY_DAEMON_MEMLIMIT_H
#define PROXY_DAEMON_MEMLIMIT_H

#include "proxy/config/config.h"

/* Takes what protection the kernel will give, and logs the rest. Before any thread starts. */
void memlimit_protect_process(void);

struct memory_limits {
	uint64_t buffers, blocks, metadata;
};

/*
 * Finds what the settings come to on this host. With a warning, it lowers `buffers` if they would
 * have us killed for lack of memory, and each cache to half the memory. Returns false if it lacked
 * a file descriptor to look at the host, and the limits may then be too high.
 */
bool memlimit_compute(const struct config *config, struct memory_limits *limits);

#endif
