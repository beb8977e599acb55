/*
 * Implements --outlast-mounts. When a Kubernetes node shuts down, systemd may send SIGTERM to all
 * containers at once, and the programs that write to our mounts need the daemon until they end. So
 * a thread takes SIGTERM, and stops the daemon with SIGINT once nothing is mounted.
 */
#ifndef PROXY_DAEMON_OUTLAST_MOUNTS_H
#define PROXY_DAEMON_OUTLAST_MOUNTS_H

#include <stdint.h>

/* The main thread calls this once, before it runs the daemon. `port` is that of [proxy]. */
void outlast_mounts_start(uint16_t port);

#endif
