/*
 * Reads the kernel's list of NFS superblocks, one at a time. Unlike the mount table it has no mount
 * points or options, but it covers every mount namespace of this network namespace, and has a mount
 * before that is complete. Any thread may call this.
 */
#ifndef PROXY_LIB_NFS_VOLUMES_H
#define PROXY_LIB_NFS_VOLUMES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The file exists only once the kernel has loaded its NFS client. */
#define NFS_VOLUMES_PATH "/proc/net/nfsfs/volumes"

struct nfs_volume {
	unsigned version;
	bool on_loopback; /* the server is 127.0.0.1 or ::1 */
	unsigned port;
	char device[32]; /* MAJOR:MINOR, as in the mount table */
	uint64_t fsid;   /* of NFSv4, only the major part */
};

/* Returns false at the end of the file. */
bool nfs_volumes_next(FILE *file, struct nfs_volume *volume);

#endif
