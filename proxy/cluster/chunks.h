/*
 * How a version of a file is cut into the values of the shared tier, and what those are called.
 * doc/cluster.md gives the format. Any thread.
 */
#ifndef PROXY_CLUSTER_CHUNKS_H
#define PROXY_CLUSTER_CHUNKS_H

#include "nfs/wire.h"
#include "proxy/blocks/terms.h"
#include "proxy/cluster/seal.h"

/* Sealed, it just fits a size class of the engine's allocator. A power of two wastes a fifth. */
#define CHUNK_SIZE 159744U
#define CHUNKS_IN_BLOCK (BLOCK_SIZE / CHUNK_SIZE + 1)

/* Of a READ, which may begin anywhere. */
#define CHUNKS_MAX (CHUNKS_IN_BLOCK + 1)

#define CHUNK_KEY_PREFIX "nfsplus:data:"
#define CHUNK_KEY_SIZE 64

/* One version of one file, as all hosts name it. */
struct edition {
	const struct secret *secret;
	const char *cluster_name;
	nfs_fh3 handle; /* the NAS's */
	const fattr3 *attributes;
};

struct chunk {
	uint64_t offset;
	uint32_t size;
	struct seal seal; /* that of its block */
	char key[CHUNK_KEY_SIZE];
};

/* Those that hold these 1 to BLOCK_SIZE bytes, which lie in the file. Returns their number. */
unsigned chunks_of(const struct edition *edition, uint64_t offset, uint32_t size,
		   struct chunk chunks[CHUNKS_MAX]);

/* The key under which the hosts that read it are counted. */
void chunks_crowd_key(const struct edition *edition, char key[CHUNK_KEY_SIZE]);

#endif
