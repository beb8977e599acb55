/*
 * Splits a version of a file into chunks, which are the values of the shared tier, and derives
 * their keys. A key depends on the file's handle and version, so a changed file gets new
 * keys. formats.md gives the layout. Any thread may call these functions.
 */
#ifndef PROXY_CLUSTER_TIER_CHUNK_H
#define PROXY_CLUSTER_TIER_CHUNK_H

#include "nfs/wire.h"
#include "proxy/blocks/block_types.h"
#include "proxy/cluster/aead.h"
#include "proxy/cluster/store.h"

/*
 * An encrypted chunk of this size just fits a size class of Redis's allocator. A power of two would
 * waste a fifth of the memory.
 */
#define CHUNK_SIZE 159744U
#define CHUNKS_PER_BLOCK (BLOCK_SIZE / CHUNK_SIZE + 1)

/* A READ may start in the middle of a chunk, and so touch one chunk more than a block has. */
#define MAX_CHUNKS_PER_READ (CHUNKS_PER_BLOCK + 1)

#define CHUNK_KEY_SIZE 64

/* A host that is about to store a chunk puts this value under its key. */
#define CLAIM_VALUE "-"

/* Everything from which the keys of one version of a file are derived. */
struct tier_file {
	const struct cluster_secret *secret;
	const char *cluster_name;
	nfs_fh3 handle; /* the NAS's handle */
	const fattr3 *attributes;
};

struct tier_chunk {
	uint64_t offset;
	uint32_t size;
	struct aead_key aead; /* shared by all chunks of a block */
	char key[CHUNK_KEY_SIZE];
};

/*
 * Fills `chunks` with the chunks that cover a range, and returns their number. The range must lie
 * within the file, and `size` must be from 1 to BLOCK_SIZE.
 */
unsigned tier_chunk_split(const struct tier_file *file, uint64_t offset, uint32_t size,
			  struct tier_chunk chunks[MAX_CHUNKS_PER_READ]);

/* Returns in `key` the key of the set of hosts that read `file`. */
void tier_chunk_readers_key(const struct tier_file *file, char key[CHUNK_KEY_SIZE]);

#endif
