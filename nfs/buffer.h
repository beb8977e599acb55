/* Bytes with a reference count, so that data passes between stages uncopied. Any thread. */
#ifndef NFS_BUFFER_H
#define NFS_BUFFER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

struct buffer {
	atomic_uint refcount;
	uint32_t size;
	atomic_bool immutable; /* its owner means to keep it, and never changes it */
	atomic_bool spliced;
	_Alignas(uint64_t) char data[];
};

/* These return NULL when memory is short. */
struct buffer *buffer_new(size_t size);
struct buffer *buffer_copy(const void *data, size_t size);

/* Only for a buffer with one reference, or NULL. On failure the buffer is as it was. */
struct buffer *buffer_resize(struct buffer *buffer, size_t size);

/* Both accept NULL. */
struct buffer *buffer_hold(struct buffer *buffer);
void buffer_release(struct buffer *buffer);

/* Likewise, but if it frees the buffer, its pages go back to the system at once. */
void buffer_release_pages(struct buffer *buffer);

/*
 * Returns the whole pages within a part of a lasting buffer, or nothing. The kernel may refer to
 * them for any time: they are never written again, as they leave the process when the buffer is
 * freed.
 */
struct iovec buffer_pages_for_splice(struct buffer *buffer, struct iovec part);

#endif
