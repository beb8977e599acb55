#include "proxy/lib/shm_table.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "proxy/lib/memory.h"

/* The start of the shared memory. `published` has one byte per record, and the records follow. */
struct shm_table_header {
	uint64_t magic, boot;
	_Atomic uint8_t published[];
};

struct shm_table {
	struct shm_table_format format;
	struct shm_table_header *header;
	char *records;
	bool was_used;

	pthread_mutex_t lock; /* protects `free_indexes` */
	_Atomic uint32_t free_count;
	uint32_t free_indexes[]; /* a stack, so that few pages are ever touched */
};

size_t
shm_table_size(const struct shm_table_format *format)
{
	assert(format->capacity % sizeof(uint64_t) == 0);
	return sizeof(struct shm_table_header) +
	       (size_t)format->capacity * (1 + format->record_size);
}

struct shm_table *
shm_table_open(void *memory, const struct shm_table_format *format, uint64_t boot)
{
	struct shm_table *table =
		must(calloc(1, sizeof(*table) + format->capacity * sizeof(uint32_t)));
	struct shm_table_header *header = memory;
	uint32_t free_count = 0;

	table->format = *format;
	table->header = header;
	table->records = (char *)memory + sizeof(*header) + format->capacity;
	table->was_used = header->magic == format->magic && header->boot == boot;
	pthread_mutex_init(&table->lock, NULL);
	for (uint32_t i = format->capacity; i-- > 0;) {
		if (!table->was_used)
			atomic_store_explicit(&header->published[i], false, memory_order_relaxed);
		if (!header->published[i])
			table->free_indexes[free_count++] = i;
	}
	table->free_count = free_count;
	header->magic = format->magic;
	header->boot = boot;
	return table;
}

void
shm_table_close(struct shm_table *table)
{
	pthread_mutex_destroy(&table->lock);
	free(table);
}

bool
shm_table_was_used(const struct shm_table *table)
{
	return table->was_used;
}

static void *
record_at(const struct shm_table *table, uint32_t index)
{
	return table->records + (size_t)index * table->format.record_size;
}

static uint32_t
index_of(const struct shm_table *table, const void *record)
{
	return (uint32_t)(((const char *)record - table->records) / table->format.record_size);
}

void *
shm_table_alloc(struct shm_table *table)
{
	void *record = NULL;

	pthread_mutex_lock(&table->lock);
	if (table->free_count > 0)
		record = record_at(table, table->free_indexes[--table->free_count]);
	pthread_mutex_unlock(&table->lock);
	return record;
}

void
shm_table_publish(struct shm_table *table, void *record)
{
	table->header->published[index_of(table, record)] = true;
}

void
shm_table_release(struct shm_table *table, void *record)
{
	if (record == NULL)
		return;
	table->header->published[index_of(table, record)] = false;
	pthread_mutex_lock(&table->lock);
	table->free_indexes[table->free_count++] = index_of(table, record);
	pthread_mutex_unlock(&table->lock);
}

uint32_t
shm_table_free_count(const struct shm_table *table)
{
	return table->free_count;
}

void *
shm_table_next(const struct shm_table *table, const void *previous)
{
	for (uint32_t i = previous != NULL ? index_of(table, previous) + 1 : 0;
	     i < table->format.capacity; i++)
		if (atomic_load_explicit(&table->header->published[i], memory_order_relaxed))
			return record_at(table, i);
	return NULL;
}
