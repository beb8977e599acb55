/*
 * Reference-counted byte buffers, which let data pass between stages without a copy. Any thread may
 * hold and release a buffer.
 */
#ifndef NFS_BUFFER_H
#define NFS_BUFFER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include "nfs/huge_pool.h"

struct buffer {
	atomic_uint refcount;
	uint32_t size;
	atomic_bool immutable; /* set by an owner that will keep the data and never change it */
	atomic_bool spliced;   /* set by buffer_pages_for_splice() */
	bool pooled; /* it is from a huge_pool, so whoever would keep it for long should copy it */
	_Alignas(uint64_t) char data[];
};

/* These return a buffer with one reference, or NULL if memory is short. */
struct buffer *buffer_new(size_t size);
struct buffer *buffer_copy(const void *data, size_t size);

/* Works like buffer_new(), but takes the memory from `pool` if that has room. */
struct buffer *buffer_new_pooled(struct huge_pool *pool, size_t size);

/*
 * Works like realloc(). `buffer` must be NULL, or have one reference and not be pooled. On failure
 * this returns NULL and leaves the buffer unchanged.
 */
struct buffer *buffer_resize(struct buffer *buffer, size_t size);

/* These take and drop a reference. Both accept NULL. */
struct buffer *buffer_hold(struct buffer *buffer);
void buffer_release(struct buffer *buffer);

/* Works like buffer_release(), but returns the pages of a freed buffer to the system at once. */
void buffer_release_pages(struct buffer *buffer);

/*
 * Returns the whole pages within `part` for vmsplice(), or nothing if the buffer is not
 * `immutable`. The kernel may refer to those pages indefinitely. That is safe because they are
 * never written again: buffer_release() unmaps them before it frees the buffer.
 */
struct iovec buffer_pages_for_splice(struct buffer *buffer, struct iovec part);

#endif
