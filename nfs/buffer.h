/* Bytes with a reference count, so that data passes between stages uncopied. Any thread. */
#ifndef NFS_BUFFER_H
#define NFS_BUFFER_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct buffer {
	atomic_uint references;
	uint32_t size;
	char data[];
};

/* These return NULL when memory is short. */
struct buffer *buffer_new(size_t size);
struct buffer *buffer_copy(const void *data, size_t size);

/* Only for a buffer with one reference, or NULL. On failure the buffer is as it was. */
struct buffer *buffer_resize(struct buffer *buffer, size_t size);

/* Both accept NULL. */
struct buffer *buffer_hold(struct buffer *buffer);
void buffer_release(struct buffer *buffer);

#endif
