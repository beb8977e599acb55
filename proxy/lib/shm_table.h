/*
 * A fixed number of equal records in memory that outlives the process, for the next run to read.
 * The process may die at any store, so a record counts only once it has been published. Any thread.
 */
#ifndef PROXY_LIB_SHM_TABLE_H
#define PROXY_LIB_SHM_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct shm_table_format {
	uint64_t magic; /* names the kind of record and its version */
	uint32_t record_size, capacity;
};

struct shm_table;

/* Returns the bytes of memory that a table needs. */
size_t shm_table_size(const struct shm_table_format *format);

/*
 * Keeps the records that an earlier run left in `memory` if they have the same format and `boot`,
 * and otherwise starts empty. The memory stays the caller's.
 */
struct shm_table *shm_table_open(void *memory, const struct shm_table_format *format,
				 uint64_t boot);
void shm_table_close(struct shm_table *table);

/* Whether an earlier run of this boot had opened the same memory. */
bool shm_table_was_used(const struct shm_table *table);

/* Returns an unpublished record for the caller to fill in, or NULL if the table is full. */
void *shm_table_alloc(struct shm_table *table);
void shm_table_publish(struct shm_table *table, void *record);

/* Frees a record, published or not. Accepts NULL. */
void shm_table_release(struct shm_table *table, void *record);

uint32_t shm_table_free_count(const struct shm_table *table);

/* Returns the next published record, or the first after NULL. No other thread may be at work. */
void *shm_table_next(const struct shm_table *table, const void *previous);

#endif
