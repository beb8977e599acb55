/*
 * Stores and loads big-endian integers at any alignment, for XDR and for our stored formats. The
 * caller checks the bounds. Each put function returns the address after what it wrote, so calls can
 * be chained. Any thread may call these functions.
 */
#ifndef NFS_BYTEORDER_H
#define NFS_BYTEORDER_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline void *
put_be32(void *to, uint32_t value)
{
	value = htobe32(value);
	memcpy(to, &value, sizeof(value));
	return (char *)to + sizeof(value);
}

static inline uint32_t
get_be32(const void *from)
{
	uint32_t value;

	memcpy(&value, from, sizeof(value));
	return be32toh(value);
}

/* Stores the low `size` bytes of `value`. `size` is at most 8. */
static inline void *
put_be(void *to, uint64_t value, size_t size)
{
	value = htobe64(value);
	memcpy(to, (char *)&value + sizeof(value) - size, size);
	return (char *)to + size;
}

/* Loads an integer of `size` bytes. `size` is at most 8. */
static inline uint64_t
get_be(const void *from, size_t size)
{
	uint64_t value = 0;

	memcpy((char *)&value + sizeof(value) - size, from, size);
	return be64toh(value);
}

static inline void *
put_be64(void *to, uint64_t value)
{
	return put_be(to, value, sizeof(value));
}

static inline uint64_t
get_be64(const void *from)
{
	return get_be(from, sizeof(uint64_t));
}

#endif
