/*
 * The kernel frees dirty NFS pages by sending them to us, so we must keep running when memory is
 * short. Main thread, before any other starts.
 */
#ifndef PROXY_DAEMON_PRESSURE_H
#define PROXY_DAEMON_PRESSURE_H

#include <stdint.h>

/* Takes what protection the kernel will give, and logs one line about the rest. */
void pressure_protect(void);

/* The RAM, or the limit of our cgroup if that is lower. */
uint64_t pressure_memory(void);

/* Lowers `buffers`, with a warning, if they would have us killed for lack of memory. */
uint64_t pressure_fit_buffers(uint64_t buffers);

#endif
