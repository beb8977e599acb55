/*
 * A table of fixed-size records in memory from shm_file.h, which the next run reads after a
 * restart. The process can die between any two stores, so a record counts only once it has been
 * published. Any thread may allocate, publish and release. The table's lock is a leaf.
 */
#ifndef PROXY_LIB_SHM_TABLE_H
#define PROXY_LIB_SHM_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct shm_table_format {
	uint64_t magic; /* identifies the kind of record and its version */
	uint32_t record_size, capacity;
};

struct shm_table;

/* Returns how many bytes of memory a table needs. `capacity` must be a multiple of 8. */
size_t shm_table_size(const struct shm_table_format *format);

/*
 * Keeps the records that an earlier run left in `memory` if their magic and `boot` match, and
 * otherwise starts empty. The caller keeps ownership of `memory`.
 */
struct shm_table *shm_table_open(void *memory, const struct shm_table_format *format,
				 uint64_t boot);
void shm_table_close(struct shm_table *table);

/* Returns whether an earlier run since this boot had opened the same memory. */
bool shm_table_was_used(const struct shm_table *table);

/* Returns an unpublished record for the caller to fill in, or NULL if the table is full. */
void *shm_table_alloc(struct shm_table *table);
void shm_table_publish(struct shm_table *table, void *record);

/* Frees a record, whether or not it was published. `record` may be NULL. */
void shm_table_release(struct shm_table *table, void *record);

uint32_t shm_table_free_count(const struct shm_table *table);

/*
 * Returns the published record after `previous`, the first if that is NULL, or NULL at the end. No
 * other thread may change the table meanwhile.
 */
void *shm_table_next(const struct shm_table *table, const void *previous);

#endif
