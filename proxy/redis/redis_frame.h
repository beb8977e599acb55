/*
 * Finds where a reply in RESP2 ends, as its bytes arrive. hiredis allocates whatever a reply says
 * it needs, so it is shown only what has passed here. Pure.
 */
#ifndef PROXY_REDIS_REDIS_FRAME_H
#define PROXY_REDIS_REDIS_FRAME_H

#include <stddef.h>

#define REDIS_FRAME_MAX_SIZE ((size_t)16 << 20)
#define REDIS_FRAME_MAX_ELEMENTS ((size_t)1 << 18)
#define REDIS_FRAME_MAX_DEPTH 7

/* Zeros at the start of each reply. */
struct redis_frame {
	size_t size;     /* of the elements that are whole */
	size_t min_size; /* the reply has at least this many bytes */
	size_t elements;
	size_t remaining[REDIS_FRAME_MAX_DEPTH]; /* of each array that is open */
	unsigned depth;
};

enum redis_frame_result {
	REDIS_FRAME_PARTIAL,
	REDIS_FRAME_COMPLETE,
	REDIS_FRAME_INVALID, /* not RESP2, or past a limit */
};

/* Takes all that has arrived, from the reply's first byte on. */
enum redis_frame_result redis_frame_scan(struct redis_frame *frame, const char *bytes, size_t size);

#endif
