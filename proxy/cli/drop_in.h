/*
 * The drop-in is the file in /etc/nfsmount.conf.d that points mount.nfs at the daemon. Its text is
 * in nfsplus.conf.in. Without Proto and mountvers there, mount.nfs would ask rpcbind despite the
 * ports. The "-" before the included path tells mount.nfs that the file may be absent.
 *
 * In nfs-utils 2.6.2, a key in one [ Server ] section erases the same key from an earlier one, so
 * the section for 127.0.0.1 has all its options in the value of a key that localhost's lacks.
 * mount.nfs skips that key if the mount names a version, which also leaves most tunnels on loopback
 * alone. It takes a server's name to end at the first colon, so no section can be for [::1].
 */
#ifndef PROXY_CLI_DROP_IN_H
#define PROXY_CLI_DROP_IN_H

#include "proxy/config/config.h"

/*
 * These are sizes of the kernel's read-ahead, which no drop-in can set: its own default, and what
 * "nfsplus tune-mounts" sets. The kernel also reads that much around each page fault, so it gets
 * little wherever the daemon reads ahead itself. doc/performance.md has the measurements.
 */
#define KERNEL_READ_AHEAD_KB 128
#define MOUNT_READ_AHEAD_KB 256
#define UNCACHED_MOUNT_READ_AHEAD_KB 4096

/* Returns the drop-in that fits `config`. The caller frees it. Any thread may call this. */
char *drop_in_format(const struct config *config);

#endif
