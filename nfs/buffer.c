#include "nfs/buffer.h"

#include <stdlib.h>
#include <string.h>

struct buffer *
buffer_resize(struct buffer *buffer, size_t size)
{
	buffer = realloc(buffer, sizeof(*buffer) + size);
	if (buffer == NULL)
		return NULL;
	atomic_init(&buffer->references, 1);
	buffer->size = (uint32_t)size;
	return buffer;
}

struct buffer *
buffer_new(size_t size)
{
	return buffer_resize(NULL, size);
}

struct buffer *
buffer_copy(const void *data, size_t size)
{
	struct buffer *buffer = buffer_new(size);

	if (buffer != NULL && size > 0)
		memcpy(buffer->data, data, size);
	return buffer;
}

struct buffer *
buffer_hold(struct buffer *buffer)
{
	if (buffer != NULL)
		atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
	return buffer;
}

void
buffer_release(struct buffer *buffer)
{
	if (buffer != NULL &&
	    atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) == 1)
		free(buffer);
}
