/*
 * Finds the end of a RESP2 reply as its bytes arrive, and checks it against size limits. hiredis
 * allocates whatever a reply claims to need, so it is given only replies that have passed this
 * check. The code does no I/O, and any thread may call it.
 */
#ifndef PROXY_REDIS_REDIS_FRAME_H
#define PROXY_REDIS_REDIS_FRAME_H

#include <stddef.h>

#define REDIS_FRAME_MAX_SIZE ((size_t)16 << 20)
#define REDIS_FRAME_MAX_ELEMENTS ((size_t)1 << 18)
#define REDIS_FRAME_MAX_DEPTH 7

/* The state of a scan. Zero it before each reply. */
struct redis_frame {
	size_t size;     /* bytes of the complete elements so far */
	size_t min_size; /* the reply has at least this many bytes */
	size_t elements;
	size_t remaining[REDIS_FRAME_MAX_DEPTH]; /* elements left in each open array */
	unsigned depth;
};

enum redis_frame_result {
	REDIS_FRAME_PARTIAL,
	REDIS_FRAME_COMPLETE,
	REDIS_FRAME_INVALID, /* not RESP2, or over a limit */
};

/*
 * Continues the scan. `bytes` holds all that has arrived, starting at the reply's first byte. After
 * REDIS_FRAME_COMPLETE, frame->size is the size of the reply.
 */
enum redis_frame_result redis_frame_scan(struct redis_frame *frame, const char *bytes, size_t size);

#endif
