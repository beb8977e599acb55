/*
 * The project's general hash table. It is intrusive and chained. It has no lock, so the caller must
 * serialize all access. It is in this directory only because the metadata cache is its lowest user.
 *
 * Embed a struct hashtable_item in each object. The table stores neither keys nor hashes: the
 * caller hashes its own keys, and compares them as it walks a chain.
 *
 *   for (item = hashtable_chain(table, hash); item != NULL; item = item->next)
 *           if (has_key(item, key))
 *                   return item;
 *
 * The low bits of a hash choose the bucket, so they must be well mixed. A caller that shards its
 * tables should choose the shard by the high bits.
 *
 * The table uses linear hashing. It keeps a bucket for each item, and grows by splitting one bucket
 * at a time, so no insertion pauses to rehash everything. It never shrinks. To visit all items,
 * walk the chain of each of the `bucket_count` buckets. An item only ever moves to a higher bucket,
 * so a scan in ascending order may drop its lock between buckets: it can see an item twice, but
 * misses none.
 */
#ifndef METACACHE_HASHTABLE_H
#define METACACHE_HASHTABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The bucket array takes at most this many bytes for each item, at the table's peak size. */
#define HASHTABLE_ITEM_COST 16

struct hashtable_item {
	struct hashtable_item *next;
};

/* A zeroed hashtable is empty and ready for use. */
struct hashtable {
	struct hashtable_item **buckets;
	size_t bucket_count;
	size_t count;
};

/* A hashtable_hash_fn returns the hash that `item` was inserted with, for splitting a bucket. */
typedef uint64_t hashtable_hash_fn(const struct hashtable_item *item);

/* Maps `hash` to one of `bucket_count` buckets. `bucket_count` must not be 0. */
static inline size_t
hashtable_bucket(uint64_t hash, size_t bucket_count)
{
	size_t mask = SIZE_MAX >> __builtin_clzl(bucket_count), bucket = hash & mask;

	return bucket < bucket_count ? bucket : bucket & (mask >> 1);
}

/* Returns the bucket that is split when a table of `bucket_count` buckets grows by one. */
static inline size_t
hashtable_parent_bucket(size_t bucket_count)
{
	return bucket_count & (SIZE_MAX >> __builtin_clzl(bucket_count) >> 1);
}

/* Returns the head of the chain that holds all items with this hash, among others, or NULL. */
static inline struct hashtable_item *
hashtable_chain(const struct hashtable *table, uint64_t hash)
{
	return table->bucket_count > 0 ? table->buckets[hashtable_bucket(hash, table->bucket_count)]
				       : NULL;
}

/* Returns an item with exactly this hash, or NULL. It suits a table whose keys are the hashes. */
static inline struct hashtable_item *
hashtable_find(const struct hashtable *table, uint64_t hash, hashtable_hash_fn *hash_fn)
{
	struct hashtable_item *item = hashtable_chain(table, hash);

	while (item != NULL && hash_fn(item) != hash)
		item = item->next;
	return item;
}

/*
 * Adds `item` without checking for duplicates. Returns false only if the first bucket cannot be
 * allocated; later, a shortage of memory just makes the chains longer.
 */
bool hashtable_insert(struct hashtable *table, struct hashtable_item *item, uint64_t hash,
		      hashtable_hash_fn *hash_fn);

/* `item` must be in the table, and `hash` must be the hash that it was inserted with. */
void hashtable_remove(struct hashtable *table, struct hashtable_item *item, uint64_t hash);

/* Frees the buckets but not the items, and leaves the table empty. */
void hashtable_clear(struct hashtable *table);

#endif
