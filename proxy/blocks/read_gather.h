/* Puts the pieces of a plan together into one run of bytes. Its worker's thread. */
#ifndef PROXY_BLOCKS_READ_GATHER_H
#define PROXY_BLOCKS_READ_GATHER_H

#include "proxy/blocks/disk_io.h"
#include "proxy/blocks/read_plan.h"

/* All zeros is one that has not begun. */
struct read_gather {
	struct buffer *buffer; /* held; NULL if a piece could not be read */
	char *data;

	uint64_t offset;
	unsigned pending;
	bool failed;
	void (*done)(struct read_gather *gather);
};

/* Clears the plan. `done` may be called before this returns. A single piece is not copied. */
void read_gather_start(struct read_gather *gather, struct disk_read_tracker *io,
		       struct read_plan *plan, struct cache_range range,
		       void (*done)(struct read_gather *gather));

#endif
