#include "nfs/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORTH_A_SYSTEM_CALL 32768

struct buffer *
buffer_resize(struct buffer *buffer, size_t size)
{
	buffer = realloc(buffer, sizeof(*buffer) + size);
	if (buffer == NULL)
		return NULL;
	atomic_init(&buffer->references, 1);
	atomic_init(&buffer->lasting, false);
	atomic_init(&buffer->lent, false);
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

static struct iovec
whole_pages(struct iovec bytes)
{
	size_t page = (size_t)getpagesize(), before = -(uintptr_t)bytes.iov_base & (page - 1);

	if (bytes.iov_len < before + page)
		return (struct iovec){ NULL, 0 };
	return (struct iovec){ (char *)bytes.iov_base + before,
			       (bytes.iov_len - before) / page * page };
}

struct iovec
buffer_lend(struct buffer *buffer, struct iovec part)
{
	if (!buffer->lasting)
		return (struct iovec){ NULL, 0 };
	if (!buffer->lent)
		buffer->lent = true;
	return whole_pages(part);
}

/* Has fresh pages take the place of those that were lent. */
static bool
let_pages_go(struct buffer *buffer)
{
	struct iovec pages = whole_pages((struct iovec){ buffer->data, buffer->size });

	return madvise(pages.iov_base, pages.iov_len, MADV_DONTNEED) == 0 ||
	       (munlock(pages.iov_base, pages.iov_len) == 0 &&
		madvise(pages.iov_base, pages.iov_len, MADV_DONTNEED) == 0);
}

/* A leak is better than a reader getting another file's bytes. */
void
buffer_release(struct buffer *buffer)
{
	if (buffer != NULL &&
	    atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) == 1 &&
	    (!buffer->lent || let_pages_go(buffer)))
		free(buffer);
}

void
buffer_release_pages(struct buffer *buffer)
{
	if (buffer != NULL && buffer->references == 1 && !buffer->lent &&
	    buffer->size >= WORTH_A_SYSTEM_CALL)
		let_pages_go(buffer);
	buffer_release(buffer);
}
