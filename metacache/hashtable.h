/*
 * A hash table of items that carry their own link. It grows by one bucket at a time (linear
 * hashing), so no insertion pauses for a rehash. The caller locks.
 */
#ifndef METACACHE_HASHTABLE_H
#define METACACHE_HASHTABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the buckets take for each item, at most. */
#define HASHTABLE_ITEM_COST 16

struct hashtable_item {
	struct hashtable_item *next;
};

/* All zeros is an empty table. */
struct hashtable {
	struct hashtable_item **buckets;
	size_t bucket_count; /* buckets in use; an item only ever moves to a higher one */
	size_t count;
};

typedef uint64_t hashtable_hash_fn(const struct hashtable_item *item);

/* The bucket of a hash among `size`, which is not 0. */
static inline size_t
hashtable_bucket(uint64_t hash, size_t bucket_count)
{
	size_t mask = SIZE_MAX >> __builtin_clzl(bucket_count), bucket = hash & mask;

	return bucket < bucket_count ? bucket : bucket & (mask >> 1);
}

/* The bucket that gives up items when bucket `size` is added. */
static inline size_t
hashtable_parent_bucket(size_t bucket_count)
{
	return bucket_count & (SIZE_MAX >> __builtin_clzl(bucket_count) >> 1);
}

/* The first of the items that may have this hash. */
static inline struct hashtable_item *
hashtable_chain(const struct hashtable *table, uint64_t hash)
{
	return table->bucket_count > 0 ? table->buckets[hashtable_bucket(hash, table->bucket_count)]
				       : NULL;
}

/* Returns false if memory is short. */
bool hashtable_insert(struct hashtable *table, struct hashtable_item *item, uint64_t hash,
		      hashtable_hash_fn *hash_fn);
void hashtable_remove(struct hashtable *table, struct hashtable_item *item, uint64_t hash);

/* Frees the buckets, and not the items. */
void hashtable_clear(struct hashtable *table);

#endif
