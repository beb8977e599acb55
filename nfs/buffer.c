#include "nfs/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A smaller buffer has too few pages to be worth a system call. */
#define MIN_MADVISE_SIZE 32768

static struct buffer *
init_buffer(struct buffer *buffer, size_t size, bool pooled)
{
	atomic_init(&buffer->refcount, 1);
	atomic_init(&buffer->immutable, false);
	atomic_init(&buffer->spliced, false);
	buffer->pooled = pooled;
	buffer->size = (uint32_t)size;
	return buffer;
}

struct buffer *
buffer_resize(struct buffer *buffer, size_t size)
{
	buffer = realloc(buffer, sizeof(*buffer) + size);
	return buffer != NULL ? init_buffer(buffer, size, false) : NULL;
}

struct buffer *
buffer_new_pooled(struct huge_pool *pool, size_t size)
{
	struct buffer *buffer = huge_pool_alloc(pool, sizeof(*buffer) + size);

	return buffer != NULL ? init_buffer(buffer, size, true) : buffer_new(size);
}

struct buffer *
buffer_new(size_t size)
{
	return buffer_resize(NULL, size);
}

/* Returns the page-aligned part of `bytes`, which may be empty. */
static struct iovec
whole_pages(struct iovec bytes)
{
	size_t page = (size_t)getpagesize(), before = -(uintptr_t)bytes.iov_base & (page - 1);

	if (bytes.iov_len < before + page)
		return (struct iovec){ NULL, 0 };
	return (struct iovec){ (char *)bytes.iov_base + before,
			       (bytes.iov_len - before) / page * page };
}

/* New pages cost less in one system call than in a fault each. An old kernel just refuses. */
static void
populate_pages(struct buffer *buffer)
{
	struct iovec pages = whole_pages((struct iovec){ buffer->data, buffer->size });

	madvise(pages.iov_base, pages.iov_len, MADV_POPULATE_WRITE);
}

struct buffer *
buffer_copy(const void *data, size_t size)
{
	struct buffer *buffer = buffer_new(size);

	if (buffer == NULL || size == 0)
		return buffer;
	if (size >= MIN_MADVISE_SIZE)
		populate_pages(buffer);
	memcpy(buffer->data, data, size);
	return buffer;
}

struct buffer *
buffer_hold(struct buffer *buffer)
{
	if (buffer != NULL)
		atomic_fetch_add_explicit(&buffer->refcount, 1, memory_order_relaxed);
	return buffer;
}

struct iovec
buffer_pages_for_splice(struct buffer *buffer, struct iovec part)
{
	if (!buffer->immutable)
		return (struct iovec){ NULL, 0 };
	if (!buffer->spliced)
		buffer->spliced = true;
	return whole_pages(part);
}

/*
 * Unmaps the buffer's whole pages, so that whoever reuses the memory gets new ones. MADV_DONTNEED
 * fails on locked pages, hence the retry after munlock().
 */
static bool
discard_pages(struct buffer *buffer)
{
	struct iovec pages = whole_pages((struct iovec){ buffer->data, buffer->size });

	return madvise(pages.iov_base, pages.iov_len, MADV_DONTNEED) == 0 ||
	       (munlock(pages.iov_base, pages.iov_len) == 0 &&
		madvise(pages.iov_base, pages.iov_len, MADV_DONTNEED) == 0);
}

/*
 * If spliced pages cannot be discarded, the buffer is leaked. Reusing them could send a client the
 * bytes of another file.
 */
void
buffer_release(struct buffer *buffer)
{
	if (buffer == NULL ||
	    atomic_fetch_sub_explicit(&buffer->refcount, 1, memory_order_acq_rel) > 1 ||
	    (buffer->spliced && !discard_pages(buffer)))
		return;
	if (buffer->pooled)
		huge_pool_release(buffer);
	else
		free(buffer);
}

void
buffer_release_pages(struct buffer *buffer)
{
	if (buffer != NULL && buffer->refcount == 1 && !buffer->spliced && !buffer->pooled &&
	    buffer->size >= MIN_MADVISE_SIZE)
		discard_pages(buffer);
	buffer_release(buffer);
}
