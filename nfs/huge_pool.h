/*
 * Allocates short-lived memory from one region of transparent huge pages. A direct read into such
 * memory is one piece for the kernel to pin and for the disk to fill, instead of one for each page.
 * The lowest free addresses are used first, so only as much is resident as has been in use at once.
 * Any thread may call these functions.
 */
#ifndef NFS_HUGE_POOL_H
#define NFS_HUGE_POOL_H

#include <stddef.h>

struct huge_pool;

/* `size` is rounded up to whole huge pages. Returns NULL if memory is short. */
struct huge_pool *huge_pool_new(size_t size);

/* All allocations must have been released. */
void huge_pool_free(struct huge_pool *pool);

/*
 * Returns memory that is aligned as by malloc(), or NULL if the pool has no room. Touching a huge
 * page for the first time can wait for the kernel to compact memory, so no event loop may call
 * this.
 */
void *huge_pool_alloc(struct huge_pool *pool, size_t size);
void huge_pool_release(void *memory);

/* Returns the pages to the system, if none has been in use since the previous call. */
void huge_pool_trim(struct huge_pool *pool);

#endif
