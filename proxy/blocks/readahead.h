/* Finds sequential readers among all workers' READs, and how far to read ahead. Any thread. */
#ifndef PROXY_BLOCKS_READAHEAD_H
#define PROXY_BLOCKS_READAHEAD_H

#include "proxy/blocks/block_types.h"

#define READAHEAD_MAX_WINDOW (32 * BLOCK_SIZE)

struct readahead_table;

struct readahead_range {
	uint64_t from, to; /* to be fetched now; often nothing */
	bool from_start;   /* the reader began at the file's start */
};

struct readahead_table *readahead_new(void);
void readahead_free(struct readahead_table *table);

/* After a miss, it names what it had named before too. `most` bounds how far it runs ahead. */
struct readahead_range readahead_note_read(struct readahead_table *table, struct cache_range read,
					   uint64_t file_size, bool missed, uint64_t max_window,
					   msec32_t now);

#endif
