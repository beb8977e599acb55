/* Includes cmocka for the unit tests, and helps them write XDR as a list of words. */
#ifndef TESTS_UNIT_NFS_CHECK_H
#define TESTS_UNIT_NFS_CHECK_H

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "nfs/buffer.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct words {
	size_t count;
	uint32_t values[32];
};

/* clang-format off */
#define WORDS(...) { sizeof((uint32_t[]){ __VA_ARGS__ }) / sizeof(uint32_t), { __VA_ARGS__ } }
/* clang-format on */

static inline struct buffer *
buffer_of(const struct words *words)
{
	uint32_t wire[COUNT(words->values)];

	for (size_t i = 0; i < words->count; i++)
		wire[i] = htonl(words->values[i]);
	return buffer_copy(wire, words->count * sizeof(wire[0]));
}

#endif
