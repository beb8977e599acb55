#include "nfs/huge_pool.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* Huge pages have this size if small ones have 4 KiB. Elsewhere the pool uses ordinary pages. */
#define HUGE_PAGE ((size_t)2 << 20)

#define UNIT ((size_t)32768)

struct huge_pool {
	char *mapping, *start; /* `start` is aligned to a huge page */
	size_t size;
	pthread_mutex_t lock; /* protects the rest */
	size_t allocations;
	bool resident, recently_used;
	char taken[]; /* 1 or 0 for each unit */
};

struct huge_allocation {
	struct huge_pool *pool;
	size_t units;
	max_align_t memory[];
};

struct huge_pool *
huge_pool_new(size_t size)
{
	struct huge_pool *pool = calloc(1, sizeof(*pool) + roundup(size, HUGE_PAGE) / UNIT);

	if (pool == NULL)
		return NULL;
	pool->size = roundup(size, HUGE_PAGE);
	pool->mapping = mmap(NULL, pool->size + HUGE_PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pool->mapping == MAP_FAILED) {
		free(pool);
		return NULL;
	}
	pool->start = pool->mapping + (-(uintptr_t)pool->mapping & (HUGE_PAGE - 1));
	/* If the system has no huge pages to give, small ones work too. */
	madvise(pool->start, pool->size, MADV_HUGEPAGE);
	pthread_mutex_init(&pool->lock, NULL);
	return pool;
}

void
huge_pool_free(struct huge_pool *pool)
{
	munmap(pool->mapping, pool->size + HUGE_PAGE);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

/* Returns the first of `units` free entries in a row in pool->taken, or NULL. */
static char *
find_room(struct huge_pool *pool, size_t units)
{
	char *end = pool->taken + pool->size / UNIT, *at = pool->taken;

	while ((at = memchr(at, 0, (size_t)(end - at))) != NULL && units <= (size_t)(end - at)) {
		char *obstacle = memchr(at, 1, units);

		if (obstacle == NULL)
			return at;
		at = obstacle;
	}
	return NULL;
}

void *
huge_pool_alloc(struct huge_pool *pool, size_t size)
{
	size_t units = howmany(sizeof(struct huge_allocation) + size, UNIT);
	struct huge_allocation *allocation;
	char *room;

	pthread_mutex_lock(&pool->lock);
	if ((room = find_room(pool, units)) != NULL) {
		memset(room, 1, units);
		pool->allocations++;
		pool->resident = pool->recently_used = true;
	}
	pthread_mutex_unlock(&pool->lock);
	if (room == NULL)
		return NULL;
	allocation = (struct huge_allocation *)(pool->start + (size_t)(room - pool->taken) * UNIT);
	*allocation = (struct huge_allocation){ pool, units };
	return allocation->memory;
}

void
huge_pool_release(void *memory)
{
	char *start = (char *)memory - offsetof(struct huge_allocation, memory);
	const struct huge_allocation *allocation = (struct huge_allocation *)start;
	struct huge_pool *pool = allocation->pool;

	pthread_mutex_lock(&pool->lock);
	memset(pool->taken + (size_t)(start - pool->start) / UNIT, 0, allocation->units);
	pool->allocations--;
	pthread_mutex_unlock(&pool->lock);
}

/* No event loop waits for the lock meanwhile, because none has anything to release. */
void
huge_pool_trim(struct huge_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	if (pool->resident && !pool->recently_used) {
		madvise(pool->start, pool->size, MADV_DONTNEED);
		pool->resident = false;
	}
	pool->recently_used = pool->allocations > 0;
	pthread_mutex_unlock(&pool->lock);
}
