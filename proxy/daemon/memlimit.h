/*
 * Keeps the daemon working under memory pressure. The kernel frees dirty NFS pages by sending them
 * to us, so the host can deadlock if we wait for memory or are killed. Only the main thread may
 * call these functions.
 */
#ifndef PROXY_DAEMON_MEMLIMIT_H
#define PROXY_DAEMON_MEMLIMIT_H

#include "proxy/config/config.h"

/* Asks the kernel for each protection, and logs refusals. Call it before any thread starts. */
void memlimit_protect_process(void);

struct memory_limits {
	uint64_t buffers, blocks, metadata;
};

/*
 * Converts the memory settings to bytes for this host. With a warning, it lowers `buffers` to what
 * is safe from the OOM killer, and each cache to half of the memory. Returns false if it lacked a
 * file descriptor to inspect the host, in which case the limits may be too high.
 */
bool memlimit_compute(const struct config *config, struct memory_limits *limits);

#endif
