/*
 * Reads /proc/net/nfsfs/volumes, the kernel's list of mounted NFS file systems. Unlike the mount
 * table, it covers every mount namespace in this network namespace, but it has no mount options.
 * Any thread.
 */
#ifndef PROXY_LOCKS_NFSFS_H
#define PROXY_LOCKS_NFSFS_H

#include <stdint.h>

enum nfsfs_state {
	NFSFS_UNKNOWN, /* the kernel has not loaded its NFS client */
	NFSFS_NOT_MOUNTED,
	NFSFS_MOUNTED,
};

/*
 * Reports whether anything is mounted from `port` on loopback. The kernel lists a mount only after
 * it has started lockd.
 */
enum nfsfs_state nfsfs_port_state(uint16_t port);

#endif
