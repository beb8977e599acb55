#include "metacache/pack.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "nfs/byteorder.h"

/* A block is written once it holds this many bytes. */
#define FLUSH_SIZE 65536

/*
 * A block's header is its size and its checksum, in 8 bytes each. The checksum is seeded with the
 * block's number, so that a misplaced block is detected.
 */
#define HEADER_SIZE 16

static void
fail(struct packer *packer, int error)
{
	if (!packer->failed)
		packer->error = error;
	packer->failed = true;
}

static void
append(struct packer *packer, const void *data, size_t size)
{
	if (packer->size + size > packer->capacity && !packer->failed) {
		size_t capacity = 2 * (packer->size + size) + FLUSH_SIZE;
		unsigned char *grown = realloc(packer->data, capacity);

		if (grown != NULL) {
			packer->data = grown;
			packer->capacity = capacity;
		} else {
			fail(packer, ENOMEM);
		}
	}
	if (!packer->failed && size > 0) {
		memcpy(packer->data + packer->size, data, size);
		packer->size += size;
	}
}

void
pack_number(struct packer *packer, uint64_t value, size_t bytes)
{
	char field[sizeof(value)];

	put_be(field, value, bytes);
	append(packer, field, bytes);
}

void
pack_bytes(struct packer *packer, const void *data, size_t size)
{
	pack_number(packer, size, 2);
	append(packer, data, size);
}

static void
write_block(struct packer *packer)
{
	uint64_t checksum = XXH3_64bits_withSeed(packer->data, packer->size, packer->blocks++);
	char header[HEADER_SIZE];

	put_be64(put_be64(header, packer->size), checksum);
	if (packer->size > PACK_MAX_BLOCK)
		fail(packer, EFBIG);
	if (!packer->failed &&
	    (fwrite(header, sizeof(header), 1, packer->file) != 1 ||
	     (packer->size > 0 && fwrite(packer->data, packer->size, 1, packer->file) != 1)))
		fail(packer, errno);
	packer->size = 0;
}

void
pack_flush_if_full(struct packer *packer)
{
	if (packer->size >= FLUSH_SIZE)
		write_block(packer);
}

bool
pack_finish(struct packer *packer)
{
	if (packer->size > 0)
		write_block(packer);
	write_block(packer);
	free(packer->data);
	errno = packer->error;
	return !packer->failed;
}

static bool
read_block(struct unpacker *unpacker)
{
	char header[HEADER_SIZE];
	unsigned char *data;
	size_t size;

	if (fread(header, sizeof(header), 1, unpacker->file) != 1 ||
	    get_be64(header) > PACK_MAX_BLOCK)
		return false;
	size = get_be64(header);
	data = realloc(unpacker->data, size + 1);
	if (data == NULL)
		return false;
	unpacker->data = data;
	unpacker->size = size;
	unpacker->at = 0;
	return fread(data, 1, size, unpacker->file) == size &&
	       XXH3_64bits_withSeed(data, size, unpacker->blocks++) == get_be64(header + 8);
}

bool
unpack_more(struct unpacker *unpacker)
{
	if (!unpacker->failed && unpacker->at == unpacker->size)
		unpacker->failed = !read_block(unpacker);
	return !unpacker->failed && unpacker->size > 0;
}

static unsigned char *
consume(struct unpacker *unpacker, size_t size)
{
	unpacker->failed |= size > unpacker->size - unpacker->at;
	if (unpacker->failed)
		return NULL;
	unpacker->at += size;
	return unpacker->data + unpacker->at - size;
}

uint64_t
unpack_number(struct unpacker *unpacker, size_t bytes)
{
	const unsigned char *data = consume(unpacker, bytes);

	return data != NULL ? get_be(data, bytes) : 0;
}

char *
unpack_bytes(struct unpacker *unpacker, size_t max, size_t *size)
{
	static char empty[1];
	unsigned char *data;

	*size = unpack_number(unpacker, 2);
	unpacker->failed |= *size > max;
	data = consume(unpacker, *size);
	if (data != NULL)
		return (char *)data;
	*size = 0;
	return empty;
}

void
unpack_finish(struct unpacker *unpacker)
{
	free(unpacker->data);
	unpacker->data = NULL;
}
