#include "proxy/cluster/chunks.h"

#include <assert.h>
#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static uint64_t
time_word(nfstime3 time)
{
	return (uint64_t)time.seconds << 32 | time.nseconds;
}

static void
derive(struct seal *seal, const struct edition *edition, const char *purpose, uint64_t block)
{
	const fattr3 *attributes = edition->attributes;
	struct {
		uint64_t words[5];
		char handle[NFS3_FHSIZE];
	} subject = { .words = { htobe64(block), htobe64(attributes->fileid),
				 htobe64(attributes->size), htobe64(time_word(attributes->mtime)),
				 htobe64(time_word(attributes->ctime)) } };
	size_t size = edition->handle.data.data_len;

	memcpy(subject.handle, edition->handle.data.data_val, size);
	seal_derive(seal, edition->secret, edition->cluster_name, purpose, &subject,
		    sizeof(subject.words) + size);
}

/* The braces put the chunks of a block on one node, where a host's claims on them stay together. */
unsigned
chunks_of(const struct edition *edition, uint64_t offset, uint32_t size,
	  struct chunk chunks[CHUNKS_MAX])
{
	unsigned count = 0;

	for (uint64_t end = offset + size; offset < end; count++) {
		struct chunk *chunk = &chunks[count];
		uint32_t number = (uint32_t)(offset % BLOCK_SIZE / CHUNK_SIZE);
		uint32_t start = number * CHUNK_SIZE;

		assert(count < CHUNKS_MAX);
		chunk->offset = offset - offset % BLOCK_SIZE + start;
		chunk->size = (uint32_t)MIN(MIN(CHUNK_SIZE, BLOCK_SIZE - start),
					    edition->attributes->size - chunk->offset);
		if (count == 0 || number == 0)
			derive(&chunk->seal, edition, "data", offset / BLOCK_SIZE);
		else
			chunk->seal = chunks[count - 1].seal;
		snprintf(chunk->key, sizeof(chunk->key), CHUNK_KEY_PREFIX "{%s}:%u",
			 chunk->seal.name, number);
		offset = chunk->offset + chunk->size;
	}
	return count;
}

void
chunks_crowd_key(const struct edition *edition, char key[CHUNK_KEY_SIZE])
{
	struct seal seal;

	derive(&seal, edition, "crowd", 0);
	snprintf(key, CHUNK_KEY_SIZE, "nfsplus:crowd:%s", seal.name);
}
