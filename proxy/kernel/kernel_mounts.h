/*
 * Lists this host's mounts of the daemon, with the file system that each shows. It reads only files
 * in /proc, and never touches a mount. Any thread may use a struct kernel_mounts of its own.
 */
#ifndef PROXY_KERNEL_KERNEL_MOUNTS_H
#define PROXY_KERNEL_KERNEL_MOUNTS_H

#include <sys/types.h>

#include "proxy/config/config.h"

/* These settings tell our mounts from others; see mount_entry_is_ours(). */
struct kernel_listener {
	unsigned port;
	enum config_rpcbind rpcbind;
};

struct kernel_mount {
	char *point;
	dev_t device;  /* mounts with the same device share a superblock, and so their caches */
	uint64_t fsid; /* as the client sees it; 0 if the mount is not connected to our port */
};

struct kernel_mounts {
	struct kernel_mount *mounts; /* sorted by device */
	size_t count;
	int64_t timeout; /* the longest time for which one of them trusts attributes */
};

/*
 * Replaces the contents of `list`. The paths are MOUNT_TABLE_PATH and NFS_VOLUMES_PATH, except
 * in tests. Returns false, and changes nothing, if a file cannot be read.
 */
bool kernel_mounts_read(struct kernel_mounts *list, struct kernel_listener listener,
			const char *table_path, const char *volumes_path);
void kernel_mounts_clear(struct kernel_mounts *list);

/*
 * `fd` is MOUNT_TABLE_PATH, open for reading. Returns whether the table has changed since it was
 * opened, or since the last call. It never blocks.
 */
bool kernel_mounts_changed(int fd);

#endif
