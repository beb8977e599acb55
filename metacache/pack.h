/*
 * Writes and reads a file of checksummed blocks that hold big-endian fields; see formats.md. The
 * reader checks every size, so the file may be damaged in any way. These functions block on the
 * file. One thread at a time may use a packer or an unpacker.
 */
#ifndef METACACHE_PACK_H
#define METACACHE_PACK_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* This bounds the contents of one block. */
#define PACK_MAX_BLOCK (4 << 20)

/* To initialize a packer or an unpacker, set `file` and zero the rest. */
struct packer {
	FILE *file;
	unsigned char *data;
	size_t size, capacity;
	uint64_t blocks;
	bool failed; /* sticky; `error` has the errno */
	int error;
};

struct unpacker {
	FILE *file;
	unsigned char *data;
	size_t size, at;
	uint64_t blocks;
	bool failed; /* sticky; all fields then read as zero */
};

/*
 * These only append to memory, so they may be called under a lock. pack_bytes() writes a two-byte
 * size before the data.
 */
void pack_number(struct packer *packer, uint64_t value, size_t bytes);
void pack_bytes(struct packer *packer, const void *data, size_t size);

/* Writes a block if enough is buffered. Call it between records, which must not span blocks. */
void pack_flush_if_full(struct packer *packer);

/*
 * Writes the rest and an empty final block, and frees the buffer. Returns false, with errno set, if
 * anything failed.
 */
bool pack_finish(struct packer *packer);

/* Returns true if another record follows, and false at the end or after a failure. */
bool unpack_more(struct unpacker *unpacker);
uint64_t unpack_number(struct unpacker *unpacker, size_t bytes);

/*
 * Reads a field of pack_bytes(), and fails if it exceeds `max`. The result is never NULL, and is
 * valid until the next unpack_more().
 */
char *unpack_bytes(struct unpacker *unpacker, size_t max, size_t *size);
void unpack_finish(struct unpacker *unpacker);

#endif
