#include "proxy/cluster/tier_chunk.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/byteorder.h"
#include "nfs/version.h"

static void
derive_key(struct aead_key *aead, const struct tier_file *file, const char *purpose, uint64_t block)
{
	char subject[sizeof(block) + VERSION_PACKED_SIZE + NFS3_FHSIZE];
	char *end = version_pack(put_be64(subject, block), file->attributes);

	end = mempcpy(end, file->handle.data.data_val, file->handle.data.data_len);
	aead_derive_key(aead, file->secret, file->cluster_name, purpose, subject,
			(size_t)(end - subject));
}

/*
 * The hash tag in braces puts all chunks of a block on one node. A host's claims on them are
 * then pipelined together, and are usually won together.
 */
unsigned
tier_chunk_split(const struct tier_file *file, uint64_t offset, uint32_t size,
		 struct tier_chunk chunks[MAX_CHUNKS_PER_READ])
{
	unsigned count = 0;

	for (uint64_t end = offset + size; offset < end; count++) {
		struct tier_chunk *chunk = &chunks[count];
		uint32_t number = (uint32_t)(offset % BLOCK_SIZE / CHUNK_SIZE);
		uint32_t start = number * CHUNK_SIZE;

		assert(count < MAX_CHUNKS_PER_READ);
		chunk->offset = offset - offset % BLOCK_SIZE + start;
		chunk->size = (uint32_t)MIN(MIN(CHUNK_SIZE, BLOCK_SIZE - start),
					    file->attributes->size - chunk->offset);
		if (count == 0 || number == 0)
			derive_key(&chunk->aead, file, "data", offset / BLOCK_SIZE);
		else
			chunk->aead = chunks[count - 1].aead;
		snprintf(chunk->key, sizeof(chunk->key), STORE_DATA_PREFIX "{%s}:%u",
			 chunk->aead.name, number);
		offset = chunk->offset + chunk->size;
	}
	return count;
}

void
tier_chunk_readers_key(const struct tier_file *file, char key[CHUNK_KEY_SIZE])
{
	struct aead_key aead;

	derive_key(&aead, file, "crowd", 0);
	snprintf(key, CHUNK_KEY_SIZE, "nfsplus:crowd:%s", aead.name);
}
