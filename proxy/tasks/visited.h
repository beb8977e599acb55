/*
 * A set of 64-bit hashes, with which a crawl reaches each file once although several paths or links
 * lead to it. One thread at a time may use a set.
 */
#ifndef PROXY_TASKS_VISITED_H
#define PROXY_TASKS_VISITED_H

#include <sys/queue.h>

#include "metacache/hashtable.h"

/* A key takes up to 32 bytes. */
#define VISITED_MAX ((size_t)4 << 20)

/* A zeroed struct is an empty set. */
struct visited {
	struct hashtable table;
	SLIST_HEAD(, visited_chunk) chunks;
};

bool visited_has(const struct visited *set, uint64_t key);
bool visited_is_full(const struct visited *set);

/* Returns false if `key` was in the set already. A full set stays as it is. */
bool visited_add(struct visited *set, uint64_t key);

void visited_clear(struct visited *set);

#endif
