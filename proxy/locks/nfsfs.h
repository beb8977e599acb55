/*
 * The kernel's list of mounted NFS file systems. Unlike the mount table, it covers every mount
 * namespace of this network namespace, but it has no options. Any thread.
 */
#ifndef PROXY_LOCKS_NFSFS_H
#define PROXY_LOCKS_NFSFS_H

#include <stdint.h>

enum nfsfs_state {
	NFSFS_UNKNOWN, /* the kernel has not loaded its NFS client */
	NFSFS_NOT_MOUNTED,
	NFSFS_MOUNTED,
};

/* Whether anything is mounted from this port of loopback. A mount is listed once lockd runs. */
enum nfsfs_state nfsfs_port_state(uint16_t port);

#endif
