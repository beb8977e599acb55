/*
 * XDR (RFC 4506) in place, with no allocation. The load generator has its own so that a mistake
 * in the codecs that the daemon uses cannot cancel itself out.
 */
#ifndef LOAD_XDR_H
#define LOAD_XDR_H

#include <arpa/inet.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline size_t
padded(size_t size)
{
	return (size + 3) & ~(size_t)3;
}

/* Writers return the end of what they wrote. The caller has made room. */
static inline uint8_t *
put32(uint8_t *at, uint32_t value)
{
	value = htonl(value);
	memcpy(at, &value, sizeof(value));
	return at + sizeof(value);
}

static inline uint8_t *
put64(uint8_t *at, uint64_t value)
{
	return put32(put32(at, (uint32_t)(value >> 32)), (uint32_t)value);
}

static inline uint8_t *
put_padding(uint8_t *at, size_t size)
{
	size_t missing = padded(size) - size;

	memset(at, 0, missing);
	return at + missing;
}

static inline uint8_t *
put_opaque(uint8_t *at, const void *bytes, size_t size)
{
	at = put32(at, (uint32_t)size);
	memcpy(at, bytes, size);
	return put_padding(at + size, size);
}

/* A read past the end yields NULL or zero and sets `bad`, so one check at the end is enough. */
struct reader {
	const uint8_t *at;
	size_t left;
	bool bad;
};

static inline const uint8_t *
get_bytes(struct reader *in, size_t size)
{
	const uint8_t *bytes = in->at;

	if (size > in->left || padded(size) > in->left) {
		in->bad = true;
		return NULL;
	}
	in->at += padded(size);
	in->left -= padded(size);
	return bytes;
}

static inline uint32_t
get32(struct reader *in)
{
	uint32_t value = 0;
	const uint8_t *bytes = get_bytes(in, sizeof(value));

	if (bytes != NULL)
		memcpy(&value, bytes, sizeof(value));
	return ntohl(value);
}

static inline uint64_t
get64(struct reader *in)
{
	uint64_t high = get32(in);

	return high << 32 | get32(in);
}

#endif
