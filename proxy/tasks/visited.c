#include "proxy/tasks/visited.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

/* Keys are allocated in chunks, so that freeing millions of them does not stall an event loop. */
#define CHUNK_KEYS 4096

struct visited_key {
	struct hashtable_item item;
	uint64_t key;
};

struct visited_chunk {
	SLIST_ENTRY(visited_chunk) entry;
	struct visited_key keys[CHUNK_KEYS];
};

static uint64_t
hash_key(const struct hashtable_item *item)
{
	return ((const struct visited_key *)item)->key;
}

bool
visited_has(const struct visited *set, uint64_t key)
{
	return hashtable_find(&set->table, key, hash_key) != NULL;
}

bool
visited_is_full(const struct visited *set)
{
	return set->table.count == VISITED_MAX;
}

bool
visited_add(struct visited *set, uint64_t key)
{
	size_t index = set->table.count % CHUNK_KEYS;
	struct visited_key *added;

	if (visited_has(set, key))
		return false;
	if (visited_is_full(set))
		return true;
	if (index == 0) {
		struct visited_chunk *chunk = NEW(struct visited_chunk);

		SLIST_INSERT_HEAD(&set->chunks, chunk, entry);
	}
	added = &SLIST_FIRST(&set->chunks)->keys[index];
	added->key = key;
	if (!hashtable_insert(&set->table, &added->item, key, hash_key))
		must(NULL);
	return true;
}

void
visited_clear(struct visited *set)
{
	struct visited_chunk *chunk;

	while ((chunk = SLIST_FIRST(&set->chunks)) != NULL) {
		SLIST_REMOVE_HEAD(&set->chunks, entry);
		free(chunk);
	}
	hashtable_clear(&set->table);
}
