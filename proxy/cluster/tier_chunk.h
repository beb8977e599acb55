/*
 * How a version of a file is cut into the values of the shared tier, and what those are called.
 * doc/cluster.md gives the format. Any thread.
 */
#ifndef PROXY_CLUSTER_TIER_CHUNK_H
#define PROXY_CLUSTER_TIER_CHUNK_H

#include "nfs/wire.h"
#include "proxy/blocks/block_types.h"
#include "proxy/cluster/aead.h"

/* Sealed, it just fits a size class of the engine's allocator. A power of two wastes a fifth. */
#define CHUNK_SIZE 159744U
#define CHUNKS_PER_BLOCK (BLOCK_SIZE / CHUNK_SIZE + 1)

/* Of a READ, which may begin anywhere. */
#define MAX_CHUNKS_PER_READ (CHUNKS_PER_BLOCK + 1)

#define CHUNK_KEY_PREFIX "nfsplus:data:"
#define CHUNK_KEY_SIZE 64

/* One version of one file, as all hosts name it. */
struct tier_file {
	const struct cluster_secret *secret;
	const char *cluster_name;
	nfs_fh3 handle; /* the NAS's */
	const fattr3 *attributes;
};

struct tier_chunk {
	uint64_t offset;
	uint32_t size;
	struct aead_key aead; /* that of its block */
	char key[CHUNK_KEY_SIZE];
};

/* Those that hold these 1 to BLOCK_SIZE bytes, which lie in the file. Returns their number. */
unsigned tier_chunk_split(const struct tier_file *file, uint64_t offset, uint32_t size,
			  struct tier_chunk chunks[MAX_CHUNKS_PER_READ]);

/* The key under which the hosts that read it are counted. */
void tier_chunk_readers_key(const struct tier_file *file, char key[CHUNK_KEY_SIZE]);

#endif
