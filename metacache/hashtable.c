#include "metacache/hashtable.h"

#include <stdlib.h>

/* The array doubles when `bucket_count` reaches a power of two, so no capacity is stored. */
static bool
add_bucket(struct hashtable *table)
{
	size_t size = table->bucket_count;

	if ((size & (size - 1)) == 0) {
		struct hashtable_item **buckets = reallocarray(
			table->buckets, size > 0 ? 2 * size : 1, sizeof(struct hashtable_item *));

		if (buckets == NULL)
			return false;
		table->buckets = buckets;
	}
	table->buckets[table->bucket_count++] = NULL;
	return true;
}

static void
add_to_bucket(struct hashtable *table, struct hashtable_item *item, uint64_t hash)
{
	struct hashtable_item **bucket =
		&table->buckets[hashtable_bucket(hash, table->bucket_count)];

	item->next = *bucket;
	*bucket = item;
}

/* Adds a bucket, and redistributes the items of its parent bucket between the two. */
static void
grow(struct hashtable *table, hashtable_hash_fn *hash_fn)
{
	struct hashtable_item *item, *next;
	size_t parent;

	if (!add_bucket(table) || table->bucket_count == 1)
		return;
	parent = hashtable_parent_bucket(table->bucket_count - 1);
	item = table->buckets[parent];
	table->buckets[parent] = NULL;
	for (; item != NULL; item = next) {
		next = item->next;
		add_to_bucket(table, item, hash_fn(item));
	}
}

bool
hashtable_insert(struct hashtable *table, struct hashtable_item *item, uint64_t hash,
		 hashtable_hash_fn *hash_fn)
{
	if (table->count >= table->bucket_count)
		grow(table, hash_fn);
	if (table->bucket_count == 0)
		return false;
	add_to_bucket(table, item, hash);
	table->count++;
	return true;
}

void
hashtable_remove(struct hashtable *table, struct hashtable_item *item, uint64_t hash)
{
	struct hashtable_item **at = &table->buckets[hashtable_bucket(hash, table->bucket_count)];

	while (*at != item)
		at = &(*at)->next;
	*at = item->next;
	table->count--;
}

void
hashtable_clear(struct hashtable *table)
{
	free(table->buckets);
	*table = (struct hashtable){ 0 };
}
