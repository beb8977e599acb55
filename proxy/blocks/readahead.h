/*
 * Detects sequential readers, and decides how far to read ahead for them. NFSv3 has no open files,
 * and one reader's calls reach several workers, so a stream is recognised only by the offsets of
 * the READs of a file. Any thread may call these functions.
 *
 * A stream's window grows with the bytes that it has read, and is bounded by its rate. A random
 * reader never forms a stream, so only the bytes that it asks for are fetched.
 */
#ifndef PROXY_BLOCKS_READAHEAD_H
#define PROXY_BLOCKS_READAHEAD_H

#include "proxy/blocks/block_types.h"

/* No stream is read further ahead than this. */
#define READAHEAD_MAX_WINDOW (32 * BLOCK_SIZE)

struct readahead_table;

struct readahead_range {
	uint64_t from, to; /* the bytes to fetch now; none if from >= to */
	uint64_t length;   /* of what the reader has read in sequence */
	bool from_start;   /* the reader has been reading from the file's start */
};

struct readahead_table *readahead_new(void);
void readahead_free(struct readahead_table *table);

/*
 * Records a READ, and returns the range to read ahead, within `max_window` bytes of the reader.
 * After a hit, the range leaves out what earlier calls returned. If `missed`, it begins at the READ
 * itself, because that data may have been dropped since.
 */
struct readahead_range readahead_note_read(struct readahead_table *table, struct cache_range read,
					   uint64_t file_size, bool missed, uint64_t max_window,
					   msec32_t now);

#endif
