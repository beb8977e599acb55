/*
 * A fixed number of equal records in memory that outlives the process, for the next run to read.
 * The process may die at any store, so a record counts only once it has been published. Any thread.
 */
#ifndef PROXY_STATE_RECORD_TABLE_H
#define PROXY_STATE_RECORD_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct record_format {
	uint64_t magic; /* names the kind of record and its version */
	uint32_t record_size, capacity;
};

struct record_table;

/* Returns the bytes of memory that a table needs. */
size_t record_table_size(const struct record_format *format);

/*
 * Keeps the records that an earlier run left in `memory` if they have the same format and `boot`,
 * and otherwise starts empty. The memory stays the caller's.
 */
struct record_table *record_table_open(void *memory, const struct record_format *format,
				       uint64_t boot);
void record_table_close(struct record_table *table);

/* Whether an earlier run of this boot had opened the same memory. */
bool record_table_was_used(const struct record_table *table);

/* Returns an unpublished record for the caller to fill in, or NULL if the table is full. */
void *record_table_take(struct record_table *table);
void record_table_publish(struct record_table *table, void *record);

/* Frees a record, published or not. Accepts NULL. */
void record_table_release(struct record_table *table, void *record);

uint32_t record_table_free_count(const struct record_table *table);

/* Returns the next published record, or the first after NULL. No other thread may be at work. */
void *record_table_next(const struct record_table *table, const void *previous);

#endif
