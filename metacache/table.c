#include "metacache/table.h"

#include <stdlib.h>

static bool
add_bucket(struct table *table)
{
	size_t size = table->size;

	if ((size & (size - 1)) == 0) {
		struct table_link **buckets = reallocarray(table->buckets, size > 0 ? 2 * size : 1,
							   sizeof(struct table_link *));

		if (buckets == NULL)
			return false;
		table->buckets = buckets;
	}
	table->buckets[table->size++] = NULL;
	return true;
}

static void
push(struct table *table, struct table_link *link, uint64_t hash)
{
	struct table_link **bucket = &table->buckets[table_bucket(hash, table->size)];

	link->next = *bucket;
	*bucket = link;
}

static void
grow(struct table *table, table_hasher *hasher)
{
	struct table_link *link, *next;
	size_t parent;

	if (!add_bucket(table) || table->size == 1)
		return;
	parent = table_parent_bucket(table->size - 1);
	link = table->buckets[parent];
	table->buckets[parent] = NULL;
	for (; link != NULL; link = next) {
		next = link->next;
		push(table, link, hasher(link));
	}
}

bool
table_insert(struct table *table, struct table_link *link, uint64_t hash, table_hasher *hasher)
{
	if (table->count >= table->size)
		grow(table, hasher);
	if (table->size == 0)
		return false;
	push(table, link, hash);
	table->count++;
	return true;
}

void
table_remove(struct table *table, struct table_link *link, uint64_t hash)
{
	struct table_link **at = &table->buckets[table_bucket(hash, table->size)];

	while (*at != link)
		at = &(*at)->next;
	*at = link->next;
	table->count--;
}

void
table_clear(struct table *table)
{
	free(table->buckets);
	*table = (struct table){ 0 };
}
