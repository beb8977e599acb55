/*
 * A file of blocks, each with its size and checksum, and the big-endian fields within them. A
 * reader trusts no byte. These calls wait on the file. One thread to a packer or unpacker.
 */
#ifndef METACACHE_PACK_H
#define METACACHE_PACK_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Of a block's contents. */
#define PACK_MAX_BLOCK (4 << 20)

/* The other fields start as zeros. */
struct packer {
	FILE *file;
	unsigned char *data;
	size_t size, capacity;
	uint64_t blocks;
	bool failed; /* stays set, with errno in `error` */
	int error;
};

struct unpacker {
	FILE *file;
	unsigned char *data;
	size_t size, at;
	uint64_t blocks;
	bool failed; /* stays set, and all fields then read as zeros */
};

/* These only fill memory. */
void pack_number(struct packer *packer, uint64_t value, size_t bytes);
void pack_bytes(struct packer *packer, const void *data, size_t size);

/* Writes a block if enough has gathered. Call it between records, which never span blocks. */
void pack_flush_if_full(struct packer *packer);

/* Writes the rest and an empty block, and frees the memory. Returns false if anything failed. */
bool pack_finish(struct packer *packer);

/* Whether another record follows. False at the end, and after a failure. */
bool unpack_more(struct unpacker *unpacker);
uint64_t unpack_number(struct unpacker *unpacker, size_t bytes);

/* They last until the next unpack_more(). */
char *unpack_bytes(struct unpacker *unpacker, size_t max, size_t *size);
void unpack_finish(struct unpacker *unpacker);

#endif
