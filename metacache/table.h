/*
 * A hash table of items that carry their own link. It grows by one bucket at a time (linear
 * hashing), so no insertion pauses for a rehash. The caller locks.
 */
#ifndef METACACHE_TABLE_H
#define METACACHE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the buckets take for each item, at most. */
#define TABLE_ITEM_COST 16

struct table_link {
	struct table_link *next;
};

/* All zeros is an empty table. */
struct table {
	struct table_link **buckets;
	size_t size; /* buckets in use; an item only ever moves to a higher one */
	size_t count;
};

typedef uint64_t table_hasher(const struct table_link *link);

/* The bucket of a hash among `size`, which is not 0. */
static inline size_t
table_bucket(uint64_t hash, size_t size)
{
	size_t mask = SIZE_MAX >> __builtin_clzl(size), bucket = hash & mask;

	return bucket < size ? bucket : bucket & (mask >> 1);
}

/* The bucket that gives up items when bucket `size` is added. */
static inline size_t
table_parent_bucket(size_t size)
{
	return size & (SIZE_MAX >> __builtin_clzl(size) >> 1);
}

/* The first of the items that may have this hash. */
static inline struct table_link *
table_chain(const struct table *table, uint64_t hash)
{
	return table->size > 0 ? table->buckets[table_bucket(hash, table->size)] : NULL;
}

/* Returns false if memory is short. */
bool table_insert(struct table *table, struct table_link *link, uint64_t hash,
		  table_hasher *hasher);
void table_remove(struct table *table, struct table_link *link, uint64_t hash);

/* Frees the buckets, and not the items. */
void table_clear(struct table *table);

#endif
