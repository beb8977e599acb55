/*
 * The kernel's list of mounted NFS file systems. Unlike the mount table, it covers every mount
 * namespace of this network namespace, but it has no options. Any thread.
 */
#ifndef PROXY_LOCKS_VOLUMES_H
#define PROXY_LOCKS_VOLUMES_H

#include <stdint.h>

enum volumes {
	VOLUMES_UNKNOWN, /* the kernel has not loaded its NFS client */
	VOLUMES_NONE,
	VOLUMES_SOME,
};

/* Whether anything is mounted from this port of loopback. A mount is listed once lockd runs. */
enum volumes volumes_of_port(uint16_t port);

#endif
