/*
 * The kernel frees dirty NFS pages by sending them to us, so we must keep running when memory is
 * short. Main thread.
 */
#ifndef PROXY_DAEMON_PRESSURE_H
#define PROXY_DAEMON_PRESSURE_H

#include "proxy/config/config.h"

/* Takes what protection the kernel will give, and logs the rest. Before any thread starts. */
void pressure_protect(void);

/* Lowers `buffers`, with a warning, if they would have us killed for lack of memory. */
uint64_t pressure_fit_buffers(uint64_t buffers);

/* What a cache's setting comes to on this host. Lowers it to half the memory, with a warning. */
uint64_t pressure_fit_cache(const char *key, const struct config_amount *amount);

#endif
